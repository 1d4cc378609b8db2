//! What all of the daemon's tasks share.

use std::{
    cell::{Cell, RefCell},
    sync::Arc,
};

use jiff::Timestamp;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    home::Home,
    protocol::Error,
    provider::Providers,
    store::{self, Commit, Reader, Row, Writer},
};

pub struct Services {
    pub home: Home,
    pub started_at: Timestamp,
    pub providers: Providers,
    /// Whatever the daemon has to wait for before it exits: teams' tasks, and teams being founded.
    pub work: TaskTracker,
    /// Why a team's last step before the exit could not be stored.
    pub unstored: RefCell<Option<Error>>,
    reader: Reader,
    writer: Writer,
    leaving: CancellationToken,
    shutdown_reason: Cell<Option<ShutdownReason>>,
}

/// Why the daemon is exiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ShutdownReason {
    /// It is idle, or being replaced. The next daemon goes on with its teams.
    Quiet,
    /// Running teams are paused.
    Stop,
    StateLost,
}

impl Services {
    pub fn open(home: Home) -> Result<Self, Error> {
        let (reader, writer) = store::open(&home.database()).map_err(|error| explain(&home, &error))?;
        let (providers, work, unstored, leaving, shutdown_reason) = Default::default();
        Ok(Self {
            home,
            started_at: Timestamp::now(),
            providers,
            work,
            unstored,
            reader,
            writer,
            leaving,
            shutdown_reason,
        })
    }

    pub fn close(self) {
        drop(self.reader);
        self.writer.close();
    }

    pub fn read<T>(&self, query: impl FnOnce(&Reader) -> Result<T, store::Error>) -> Result<T, Error> {
        query(&self.reader).map_err(|error| self.report(&error))
    }

    pub async fn commit(&self, commit: Arc<Commit>) -> Result<(), Error> {
        self.writer.commit(commit).await.map_err(|error| self.report(&error))
    }

    pub async fn remove(&self, teams: Vec<Row>) -> Result<(), Error> {
        self.writer.remove(teams).await.map_err(|error| self.report(&error))
    }

    pub fn check_state(&self) -> Result<(), Error> {
        self.writer.check().map_err(|error| self.report(&error))
    }

    pub fn leave(&self, shutdown_reason: ShutdownReason) {
        self.shutdown_reason.set(self.shutdown_reason.get().max(Some(shutdown_reason)));
        self.leaving.cancel();
        self.work.close();
    }

    pub fn shutdown_reason(&self) -> Option<ShutdownReason> {
        self.shutdown_reason.get()
    }

    pub async fn leaving(&self) {
        self.leaving.cancelled().await;
    }

    /// Returns once the daemon is leaving and every team has stored its last step.
    pub async fn drained(&self) {
        self.work.wait().await;
    }

    fn report(&self, error: &store::Error) -> Error {
        if *error == store::Error::Vanished {
            self.leave(ShutdownReason::StateLost);
        }
        explain(&self.home, error)
    }
}

pub fn explain(home: &Home, error: &store::Error) -> Error {
    Error::failed(format!("the state in {} {error}", home.database().display()))
}
