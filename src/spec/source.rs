//! Text from a file or a stream, in bounded time and memory.

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
    sync::mpsc,
    time::Duration,
};

use super::MAX_TEXT_BYTES;

/// How long a named pipe may be without a writer.
const PIPE_PATIENCE: Duration = Duration::from_secs(3);

/// A spec or a `config.toml`, not yet checked.
#[derive(Clone)]
pub struct Source {
    /// As errors name it.
    pub(super) name: String,
    /// Absolute, with links resolved, if the text came from a regular file.
    pub(super) file: Option<PathBuf>,
    pub(super) text: String,
}

#[derive(Debug, thiserror::Error)]
#[error("can't read {name}: {cause}")]
pub struct Unreadable {
    pub name: String,
    pub cause: io::Error,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self, Unreadable> {
        let name = path.display().to_string();
        let stream = open(path).map_err(|cause| Unreadable { name: name.clone(), cause })?;
        let file = fs::canonicalize(path).ok().filter(|file| file.is_file());
        Ok(Self { file, ..Self::from_stream(&name, stream)? })
    }

    /// For a file that need not exist.
    pub fn read_optional(path: &Path) -> Result<Option<Self>, Unreadable> {
        match Self::read(path) {
            Err(error) if error.cause.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some),
        }
    }

    pub fn from_stream(name: &str, stream: impl Read) -> Result<Self, Unreadable> {
        let text = read_text(stream).map_err(|cause| Unreadable { name: name.into(), cause })?;
        Ok(Self { name: name.into(), file: None, text })
    }
}

pub(super) fn open(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.file_type().is_fifo() {
        return File::open(path);
    }
    // Opening a pipe blocks until it has a writer, and can't be cancelled.
    let (opened, waiting) = mpsc::channel();
    let path = path.to_owned();
    std::thread::spawn(move || opened.send(File::open(path)));
    waiting.recv_timeout(PIPE_PATIENCE).map_err(|_| io::Error::other("it is a pipe that nothing writes to"))?
}

/// At most [`MAX_TEXT_BYTES`] of faultless text, with Unix line ends.
pub(super) fn read_text(stream: impl Read) -> io::Result<String> {
    let too_long = || io::Error::other(format!("it is over the limit of {} MiB", MAX_TEXT_BYTES >> 20));
    let decoded = Decoded::read(stream, MAX_TEXT_BYTES)?.ok_or_else(too_long)?;
    match decoded.damaged_line {
        Some(line) => Err(io::Error::other(format!("line {line} is not UTF-8 text; save the file as UTF-8"))),
        None => Ok(decoded.text.replace("\r\n", "\n")),
    }
}

/// UTF-8, or UTF-16 behind a byte order mark.
pub(super) struct Decoded {
    pub text: String,
    /// The first line in which bytes that are not text were replaced.
    pub damaged_line: Option<usize>,
}

impl Decoded {
    /// None if the stream has more than `limit` bytes.
    pub fn read(stream: impl Read, limit: usize) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        if stream.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
            return Ok(None);
        }
        let (text, _, damaged) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains('\0') {
            return Err(io::Error::other("it has NUL bytes, so it is not text; save it as UTF-8"));
        }
        let damage = damaged.then(|| text.split('\n').position(|line| line.contains(char::REPLACEMENT_CHARACTER)));
        Ok(Some(Self { damaged_line: damage.flatten().map(|index| index + 1), text: text.into_owned() }))
    }
}
