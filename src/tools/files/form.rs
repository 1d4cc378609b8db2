//! How a text file is saved: its encoding, byte order mark and line ends. Models see and write UTF-8 with `\n`.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use memchr::memmem;

pub struct Text {
    /// Set if the file starts with a byte order mark.
    marked: Option<&'static Encoding>,
    /// UTF-8, or the file's own bytes if their encoding is not known. Line ends are as saved.
    body: Vec<u8>,
}

impl Text {
    pub fn decode(content: &[u8]) -> Result<Self, &'static str> {
        let (marked, body) = match Encoding::for_bom(content) {
            Some((encoding, length)) if encoding != UTF_8 => {
                let text = encoding.decode_without_bom_handling_and_without_replacement(&content[length..]);
                (Some(encoding), text.ok_or("it is broken UTF-16")?.into_owned().into_bytes())
            }
            Some((encoding, length)) => (Some(encoding), content[length..].to_vec()),
            None => (None, content.to_vec()),
        };
        if body.contains(&0) { Err("it is a binary file") } else { Ok(Self { marked, body }) }
    }

    /// Where `needle` is, if just once, or else how often it is found. Line ends need not match.
    pub fn find(&self, needle: &str) -> Result<Range<usize>, usize> {
        let is_kept = |at: &usize| !self.body[*at..].starts_with(b"\r\n");
        let plain: Vec<_> = (0..self.body.len()).filter(is_kept).map(|at| self.body[at]).collect();
        let needle = needle.replace("\r\n", "\n");
        let start = memmem::find(&plain, needle.as_bytes()).ok_or(0_usize)?;
        if memmem::find(&plain[start + 1..], needle.as_bytes()).is_some() {
            return Err(memmem::find_iter(&plain, needle.as_bytes()).count().max(2));
        }
        // Just after the last byte before it, so that `\r\n` is never split.
        let saved = |at: usize| at.checked_sub(1).and_then(|at| (0..self.body.len()).filter(is_kept).nth(at));
        let saved = |at| saved(at).map_or(0, |before| before + 1);
        Ok(saved(start)..saved(start + needle.len()))
    }

    pub fn whole(&self) -> Range<usize> {
        0..self.body.len()
    }

    pub fn line_of(&self, at: usize) -> usize {
        1 + memchr::memchr_iter(b'\n', &self.body[..at]).count()
    }

    /// The file's bytes with `new` in place of `range`, in the file's own form.
    pub fn replace(&self, range: Range<usize>, new: &str) -> Result<Vec<u8>, &'static str> {
        if !new.is_ascii() && str::from_utf8(&self.body).is_err() {
            return Err("it is not UTF-8, so only ASCII can be put in it. Use edit_file, on ASCII text alone");
        }
        let line_ends = self.line_of(self.body.len()) - 1;
        let new = if self.marked.is_some() && range.start == 0 { new.trim_start_matches('\u{feff}') } else { new };
        let new = match memmem::find_iter(&self.body, b"\r\n").count() {
            with_return if with_return * 2 > line_ends => new.replace("\r\n", "\n").replace('\n', "\r\n"),
            _ => new.to_owned(),
        };
        let mark = if self.marked.is_some() { "\u{feff}" } else { "" };
        let body = [mark.as_bytes(), &self.body[..range.start], new.as_bytes(), &self.body[range.end..]].concat();
        Ok(match self.marked.filter(|encoding| *encoding != UTF_8) {
            Some(encoding) => {
                let bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
                String::from_utf8_lossy(&body).encode_utf16().flat_map(bytes).collect()
            }
            None => body,
        })
    }
}
