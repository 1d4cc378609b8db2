//! Tells whether a file or a folder has changed, without reading it.

use std::{
    os::fd::AsFd,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use rustix::fs::{AtFlags, Stat};

const SECOND: i128 = 1_000_000_000;

/// Differs whenever a file's content or a folder's entries do. The fields are wide enough for every system's types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    device: i128,
    inode: i128,
    /// In nanoseconds. Unlike the time of modification, no program can set it.
    changed: i128,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        rustix::fs::stat(path).ok().map(Self::new)
    }

    /// Of a link itself, not of what it leads to. The empty path is the folder.
    pub fn inside(folder: impl AsFd, path: &Path) -> Option<Self> {
        let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW).ok().map(Self::new)
    }

    fn new(stat: Stat) -> Self {
        let changed = i128::from(stat.st_ctime) * SECOND + i128::from(stat.st_ctime_nsec);
        Self { device: stat.st_dev.into(), inode: stat.st_ino.into(), changed }
    }

    /// Whether the last change is more than one tick of the file system's clock ago. Until then, a second change could
    /// leave the stamp the same.
    pub fn is_settled(self) -> bool {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 40 };
        SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| self.changed + tick < now.as_nanos() as i128)
    }
}
