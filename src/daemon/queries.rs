//! Requests about all teams at once. Long ones go page by page, and let the teams work in between.

use std::time::Duration;

use jiff::Timestamp;
use tokio::task::yield_now;

use super::{
    registry::{Found, Registry},
    services::Services,
};
use crate::{
    changes,
    classification::Clearance,
    jobs::off_thread,
    protocol::{BUILD, DaemonView, Error, Pruned, TeamView},
    store::Row,
};

/// How many ended teams `list` shows without `--all`.
const PAGE: u32 = 20;
const PRUNE_PAGE: u32 = 200;

pub async fn list(registry: &Registry, all: bool, clearance: Clearance) -> Result<Vec<TeamView>, Error> {
    let mut teams = std::collections::BTreeMap::new();
    for page in registry.open_teams().chunks(PAGE as usize) {
        teams.extend(page.iter().map(|handle| (handle.row, handle.view(clearance))));
        yield_now().await;
    }
    let mut below = Row::MAX;
    loop {
        let page = registry.services.read(|store| store.closed_teams(below, PAGE))?;
        for listing in &page {
            match registry.get(listing.row).as_ref().map(|team: &Found| team.view(clearance)) {
                Ok(view) => drop(teams.insert(listing.row, view)),
                Err(error) => tracing::warn!(team = %listing.id, %error, "a team is left out of a list"),
            }
        }
        match page.last() {
            Some(oldest) if all => below = oldest.row,
            _ => return Ok(teams.into_values().rev().collect()),
        }
        yield_now().await;
    }
}

pub async fn prune(services: &Services, older_than: Duration) -> Result<Vec<Pruned>, Error> {
    let latest = Timestamp::now().as_second().saturating_sub_unsigned(older_than.as_secs());
    let mut pruned = Vec::new();
    loop {
        let page = services.read(|store| store.closed_by(latest, PRUNE_PAGE))?;
        if page.is_empty() {
            return Ok(pruned);
        }
        // First, so that no crash leaves a team's files behind without the team. On a full disk, it also makes room.
        let (state, ids) = (services.home.state().to_owned(), Vec::from_iter(page.iter().map(|team| team.id)));
        let forgotten = off_thread(move |_| changes::forget(&state, &ids)).await;
        forgotten.map_err(|error| Error::failed(format!("the teams' checkpoints could not be removed: {error}")))?;
        services.remove(page.iter().map(|team| team.row).collect()).await?;
        pruned.extend(page.into_iter().map(|team| Pruned { team_id: team.id, name: team.name }));
    }
}

pub fn live_names(registry: &Registry) -> Vec<String> {
    let teams = registry.open_teams().into_iter().map(|handle| handle.snapshot.borrow().team.clone());
    teams.filter(|team| !team.status().has_ended()).map(|team| team.charter().name.clone()).collect()
}

pub fn daemon(registry: &Registry) -> DaemonView {
    let (started_at, live_teams) = (registry.services.started_at, live_names(registry).len());
    DaemonView { pid: std::process::id(), build: BUILD.into(), started_at, live_teams }
}
