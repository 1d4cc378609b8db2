//! Folders whose mode keeps their own owner out. Taking one for empty would lose what it holds.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    sync::{Mutex, PoisonError},
};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, MetadataExt};
use rustix::fs::{AtFlags, Mode};

const READ_AND_ENTER: u32 = 0o500;

/// By device and inode: the mode to go back to, and how many are inside.
static UNLOCKED: Mutex<BTreeMap<(u64, u64), (u32, usize)>> = Mutex::new(BTreeMap::new());

/// An open folder that its owner can read and enter, until this is dropped.
pub struct OpenFolder {
    pub dir: Dir,
    unlocked: Option<(u64, u64)>,
}

impl OpenFolder {
    pub fn plain(dir: Dir) -> Self {
        Self { dir, unlocked: None }
    }

    pub fn inside(holder: &Dir, name: &OsStr) -> io::Result<Self> {
        let user = rustix::process::geteuid();
        if user.is_root() {
            return holder.open_dir_nofollow(name).map(Self::plain);
        }
        let mut unlocked = UNLOCKED.lock().unwrap_or_else(PoisonError::into_inner);
        let found = holder.symlink_metadata(name)?;
        let (identity, mode) = ((found.dev(), found.ino()), found.mode() & 0o7777);
        if found.is_dir() && found.uid() == user.as_raw() && mode & READ_AND_ENTER != READ_AND_ENTER {
            set_mode(holder, name, mode | READ_AND_ENTER)?;
        } else if !unlocked.contains_key(&identity) {
            drop(unlocked);
            return holder.open_dir_nofollow(name).map(Self::plain);
        }
        let dir = holder.open_dir_nofollow(name)?;
        unlocked.entry(identity).or_insert((mode, 0)).1 += 1;
        Ok(Self { dir, unlocked: Some(identity) })
    }
}

impl Drop for OpenFolder {
    fn drop(&mut self) {
        let Some(identity) = self.unlocked else { return };
        let mut unlocked = UNLOCKED.lock().unwrap_or_else(PoisonError::into_inner);
        match unlocked.remove(&identity) {
            Some((mode, inside @ 2..)) => _ = unlocked.insert(identity, (mode, inside - 1)),
            Some((mode, _)) => {
                _ = rustix::fs::chmodat(&self.dir, ".", Mode::from_raw_mode(mode as _), AtFlags::empty())
            }
            None => {}
        }
    }
}

/// This never leaves `holder`, whatever has been swapped in.
pub fn set_mode(holder: &Dir, name: &OsStr, mode: u32) -> io::Result<()> {
    holder.set_permissions(name, cap_std::fs::Permissions::from_std(Permissions::from_mode(mode)))
}
