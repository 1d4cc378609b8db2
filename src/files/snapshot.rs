//! What a folder holds at one moment: every path, with all that `stat` says of it.

use std::{
    cmp::Ordering,
    collections::HashMap,
    ffi::OsStr,
    fmt, io, iter,
    ops::Deref,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

use bstr::BString;
use rustix::fs::{AtFlags, FileType, Mode, OFlags};
use serde::{Deserialize, Serialize};

use super::{FolderKind, FolderRole, Tree};
use crate::jobs::{Stop, map_in_parallel};

const SECOND: i64 = 1_000_000_000;

/// A path in any encoding. These sort by their bytes, which puts a folder before what it holds.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RelativePath(BString);

impl<P: AsRef<OsStr> + ?Sized> From<&P> for RelativePath {
    fn from(path: &P) -> Self {
        Self(path.as_ref().as_bytes().into())
    }
}

impl Deref for RelativePath {
    type Target = Path;

    fn deref(&self) -> &Path {
        OsStr::from_bytes(&self.0).as_ref()
    }
}

impl AsRef<Path> for RelativePath {
    fn as_ref(&self) -> &Path {
        self
    }
}

impl fmt::Debug for RelativePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A hash of a file's bytes.
pub type ContentId = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    /// The permission bits.
    pub mode: u32,
    pub owner: (u32, u32),
    pub size: u64,
    /// In nanoseconds since 1970.
    pub modified: i64,
    /// Likewise. Unlike `modified`, no program can set it. Zero if it was too recent to be relied on.
    pub changed: i64,
    pub inode: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// With its content, if that has been saved.
    File(Option<ContentId>),
    Link(RelativePath),
    Folder,
    /// A folder that was not looked into. Without a role, it was too large.
    LeftOut(Option<FolderRole>),
    /// A `.git`, which is never looked into.
    Git,
}

/// What a scan does with a folder.
#[derive(Clone, Copy)]
pub enum Visit {
    Enter,
    LeaveOut(Option<FolderRole>),
    /// As if it weren't there.
    Skip,
}

impl Entry {
    /// `None` for a socket, a pipe or a device.
    #[allow(clippy::useless_conversion, clippy::unnecessary_cast, reason = "the types differ between systems")]
    pub(super) fn read(folder: impl AsFd, name: &OsStr) -> io::Result<Option<Self>> {
        let stat = rustix::fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        let kind = match FileType::from_raw_mode(stat.st_mode) {
            _ if name.eq_ignore_ascii_case(".git") => Kind::Git,
            FileType::RegularFile => Kind::File(None),
            FileType::Directory => Kind::Folder,
            FileType::Symlink => {
                Kind::Link(RelativePath(rustix::fs::readlinkat(folder, name, [])?.into_bytes().into()))
            }
            _ => return Ok(None),
        };
        let time = |seconds: i64, nanoseconds| seconds.saturating_mul(SECOND).saturating_add(nanoseconds);
        Ok(Some(Self {
            kind,
            mode: u32::from(stat.st_mode) & 0o7777,
            owner: (stat.st_uid, stat.st_gid),
            size: stat.st_size as u64,
            modified: time(stat.st_mtime.into(), stat.st_mtime_nsec as i64),
            changed: time(stat.st_ctime.into(), stat.st_ctime_nsec as i64),
            inode: stat.st_ino.into(),
        }))
    }

    pub fn is_file(&self) -> bool {
        matches!(self.kind, Kind::File(_))
    }

    /// Whether git could hold it.
    pub fn is_file_or_link(&self) -> bool {
        matches!(self.kind, Kind::File(_) | Kind::Link(_))
    }

    pub fn content(&self) -> Option<ContentId> {
        if let Kind::File(content) = self.kind { content } else { None }
    }

    /// Whether nothing has touched it since it was `earlier`, which tells without reading it that it is the same.
    pub fn is_untouched_since(&self, earlier: &Self) -> bool {
        let stamp = |it: &Self| (it.changed, it.modified, it.size, it.inode, it.mode, it.is_file());
        stamp(self) == stamp(earlier)
    }

    /// Whether it holds the same, with the same permissions.
    pub fn is_same(&self, other: &Self) -> bool {
        match (&self.kind, &other.kind) {
            (Kind::File(Some(this)), Kind::File(Some(that))) => this == that && self.mode == other.mode,
            (Kind::File(_), Kind::File(_)) => {
                (self.size, self.modified, self.mode) == (other.size, other.modified, other.mode)
            }
            (Kind::Folder, Kind::Folder) => self.mode == other.mode,
            (this, that) => this == that,
        }
    }

    /// How far `changed` may lag behind the real time.
    pub fn clock_tick(&self) -> i64 {
        if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 }
    }

    /// A second change within one tick of the file system's clock would leave all that `stat` says as it is. So an
    /// entry that was as fresh as that at `seen_at` must never pass for untouched.
    pub fn distrust_if_fresh(&mut self, seen_at: i64) {
        if self.changed.saturating_add(self.clock_tick()) >= seen_at {
            self.changed = 0;
        }
    }
}

/// In the units of [`Entry::changed`].
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i64)
}

/// Sorted by path.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot(Vec<(RelativePath, Entry)>);

type Judge<'a> = &'a (dyn Fn(&Path, Option<FolderKind>) -> Visit + Sync);

