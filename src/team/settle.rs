//! What follows by itself from a team's state and the time: waking, nudging, retiring, and the answers to a stall.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    EventKind, Member, MemberId, Phase, ReasonCode, Team, WaitFor,
    state::{Claim, Rest, Stall, State, Urgency},
};
use crate::classification::Text;

impl Team {
    /// Moves the clocks on. `elapsed` leaves out the time that the machine slept or the daemon was down.
    pub fn pass_time(&mut self, elapsed: Duration, now: Timestamp) {
        self.now = now;
        let lifetime_runs = self.lifetime_runs();
        match &mut self.head.phase {
            Phase::Running => {
                self.head.clock += elapsed;
                if lifetime_runs {
                    self.head.lifetime += elapsed;
                }
            }
            Phase::Paused { code: ReasonCode::NobodyLeft, lasted, .. } => *lasted += elapsed,
            Phase::Paused { .. } | Phase::Ended(_) => {}
        }
    }

    /// How long until [`Team::settle`] has something to do, if nothing else happens.
    pub fn next_deadline(&self) -> Option<Duration> {
        let timing = self.charter.timing;
        match &self.head.phase {
            Phase::Running => {
                let lifetime = match self.head.grace_ends {
                    Some(end) => (!self.head.is_verifying).then(|| end.saturating_sub(self.head.clock)),
                    None => self.lifetime_runs().then(|| timing.max_lifetime.saturating_sub(self.head.lifetime)),
                };
                let rests = self.members.iter().filter_map(|member| self.end_of_rest(member));
                rests.map(|end| end.saturating_sub(self.head.clock)).chain(lifetime).min()
            }
            Phase::Paused { code: ReasonCode::NobodyLeft, lasted, .. } => {
                Some(timing.idle_timeout.saturating_sub(*lasted))
            }
            Phase::Paused { .. } | Phase::Ended(_) => None,
        }
    }

    /// Applies every rule that is due. Afterwards a running team has someone in a turn, or its creator knows why not.
    pub fn settle(&mut self) {
        if matches!(self.head.phase, Phase::Paused { .. }) && self.next_deadline() == Some(Duration::ZERO) {
            self.end(
                ReasonCode::NobodyLeft,
                Text::plain("every member had retired or failed, and nobody resumed the team"),
                None,
            );
        }
        self.enforce_lifetime();
        while self.head.phase == Phase::Running {
            let awaiting = self.who_is_owed();
            self.wake(&awaiting);
            let changed = self.enforce_idle_timeouts(&awaiting) || (!self.anyone_in_turn() && self.break_silence());
            if !changed {
                break;
            }
        }
        self.forget_letters();
    }

    /// Whether a member that is not in a turn has mail that wakes it.
    pub(super) fn is_due_to_wake(member: &Member, is_owed: bool) -> bool {
        let wakes = |urgency| match urgency {
            Urgency::Wakes => true,
            Urgency::Answer => !(is_owed && member.state == State::Waiting(WaitFor::All)),
            Urgency::IfWaiting => !is_owed && matches!(member.state, State::Waiting(_)),
            Urgency::Deferred => false,
        };
        matches!(member.state, State::Idle | State::Waiting(_) | State::Retired)
            && member.inbox.iter().any(|queued| wakes(queued.urgency))
    }

    /// For each member, whether a teammate owes it an answer.
    pub(super) fn who_is_owed(&self) -> Vec<bool> {
        let mut owed = vec![false; self.members.len()];
        for asker in self.members.iter().flat_map(|member| &member.debts).filter_map(|debt| debt.to.member()) {
            owed[asker.index()] = true;
        }
        owed
    }

    pub(super) fn is_grace_over(&self) -> bool {
        self.head.grace_ends.is_some_and(|end| self.head.clock >= end)
    }

    fn lifetime_runs(&self) -> bool {
        !self.charter.interactive || self.anyone_in_turn()
    }

    fn enforce_lifetime(&mut self) {
        if self.head.phase != Phase::Running {
            return;
        }
        let timing = self.charter.timing;
        let (lifetime, grace) = (timing.max_lifetime.as_secs_f64(), timing.grace.as_secs_f64());
        match self.head.grace_ends {
            Some(_) if self.is_grace_over() && !self.head.is_verifying => {
                let reason =
                    format!("the team reached max_lifetime_seconds ({lifetime}), and the lead did not finish in time");
                self.end(ReasonCode::MaxLifetime, Text::plain(reason), None);
            }
            None if self.head.lifetime >= timing.max_lifetime => {
                self.head.grace_ends = Some(self.head.clock + timing.grace);
                let warning = format!(
                    "The team's lifetime is over. You have {grace} s to call team_disband with what you have; don't wait for anyone."
                );
                // A lead that is finishing needs it only if `verify` fails.
                self.tell(
                    self.lead(),
                    warning,
                    if self.head.is_verifying { Urgency::Deferred } else { Urgency::Wakes },
                );
                self.notify(Text::plain(format!(
                    "max_lifetime_seconds ({lifetime}) is reached; the lead has {grace} s to finish"
                )));
            }
            _ => {}
        }
    }

