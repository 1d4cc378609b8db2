//! One team's task, which is that team's only writer.
//!
//! Each step takes in what has happened, lets the rules and the agents go as far as they can, stores all of that in
//! one commit, and only then starts the work that was asked for and tells anyone.

mod closing;
mod executor;
mod handle;
mod requests;
#[cfg(test)]
mod tests;

use std::{panic::AssertUnwindSafe, rc::Rc, sync::Arc, time::Duration};

pub use closing::remove_folder;
pub use executor::{changes, scratch_folder, toolbox};
use futures::FutureExt;
pub use handle::{Handle, Snapshot, TeamRequest};
use jiff::Timestamp;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};
use uuid::Uuid;

use self::{executor::Executor, handle::QueuedRequest};
use super::{
    activity::Activities,
    plan::{Plan, Variables},
    services::{Services, ShutdownReason},
};
use crate::{
    agent::{Agent, Finished, Step, Work},
    changes::Changes,
    classification::Text,
    protocol::Error,
    store::{self, Commit, Creation, Key, Row},
    team::{MemberId, ReasonCode, Seq, Status, Team},
};

/// How long a team that was started by `run` goes on without it.
const WATCHER_GRACE: Duration = Duration::from_secs(10);
/// How long work in flight has to finish when the daemon leaves.
const DRAIN: Duration = Duration::from_secs(20);
const COMMIT_RETRY: Duration = Duration::from_secs(1);
const MAX_PANICS: usize = 3;

pub struct Runner {
    services: Rc<Services>,
    plan: Rc<Plan>,
    variables: Variables,
    team: Team,
    agents: Vec<Agent>,
    /// The team as it is on disk.
    stored: Option<Rc<Team>>,
    /// What the next commit has to store, beyond the team's own changes.
    pending: Commit,
    /// Work that waits for that commit.
    due: Vec<(MemberId, Work)>,
    /// Why the last commit failed.
    storage_error: Option<Error>,
    executor: Executor,
    requests: mpsc::UnboundedReceiver<QueuedRequest>,
    snapshot: watch::Sender<Snapshot>,
    ticked: Instant,
    /// How many `run` commands are following the team.
    watchers: usize,
    watcher_due: Option<Instant>,
    drain_ends: Option<Instant>,
}

impl Runner {
    /// Stores a new team, with its first step.
    pub async fn found(
        services: &Rc<Services>,
        row: Row,
        team: Team,
        plan: Rc<Plan>,
        changes: Arc<Changes>,
        variables: Variables,
        key: Option<Key>,
    ) -> Result<(Self, Handle), Error> {
        let creation = Creation { charter: Arc::clone(team.charter()), plan: store::json(&plan), key };
        let (mut runner, handle) = Self::new(services, row, team, plan, changes, variables);
        (runner.pending.creation, runner.pending.variables) = (Some(creation), Some(runner.variables.to_stored()));
        runner.advance();
        runner.commit().await?;
        runner.act();
        Ok((runner, handle))
    }

    /// Takes up a team that an earlier daemon left.
    pub fn load(services: &Rc<Services>, row: Row) -> Result<(Self, Handle), Error> {
        let (team, (plan, variables)) = services.read(|store| {
            let (team, plan) = store.team(row)?.zip(store.plan(row)?).ok_or_else(incomplete)?;
            Ok((team, Plan::from_stored(plan)?))
        })?;
        Self::restore(services, row, team, Rc::new(plan), variables)
    }

    /// A runner for a stored team, with its conversations read back.
    fn restore(
        services: &Rc<Services>,
        row: Row,
        team: Team,
        plan: Rc<Plan>,
        variables: Variables,
    ) -> Result<(Self, Handle), Error> {
        let changes =
            changes(services, team.charter().id, &plan.briefing.spec, plan.worktree.as_ref(), variables.environment());
        let (mut runner, handle) = Self::new(services, row, team.clone(), plan, changes, variables);
        runner.go_back_to(team)?;
        Ok((runner, handle))
    }

    /// Stores that an ended team goes on, on a command with this id and this request. Gives the request's event too.
    pub async fn reopen(
        services: &Rc<Services>,
        row: Row,
        ended: Team,
        plan: Rc<Plan>,
        variables: Variables,
        (id, request): (Uuid, &str),
    ) -> Result<(Self, Handle, Seq), Error> {
        let (mut runner, handle) = Self::restore(services, row, ended, Rc::clone(&plan), variables)?;
        let mut step = Step { team: &mut runner.team, briefing: &plan.briefing };
        runner.agents.iter_mut().for_each(|agent| agent.close_calls(&mut step));
        runner.team.change_models(&plan.briefing.spec, |model| plan.has_price(model)).map_err(Error::failed)?;
        let seq = runner.team.reopen(request).map_err(Error::failed)?;
        runner.watcher_due = Some(Instant::now() + WATCHER_GRACE);
        runner.pending.revision = Some((Arc::clone(runner.team.charter()), store::json(&plan)));
        (runner.pending.variables, runner.pending.receipt) = (Some(runner.variables.to_stored()), Some((id, seq)));
        runner.advance();
        runner.commit().await?;
        runner.act();
        Ok((runner, handle, seq))
    }

