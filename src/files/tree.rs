//! Single files below one folder, reached from open folder to open folder.

use std::{
    ffi::OsStr,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, fchown},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};
use rustix::{
    fs::{AtFlags, Mode},
    io::Errno,
};

use super::{
    Entry, Kind,
    unlocked::{OpenFolder, set_mode},
};

/// Tools take a file of this name for RESTRICTED, so one that a crash leaves behind gives nothing away.
const DRAFT: &str = ".triggerfish-draft-RESTRICTED-copy";

pub struct Tree {
    /// The folder itself, then each one on the way to `latest`.
    open: Vec<OpenFolder>,
    latest: PathBuf,
    is_careful: bool,
}

/// The time of modification that a copy gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dating {
    Original,
    /// Now, so that a build tool sees that it has changed.
    Fresh,
}

impl Tree {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let top = Dir::open_ambient_dir(folder, cap_std::ambient_authority()).map_err(about(folder))?;
        Ok(Self { open: vec![OpenFolder::plain(top)], latest: PathBuf::new(), is_careful: false })
    }

    pub fn create(folder: &Path) -> io::Result<Self> {
        fs::create_dir_all(folder).map_err(about(folder))?;
        Self::open(folder)
    }

    /// For files that can't be made again: each is replaced whole or not at all, and synced.
    pub fn careful(self) -> Self {
        Self { is_careful: true, ..self }
    }

    pub(super) fn folder(&mut self, path: &Path) -> io::Result<&Dir> {
        self.reach(path, false)
    }

    fn reach(&mut self, path: &Path, make: bool) -> io::Result<&Dir> {
        let shared = self.latest.iter().zip(path).take_while(|(this, that)| this == that).count();
        self.close_below(shared);
        for name in path.iter().skip(shared) {
            let holder = &self.open[self.open.len() - 1].dir;
            let folder = match OpenFolder::inside(holder, name) {
                Err(error) if make && error.kind() == io::ErrorKind::NotFound => {
                    // Another thread may be first.
                    let made = unlocking(holder, || holder.create_dir(name));
                    OpenFolder::inside(holder, name).map_err(|error| made.err().unwrap_or(error))?
                }
                opened => opened?,
            };
            self.open.push(folder);
            self.latest.push(name);
        }
        Ok(&self.open[self.open.len() - 1].dir)
    }

    fn close_below(&mut self, depth: usize) {
        while self.open.len() > depth + 1 {
            self.open.pop();
            self.latest.pop();
        }
    }

    /// What is at `path` now. The empty path is the folder itself.
    pub fn entry(&mut self, path: &Path) -> io::Result<Option<Entry>> {
        let (holder, name) = split(path);
        unless_missing(self.folder(holder).and_then(|holder| Entry::read(holder, name)))
            .map_err(about(path))
            .map(Option::flatten)
    }

    /// Opens an ordinary file, and never waits for a pipe's writer.
    pub fn read(&mut self, path: &Path) -> io::Result<File> {
        let ((holder, name), mut options) = (split(path), OpenOptions::new());
        options.read(true).nonblock(true).follow(FollowSymlinks::No);
        let open = |holder: &Dir| match holder.open_with(name, &options) {
            // Its mode may keep its own owner out.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let mode = cap_std::fs::MetadataExt::mode(&holder.symlink_metadata(name)?) & 0o7777;
                set_mode(holder, name, mode | 0o400).map_err(|_| error)?;
                let opened = holder.open_with(name, &options);
                set_mode(holder, name, mode).and(opened)
            }
            opened => opened,
        };
        let file = self.folder(holder).and_then(open).map_err(about(path))?;
        if file.metadata()?.is_file() { Ok(file.into_std()) } else { Err(about(path)(io::ErrorKind::NotFound.into())) }
    }

    /// Removes whatever is there, with all that it holds.
    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        let (holder, name) = split(path);
        let removed = self.folder(holder).and_then(|holder| unlocking(holder, || remove(holder, name)));
        unless_missing(removed).map(drop).map_err(about(path))
    }

    /// False if it stays.
    pub fn remove_if_empty(&mut self, path: &Path) -> bool {
        let (holder, name) = split(path);
        self.folder(holder).and_then(|holder| unlocking(holder, || holder.remove_dir(name))).is_ok()
    }

    /// Puts a folder in place of anything else, or gives the one that is there this mode.
    pub fn make_folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let (holder, name) = split(path);
        let make = |holder: &Dir| {
            if !holder.symlink_metadata(name).is_ok_and(|found| found.is_dir()) {
                unless_missing(holder.remove_file(name))?;
                holder.create_dir(name)?;
            }
            set_mode(holder, name, mode)
        };
        self.reach(holder, true).and_then(|holder| unlocking(holder, || make(holder))).map_err(about(path))
    }

    /// Moves whatever is there to `new`, in the same folder.
    pub fn rename(&mut self, path: &Path, new: &OsStr) -> io::Result<()> {
        let (holder, name) = split(path);
        self.folder(holder)
            .and_then(|holder| unlocking(holder, || holder.rename(name, holder, new)))
            .map_err(about(path))
    }

    /// Puts a link or a file like `entry` in place of whatever is there. `fill` writes the file's content.
    pub fn write(
        &mut self,
        path: &Path,
        entry: &Entry,
        dating: Dating,
        fill: impl Fn(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let ((holder, name), is_careful) = (split(path), self.is_careful);
        let create = |holder: &Dir, name: &OsStr| {
            if let Kind::Link(target) = &entry.kind {
                return Ok(rustix::fs::symlinkat(&**target, holder, name)?);
            }
            let mut file =
                holder.open_with(name, OpenOptions::new().write(true).create_new(true).mode(0o600))?.into_std();
            fill(&mut file)?;
            // Only root can give a file away; for anyone else it becomes their own, as with any editor.
            fchown(&file, Some(entry.owner.0), Some(entry.owner.1)).ok();
            file.set_permissions(Permissions::from_mode(entry.mode))?;
            if dating == Dating::Original {
                file.set_modified(UNIX_EPOCH + Duration::from_nanos(entry.modified.max(0).unsigned_abs()))?;
            }
            if is_careful { file.sync_data() } else { Ok(()) }
        };
        let replace = |holder: &Dir, name: &OsStr| match create(holder, name) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                remove(holder, name).and_then(|()| create(holder, name))
            }
            created => created,
        };
        let swap = |holder: &Dir| {
            replace(holder, DRAFT.as_ref())?;
            if holder.symlink_metadata(name).is_ok_and(|found| found.is_dir()) {
                remove(holder, name)?;
            }
            holder.rename(DRAFT, holder, name)
        };
        let put = |holder: &Dir| match is_careful {
            true => swap(holder).inspect_err(|_| drop(holder.remove_file(DRAFT))),
            false => replace(holder, name),
        };
        self.reach(holder, true).and_then(|holder| unlocking(holder, || put(holder))).map_err(about(path))
    }

    /// Copies a file, a link or an empty folder to the same path here. The file system shares the data if it can.
    pub fn copy_from(&mut self, source: &mut Self, path: &Path, entry: &Entry, dating: Dating) -> io::Result<()> {
        match entry.kind {
            Kind::File(_) => {
                let file = source.read(path)?;
                self.write(path, entry, dating, |copy| io::copy(&mut &file, copy).map(drop))
            }
            Kind::Link(_) => self.write(path, entry, dating, |_| Ok(())),
            Kind::Folder | Kind::LeftOut(_) | Kind::Git => self.make_folder(path, entry.mode | 0o700),
        }
    }
}

