//! A git worktree for one team, whose changes end as a branch.

mod finish;
mod git;
mod packages;
#[cfg(test)]
mod tests;

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use self::git::Git;
use crate::environment::Environment;

/// Git goes by whole seconds, and reads again any file that is as new as its index.
const GIT_CLOCK_TICK: Duration = Duration::from_millis(1100);

/// Stored with its team. Where git keeps its data is noted before any member can write to the folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    /// The folder in the worktree that stands for the spec's workspace.
    pub workspace: PathBuf,
    pub branch: String,
    folder: PathBuf,
    /// The repository's `.git`.
    repository: PathBuf,
    /// The folder in there that holds this worktree's `HEAD` and index.
    registration: PathBuf,
    /// The commit that the team started from.
    base: String,
}

impl Worktree {
    /// Checks out `HEAD` of the repository that holds `workspace` into `folder`, on a new branch named after the team.
    /// Gives notes for the creator too.
    pub async fn create(
        workspace: &Path,
        folder: &Path,
        team_name: &str,
        team_id: uuid::Uuid,
        environment: &Environment,
    ) -> Result<(Self, Vec<String>), String> {
        let checkout = Git::inside(workspace, environment);
        let (base, prefix) = starting_point(&checkout, workspace).await?;
        let repository = checkout.path("--git-common-dir").await?;
        let branch = branch_name(team_name, team_id);
        let mut notes = vec![format!("the team's changes will be on the branch {branch}")];
        if !checkout.text(&["status", "--porcelain", "--untracked-files=normal", "--", "."]).await?.is_empty() {
            notes.push(
                "the team starts from HEAD, without your uncommitted changes; commit them to include them".into(),
            );
        }

        if folder.exists() {
            // A daemon died before it had stored this team, so no member has worked here.
            let remove = ["worktree", "remove", "--force", "--force"].map(OsStr::new);
            let _ = checkout.run(&[&remove[..], &[folder.as_os_str()]].concat(), &[]).await;
            let _ = checkout.text(&["branch", "-D", &branch]).await;
        }
        checkout.text(&["branch", "--no-track", &branch, &base]).await?;
        let add = ["worktree", "add", "--quiet"].map(OsStr::new);
        if let Err(error) = checkout.run(&[&add[..], &[folder.as_os_str(), branch.as_ref()]].concat(), &[]).await {
            let _ = checkout.text(&["branch", "-D", &branch]).await;
            return Err(format!("the worktree could not be made; {error}"));
        }
        let fresh = Git::inside(folder, environment);
        let (folder, registration) = (fresh.path("--show-toplevel").await?, fresh.path("--git-dir").await?);
        if !git::disarming(&fresh.config().await?).is_empty() {
            // While filters may still run, so that the commit needs none for the files that nobody touched.
            tokio::time::sleep(GIT_CLOCK_TICK).await;
            fresh.text(&["update-index", "-q", "--refresh", "--force-write-index"]).await?;
        }
        if folder.join(".gitmodules").exists() {
            notes.push("submodules are empty in the worktree".into());
        }
        let inside: PathBuf = folder.join(prefix).components().collect();
        notes.extend(packages::copy(&checkout, workspace, &fresh, &inside).await?);
        Ok((Self { workspace: inside, branch, folder, repository, registration, base }, notes))
    }
}

/// `HEAD`'s commit, and the workspace's path in it.
async fn starting_point(checkout: &Git, workspace: &Path) -> Result<(String, PathBuf), String> {
    let shown = workspace.display();
    let top = checkout.path("--show-toplevel").await;
    top.map_err(|error| format!("--worktree needs a git repository at or above {shown}; {error}"))?;
    let base = checkout.text(&["rev-parse", "--verify", "HEAD^{commit}"]).await;
    let base = base.map_err(|_| format!("--worktree needs a commit to start from, and {shown} has none; make one"))?;
    if !checkout.text(&["cat-file", "-t", &format!("{base}:./")]).await.is_ok_and(|kind| kind == "tree") {
        return Err(format!("--worktree starts from HEAD, which has no files in {shown}; commit them first"));
    }
    Ok((base, checkout.path("--show-prefix").await?))
}

fn branch_name(team_name: &str, team_id: uuid::Uuid) -> String {
    let name: String = team_name.to_lowercase().chars().take(40).collect();
    let id = format!("{:08x}", team_id.as_fields().0);
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!("triggerfish/{}", words.chain([id.as_str()]).collect::<Vec<_>>().join("-"))
}
