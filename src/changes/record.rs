//! What is stored of one team's changes. It is all that `diff` and `undo` need, long after the team's spec has gone.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{
    classification::LabelRules,
    files::{ContentId, Entry, RelativePath},
    team::ChangeKind,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub scope: Scope,
    /// The snapshot from before the team.
    pub start: ContentId,
    /// What the checkpoint could not hold, and so is read-only to members.
    pub unsaved: Vec<RelativePath>,
    /// How the folder differed from `start` at the last scan, whoever changed it.
    pub drift: Vec<(RelativePath, Option<Entry>)>,
    /// The team's part of that, sorted by path.
    pub changes: Vec<Change>,
    /// Those that `setup` had made in the user's own folder, before any member began.
    pub set_up: Vec<Change>,
    pub verified: Option<Verified>,
    /// What members wrote with their file tools, in folders that snapshots leave out.
    pub written_unseen: Vec<RelativePath>,
    /// What was put in the team's `kept` folder.
    pub kept: Vec<(RelativePath, WhyKept)>,
    /// The team has ended, and `changes` is final.
    pub is_closed: bool,
}

/// What is watched, and how.
#[derive(Clone, Serialize, Deserialize)]
pub struct Scope {
    pub folder: PathBuf,
    /// The state folder, if it lies inside.
    pub state: Option<PathBuf>,
    /// Folders that a worktree is given later. They are no change of the team's.
    pub provided: Vec<RelativePath>,
    /// The folders that the checkpoint left out, sorted.
    pub left_out: Vec<RelativePath>,
    pub labels: LabelRules,
    /// It is the user's own folder, so not every change in it is the team's.
    pub is_shared: bool,
    /// A member could destroy one of the usual secrets. If none can, no copy of them is made.
    pub saves_secrets: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub path: RelativePath,
    /// What was there when the team first changed it.
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    /// Someone else changed it after the team did, while the team was live.
    pub is_overtaken: bool,
}

/// What `verify` last passed on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Verified {
    pub changes: Vec<Change>,
    /// For a worktree: git's id of those files.
    pub tree: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhyKept {
    /// Git ignores it, so it is not on the branch.
    Ignored,
    InSubmodule,
    /// It would have run by itself later.
    Guarded,
    /// It was changed after `verify` had started.
    Unverified,
    /// A command changed it in a private copy, and it could not be handed back.
    Withheld,
    /// A build wrote it.
    Output,
    /// Not kept at all: it is among the packages in the user's own folder, which no checkpoint holds.
    Package,
}

impl Record {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        let changes =
            self.changes.iter().chain(&self.set_up).chain(self.verified.iter().flat_map(|verified| &verified.changes));
        changes.flat_map(|it| [&it.before, &it.after]).chain(self.drift.iter().map(|(_, entry)| entry)).flatten()
    }
}

impl Change {
    /// The file or link on each side.
    pub fn files(&self) -> [Option<&Entry>; 2] {
        [&self.before, &self.after].map(|side| side.as_ref().filter(|entry| entry.is_file_or_link()))
    }

    /// `None` if only a folder changed.
    pub fn kind(&self) -> Option<ChangeKind> {
        match self.files() {
            [None, Some(_)] => Some(ChangeKind::Added),
            [Some(_), Some(_)] => Some(ChangeKind::Modified),
            [Some(_), None] => Some(ChangeKind::Deleted),
            [None, None] => None,
        }
    }
}

pub fn are_same(this: Option<&Entry>, that: Option<&Entry>) -> bool {
    match (this, that) {
        (Some(this), Some(that)) => this.is_same(that),
        (this, that) => this.is_none() && that.is_none(),
    }
}

/// The changes that lead from what `earlier` left to what `later` did.
pub fn between(earlier: &[Change], later: &[Change]) -> Vec<Change> {
    let find = |changes: &'_ [Change], path| changes.binary_search_by(|it| it.path.cmp(path)).ok();
    let gone = earlier.iter().filter(|old| find(later, &old.path).is_none());
    let reverted = gone.map(|old| Change { before: old.after.clone(), after: old.before.clone(), ..old.clone() });
    let rebased = later.iter().map(|new| match find(earlier, &new.path) {
        Some(at) => Change { before: earlier[at].after.clone(), ..new.clone() },
        None => new.clone(),
    });
    let mut changes: Vec<_> =
        reverted.chain(rebased).filter(|it| !are_same(it.before.as_ref(), it.after.as_ref())).collect();
    changes.sort_by(|this, that| this.path.cmp(&that.path));
    changes
}
