//! What the creator and the daemon do to a team: message, pause, resume and end it.

use std::{sync::Arc, time::Duration};

use super::{
    BudgetChange, ChangedFile, Charter, Ending, EventKind, MemberId, Party, Phase, ReasonCode, Seq, Status, Team,
    state::{Claim, Head, Stall, State, Urgency},
};
use crate::{
    classification::Text,
    spec::{MAX_TEXT_BYTES, TeamSpec},
};

impl Team {
    /// A message from the creator, to the lead unless a role is named. Gives its event.
    pub fn message(&mut self, role: Option<&str>, text: &str) -> Result<Seq, String> {
        self.require_live()?;
        if self.status() == Status::Paused {
            return Err(format!(
                "team {} is paused, and `status` says why; use `resume --message` to go on with a message",
                self.charter.name
            ));
        }
        let id = role.map_or(Ok(self.lead()), |role| self.find_member(role))?;
        let gone = match self.member(id).state {
            State::Retired => "has retired",
            State::Failed => "has failed",
            _ => return Ok(self.post_from_creator(id, check_message(text)?)),
        };
        Err(format!("{} {gone}; `resume` brings it back", self.role(id)))
    }

    /// The member with a role that the creator named.
    pub fn find_member(&self, role: &str) -> Result<MemberId, String> {
        self.charter.find(role).ok_or_else(|| {
            format!(
                "team {} has no role {role:?}; its roles are: {}",
                self.charter.name,
                self.roles(self.charter.ids())
            )
        })
    }

    pub fn require_live(&self) -> Result<(), String> {
        match self.status() {
            status if status.has_ended() => {
                Err(format!("team {} has already ended ({status}); `continue` reopens it", self.charter.name))
            }
            _ => Ok(()),
        }
    }

    /// Stops the clocks and the start of new work. A paused team keeps its first reason, unless that one would let it
    /// go on or end by itself.
    pub fn pause(&mut self, code: ReasonCode, reason: Text) {
        let takes_effect = match self.head.phase {
            Phase::Running => true,
            Phase::Paused { code: ReasonCode::MissingKey, .. } => code != ReasonCode::MissingKey,
            Phase::Paused { code: ReasonCode::NobodyLeft, .. } => code == ReasonCode::ByCreator,
            Phase::Paused { .. } | Phase::Ended(_) => false,
        };
        if !takes_effect {
            return;
        }
        // Any other pause ends a `run`.
        self.head.watched &= code == ReasonCode::MissingKey;
        self.keep_notice(&reason.prefixed("paused: "));
        self.log(EventKind::Paused, None, reason.clone());
        self.head.phase = Phase::Paused { code, reason, lasted: Duration::ZERO };
    }

    pub fn paused_for(&self) -> Option<ReasonCode> {
        match self.head.phase {
            Phase::Paused { code, .. } => Some(code),
            _ => None,
        }
    }

    /// The creator's `resume`: raises budgets, revives failed and retired members, and goes on.
    pub fn resume(&mut self, message: Option<&str>, change: BudgetChange) -> Result<(), String> {
        self.require_live()?;
        let message = message.map(check_message).transpose()?;
        self.change_budget(change)?;
        self.go_on("the creator asked for it");
        self.head.stall = Stall::Fresh;
        for id in self.charter.ids() {
            self.revive(id);
        }
        if let Some(message) = message {
            self.post_from_creator(self.lead(), message);
        }
        Ok(())
    }

    /// The creator's `continue`: an ended team goes on with a new request to its lead. Its budget and its lifetime start
    /// again. Gives the request's event.
    pub fn reopen(&mut self, request: &str) -> Result<Seq, String> {
        if !self.status().has_ended() {
            return Err(format!("team {} is {}; use `message` or `resume`", self.charter.name, self.status()));
        }
        let request = check_message(request)?;
        let Head { budget, last_seq, last_letter, clock, .. } = self.head;
        self.head = Head { last_seq, last_letter, clock, spent_before: Some(self.usage()), ..Head::new(budget, true) };
        self.charter = Arc::new(Charter::clone(&self.charter).for_run());
        for id in self.charter.ids() {
            let member = self.member_mut(id);
            (member.state, member.rest) = (State::Idle, None);
        }
        // Neither may pass for the result of the new request.
        let lead = self.member_mut(self.lead());
        (lead.last_output, lead.proposed) = (None, None);
        self.log(EventKind::Resumed, None, Text::plain("the creator continued it"));
        Ok(self.post_from_creator(self.lead(), request))
    }