impl Snapshot {
    /// Reads no file's content.
    pub fn scan(folder: &Path, judge: Judge, stop: &Stop) -> io::Result<Self> {
        Self::scan_parts(folder, &[PathBuf::new()], judge, stop)
    }

    /// Only these paths in the folder, with all that they hold. The empty path is all of it.
    pub fn scan_parts(folder: &Path, parts: &[PathBuf], judge: Judge, stop: &Stop) -> io::Result<Self> {
        let (mut tree, mut entries) = (Tree::open(folder)?, Vec::new());
        for part in parts {
            entries.extend(tree.entry(part)?.map(|entry| (RelativePath::from(part), entry)));
        }
        let mut layer = 0;
        while layer < entries.len() {
            let folders: Vec<_> = (layer..entries.len()).filter(|at| entries[*at].1.kind == Kind::Folder).collect();
            layer = entries.len();
            let list = |tree: &mut Tree, at: &usize| stop.check().and_then(|()| list(tree, &entries[*at].0, judge));
            for (at, (visit, inside)) in iter::zip(&folders, map_in_parallel(&folders, || Tree::open(folder), list)?) {
                match visit {
                    Visit::Enter => entries.extend(inside),
                    Visit::LeaveOut(role) => entries[*at].1.kind = Kind::LeftOut(role),
                    Visit::Skip => entries[*at].0.0.clear(),
                }
            }
        }
        // The folder itself has no name either.
        entries.retain(|(path, _)| !path.0.is_empty());
        Ok(entries.into_iter().collect())
    }

    pub fn get(&self, path: &Path) -> Option<&Entry> {
        let found = self.0.binary_search_by(|(other, _)| other.0.as_slice().cmp(path.as_os_str().as_bytes()));
        found.ok().map(|at| &self.0[at].1)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&RelativePath, &Entry)> + ExactSizeIterator {
        self.0.iter().map(|(path, entry)| (path, entry))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&RelativePath, &mut Entry)> {
        self.0.iter_mut().map(|(path, entry)| (&*path, entry))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Path, &Entry) -> bool) {
        self.0.retain(|(path, entry)| keep(path, entry));
    }

    /// With these entries in place of its own. `None` removes a path.
    pub fn with<'a>(mut self, entries: impl IntoIterator<Item = (&'a RelativePath, Option<&'a Entry>)>) -> Self {
        let entries: HashMap<_, _> = entries.into_iter().collect();
        self.0.retain(|(path, _)| !entries.contains_key(path));
        let present = entries.into_iter().filter_map(|(path, entry)| Some((path.clone(), entry?.clone())));
        self.0.into_iter().chain(present).collect()
    }

    /// Every path of either, in order, with what each has there.
    pub fn beside<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a RelativePath, Option<&'a Entry>, Option<&'a Entry>)> {
        let (mut these, mut those) = (self.iter().peekable(), other.iter().peekable());
        iter::from_fn(move || {
            let order = match (these.peek(), those.peek()) {
                (Some((this, _)), Some((that, _))) => this.cmp(that),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            let (this, that) = (these.next_if(|_| order.is_le()), those.next_if(|_| order.is_ge()));
            Some((this.or(that)?.0, this.map(|(_, entry)| entry), that.map(|(_, entry)| entry)))
        })
    }
}

impl FromIterator<(RelativePath, Entry)> for Snapshot {
    fn from_iter<I: IntoIterator<Item = (RelativePath, Entry)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        entries.sort_by(|(this, _), (that, _)| this.cmp(that));
        Self(entries)
    }
}

/// A folder that has just gone, or that another user has closed, holds nothing.
fn list(tree: &mut Tree, path: &RelativePath, judge: Judge) -> io::Result<(Visit, Vec<(RelativePath, Entry)>)> {
    use rustix::io::Errno;
    let folder = match tree.folder(path).and_then(open_to_list) {
        Err(error)
            if matches!(
                Errno::from_io_error(&error),
                Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS)
            ) =>
        {
            return Ok((Visit::Enter, Vec::new()));
        }
        opened => opened?,
    };
    let mut names = Vec::new();
    for found in folder {
        names.extend(Some(found?.file_name().to_bytes().to_vec()).filter(|name| name != b"." && name != b".."));
    }
    names.sort_unstable();
    let kind = FolderKind::of(path, |name| names.binary_search_by(|it| it[..].cmp(name.as_bytes())).is_ok());
    let visit = if path.0.is_empty() { Visit::Enter } else { judge(path, kind) };
    if !matches!(visit, Visit::Enter) {
        return Ok((visit, Vec::new()));
    }
    let (folder, mut entries) = (tree.folder(path)?, Vec::with_capacity(names.len()));
    let slash = if path.0.is_empty() { &b""[..] } else { b"/" };
    for name in names {
        match Entry::read(folder, OsStr::from_bytes(&name)) {
            Ok(entry) => entries.extend(entry.map(|it| (RelativePath([&path.0, slash, &name].concat().into()), it))),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied) => {}
            Err(error) => return Err(error),
        }
    }
    Ok((visit, entries))
}

fn open_to_list(folder: impl AsFd) -> io::Result<rustix::fs::Dir> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    Ok(rustix::fs::Dir::new(rustix::fs::openat(folder, ".", flags, Mode::empty())?)?)
}
