//! How the rest of the daemon sees a team's task, and sends it requests.

use std::{rc::Rc, sync::Arc};

use tokio::sync::{mpsc, oneshot, watch};
use uuid::Uuid;

use crate::{
    changes::Changes,
    classification::Clearance,
    daemon::{
        activity::{Activities, Activity},
        views,
    },
    environment::Environment,
    protocol::{Caller, Command, Error, TeamView},
    store::Row,
    team::{ChangedFile, MemberId, Seq, Team},
};

/// A team as it is on disk. An ended one is shown only once nothing of it still runs.
#[derive(Clone)]
pub struct Snapshot {
    pub team: Rc<Team>,
    /// What a live team is known to have changed.
    pub changes: Arc<[ChangedFile]>,
    /// The variables that it can't go on without.
    pub missing: Vec<String>,
    /// Why its next step can't be stored.
    pub storage_error: Option<Error>,
    /// It needs the daemon to stay.
    pub has_work: bool,
    /// It has ended, but a crash came before its changes were recorded or put on their branch.
    pub is_closing: bool,
}

impl Snapshot {
    pub fn of(team: Team) -> Self {
        Self {
            team: Rc::new(team),
            changes: Arc::default(),
            missing: Vec::new(),
            storage_error: None,
            has_work: false,
            is_closing: false,
        }
    }

    pub fn view(&self, activities: &[Activity], clearance: Clearance) -> TeamView {
        views::team(&self.team, &self.changes, activities, self.storage_error.as_ref(), clearance)
    }
}

pub enum TeamRequest {
    /// Undone if it can't be stored.
    Command {
        id: Uuid,
        command: Command,
        caller: Caller,
    },
    /// A command has some of the variables that the team lacks.
    Supply(Environment),
    /// `--key` has named the team again.
    TakeUp {
        by_run: bool,
        environment: Environment,
    },
    /// A `run` has begun to follow the team.
    Attach,
    Detach,
    /// A member's model call has to wait, for this reason.
    Delayed(MemberId, String),
    /// Stores the clocks.
    Sweep,
}

pub struct QueuedRequest {
    pub request: TeamRequest,
    pub reply: Option<oneshot::Sender<Result<Seq, Error>>>,
}

#[derive(Clone)]
pub struct Handle {
    pub row: Row,
    pub snapshot: watch::Receiver<Snapshot>,
    pub activities: Activities,
    pub changes: Arc<Changes>,
    pub(super) requests: mpsc::UnboundedSender<QueuedRequest>,
}

impl Handle {
    /// Waits until the request is on disk, and gives its first event. None if the team's task has ended.
    pub async fn ask(&self, request: TeamRequest) -> Option<Result<Seq, Error>> {
        let (reply, replied) = oneshot::channel();
        self.requests.send(QueuedRequest { request, reply: Some(reply) }).ok()?;
        replied.await.ok()
    }

    pub fn tell(&self, request: TeamRequest) {
        self.requests.send(QueuedRequest { request, reply: None }).ok();
    }

    pub fn view(&self, clearance: Clearance) -> TeamView {
        self.snapshot.borrow().view(&self.activities.subscribe().borrow(), clearance)
    }
}