    fn new(
        services: &Rc<Services>,
        row: Row,
        team: Team,
        plan: Rc<Plan>,
        changes: Arc<Changes>,
        variables: Variables,
    ) -> (Self, Handle) {
        let (sender, requests) = mpsc::unbounded_channel();
        let is_closing = team.status().has_ended();
        let first = Snapshot { missing: variables.missing().into(), is_closing, ..Snapshot::of(team.clone()) };
        let snapshot = watch::Sender::new(first);
        let activities = Activities::new(team.members().count());
        let handle = Handle { row, snapshot: snapshot.subscribe(), activities, changes, requests: sender };
        let runner = Self {
            services: Rc::clone(services),
            executor: Executor::new(services, &plan, variables.environment(), &handle),
            agents: team.charter().ids().map(Agent::new).collect(),
            watcher_due: team.is_watched().then(|| Instant::now() + WATCHER_GRACE),
            pending: Commit { team: row, ..Commit::default() },
            plan,
            variables,
            team,
            stored: None,
            due: Vec::new(),
            storage_error: None,
            requests,
            snapshot,
            ticked: Instant::now(),
            watchers: 0,
            drain_ends: None,
        };
        (runner, handle)
    }

    /// Goes on from `stored` and the histories on disk, with no work in flight.
    fn go_back_to(&mut self, stored: Team) -> Result<(), Error> {
        let row = self.pending.team;
        self.agents = stored.charter().ids().map(Agent::new).collect();
        self.services.read(|store| {
            let lookup = |seq| store.event(row, seq).ok().flatten();
            store.conversations(row, |event| {
                let id = event.member.filter(|id| id.index() < self.agents.len()).ok_or_else(incomplete)?;
                self.agents[id.index()].restore(event, stored.subject(id), &lookup).map_err(|_| incomplete())
            })
        })?;
        (self.pending, self.due) = (Commit { team: row, ..Commit::default() }, Vec::new());
        (self.team, self.stored) = (stored.clone(), Some(Rc::new(stored)));
        self.tick();
        self.team.charge_lost_calls();
        Ok(())
    }

    /// Until the team has ended or the daemon leaves. A fault in this program costs the team its unstored step, and
    /// pauses it.
    pub async fn run(mut self) -> Result<(), Error> {
        for _ in 0..MAX_PANICS {
            if AssertUnwindSafe(self.serve()).catch_unwind().await.is_ok() {
                return Ok(());
            }
            self.executor.abandon_work().await;
            let stored = self.services.read(|store| store.team(self.pending.team)?.ok_or_else(incomplete))?;
            self.go_back_to(stored)?;
            let log = self.services.home.log();
            let reason = format!("a fault in triggerfish-team stopped it; please report it with {}", log.display());
            self.team.pause(ReasonCode::Internal, Text::plain(reason));
        }
        Err(Error::failed("a fault in triggerfish-team keeps stopping this team; `daemon stop` gives it another try"))
    }

    async fn serve(&mut self) {
        let mut reply = None;
        loop {
            self.advance();
            let stored = self.commit().await;
            let has_ended = stored.is_ok() && self.team.status().has_ended();
            if has_ended {
                self.close().await;
            }
            self.act();
            if let Some(reply) = reply.take() {
                requests::Reply::send(reply, stored);
            }
            if has_ended {
                return self.remove_scratch().await;
            }
            if self.is_drained() {
                self.services.unstored.replace_with(|earlier| self.storage_error.take().or(earlier.take()));
                return self.executor.shut_down().await;
            }
            reply = self.take_news().await;
        }
    }

    /// Waits for something to happen, and takes it in. Gives whoever is to be told once the step is stored.
    async fn take_news(&mut self) -> Option<requests::Reply> {
        let deadline = self.next_deadline();
        tokio::select! {
            Some(request) = self.requests.recv() => {
                self.tick();
                return self.handle(request).await;
            }
            (id, finished) = self.executor.next_finished() => {
                self.tick();
                self.finish(id, finished);
                while let Some((id, finished)) = self.executor.already_finished() {
                    self.finish(id, finished);
                }
            }
            () = async { sleep_until(deadline.unwrap_or_else(Instant::now)).await }, if deadline.is_some() => self.tick(),
            () = self.services.leaving(), if self.drain_ends.is_none() => self.tick(),
        }
        None
    }

    fn next_deadline(&self) -> Option<Instant> {
        let rules = if self.storage_error.is_some() { Some(COMMIT_RETRY) } else { self.team.next_deadline() };
        let own = [rules.map(|wait| self.ticked + wait), self.watcher_due].into_iter().flatten().min();
        self.drain_ends.or(own)
    }

