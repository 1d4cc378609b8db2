//! `read_file`: one page of a text file, in bounded memory whatever its size.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{FileCall, MAX_EDITED_BYTES, PAGE_BYTES, coverage::ReadCoverage, run_blocking};
use crate::{
    conversation::tool_names,
    jobs::Stop,
    spec::ToolGroup,
    tools::{
        arguments::Arguments,
        problem::{Problem, Result},
        tool::{Schema, Tool, integer, string},
        workspace::{is_git, version},
    },
};

/// A longer line counts as several, so that every part of a file can be reached by an offset.
const LINE_BYTES: usize = PAGE_BYTES / 2;

pub const READ_FILE: Tool = Tool {
    name: tool_names::READ,
    group: ToolGroup::Read,
    has_side_effects: false,
    schema: |_, _| {
        Some(Schema {
            description: "Read a text file. offset (from 1) and limit count lines.".into(),
            required: vec![string("path")],
            optional: vec![integer("offset"), integer("limit")],
        })
    },
    run: |call| Box::pin(run_blocking(call, |call, arguments| call.read_file(arguments))),
};

impl FileCall<'_> {
    fn read_file(&mut self, arguments: &Arguments) -> Result<String> {
        let typed = arguments.text("path")?;
        let first = arguments.number("offset")?.map_or(1, |offset| offset.ceil() as u64);
        let limit = arguments.number("limit")?.map_or(u64::MAX, |limit| limit.ceil() as u64);
        self.read_lines(&typed, first, limit)
    }

    pub(super) fn read_lines(&mut self, typed: &str, first: u64, limit: u64) -> Result<String> {
        let failed = |error| Problem::io(typed, &error);
        if let Some(input) = self.input(typed)? {
            return page(input.as_bytes(), first, limit, self.stop).map(|page| page.text).map_err(failed);
        }

        let place = self.workspace.read(typed, self.subject, self.stop)?;
        if place.is_dir() {
            return Err(Problem::Failed(format!("{typed} is a folder. Use list_directory.")));
        }
        if is_git(&place.path) && !is_git_ref(&place.path) {
            return Err(Problem::Refused(format!("{typed} may hold credentials. Of .git, HEAD and refs can be read.")));
        }
        let mut file = self.workspace.file(&place.path).map_err(failed)?;
        if file.metadata()?.len() > MAX_EDITED_BYTES {
            return page(file, first, limit, self.stop).map(|page| page.text).map_err(failed);
        }
        let mut content = Vec::new();
        (&mut file).take(MAX_EDITED_BYTES).read_to_end(&mut content).map_err(failed)?;
        let Page { text, last, has_more } = page(&*content, first, limit, self.stop).map_err(failed)?;
        let (path, version) = (place.path.to_string_lossy().into_owned(), version(&content));
        let record = ReadCoverage::of(self.seen, &path, &version).record(version, first..=last, !has_more);
        *self.saw = Some((path, record));
        Ok(text)
    }
}

fn is_git_ref(path: &Path) -> bool {
    [".git/HEAD", ".git/packed-refs", ".git/refs"].iter().any(|known| path.starts_with(known))
}

struct Page {
    text: String,
    /// The number of its last line.
    last: u64,
    has_more: bool,
}

/// Up to `limit` lines from line `first`, with a note on whatever is not shown as it is.
fn page(source: impl Read, first: u64, limit: u64, stop: &Stop) -> io::Result<Page> {
    let mut reader = BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source));
    let (mut shown, mut line, mut number) = (Vec::new(), Vec::new(), 0);
    let has_more = loop {
        if !next_line(&mut reader, &mut line)? {
            break false;
        }
        if line.contains(&0) {
            return Err(io::Error::other("it is a binary file, or UTF-16 with no byte order mark"));
        }
        if number + 1 < first {
            stop.check()?;
        } else if number + 1 - first < limit && shown.len() + line.len() <= PAGE_BYTES {
            shown.extend_from_slice(&line);
        } else {
            break true;
        }
        number += 1;
    };

    let mut text = String::from_utf8_lossy(&shown).replace("\r\n", "\n");
    if str::from_utf8(&shown).is_err() {
        text.push_str("\n[The file is not UTF-8: each \u{fffd} stands for bytes of another encoding.]");
    }
    if has_more {
        text.push_str(&format!("\n[Lines {first}-{number}. For more, read again with offset {}.]", number + 1));
    }
    let text = match number {
        0 => "[The file is empty.]".into(),
        _ if shown.is_empty() => format!("[The file ends at line {number}.]"),
        _ if text.trim().is_empty() => "[Only white space.]".into(),
        _ => text,
    };
    Ok(Page { text, last: number, has_more })
}

fn next_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    reader.take(LINE_BYTES as u64).read_until(b'\n', line)?;
    // Never split a character.
    while (LINE_BYTES..LINE_BYTES + 3).contains(&line.len())
        && let Some(&byte @ 0x80..0xc0) = reader.fill_buf()?.first()
    {
        line.push(byte);
        reader.consume(1);
    }
    Ok(!line.is_empty())
}
