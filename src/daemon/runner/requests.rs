//! What a team does on a [`TeamRequest`].

use std::{rc::Rc, sync::Arc};

use tokio::{sync::oneshot, time::Instant};
use uuid::Uuid;

use super::{
    Runner, WATCHER_GRACE,
    handle::{QueuedRequest, TeamRequest},
};
use crate::{
    agent::Agent,
    classification::Text,
    daemon::plan::Variables,
    protocol::{Caller, Command, Error},
    store,
    team::{EventKind, ReasonCode, Seq},
};

/// Someone who waits for a request to be on disk.
pub struct Reply {
    to: Option<oneshot::Sender<Result<Seq, Error>>>,
    result: Result<Seq, Error>,
}

impl Reply {
    pub fn send(self, stored: Result<(), Error>) {
        if let Some(to) = self.to {
            to.send(self.result.and_then(|seq| stored.map(|()| seq))).ok();
        }
    }
}

impl Runner {
    /// Gives the reply, unless it has been sent.
    pub(super) async fn handle(&mut self, QueuedRequest { request, reply }: QueuedRequest) -> Option<Reply> {
        let mut reply = Reply { to: reply, result: Ok(self.team.last_seq()) };
        match request {
            TeamRequest::Command { id, command, caller } => {
                reply.result = self.store_command(id, command, &caller).await;
                // It is on disk, and needn't wait for what follows from it: unless that is the team's end.
                if !self.team.status().has_ended() {
                    self.act();
                    reply.send(Ok(()));
                    return None;
                }
            }
            TeamRequest::Supply(offered) => self.use_variables(self.variables.supplied(&offered)),
            TeamRequest::TakeUp { by_run, environment } => {
                self.use_variables(self.variables.renewed(&self.plan.briefing.spec, &environment));
                use ReasonCode::{DaemonStopped, Interrupted, LeadFailed, RunLost};
                if let Some(DaemonStopped | Interrupted | LeadFailed | RunLost) = self.team.paused_for() {
                    self.team.go_on("taken up by its key");
                }
                if by_run && self.watchers == 0 {
                    self.team.watch();
                    self.watcher_due = Some(Instant::now() + WATCHER_GRACE);
                }
            }
            TeamRequest::Attach => {
                (self.watchers, self.watcher_due) = (self.watchers + 1, None);
                self.team.watch();
            }
            TeamRequest::Detach => {
                self.watchers = self.watchers.saturating_sub(1);
                self.watcher_due = (self.watchers == 0).then_some(self.ticked);
            }
            TeamRequest::Delayed(id, why) => {
                // A provider's words can echo the prompt.
                self.team.log(EventKind::Retry, Some(id), self.team.subject(id).label(why.into()).clipped(1000));
            }
            TeamRequest::Sweep if self.team.next_deadline().is_some() => {
                self.pending.parts = self.team.changes_since(self.stored.as_deref());
            }
            TeamRequest::Sweep => {}
        }
        Some(reply)
    }

    /// Carries out a command in a commit of its own, so that one which can't be stored leaves no trace.
    async fn store_command(&mut self, id: Uuid, command: Command, caller: &Caller) -> Result<Seq, Error> {
        let (before, events_before, storage_error) =
            (self.team.clone(), self.pending.events.len(), self.storage_error.clone());
        let (revised, variables) = match &command {
            Command::Resume { models, .. } => {
                let revised = self
                    .plan
                    .with_models(models, &self.variables, &caller.environment, &self.services.providers)
                    .await?;
                let spec = &revised.as_ref().unwrap_or(&self.plan).briefing.spec;
                let variables = self.variables.renewed(spec, &caller.environment);
                (revised, variables)
            }
            _ => (None, self.variables.clone()),
        };
        let seq = self.team.last_seq() + 1;
        let switched = revised
            .iter()
            .try_for_each(|plan| self.team.change_models(&plan.briefing.spec, |model| plan.has_price(model)));
        let applied = switched.and_then(|()| self.apply(command, caller, &variables));
        if let Err(refusal) = applied.and_then(|()| self.team.check_prices_since(&before)) {
            self.team = before;
            return Err(Error::failed(refusal));
        }
        self.pending.revision = revised.as_ref().map(|plan| (Arc::clone(self.team.charter()), store::json(plan)));
        self.team.settle();
        self.pending.receipt = Some((id, seq));
        let stored_variables = self.pending.variables.clone();
        if variables != self.variables {
            self.pending.variables = Some(variables.to_stored());
        }
        if let Err(error) = self.commit().await {
            self.pending.events.truncate(events_before);
            self.pending.revision = None;
            (self.pending.receipt, self.pending.variables, self.pending.parts) = (None, stored_variables, Vec::new());
            (self.team, self.storage_error) = (before, storage_error);
            return Err(error);
        }
        if let Some(plan) = revised {
            self.plan = Rc::new(plan);
            self.executor.use_plan(&self.plan);
            self.agents.iter_mut().for_each(Agent::forget_model);
        }
        self.hand_out(variables);
        Ok(seq)
    }

    /// Changes nothing if it fails.
    fn apply(&mut self, command: Command, caller: &Caller, variables: &Variables) -> Result<(), String> {
        self.team.require_live()?;
        let charter = self.team.charter();
        if matches!(command, Command::Disband { .. } | Command::Interrupt { .. }) {
            charter.require_creator(&caller.session, "disband")?;
        }
        let interrupted = || Text::plain("its `run` was interrupted");
        match command {
            Command::Message { role, text } => drop(self.team.message(role.as_deref(), &text)?),
            Command::Pause => self.team.pause(ReasonCode::ByCreator, Text::plain("the creator asked for a pause")),
            Command::Resume { .. } if !variables.missing().is_empty() => {
                return Err(format!("the team needs {}; set it, and resume again", variables.missing().join(", ")));
            }
            Command::Resume { message, budget, .. } => {
                let unpriced = charter.ids().map(|id| charter.seat(id)).find(|seat| !seat.has_price);
                if let Some(seat) =
                    unpriced.filter(|_| budget.max_cost_usd.is_some() && self.team.usage().cost_usd == 0.0)
                {
                    return Err(format!("--max-cost-usd could not be kept, as the price of {} is unknown", seat.model));
                }
                self.team.resume(message.as_deref(), budget)?;
            }
            Command::Disband { reason } => {
                let reason = reason.filter(|words| !words.trim().is_empty());
                let reason = reason.map(|words| format!(": {words}")).unwrap_or_default();
                self.team.end(ReasonCode::ByCreator, Text::plain(format!("disbanded by the creator{reason}")), None);
            }
            Command::Interrupt { keep: true } => self.team.pause(ReasonCode::Interrupted, interrupted()),
            Command::Interrupt { keep: false } => self.team.end(ReasonCode::Interrupted, interrupted(), None),
        }
        Ok(())
    }

    fn use_variables(&mut self, variables: Variables) {
        if variables.to_stored() != self.variables.to_stored() {
            self.pending.variables = Some(variables.to_stored());
        }
        self.hand_out(variables);
        if self.variables.missing().is_empty() && self.team.paused_for() == Some(ReasonCode::MissingKey) {
            self.team.go_on("the variables that it needed have arrived");
        }
    }

    fn hand_out(&mut self, variables: Variables) {
        if variables != self.variables {
            self.executor.use_environment(variables.environment());
            self.variables = variables;
        }
    }
}
