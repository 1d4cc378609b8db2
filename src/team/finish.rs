//! The lead's `team_disband`, and the checks that stand between it and a false success.

use super::{Denied, EventKind, MemberId, Party, ReasonCode, Team, state::State};
use crate::classification::Text;

/// Why a pass of `verify` doesn't count.
pub const VOID: &str = "Not finished: someone may have changed files while verify ran. Call team_disband again.";

/// How the lead wants to end the team.
#[derive(Clone, Debug, Default)]
pub struct Finish {
    pub success: bool,
    pub result: String,
    pub reason: Option<String>,
    /// Succeed although work is still out.
    pub abandon: bool,
    /// Roles whose sealed messages join the result unread.
    pub attach: Vec<String>,
}

impl Team {
    /// Whether [`Team::finish`] would be accepted now, so that a slow check needn't run in vain.
    pub fn check_finish(&self, finish: &Finish) -> Result<(), Denied> {
        self.compose(self.lead(), &finish.result, &finish.attach)?;
        match self.unfinished_work() {
            Some(work) if !self.may_drop_work(finish) => Err(Denied::TooEarly(format!(
                "Not finished: {work}. Read what arrives, or call wait; abandon: true drops that work."
            ))),
            _ => Ok(()),
        }
    }

    /// Keeps the result, so that it outlasts whatever ends the team meanwhile.
    pub fn begin_verify(&mut self, finish: &Finish) -> Result<(), Denied> {
        let proposed = self.result_of(finish)?;
        self.member_mut(self.lead()).proposed = proposed;
        (self.changed_since_verify, self.head.is_verifying) = (false, true);
        Ok(())
    }

    pub fn end_verify(&mut self) {
        self.head.is_verifying = false;
    }

    /// A member has used a tool that may have changed the workspace.
    pub fn note_change(&mut self) {
        self.changed_since_verify = true;
    }

    /// As [`Team::finish`], once `verify` has passed. It doesn't vouch for what changed while it ran.
    pub fn finish_verified(&mut self, finish: &Finish) -> Result<(), Denied> {
        self.check_unchanged(finish)?;
        self.finish(finish)
    }

    /// Whether this is the first time that `verify` passes only with changed checks. The lead is refused that once.
    pub fn is_first_to_change_checks(&mut self) -> bool {
        !std::mem::replace(&mut self.head.was_told_of_checks, true) && !self.is_grace_over()
    }

    /// As [`Team::finish_verified`], but `verify` fails with these checks as they were.
    pub fn finish_with_changed_checks(&mut self, finish: &Finish, checks: &Text) -> Result<(), Denied> {
        self.check_unchanged(finish)?;
        let verdict = checks.prefixed("verify passes only because these checks were changed: ");
        self.conclude(finish, ReasonCode::ChecksChanged, verdict)
    }

    pub fn finish(&mut self, finish: &Finish) -> Result<(), Denied> {
        let (code, verdict) = self.verdict(finish.success);
        self.conclude(finish, code, Text::plain(verdict))
    }

    fn check_unchanged(&self, finish: &Finish) -> Result<(), Denied> {
        let is_void = self.changed_since_verify && !self.may_drop_work(finish);
        if is_void { Err(Denied::Refused(VOID.into())) } else { Ok(()) }
    }

    fn result_of(&self, finish: &Finish) -> Result<Option<Text>, Denied> {
        let gave_result = !finish.result.trim().is_empty() || !finish.attach.is_empty();
        gave_result.then(|| self.compose(self.lead(), &finish.result, &finish.attach)).transpose()
    }

    fn conclude(&mut self, finish: &Finish, code: ReasonCode, verdict: Text) -> Result<(), Denied> {
        self.check_finish(finish)?;
        let (lead, result) = (self.lead(), self.result_of(finish)?);
        let reason = match finish.reason.as_deref().filter(|words| !words.trim().is_empty()) {
            Some(words) => {
                Text::concat([&verdict, &self.subject(lead).label(words.into()).clipped(2000).prefixed(": ")])
            }
            None => verdict,
        };
        let requests = self.settle_debts(lead, Party::Creator);
        if let Some(result) = result.as_ref().filter(|_| !requests.is_empty()) {
            self.log_between(EventKind::Answer, Some(lead), None, result.clone(), requests);
        }
        self.end(code, reason, result);
        Ok(())
    }

    fn may_drop_work(&self, finish: &Finish) -> bool {
        !finish.success || finish.abandon || self.head.grace_ends.is_some()
    }

    fn verdict(&self, success: bool) -> (ReasonCode, String) {
        if !success {
            return (ReasonCode::LeadGaveUp, "the lead gave up".into());
        }
        let failed = self.members().filter(|(_, member)| member.state == State::Failed).map(|(id, _)| id);
        let failed = Some(self.roles(failed)).filter(|roles| !roles.is_empty()).map(|roles| format!("{roles} failed"));
        let abandoned = self.unfinished_work().map(|work| format!("work was abandoned ({work})"));
        match Vec::from_iter(failed.into_iter().chain(abandoned)).join(" and ") {
            flaws if flaws.is_empty() => (ReasonCode::Success, "the lead finished".into()),
            flaws => (ReasonCode::Partial, format!("the lead finished, but {flaws}")),
        }
    }

    fn unfinished_work(&self) -> Option<String> {
        let (lead, owed) = (self.lead(), self.who_is_owed());
        let is_busy = |id: &MemberId| {
            let member = self.member(*id);
            match member.state {
                State::Working => true,
                State::Nudged => member.has_news() || !member.debts.is_empty(),
                _ => Self::is_due_to_wake(member, owed[id.index()]),
            }
        };
        let busy = self.roles(self.charter.ids().filter(|id| *id != lead).filter(is_busy));
        let unread = self.member(lead).has_news();
        match (busy.is_empty(), unread) {
            (true, false) => None,
            (true, true) => Some("the lead has unread messages".into()),
            (false, false) => Some(format!("still working: {busy}")),
            (false, true) => Some(format!("the lead has unread messages; still working: {busy}")),
        }
    }
}