fn split(path: &Path) -> (&Path, &OsStr) {
    (path.parent().unwrap_or(path), path.file_name().unwrap_or(".".as_ref()))
}

/// Names the path in an error.
fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// `None` if the path, or a folder on the way to it, is not there.
pub fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        Err(error) if Errno::from_io_error(&error) == Some(Errno::LOOP) => Ok(None),
        result => result.map(Some),
    }
}

/// Changes a folder's entries even if its owner has made it read-only, as Go does with its caches.
fn unlocking(folder: &Dir, change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match change() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let mode = Mode::from_raw_mode(rustix::fs::fstat(folder)?.st_mode);
            let set = |mode| rustix::fs::chmodat(folder, ".", mode, AtFlags::empty());
            set(mode | Mode::RWXU).map_err(|_| error)?;
            let changed = change();
            set(mode)?;
            changed
        }
        changed => changed,
    }
}

fn remove(holder: &Dir, name: &OsStr) -> io::Result<()> {
    if !holder.symlink_metadata(name)?.is_dir() {
        return holder.remove_file(name);
    }
    holder.remove_dir_all(name).or_else(|_| {
        set_mode(holder, name, 0o700)?;
        let folder = holder.open_dir_nofollow(name)?;
        folder.entries()?.try_for_each(|entry| remove(&folder, &entry?.file_name()))?;
        holder.remove_dir(name)
    })
}

/// Removes a folder of the daemon's own, if it is there.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    let (holder, name) = split(folder);
    unless_missing(Tree::open(holder))?.map_or(Ok(()), |mut holder| holder.remove(name.as_ref()))
}

/// Frees a folder's name at once, so that a crash never leaves half of it there. Gives what is then to be removed.
pub fn discard(folder: &Path) -> io::Result<PathBuf> {
    let doomed = folder.with_file_name(format!("{:016x}.removed", fastrand::u64(..)));
    unless_missing(fs::rename(folder, &doomed)).map(|_| doomed)
}