    /// The monotonic clock stands still while the machine sleeps.
    fn tick(&mut self) {
        let (now, before) = (Instant::now(), self.ticked);
        self.ticked = now;
        self.team.pass_time(if self.storage_error.is_some() { Duration::ZERO } else { now - before }, Timestamp::now());
    }

    fn finish(&mut self, id: MemberId, finished: Finished) {
        if !self.team.status().has_ended() {
            let mut step = Step { team: &mut self.team, briefing: &self.plan.briefing };
            self.agents[id.index()].finish(finished, &mut step);
        }
    }

    /// Goes as far as the team can without the outside world.
    fn advance(&mut self) {
        self.pause_if_need_be();
        if self.drain_ends.is_some() {
            return self.team.settle();
        }
        let mut step = Step { team: &mut self.team, briefing: &self.plan.briefing };
        crate::agent::advance_all(&mut self.agents, &mut step, &mut self.due);
    }

    fn pause_if_need_be(&mut self) {
        if let Some(shutdown_reason) = self.services.shutdown_reason() {
            self.drain_ends.get_or_insert_with(|| Instant::now() + DRAIN);
            if shutdown_reason == ShutdownReason::Stop {
                self.team.pause(ReasonCode::DaemonStopped, Text::plain("the daemon was stopped"));
            }
        } else if self.watcher_due.take_if(|due| *due <= self.ticked).is_some() {
            self.team.lose_watcher();
        }
        if self.team.status() == Status::Running && !self.variables.missing().is_empty() {
            let names = self.variables.missing().join(", ");
            let reason =
                format!("the daemon restarted, and {names} is never stored; any command that has it set brings it");
            self.team.pause(ReasonCode::MissingKey, Text::plain(reason));
        }
    }

    fn is_drained(&self) -> bool {
        let is_over = |end| self.executor.is_idle() || end <= Instant::now();
        self.services.shutdown_reason() == Some(ShutdownReason::StateLost) || self.drain_ends.is_some_and(is_over)
    }

    /// Stores all that has changed. If that fails, it all stays pending.
    async fn commit(&mut self) -> Result<(), Error> {
        self.pending.events.extend(self.team.take_events());
        if let Some(stored) = self.stored.as_deref().filter(|_| self.pending.is_empty() && self.storage_error.is_none())
            && self.team.only_clocks_moved_since(stored)
        {
            return Ok(());
        }
        // With changes, there is more to do and to store before an ended team can be closed.
        if self.team.status().has_ended() && !self.executor.changes.is_tracked() {
            self.pending.closed_at = Some(Timestamp::now().as_second());
        }
        self.pending.parts = self.team.changes_since(self.stored.as_deref());
        self.pending.drops_conversations = self.plan.briefing.spec.drops_conversations;
        let fresh = Commit { team: self.pending.team, ..Commit::default() };
        let commit = Arc::new(std::mem::replace(&mut self.pending, fresh));
        let result = self.services.commit(Arc::clone(&commit)).await;
        match &result {
            Ok(()) => self.stored = Some(Rc::new(self.team.clone())),
            Err(error) => {
                if self.storage_error.is_none() {
                    tracing::error!(team = %self.team.charter().id, %error, "a step can't be stored");
                }
                self.pending = Commit { closed_at: None, ..Arc::unwrap_or_clone(commit) };
            }
        }
        self.storage_error = result.clone().err();
        result
    }

    /// Starts the work that is stored as due, and shows what is stored.
    fn act(&mut self) {
        // Calls that a budget has let start are paid for within it, so its pause doesn't take them back.
        let may_call = matches!(self.team.paused_for(), None | Some(ReasonCode::Budget));
        self.executor.allow_calls(may_call && self.storage_error.is_none() && self.drain_ends.is_none());
        if self.storage_error.is_none() && !self.team.status().has_ended() {
            for (id, work) in self.due.drain(..) {
                self.executor.start(id, work, self.team.subject(id));
            }
        }
        let Some(team) = self.stored.clone() else { return };
        // Only a call in flight can hold another back.
        let is_busy = team.status() == Status::Running && self.drain_ends.is_none() && !self.executor.is_idle();
        let in_turn = team.members().map(|(_, member)| is_busy && member.in_turn());
        self.executor.activities.hold_back(in_turn);
        let has_work =
            self.team.status() == Status::Running || self.next_deadline().is_some() || !self.executor.is_idle();
        let (missing, storage_error) = (self.variables.missing().into(), self.storage_error.clone());
        let changes = self.executor.changes.known();
        self.snapshot.send_replace(Snapshot { team, changes, missing, storage_error, has_work, is_closing: false });
    }
}

fn incomplete() -> store::Error {
    store::Error::Damaged("a part of a team is missing".into())
}
