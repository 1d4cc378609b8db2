//! Puts files back as they were. Whatever that replaces is copied to another folder first.

use std::{
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use super::{
    ChangeSet,
    record::{Change, are_same},
    store::{Store, content_id},
};
use crate::{
    files::{Dating, Entry, FolderKind, FolderRole, Kind, Snapshot, Tree, Visit},
    jobs::Stop,
};

pub enum Undone {
    Done {
        /// How many files and links were put back or removed.
        restored: usize,
        /// Someone else changed these after the team did, while it was live.
        left_alone: Vec<PathBuf>,
        /// No copy of these was ever made.
        unsaved: Vec<PathBuf>,
    },
    /// Nothing was done, because these have changed since the team ended.
    Refused(Vec<PathBuf>),
}

impl ChangeSet {
    pub fn undo(&self, force: bool, aside: &Path, stop: &Stop) -> io::Result<Undone> {
        revert(&self.folder, &self.changes, &self.store, force, aside, stop)
    }
}

/// Safe to repeat: what is back already is passed over.
pub(super) fn revert(
    folder: &Path,
    changes: &[Change],
    store: &Store,
    force: bool,
    aside: &Path,
    stop: &Stop,
) -> io::Result<Undone> {
    let mut tree = Tree::open(folder)?.careful();
    let (mut due, mut conflicts, mut left_alone, mut unsaved) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for change in changes {
        stop.check()?;
        let path = change.path.to_path_buf();
        match (change.before.as_ref().map(|entry| &entry.kind), change.after.as_ref().map(|entry| &entry.kind)) {
            _ if change.is_overtaken => left_alone.extend(change.kind().map(|_| path)),
            (Some(Kind::File(None) | Kind::Git | Kind::LeftOut(None | Some(FolderRole::Packages))), _) => {
                unsaved.push(path)
            }
            (Some(Kind::LeftOut(_)), _)
            | (None, Some(Kind::Git | Kind::LeftOut(Some(FolderRole::Packages | FolderRole::Output)))) => {}
            _ => {
                let now = look(&mut tree, change);
                if are_same(now.as_ref(), change.before.as_ref()) {
                    continue;
                }
                // A folder's own state is not worth a refusal, and nothing at all is how a crash leaves a path.
                let is_foreign = now.as_ref().is_some_and(|now| now.kind != Kind::Folder || !was_folder(change));
                let is_missing = now.is_none() && change.files().iter().all(Option::is_some);
                conflicts.extend(
                    ((is_foreign || is_missing) && !are_same(now.as_ref(), change.after.as_ref())).then_some(path),
                );
                due.push((change, now));
            }
        }
    }
    if !conflicts.is_empty() && !force {
        return Ok(Undone::Refused(conflicts));
    }

    // A folder that gives way to a file may hold what others have put there since.
    let is_lost = |change: &Change, now: &Entry| now.is_file_or_link() || change.files()[0].is_some();
    let replaced = due.iter().filter(|(change, now)| now.as_ref().is_some_and(|now| is_lost(change, now)));
    let replaced: Vec<_> = replaced.map(|(change, _)| change.path.to_path_buf()).collect();
    copy_aside(folder, &replaced, aside, stop)?;

    for (change, now) in due.iter().rev().filter(|(change, _)| change.before.is_none()) {
        // Bytecode and the like. A cache of any other name could hold the user's files by now.
        let is_cache = change.after.as_ref().is_some_and(|entry| entry.kind == Kind::LeftOut(Some(FolderRole::Cache)))
            && change.path.file_name().and_then(FolderKind::by_name).is_some_and(|kind| kind.is_certain);
        match now.as_ref().map(|entry| &entry.kind) {
            Some(Kind::Folder) if !is_cache => drop(tree.remove_if_empty(&change.path)),
            _ => tree.remove(&change.path)?,
        }
    }
    let restored = || due.iter().filter_map(|(change, _)| Some((&change.path, change.before.as_ref()?)));
    for (path, entry) in restored() {
        stop.check()?;
        match entry.kind {
            Kind::Folder => tree.make_folder(path, entry.mode | 0o700)?,
            _ => restore(&mut tree, path, entry, store)?,
        }
    }
    for (path, entry) in restored().rev().filter(|(_, entry)| entry.kind == Kind::Folder) {
        tree.make_folder(path, entry.mode)?;
    }
    let restored = due.iter().filter(|(change, _)| change.kind().is_some()).count();
    Ok(Undone::Done { restored, left_alone, unsaved })
}

fn was_folder(change: &Change) -> bool {
    [&change.before, &change.after].into_iter().flatten().any(|entry| !entry.is_file_or_link())
}

/// What is at the path now, with its content if that may be one of the two that are known.
fn look(tree: &mut Tree, change: &Change) -> Option<Entry> {
    let mut now = tree.entry(&change.path).ok().flatten()?;
    let may_be_known = |side: &Entry| side.content().is_some() && side.size == now.size;
    if now.is_file() && change.files().into_iter().flatten().any(may_be_known) {
        let mut bytes = Vec::new();
        let read = tree.read(&change.path).and_then(|mut file| file.read_to_end(&mut bytes));
        now.kind = Kind::File(read.ok().map(|_| content_id(&bytes)));
    }
    Some(now)
}

/// Writes a saved file or a link, dated now so that builds notice.
pub(super) fn restore(tree: &mut Tree, path: &Path, entry: &Entry, store: &Store) -> io::Result<()> {
    let content = entry.content().map(|id| store.content(id)).transpose()?.unwrap_or_default();
    tree.write(path, entry, Dating::Fresh, |file| file.write_all(&content))
}

/// Copies these paths, with all that they hold.
pub(super) fn copy_aside(folder: &Path, paths: &[PathBuf], aside: &Path, stop: &Stop) -> io::Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let (mut source, mut target) = (Tree::open(folder)?, Tree::create(aside)?.careful());
    for (path, entry) in Snapshot::scan_parts(folder, paths, &|_, _| Visit::Enter, stop)?.iter() {
        stop.check()?;
        target.copy_from(&mut source, path, entry, Dating::Original)?;
    }
    Ok(())
}
