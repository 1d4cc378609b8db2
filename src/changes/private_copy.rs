//! A copy of the workspace, in which the commands of a member with `writes` run. What they may change is then handed
//! back, and the rest never reaches the workspace. Read-only mounts would break tools that write beside their input,
//! and putting changes back afterwards could hit a teammate's or the user's.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

use super::{Forbidden, Permit, checkpoint::state_inside, record::are_same};
use crate::{
    files::{
        Dating, Entry, FolderKind, FolderRole, Ignores, Kind, Mirror, Mirrored, Snapshot, Tree, Visit, clone_folder,
        role_on_the_way,
    },
    jobs::Stop,
};

pub struct PrivateCopy {
    pub folder: PathBuf,
    workspace: PathBuf,
    mirrored: Mirrored,
    ignores: Ignores,
}

/// The changes that stayed in the copy, where the next command will not find them.
#[derive(Default)]
pub struct Withheld {
    pub forbidden: Vec<(PathBuf, Forbidden)>,
    /// Someone else changed these meanwhile.
    pub outdated: Vec<PathBuf>,
}

impl PrivateCopy {
    /// Brings `folder` up to date. What `is_hidden` names is left out, and so is all that such a folder holds.
    pub fn of(
        workspace: &Path,
        folder: &Path,
        state: &Path,
        is_hidden: &(dyn Fn(&Path) -> bool + Sync),
        stop: &Stop,
    ) -> io::Result<Self> {
        let (ignores, state, is_new) = (Ignores::of(workspace), state_inside(workspace, state), !folder.exists());
        let judge = |path: &Path, kind| match () {
            () if state.as_deref() == Some(path) => Visit::Skip,
            () if is_hidden(path) => Visit::LeaveOut(None),
            () if is_cache(&ignores, path, kind) => Visit::LeaveOut(Some(FolderRole::Cache)),
            () => Visit::Enter,
        };
        let mut wanted = Snapshot::scan(workspace, &judge, stop)?;
        wanted.retain(|path, entry| !entry.is_file() || !is_hidden(path));
        let mut caches = Vec::new();
        for (path, entry) in wanted.iter_mut() {
            match entry.kind {
                Kind::LeftOut(None) => entry.kind = Kind::Folder,
                Kind::LeftOut(Some(_)) if is_new => caches.push(path.clone()),
                _ => {}
            }
        }
        let keeps_folder = |path: &Path, kind| is_cache(&ignores, path, kind);
        let keeps_file = |path: &Path| path == ".git" || is_byproduct(&ignores, path);
        let mirror =
            Mirror { from: workspace, wanted, to: folder, keeps_folder: &keeps_folder, keeps_file: &keeps_file };
        let mirrored = mirror.run(stop)?;
        caches.iter().try_for_each(|cache| clone_folder(workspace, cache, folder, stop))?;
        Ok(Self { folder: folder.canonicalize()?, workspace: workspace.into(), mirrored, ignores })
    }

    /// Makes in the workspace those of a command's changes that `permit` allows.
    pub fn hand_back(&self, permit: &Permit, stop: &Stop) -> io::Result<Withheld> {
        let Mirrored { source, copy } = &self.mirrored;
        let judge = |path: &Path, kind| match source.get(path).is_none() && is_cache(&self.ignores, path, kind) {
            true => Visit::Skip,
            false => Visit::Enter,
        };
        let now = Snapshot::scan(&self.folder, &judge, stop)?;
        let (mut from, mut to) = (Tree::open(&self.folder)?, Tree::open(&self.workspace)?.careful());
        let (mut withheld, mut allowed) = (Withheld::default(), Vec::new());
        for (path, then, now) in copy.beside(&now) {
            let is_unchanged = match (then, now) {
                (Some(then), Some(now)) if now.is_file() => now.is_untouched_since(then),
                _ => are_same(then, now),
            };
            let sides = || then.into_iter().chain(now);
            if is_unchanged || sides().any(|entry| matches!(entry.kind, Kind::Git | Kind::LeftOut(_))) {
                continue;
            }
            let is_dir = !sides().any(Entry::is_file_or_link);
            match permit.check(path, is_dir) {
                Err(_) if is_dir || is_byproduct(&self.ignores, path) => {}
                Err(why) => withheld.forbidden.push((path.to_path_buf(), why)),
                Ok(()) if is_dir || is_as_copied(source.get(path), to.entry(path)?.as_ref()) => {
                    allowed.push((path, now, is_dir))
                }
                Ok(()) => withheld.outdated.push(path.to_path_buf()),
            }
        }
        // A file that was moved to where it may not go stays where it was.
        let strays: HashSet<_> =
            withheld.forbidden.iter().filter_map(|(path, _)| now.get(path).map(|it| (it.inode, it.modified))).collect();
        allowed.retain(|(path, now, _)| {
            now.is_some() || copy.get(path).is_none_or(|then| !strays.contains(&(then.inode, then.modified)))
        });
        for (path, _, is_dir) in allowed.iter().rev().filter(|(_, now, _)| now.is_none()) {
            if *is_dir {
                to.remove_if_empty(path);
            } else {
                to.remove(path)?;
            }
        }
        for (path, now) in allowed.iter().filter_map(|(path, now, _)| Some((path, (*now)?))) {
            // A folder gives way only once it is empty: what is left in it was not this member's to remove.
            let is_folder = to.entry(path)?.is_some_and(|entry| entry.kind == Kind::Folder);
            if is_folder && now.is_file_or_link() && !to.remove_if_empty(path) {
                withheld.outdated.push(path.to_path_buf());
            } else {
                to.copy_from(&mut from, path, now, Dating::Fresh)?;
            }
        }
        Ok(withheld)
    }
}

fn is_as_copied(copied: Option<&Entry>, now: Option<&Entry>) -> bool {
    are_same(copied, now) && copied.map(|entry| entry.inode) == now.map(|entry| entry.inode)
}

fn is_cache(ignores: &Ignores, folder: &Path, kind: Option<FolderKind>) -> bool {
    kind.is_some_and(|kind| kind.role == FolderRole::Cache && (kind.is_certain || ignores.ignores(folder, true)))
}

/// What a build or a test leaves for the next command.
fn is_byproduct(ignores: &Ignores, path: &Path) -> bool {
    ignores.ignores(path, false) && !role_on_the_way(path, FolderRole::Packages)
}
