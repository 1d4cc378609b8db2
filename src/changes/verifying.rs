//! What `verify` runs on, and what it has vouched for.

use std::{io, path::PathBuf};

use super::{
    ChangeSet, Changes,
    checkpoint::Tracking,
    record::{Verified, WhyKept},
};
use crate::{classification::Text, jobs::Stop};

/// What would be delivered if the team ended now.
pub struct Candidate {
    pub changes: ChangeSet,
    /// For a worktree. In the user's own folder, `verify` runs in place.
    pub own_tree: Option<OwnTree>,
}

/// A checkout that holds the commit to be delivered, and nothing else of the members'.
pub struct OwnTree {
    pub folder: PathBuf,
    pub workspace: PathBuf,
    /// The changed files that are not in it.
    pub left_out: Option<Text>,
    tree: String,
    commit: String,
}

impl Changes {
    pub fn candidate(&self, stop: &Stop) -> io::Result<Candidate> {
        let mut changes = self.current(stop)?;
        let Some(worktree) = &self.worktree else { return Ok(Candidate { changes, own_tree: None }) };
        self.provide(stop)?;
        let (git, scratch) = (self.git(), self.scratch.canonicalize()?);
        let sorted = worktree.sort(&changes.changes, &changes.snapshot, &scratch.join("staging"), &git, stop)?;
        let commit = worktree.commit(&sorted.tree, &self.commit_message(None, None), &git, stop)?;
        let folder = scratch.join("verified");

        let unseen = self.with_ledger(stop, |ledger| self.unseen_changes(ledger, stop))?;
        let left_out = sorted
            .left_out
            .iter()
            .map(|(change, _)| &*change.path)
            .chain(unseen.iter().filter(|(_, why)| *why != WhyKept::Output).map(|(path, _)| &**path));
        let left_out = changes.names(left_out);
        changes.changes = sorted.delivered;
        let own_tree =
            OwnTree { workspace: worktree.workspace_in(&folder), folder, left_out, tree: sorted.tree, commit };
        self.reset(&own_tree, stop)?;
        Ok(Candidate { changes, own_tree: Some(own_tree) })
    }

    /// Takes out of the tree all that a run has left there, but for its build caches.
    pub fn reset(&self, tree: &OwnTree, stop: &Stop) -> io::Result<()> {
        let reset = |worktree: &super::Worktree| {
            worktree.reset(&tree.folder, &tree.commit, &self.seed_folder(), &self.git(), stop)
        };
        self.worktree.as_ref().map_or(Ok(()), reset)
    }

    /// Whether anything has touched a file that git doesn't ignore between the two.
    pub fn were_touched(&self, earlier: &ChangeSet, later: &ChangeSet, stop: &Stop) -> io::Result<bool> {
        let git = self.with_ledger(stop, |ledger| Ok(ledger.git().cloned()))?;
        let tracking = Tracking::new(&self.spec.workspace, git.as_ref(), stop);
        Ok(earlier.snapshot.beside(&later.snapshot).any(|(path, then, now)| {
            let is_untouched =
                then.zip(now).is_some_and(|(then, now)| now.is_same(then) && now.modified == then.modified);
            then.into_iter().chain(now).any(|it| it.is_file_or_link())
                && !is_untouched
                && !tracking.ignores(path, false)
        }))
    }

    /// If the team completes now, this is what it delivers, whatever its members do meanwhile.
    pub fn vouch_for(&self, candidate: &Candidate, stop: &Stop) -> io::Result<()> {
        let tree = candidate.own_tree.as_ref().map(|own| own.tree.clone());
        let verified = Verified { changes: candidate.changes.changes.clone(), tree };
        self.with_ledger(stop, |ledger| ledger.amend(|record| record.verified = Some(verified)))
    }
}
