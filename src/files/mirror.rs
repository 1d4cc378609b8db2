//! Makes one folder like another, copying only what has changed on either side since the last time.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{Dating, Entry, FolderKind, FolderRole, Kind, Snapshot, Tree, Visit, now, unless_missing};
use crate::jobs::{Stop, map_in_parallel};

pub struct Mirror<'a> {
    pub from: &'a Path,
    /// What to copy, as a scan of `from` found it. Folders that it left out are not copied.
    pub wanted: Snapshot,
    pub to: &'a Path,
    /// Whether a folder that only `to` has stays, without a look inside.
    pub keeps_folder: &'a (dyn Fn(&Path, Option<FolderKind>) -> bool + Sync),
    /// Whether a file that was made or changed in `to` stays, for as long as `from` has nothing newer.
    pub keeps_file: &'a dyn Fn(&Path) -> bool,
}

/// Both sides, as the last run left them.
#[derive(Default, Serialize, Deserialize)]
pub struct Mirrored {
    pub source: Snapshot,
    pub copy: Snapshot,
}

impl Mirror<'_> {
    /// Copies `wanted` into `to`, and removes nothing.
    pub fn copy(from: &Path, wanted: &Snapshot, to: &Path, stop: &Stop) -> io::Result<()> {
        let all: Vec<_> = wanted.iter().map(|(path, entry)| (&**path, entry, Dating::Original)).collect();
        copy_all(from, &all, to, stop).map(drop)
    }

    pub fn run(mut self, stop: &Stop) -> io::Result<Mirrored> {
        // Taken away meanwhile: after a crash, nothing is known.
        let record = self.to.with_added_extension("mirrored");
        let last: Mirrored = fs::read(&record).ok().and_then(|it| postcard::from_bytes(&it).ok()).unwrap_or_default();
        unless_missing(fs::remove_file(&record))?;
        let (started, mut target) = (now(), Tree::create(self.to)?);
        self.wanted.retain(|_, entry| entry.is_file_or_link() || entry.kind == Kind::Folder);
        let judge = |path: &Path, kind| match self.wanted.get(path) {
            None if (self.keeps_folder)(path, kind) => Visit::LeaveOut(Some(FolderRole::Cache)),
            _ => Visit::Enter,
        };
        let found = Snapshot::scan(self.to, &judge, stop)?;

        let (mut to_copy, mut to_remove) = (Vec::new(), Vec::new());
        for (path, wanted, found) in self.wanted.beside(&found) {
            let is_as_left = |side: &Snapshot, now: &Entry| side.get(path).is_some_and(|it| now.is_untouched_since(it));
            match (wanted, found) {
                (Some(wanted), None) => to_copy.push((&**path, wanted, Dating::Original)),
                (Some(wanted), Some(found)) => {
                    let is_current = match wanted.kind {
                        Kind::File(_) => {
                            is_as_left(&last.source, wanted)
                                && (is_as_left(&last.copy, found) || (self.keeps_file)(path))
                        }
                        Kind::Folder => found.kind == Kind::Folder && found.mode == wanted.mode | 0o700,
                        _ => found.kind == wanted.kind,
                    };
                    to_copy.extend((!is_current).then_some((&**path, wanted, Dating::Fresh)));
                }
                (None, Some(found)) => to_remove.push((path, found)),
                (None, None) => {}
            }
        }
        let mut removed = HashSet::new();
        for (path, found) in to_remove.into_iter().rev() {
            let is_gone = match found.kind {
                Kind::Folder => !(self.keeps_file)(path) && target.remove_if_empty(path),
                Kind::LeftOut(_) => false,
                _ if last.source.get(path).is_none() && (self.keeps_file)(path) => false,
                _ => target.remove(path).map(|()| true)?,
            };
            removed.extend(is_gone.then_some(path));
        }
        let copied = copy_all(self.from, &to_copy, self.to, stop)?;

        let left = found.beside(&copied).filter(|(path, ..)| !removed.contains(path));
        let copy = left.filter_map(|(path, found, copied)| Some((path.clone(), copied.or(found)?.clone()))).collect();
        self.wanted.iter_mut().for_each(|(_, entry)| entry.distrust_if_fresh(started));
        let mirrored = Mirrored { source: self.wanted, copy };
        fs::write(record, postcard::to_stdvec(&mirrored).map_err(io::Error::other)?)?;
        Ok(mirrored)
    }
}

/// Gives the copies. What has gone meanwhile, or can't be read, is passed over.
fn copy_all(from: &Path, entries: &[(&Path, &Entry, Dating)], to: &Path, stop: &Stop) -> io::Result<Snapshot> {
    let open = || Ok((Tree::open(from)?, Tree::create(to)?));
    let copy = |(source, target): &mut (Tree, Tree), (path, entry, dating): &(&Path, &Entry, Dating)| {
        stop.check()?;
        match target.copy_from(source, path, entry, *dating) {
            Err(_) if entry.is_file() && source.read(path).is_err() => Ok(None),
            copied => Ok(copied.and_then(|()| target.entry(path))?.map(|copy| ((*path).into(), copy))),
        }
    };
    let (folders, files): (Vec<_>, Vec<_>) = entries.iter().partition(|(_, entry, _)| !entry.is_file_or_link());
    let mut trees = open()?;
    let folders = folders.iter().filter(|(_, entry, _)| entry.kind == Kind::Folder);
    let folders = folders.map(|folder| copy(&mut trees, folder)).collect::<io::Result<Vec<_>>>()?;
    Ok(folders.into_iter().chain(map_in_parallel(&files, open, copy)?).flatten().collect())
}

/// Copies the folder at `path` only if the file system can do that without copying its data. If not, the copy has only
/// the files that say what the folder is, since a build may expect it to be there.
pub fn clone_folder(from: &Path, path: &Path, to: &Path, stop: &Stop) -> io::Result<()> {
    if Tree::open(to)?.entry(path)?.is_some() {
        return Ok(());
    }
    let scan = |parts: &[PathBuf]| Snapshot::scan_parts(from, parts, &|_, _| Visit::Enter, stop);
    if can_clone(from, path, to) && Mirror::copy(from, &scan(&[path.into()])?, to, stop).is_ok() {
        return Ok(());
    }
    // Half of a build cache could pass for a whole one.
    let mut target = Tree::open(to)?;
    target.remove(path)?;
    target.make_folder(path, 0o755)?;
    Mirror::copy(from, &scan(&["CACHEDIR.TAG", ".gitignore"].map(|name| path.join(name)))?, to, stop)
}

/// Tries it on one file.
fn can_clone(from: &Path, path: &Path, to: &Path) -> bool {
    let files = ignore::WalkBuilder::new(from.join(path)).standard_filters(false).build().flatten();
    let Some(sample) = files.into_iter().find(|found| found.file_type().is_some_and(|kind| kind.is_file())) else {
        return false;
    };
    tempfile::tempdir_in(to).is_ok_and(|trial| reflink_copy::reflink(sample.path(), trial.path().join("clone")).is_ok())
}
