//! Reaching the daemon, and starting or replacing it where needed. Every call rides out a restart of the daemon.
//!
//! Wherever a team is named, it is by its id, a unique prefix of that, or its name.

use std::time::Duration;

use crate::{
    home::Home,
    protocol::{Caller, Command, Created, DaemonView, Done, Error, Follow, NewTeam, Pruned, TeamView, Update},
};

#[derive(Clone)]
pub struct Client {}

impl Client {
    pub fn new(_home: Home, _caller: Caller) -> Self {
        todo!()
    }

    pub async fn create(&self, _team: NewTeam) -> Result<Created, Error> {
        todo!()
    }

    pub async fn status(&self, _team: &str) -> Result<TeamView, Error> {
        todo!()
    }

    /// Live teams and the 20 newest ended ones, or all of them; newest first.
    pub async fn list(&self, _all: bool) -> Result<Vec<TeamView>, Error> {
        todo!()
    }

    pub async fn command(&self, _team: &str, _command: Command) -> Result<Done, Error> {
        todo!()
    }

    /// Waits for the answer to a message. Fails if none can come.
    pub async fn answer(&self, _sent: &Done) -> Result<String, Error> {
        todo!()
    }

    /// Connects when the first update is asked for.
    pub fn follow(&self, _team: &str, _follow: Follow) -> Following {
        todo!()
    }

    /// Removes the teams that ended at least this long ago.
    pub async fn prune(&self, _older_than: Duration) -> Result<Vec<Pruned>, Error> {
        todo!()
    }

    /// The names of live teams. Never starts a daemon.
    pub async fn live_names(&self) -> Result<Vec<String>, Error> {
        todo!()
    }

    /// Never starts a daemon.
    pub async fn daemon_status(&self) -> Result<Option<DaemonView>, Error> {
        todo!()
    }

    /// Pauses every running team and returns once the daemon has gone; false if there was none.
    pub async fn stop_daemon(&self) -> Result<bool, Error> {
        todo!()
    }
}

pub struct Following {}

impl Following {
    /// The next update, up to [`Update::Reached`]. Safe to cancel, as in `select!`.
    pub async fn next(&mut self) -> Result<Update, Error> {
        todo!()
    }
}
