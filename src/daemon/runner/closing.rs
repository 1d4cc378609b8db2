//! Clearing away a team that has ended. All of it is safe to repeat, as the next daemon does after a crash.

use std::{fs, io, os::unix::fs::PermissionsExt, path::Path};

use jiff::Timestamp;

use super::{Runner, workshop::scratch_folder};
use crate::classification::Text;

impl Runner {
    pub(super) async fn close(&mut self) {
        self.workshop.shut_down().await;
        let charter = self.team.charter().clone();
        tracing::info!(team = %charter.id, status = %self.team.status(), "ended");
        let Some(worktree) = &self.plan.worktree else { return };
        // Only what is PUBLIC, since a commit's message can be read by anyone who has the repository.
        let message = format!("Changes by the team {}\n\nTeam {}, {}.", charter.name, charter.id, self.team.status());
        // These words name files, which members or `verify` made. One that passes taints nobody.
        let verify_level = self.plan.briefing.spec.verify.as_ref().map(|verify| verify.level);
        let level = self.team.aggregate_taint().max(verify_level.unwrap_or_default());
        let label = |words: String| Text::new(level, words.into());
        match worktree.finish(&message, self.variables.environment()).await {
            Ok(diffstat) => self.team.record_changes(diffstat.map(label)),
            Err(cause) => self.team.notify(label(cause)),
        }
        self.pending.closed_at = Some(Timestamp::now().as_second());
        self.commit().await.ok();
    }

    pub(super) async fn remove_scratch(&self) {
        remove_folder(&scratch_folder(&self.services, self.team.charter().id)).await;
    }
}

pub async fn remove_folder(folder: &Path) {
    if !folder.exists() {
        return;
    }
    let folder = folder.to_owned();
    let remove =
        move || fs::remove_dir_all(&folder).or_else(|_| unlock(&folder).and_then(|()| fs::remove_dir_all(&folder)));
    if let Ok(Err(error)) = tokio::task::spawn_blocking(remove).await {
        tracing::warn!(kind = %error.kind(), "a scratch folder can't be removed");
    }
}

/// Some build caches, such as Go's, make their folders read-only.
fn unlock(top: &Path) -> io::Result<()> {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        for entry in fs::read_dir(&folder)? {
            let entry = entry?;
            folders.extend(entry.file_type()?.is_dir().then(|| entry.path()));
        }
    }
    Ok(())
}
