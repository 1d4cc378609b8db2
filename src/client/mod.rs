//! Reaching the daemon, and starting or replacing it where needed. Every call rides out a restart of the daemon.
//!
//! Wherever a team is named, it is by its id, a unique prefix of that, or its name.

mod following;
mod link;
mod start;

use std::{sync::Arc, time::Duration};

pub use following::Following;
use link::{Exchange, IfAbsent, Link};
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::{
    home::Home,
    protocol::{
        Caller, Command, Created, DaemonView, Diff, Done, Error, EventKind, Follow, NewTeam, Pruned, Request, TeamView,
        UndoView, Until, Update,
    },
    spec::ModelChange,
};

#[derive(Clone)]
pub struct Client(Arc<Link>);

impl Client {
    pub fn new(home: Home, caller: Caller) -> Self {
        Self(Arc::new(Link::new(home, caller)))
    }

    pub async fn create(&self, team: NewTeam) -> Result<Created, Error> {
        self.ask(Request::Create { id: Uuid::new_v4(), team: Box::new(team) }).await
    }

    pub async fn status(&self, team: &str) -> Result<TeamView, Error> {
        self.ask(Request::Status { team: team.into() }).await
    }

    /// Live teams and the 20 newest ended ones, or all of them; newest first.
    pub async fn list(&self, all: bool) -> Result<Vec<TeamView>, Error> {
        self.ask(Request::List { all }).await
    }

    pub async fn command(&self, team: &str, command: Command) -> Result<Done, Error> {
        self.ask(Request::Command { id: Uuid::new_v4(), team: team.into(), command }).await
    }

    /// Reopens an ended team with a new request. A `run` is expected to follow it.
    pub async fn reopen(&self, team: &str, text: String, models: ModelChange) -> Result<Done, Error> {
        self.ask(Request::Continue { id: Uuid::new_v4(), team: team.into(), text, models }).await
    }

    /// Waits for the answer to a message. Fails if none can come.
    pub async fn answer(&self, sent: &Done) -> Result<String, Error> {
        let follow = Follow { until: Until::Settled, events_after: Some(sent.seq), ..Follow::default() };
        let mut following = self.follow(&sent.team.team_id.to_string(), follow);
        let why = loop {
            match following.next().await? {
                Update::Events(events) => match events.into_iter().find(|event| event.answers.contains(&sent.seq)) {
                    Some(event) if event.kind == EventKind::Answer => return Ok(event.text),
                    Some(event) => break event.text,
                    None => {}
                },
                Update::Reached(team) => {
                    break format!("the team is {}: {}", team.status, team.reason.unwrap_or_default());
                }
                Update::Team(_) | Update::Stream(_) => {}
            }
        };
        Err(Error::failed(format!("no answer came; {why}")))
    }

    /// The team, once `until` holds.
    pub async fn reach(&self, team: &str, until: Until) -> Result<TeamView, Error> {
        let mut following = self.follow(team, Follow { until, ..Follow::default() });
        loop {
            if let Update::Reached(team) = following.next().await? {
                return Ok(*team);
            }
        }
    }

    /// Connects when the first update is asked for.
    pub fn follow(&self, team: &str, follow: Follow) -> Following {
        Following::new(Arc::clone(&self.0), team.into(), follow)
    }

    /// A patch of what the team has changed, or with `stat` a line for each file.
    pub async fn diff(&self, team: &str, stat: bool) -> Result<Diff, Error> {
        self.ask(Request::Diff { team: team.into(), stat }).await
    }

    pub async fn undo(&self, team: &str, force: bool) -> Result<UndoView, Error> {
        self.ask(Request::Undo { id: Uuid::new_v4(), team: team.into(), force }).await
    }

    /// Removes the teams that ended at least this long ago.
    pub async fn prune(&self, older_than: Duration) -> Result<Vec<Pruned>, Error> {
        self.ask(Request::Prune { older_than }).await
    }

    /// The names of live teams. Never starts a daemon.
    pub async fn live_names(&self) -> Result<Vec<String>, Error> {
        Ok(Exchange::new(Request::LiveNames, IfAbsent::GiveUp).next(&self.0).await?.unwrap_or_default())
    }

    /// Never starts a daemon.
    pub async fn daemon_status(&self) -> Result<Option<DaemonView>, Error> {
        Exchange::new(Request::DaemonStatus, IfAbsent::GiveUp).next(&self.0).await
    }

    /// Pauses every running team and returns once the daemon has gone; false if there was none.
    pub async fn stop_daemon(&self) -> Result<bool, Error> {
        let mut exchange = Exchange::new(Request::Stop, IfAbsent::GiveUp);
        let was_running = exchange.next::<()>(&self.0).await?.is_some();
        exchange.until_closed().await?;
        Ok(was_running)
    }

    async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        Exchange::new(request, IfAbsent::Start).require_next(&self.0).await
    }
}
