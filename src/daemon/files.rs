//! `diff` and `undo`.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use uuid::Uuid;

use super::{
    registry::{Found, Registry},
    runner::TeamRequest,
    views,
};
use crate::{
    changes::{self, ChangeSet, Undone},
    classification::Clearance,
    jobs::{Stop, off_thread},
    protocol::{Caller, Diff, Error, UndoView},
    team::Charter,
};

pub async fn diff(registry: &Registry, team: &str, stat: bool, clearance: Clearance) -> Result<Diff, Error> {
    let (found, all) = (registry.find(team)?, Path::new(""));
    let name = found.view(clearance).name;
    let shown =
        with_changes(
            registry,
            &found,
            move |set| if stat { set.stat(all, clearance.0) } else { set.patch(all, clearance.0) },
        );
    let shown = shown.await.map_err(|error| Error::failed(format!("there is no diff of {name}: {error}")))?;
    Ok(Diff { text: shown.text, withheld: shown.withheld.into_iter().collect() })
}

pub async fn were_changed_by(registry: &Registry, team: &Found, paths: Vec<PathBuf>) -> bool {
    let are_among = move |set: ChangeSet| Ok(paths.iter().all(|path| set.paths().any(|changed| changed == path)));
    with_changes(registry, team, are_among).await.unwrap_or(false)
}

async fn with_changes<T: Send + 'static>(
    registry: &Registry,
    team: &Found,
    read: impl FnOnce(ChangeSet) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let state = registry.services.home.state().to_owned();
    let (charter, live) = match team {
        Found::Open(handle) => (Arc::clone(handle.snapshot.borrow().team.charter()), Some(Arc::clone(&handle.changes))),
        Found::Closed(_, snapshot) => (Arc::clone(snapshot.team.charter()), None),
    };
    off_thread(move |stop| match live.filter(|changes| changes.is_tracked()) {
        Some(changes) => read(changes.current(stop)?),
        None => read(recorded(&state, &charter, stop)?),
    })
    .await
}

pub async fn undo(registry: &Registry, id: Uuid, team: &str, force: bool, caller: &Caller) -> Result<UndoView, Error> {
    let team = match registry.find(team)? {
        Found::Open(handle) => {
            // One that has just ended is cleared away first.
            handle.ask(TeamRequest::Sweep).await;
            handle.snapshot.borrow().team.clone()
        }
        Found::Closed(_, snapshot) => snapshot.team,
    };
    let (charter, state) = (Arc::clone(team.charter()), registry.services.home.state().to_owned());
    let Charter { name, created_by, .. } = &*Arc::clone(&charter);
    if !team.status().has_ended() {
        return Err(Error::failed(format!("{name} is {}, and may change more; disband it first", team.status())));
    }
    if caller.session != *created_by {
        return Err(Error::failed(format!(
            "only its creator may undo {name}: that is the session {created_by:?} (see --session)"
        )));
    }
    if let Some(branch) = &charter.branch {
        return Err(Error::failed(format!(
            "{name} had a worktree, so your files are as they were; its changes are on {branch}"
        )));
    }
    let _alone = registry.reviving.lock().await;
    let aside = changes::kept_folder(&state, charter.id).join(format!("undo-{:08x}", id.as_fields().0));
    let clearance = caller.clearance;
    let undone = off_thread(move |stop| {
        let set = recorded(&state, &charter, stop)?;
        let names =
            |paths: &[PathBuf]| set.names(paths.iter().map(|path| &**path)).map(|names| views::text(&names, clearance));
        match set.undo(force, &aside, stop)? {
            Undone::Refused(paths) => Err(io::Error::other(format!(
                "these have changed since it ended: {}. Nothing was touched; --force replaces them too, and saves a copy",
                names(&paths).unwrap_or_default()
            ))),
            Undone::Done { restored, left_alone, unsaved } => {
                let notes = [
                    names(&left_alone)
                        .map(|names| format!("left alone, as someone else changed them after the team did: {names}")),
                    names(&unsaved).map(|names| format!("not put back, as no checkpoint holds them: {names}")),
                ];
                let (workspace, saved_in) = (charter.workspace.clone(), aside.exists().then_some(aside));
                Ok(UndoView {
                    team_id: charter.id,
                    workspace,
                    restored,
                    saved_in,
                    notes: notes.into_iter().flatten().collect(),
                })
            }
        }
    });
    undone.await.map_err(|error| Error::failed(format!("{name} was not undone: {error}")))
}

fn recorded(state: &Path, charter: &Charter, stop: &Stop) -> io::Result<ChangeSet> {
    changes::of_ended_team(state, charter.origin.as_ref().unwrap_or(&charter.workspace), charter.id, stop)
}
