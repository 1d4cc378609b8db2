//! The files that say what passing means, as they were at the team's first start.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{ChangeSet, Changes, record, undo};
use crate::{
    checks::{self, ChangedChecks, Revert},
    classification::Text,
    files::{Dating, Entry, Snapshot, Tree},
    jobs::Stop,
    spec::Verify,
};

/// What a second run of `verify` needs.
pub struct Originals {
    /// The checks that the team changed.
    pub names: Text,
    reverts: Vec<(PathBuf, Revert)>,
    start: Snapshot,
}

struct BothSides<'a> {
    start: &'a Snapshot,
    now: &'a ChangeSet,
}

impl Changes {
    /// `None` if the team has left the user's checks as they were.
    pub fn originals(&self, verify: &Verify, now: &ChangeSet, stop: &Stop) -> io::Result<Option<Originals>> {
        if now.changes.is_empty() {
            return Ok(None);
        }
        // What `setup` made, such as a Makefile, is the user's.
        let (start, set_up) = self.with_ledger(stop, |ledger| Ok((ledger.start()?, ledger.record.set_up.clone())))?;
        let start = start.with(set_up.iter().map(|change| (&change.path, change.after.as_ref())));
        let since = record::between(&set_up, &now.changes).into_iter().filter(|change| change.kind().is_some());
        let changed: Vec<_> = since.map(|change| change.path.to_path_buf()).collect();
        let found = checks::changed_checks(verify, &changed, &BothSides { start: &start, now });
        Ok(found.and_then(|ChangedChecks { named, reverts }| {
            Some(Originals { names: now.names(named.iter().map(PathBuf::as_path))?, reverts, start })
        }))
    }
}

impl Originals {
    /// `workspace` is a copy, which holds the changes `now`.
    pub fn put_into(&self, workspace: &Path, now: &ChangeSet) -> io::Result<()> {
        let mut tree = Tree::open(workspace)?;
        for (path, _) in &self.reverts {
            tree.remove(path)?;
        }
        for (path, revert) in &self.reverts {
            let Some(entry) = self.start.get(path).or(now.snapshot.get(path)) else { continue };
            // A member may have put a link or a file where its folder was.
            for folder in path.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev().skip(1) {
                if !matches!(revert, Revert::Remove) && tree.entry(folder)?.is_some_and(|it| it.is_file_or_link()) {
                    tree.remove(folder)?;
                }
            }
            match revert {
                Revert::Remove => {}
                Revert::Restore => undo::restore(&mut tree, path, entry, &now.store)?,
                Revert::Write(content) => tree.write(path, entry, Dating::Fresh, |file| file.write_all(content))?,
            }
        }
        Ok(())
    }
}

impl BothSides<'_> {
    fn content(&self, entry: Option<&Entry>) -> Option<Vec<u8>> {
        self.now.store.content(entry?.content()?).ok()
    }
}

impl checks::Files for BothSides<'_> {
    fn existed(&self, path: &Path) -> bool {
        self.start.get(path).is_some_and(Entry::is_file_or_link)
    }

    fn original(&self, path: &Path) -> Option<Vec<u8>> {
        self.content(self.start.get(path))
    }

    fn current(&self, path: &Path) -> Option<Vec<u8>> {
        self.content(self.now.snapshot.get(path))
    }

    fn original_paths(&self) -> Vec<PathBuf> {
        self.start.iter().filter(|(_, entry)| entry.is_file_or_link()).map(|(path, _)| path.to_path_buf()).collect()
    }
}
