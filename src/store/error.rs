//! What can go wrong with the state, named by its cause.

use rusqlite::{ErrorCode, ffi};

use super::FORMAT;

/// Each reads as the end of "the state in PATH …".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("has format {0}, and this version reads only up to format {FORMAT}; upgrade triggerfish-team")]
    Newer(u32),
    #[error("is damaged ({0}), and has been left as it is; restore it from a backup, or move it away to start afresh")]
    Damaged(String),
    #[error("can't be written, because the disk is full; free some space")]
    Full,
    #[error("can't be written, because it or its disk is read-only")]
    ReadOnly,
    #[error("was deleted or replaced while the daemon ran, and its teams with it")]
    Vanished,
    #[error("can't be used: {0}; check the disk's free space, the file's permissions and `ulimit -n`")]
    Other(String),
}

impl Error {
    /// SQLite gives a quota, or a sync that finds the disk full, as a plain I/O error.
    pub(super) fn may_be_lack_of_room(&self) -> bool {
        matches!(self, Self::Full | Self::Other(_))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let cannot_grow_index =
            error.sqlite_error().is_some_and(|it| it.extended_code.get() == ffi::SQLITE_IOERR_SHMSIZE);
        match error.sqlite_error_code() {
            _ if cannot_grow_index => Self::Full,
            Some(ErrorCode::DiskFull) => Self::Full,
            Some(ErrorCode::ReadOnly) => Self::ReadOnly,
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged(error.to_string()),
            Some(_) => Self::Other(error.to_string()),
            // A value of the wrong type.
            None => Self::Damaged(error.to_string()),
        }
    }
}

/// Gives only the place, since serde's own words may quote classified text.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Damaged(format!("a record can't be read, at byte {}", error.column()))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{ReadOnlyFilesystem, StorageFull};
        match error.kind() {
            StorageFull => Self::Full,
            ReadOnlyFilesystem => Self::ReadOnly,
            _ => Self::Other(error.to_string()),
        }
    }
}
