//! Clearing away a team that has ended. All of it is safe to repeat, as the next daemon does after a crash.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;

use super::{Runner, executor::scratch_folder};
use crate::{changes::Delivery, classification::Text, files, jobs::off_thread, team::Phase};

impl Runner {
    pub(super) async fn close(&mut self) {
        self.executor.shut_down().await;
        tracing::info!(team = %self.team.charter().id, status = %self.team.status(), "ended");
        let changes = Arc::clone(&self.executor.changes);
        let (Phase::Ended(ending), true) = (self.team.phase().clone(), changes.is_tracked()) else { return };
        match off_thread(move |stop| changes.close(&ending, stop)).await {
            Ok(Delivery { changes, diffstat, notices, is_partial }) => {
                self.team.record_changes(changes, diffstat);
                if is_partial {
                    self.team.record_undelivered();
                }
                notices.into_iter().for_each(|notice| self.team.notify(notice));
            }
            Err(error) => {
                if self.plan.worktree.is_some() {
                    self.team.record_undelivered();
                }
                let what = match &self.plan.worktree {
                    Some(it) => format!(
                        "the changes could not be put on {}, and are still in {}",
                        it.branch,
                        it.folder.display()
                    ),
                    None => "the last changes could not be recorded; `diff` and `undo` will look for them again".into(),
                };
                // The cause may name a file, which members or `verify` made. One that passes taints nobody.
                let verify_level = self.plan.briefing.spec.verify.as_ref().map(|verify| verify.level);
                let level = self.team.aggregate_taint().max(verify_level.unwrap_or_default());
                self.team.notify(Text::new(level, format!("{what}; {error}").into()));
            }
        }
        self.pending.closed_at = Some(Timestamp::now().as_second());
        self.commit().await.ok();
    }

    pub(super) async fn remove_scratch(&self) {
        remove_folder(&scratch_folder(&self.services, self.team.charter().id)).await;
    }
}

pub async fn remove_folder(folder: &Path) {
    let folder = folder.to_owned();
    if folder.exists()
        && let Err(error) = off_thread(move |_| files::remove_folder(&folder)).await
    {
        tracing::warn!(kind = %error.kind(), "a scratch folder can't be removed");
    }
}