    fn wake(&mut self, awaiting: &[bool]) {
        for id in self.charter.ids() {
            if Self::is_due_to_wake(self.member(id), awaiting[id.index()]) {
                self.begin_turn(id, State::Working);
            }
            if id != self.lead() && self.member(id).state == State::Working {
                self.head.stall = Stall::Fresh;
            }
        }
    }

    fn begin_turn(&mut self, id: MemberId, state: State) {
        let now = self.now;
        let member = self.member_mut(id);
        (member.state, member.last_activity) = (state, now);
    }

    /// Starts and stops each member's idle clock, and acts on those that have run out. True if any had.
    fn enforce_idle_timeouts(&mut self, awaiting: &[bool]) -> bool {
        if self.charter.interactive {
            return false;
        }
        let work_goes_on = self.members.iter().any(|member| member.state == State::Working);
        let mut acted = false;
        for id in self.charter.ids() {
            let member = self.member(id);
            let rests = matches!(member.state, State::Idle | State::Waiting(_) | State::Nudged)
                && !awaiting[id.index()]
                && !(id == self.lead() && work_goes_on);
            if rests != member.rest.is_some() {
                self.member_mut(id).rest = rests.then_some(Rest { since: self.head.clock, nudged: false });
            }
            if self.end_of_rest(self.member(id)).is_some_and(|end| end <= self.head.clock) {
                self.nudge_or_retire(id);
                acted = true;
            }
        }
        acted
    }

    fn end_of_rest(&self, member: &Member) -> Option<Duration> {
        let rest = member.rest.filter(|_| !member.in_turn())?;
        Some(rest.since + self.charter.timing.idle_timeout * if rest.nudged { 2 } else { 1 })
    }

    fn nudge_or_retire(&mut self, id: MemberId) {
        let lead = self.lead();
        if let Some(rest) = self.member_mut(id).rest.as_mut().filter(|rest| !rest.nudged) {
            rest.nudged = true;
            let nudge = if id == lead {
                "The team has been idle for a while. If the task is done, call team_disband."
            } else {
                "You have been idle for a while. If you have results that you have not sent, send them; if not, reply \"Idle.\""
            };
            self.tell(id, nudge, Urgency::Deferred);
            return self.begin_turn(id, State::Nudged);
        }
        let member = self.member_mut(id);
        (member.state, member.rest) = (State::Retired, None);
        self.log(EventKind::Retired, Some(id), Text::plain("idle for twice idle_timeout_seconds"));
        for asker in self.member(id).askers() {
            self.close_requests(id, asker);
        }
        if id != lead {
            let news = format!("{} was idle and has retired. A message brings it back.", self.role(id));
            self.mention(lead, news, Claim::HasRetired(id));
        }
    }

    /// With nobody in a turn, takes the next step towards someone acting. True if that may have woken a member.
    fn break_silence(&mut self) -> bool {
        if self.close_newest_request() {
            return true;
        }
        if self.members.iter().all(|member| matches!(member.state, State::Retired | State::Failed)) {
            let reason = "every member has retired or failed; resume the team with new instructions, or disband it";
            self.pause(ReasonCode::NobodyLeft, Text::plain(reason));
            return false;
        }
        match self.head.stall {
            _ if self.charter.interactive => {}
            Stall::Fresh => {
                self.head.stall = Stall::LeadReminded;
                let reminder = "Nobody is working and no answer is owed, and your plain text reaches no teammate. \
                                Finish with team_disband now, or assign work with sessions_send.";
                self.tell(self.lead(), reminder, Urgency::Wakes);
                return true;
            }
            // Once the lifetime is over, the end of the grace decides.
            _ if self.head.grace_ends.is_some() => {}
            _ if self.charter.by_run => {
                self.end(
                    ReasonCode::Stalled,
                    Text::plain("stalled: the lead neither finished nor assigned work"),
                    None,
                );
            }
            Stall::LeadReminded => {
                self.head.stall = Stall::CreatorTold;
                self.notify(Text::plain(
                    "nobody is working and the lead has not finished; message the team or disband it",
                ));
            }
            Stall::CreatorTold => {}
        }
        false
    }
}
