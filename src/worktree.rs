//! A git worktree for one team, whose changes end as a branch.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::environment::Environment;

/// Stored with its team.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    /// The folder in the worktree that stands for the spec's workspace.
    pub workspace: PathBuf,
    pub branch: String,
}

impl Worktree {
    /// Checks out `HEAD` of the repository that holds `workspace` into `folder`, on a new branch named after the team.
    /// Gives notes for the creator too.
    pub async fn create(
        _workspace: &Path,
        _folder: &Path,
        _team_name: &str,
        _team_id: uuid::Uuid,
        _environment: &Environment,
    ) -> Result<(Self, Vec<String>), String> {
        todo!()
    }

    /// Commits what changed to the branch, removes the folder, and gives the diffstat. With no change, it removes the
    /// branch too and gives `None`. Safe to repeat after a crash; on an error the folder stays, and the error names it.
    pub async fn finish(&self, _message: &str, _environment: &Environment) -> Result<Option<String>, String> {
        todo!()
    }
}