    /// Takes on the models and ceilings of a revised spec. Changes nothing if a member has read too much for its new one.
    pub fn change_models(&mut self, spec: &TeamSpec, has_price: impl Fn(&str) -> bool) -> Result<(), String> {
        let limited = self.charter.ids().zip(&spec.members).map(|(id, member)| {
            let (role, model, taint) = (&member.role, &member.model, self.subject(id).taint());
            let refusal = || format!("{role} has read {taint} data, and {model} may be sent only {}", member.ceiling);
            Ok((id, self.subject(id).limited_to(member.ceiling).ok_or_else(refusal)?))
        });
        for (id, subject) in limited.collect::<Result<Vec<_>, String>>()? {
            self.member_mut(id).subject = subject;
        }
        self.charter = Arc::new(Charter::clone(&self.charter).with_models(spec, has_price));
        Ok(())
    }

    /// Lifts a pause, leaving every member but a failed lead as it is.
    pub fn go_on(&mut self, why: &str) {
        if self.status().has_ended() {
            return;
        }
        self.head.phase = Phase::Running;
        self.log(EventKind::Resumed, None, Text::plain(why));
        if self.member(self.lead()).state == State::Failed {
            self.revive(self.lead());
        }
    }

    /// Whether a `run` is following the team, or is expected back.
    pub fn is_watched(&self) -> bool {
        self.head.watched
    }

    /// A `run` has begun to follow the team.
    pub fn watch(&mut self) {
        if self.paused_for() == Some(ReasonCode::RunLost) {
            self.go_on("its `run` is back");
        }
        self.head.watched = matches!(self.paused_for(), None | Some(ReasonCode::MissingKey));
    }

    /// The team's `run` is gone, and nothing may be spent unwatched.
    pub fn lose_watcher(&mut self) {
        if std::mem::take(&mut self.head.watched) {
            self.pause(ReasonCode::RunLost, Text::plain("its `run` command is gone; `resume` goes on without it"));
        }
    }

    /// Ends the team. Without a result, one that `verify` held up stands in, or else the lead's last text.
    pub fn end(&mut self, code: ReasonCode, reason: Text, result: Option<Text>) {
        if self.status().has_ended() {
            return;
        }
        let was_held_up = std::mem::take(&mut self.head.is_verifying) || code == ReasonCode::MaxLifetime;
        let lead = self.member_mut(self.lead());
        let result = result.or(lead.proposed.take().filter(|_| was_held_up)).or_else(|| lead.last_output.clone());
        let result = result.unwrap_or_else(|| Text::plain(""));
        self.charge_lost_calls();
        for id in self.charter.ids() {
            let member = self.member_mut(id);
            if member.state != State::Failed {
                member.state = State::Retired;
            }
            (member.inbox, member.sealed, member.debts, member.follow_ups) = Default::default();
        }
        self.letters.clear();
        self.log(EventKind::Ended, None, reason.clone());
        self.head.phase = Phase::Ended(Ending {
            code,
            reason,
            result,
            at: self.now,
            diffstat: None,
            unchanged: false,
            changes: Vec::new(),
        });
    }

    /// Records what an ended team changed, and what of that is on its worktree's branch.
    pub fn record_changes(&mut self, changes: Vec<ChangedFile>, diffstat: Option<Text>) {
        let Phase::Ended(ending) = &mut self.head.phase else { return };
        (ending.changes, ending.unchanged, ending.diffstat) = (changes, diffstat.is_none(), diffstat);
    }

    /// Not all of an ended team's work is on its branch, so it is no plain success.
    pub fn record_undelivered(&mut self) {
        if let Phase::Ended(ending) = &mut self.head.phase
            && ending.code == ReasonCode::Success
        {
            ending.code = ReasonCode::Partial;
            ending.reason = Text::plain("the lead finished, but not all of the changes are on the branch");
        }
    }

    fn post_from_creator(&mut self, to: MemberId, text: Text) -> Seq {
        self.head.stall = Stall::Fresh;
        let event = self.request(Party::Creator, to, text.clone());
        self.copy_to_lead(Party::Creator, to, &text, event);
        event
    }

    fn revive(&mut self, id: MemberId) {
        let (state, lead) = (self.member(id).state, self.lead());
        if !matches!(state, State::Retired | State::Failed) {
            return;
        }
        self.member_mut(id).state = State::Idle;
        if state == State::Failed && id == lead {
            self.tell(lead, "An error stopped you, and the team has been resumed. Go on.", Urgency::Wakes);
        } else if state == State::Failed {
            self.mention(
                lead,
                format!("{} had failed, and can be reached again.", self.role(id)),
                Claim::CanBeReached(id),
            );
        }
    }
}

fn check_message(text: &str) -> Result<Text, String> {
    if text.trim().is_empty() {
        return Err("the message is empty".into());
    }
    if text.len() > MAX_TEXT_BYTES {
        return Err("the message is over the limit of 1 MiB; put it in a file in the workspace and name that".into());
    }
    Ok(Text::plain(text))
}
