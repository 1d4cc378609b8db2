//! The tool calls of one reply, made one after another.

use super::{
    Agent, Awaiting, Step, Work,
    history::{Conversation, Entry},
    parcels,
    team_tools::{self, Open, Send, Subagent, Wait},
};
use crate::{
    classification::Labelled,
    conversation::{
        MailKind, Parcel, ToolCall,
        tool_names::{DISBAND, OPEN, SEND, STATUS, SUBAGENT, WAIT},
    },
    store::ConversationId,
    team::{Denied, EventKind, TurnEnd, VOID, WaitFor},
    tools::{self, Verdict, Verified},
};

/// A member is stopped after this many replies in a row with the same calls and results.
const MAX_REPEATS: u32 = 5;
const INTERRUPTED: &str = "This call was interrupted by a restart, and may or may not have taken effect. \
                           Check before you make it again.";

const CHECKS_CHANGED: &str = "Not finished: verify passes, but fails with the user's own checks as they were. Make \
    the code pass those. If the task needs them changed, say why in the result and call team_disband again: the user \
    is then told that this is no plain success.";

impl Agent {
    pub(super) fn make_call(&mut self, call: &ToolCall, step: &mut Step) -> Option<Work> {
        let made = self.admit(call, step).and_then(|()| match call.name.as_str() {
            SEND => self.send(call, step),
            WAIT => parse::<Wait>(call).map(|_| Made::Quietly("OK.".into())),
            STATUS => Ok(Made::Quietly(team_tools::status(step.team))),
            OPEN => self.open(call, step),
            DISBAND => self.disband(call, step),
            SUBAGENT => self.start_subagent(call, step),
            _ => Ok(self.start_work_tool(call, step)),
        });
        match made {
            Ok(Made::Quietly(text)) => self.give_result(Entry::Result { text, failed: false, saw: None }, step),
            Ok(Made::Otherwise) => {}
            Ok(Made::Later(work)) => {
                self.awaiting = Some(Awaiting::Result);
                return Some(work);
            }
            Err(denied) => {
                self.log_call(call, step);
                self.deny(denied, step);
            }
        }
        None
    }

    fn admit(&mut self, call: &ToolCall, step: &mut Step) -> Result<(), Denied> {
        let conversation = self.conversation(step);
        if conversation.pending_call_has_begun() {
            return Err(Denied::Mistake(INTERRUPTED.into()));
        }
        let names = || conversation.tools().iter().map(|tool| tool.name.as_str());
        if names().all(|name| name != call.name) {
            let own = if names().next().is_none() { "none".into() } else { names().collect::<Vec<_>>().join(", ") };
            return Err(Denied::Mistake(format!("You have no tool {:?}. Your tools: {own}.", call.name)));
        }
        call.fault.clone().map_or(Ok(()), |fault| Err(Denied::Mistake(fault)))
    }

    fn send(&self, call: &ToolCall, step: &mut Step) -> Result<Made, Denied> {
        let Send { to, content, attach } = parse(call)?;
        step.team.send(self.id, &to, &content, &attach.unwrap_or_default()).map(Made::Quietly)
    }

    fn open(&self, call: &ToolCall, step: &mut Step) -> Result<Made, Denied> {
        let mail = step.team.open(self.id, &parse::<Open>(call)?.from)?;
        Ok(Made::Quietly(Parcel::wrap(&parcels(&mail, step.team))))
    }

    fn disband(&self, call: &ToolCall, step: &mut Step) -> Result<Made, Denied> {
        let spec = &step.briefing.spec;
        let finish = team_tools::finish(call, spec, step.team)?;
        match &spec.verify {
            Some(verify) if finish.success => {
                self.log(EventKind::ToolCall, &format!("verify {}", verify.command), step);
                step.team.begin_verify(&finish)?;
                Ok(Made::Later(Work::Verify))
            }
            _ => step.team.finish(&finish).map(|()| Made::Otherwise),
        }
    }

    pub(super) fn take_verdict(&mut self, verified: Verified, step: &mut Step) {
        step.team.end_verify();
        let Some(call) = self.conversation(step).pending_call().cloned() else { return };
        // Mail may have come while it ran, so the checks are made again.
        let finish = team_tools::finish(&call, &step.briefing.spec, step.team);
        let finished = match verified {
            Verified::Passed => finish.and_then(|finish| step.team.finish_verified(&finish)),
            Verified::Void => Err(Denied::Refused(VOID.into())),
            Verified::Failed(output) => {
                let output = self.read(output, "read the output of verify", step);
                Err(Denied::Refused(format!("Not finished: verify failed.\n{output}")))
            }
            Verified::OnlyWithChangedChecks { report, .. } if step.team.is_first_to_change_checks() => {
                let report = self.read(report, "read the output of verify", step);
                Err(Denied::Refused(format!("{CHECKS_CHANGED}\n{report}")))
            }
            Verified::OnlyWithChangedChecks { names, .. } => {
                finish.and_then(|finish| step.team.finish_with_changed_checks(&finish, &names))
            }
        };
        if let Err(denied) = finished {
            self.deny(denied, step);
        }
    }

    fn start_subagent(&mut self, call: &ToolCall, step: &mut Step) -> Result<Made, Denied> {
        let (arguments, parent) = (parse::<Subagent>(call)?, step.briefing.member(self.id));
        let groups = arguments.groups(parent).map_err(Denied::Mistake)?;
        if arguments.task.trim().is_empty() {
            return Err(Denied::Mistake("The task is empty.".into()));
        }
        self.log_call(call, step);
        step.team.note_work(self.id);
        let (lane, start) = (
            ConversationId { member: self.id.index(), is_subagent: true },
            step.briefing.start_subagent(self.id, &groups),
        );
        self.subagent = Some(Conversation::begin(lane, start, step.journal));
        self.record(Entry::Mail(Parcel::wrap(&[Parcel::new(&parent.role, MailKind::Task, &arguments.task)])), step);
        Ok(Made::Otherwise)
    }

    pub(super) fn end_subagent(&mut self, answer: Result<String, String>, step: &mut Step) {
        if let Some(conversation) = self.subagent.take() {
            conversation.discard(step.journal);
        }
        let (failed, Ok(text) | Err(text)) = (answer.is_err(), answer);
        self.log(EventKind::ToolResult, &text, step);
        self.give_result(Entry::Result { text, failed, saw: None }, step);
    }

    fn start_work_tool(&mut self, call: &ToolCall, step: &mut Step) -> Made {
        self.log_call(call, step);
        step.team.note_work(self.id);
        if tools::has_side_effects(&call.name) {
            self.record(Entry::Begun, step);
            step.team.note_change();
        }
        Made::Later(Work::Tool { call: call.clone(), seen: self.conversation(step).seen() })
    }

    pub(super) fn take_outcome(&mut self, outcome: tools::Outcome, step: &mut Step) {
        let Some(call) = self.conversation(step).pending_call().map(describe) else { return };
        let text = self.read(outcome.output, &call, step);
        match outcome.verdict {
            Verdict::Refused => self.log(EventKind::Refused, text.trim_start_matches(tools::REFUSED), step),
            Verdict::Done | Verdict::Failed => self.log(EventKind::ToolResult, &text, step),
        }
        self.give_result(Entry::Result { text, failed: outcome.verdict != Verdict::Done, saw: outcome.saw }, step);
    }

    /// Unwraps a tool's output, which raises the member's taint.
    fn read(&self, output: Labelled<String>, cause: &str, step: &mut Step) -> String {
        const CAUSE_BYTES: usize = 300;
        let cause = step.team.subject(self.id).label(cause.into()).clipped(CAUSE_BYTES);
        step.team.read(self.id, output, &cause).unwrap_or_else(|refusal| format!("The output is withheld: {refusal}."))
    }

    fn deny(&mut self, denied: Denied, step: &mut Step) {
        let (kind, text) = match denied {
            Denied::Mistake(text) => (EventKind::ToolResult, text),
            Denied::Refused(text) => (EventKind::Refused, text),
        };
        self.log(kind, &text, step);
        self.give_result(Entry::Result { text, failed: true, saw: None }, step);
    }

    /// Answers the pending call. After a reply's last, the turn may end.
    fn give_result(&mut self, result: Entry, step: &mut Step) {
        self.record(result, step);
        let is_owed = step.team.awaited_by(self.id).next().is_some();
        let conversation = self.conversation(step);
        if conversation.pending_call().is_some() {
            return;
        }
        // After an error, with no answer on its way, a wait would keep the model from ever seeing that error.
        let can_wait = conversation.tools().iter().any(|tool| tool.name == WAIT);
        let wait =
            asked_wait(conversation.calls()).filter(|_| can_wait && (is_owed || !conversation.any_call_failed()));
        match wait {
            Some(what) => self.end_turn(TurnEnd::Wait(what), step),
            None if conversation.repeats() >= MAX_REPEATS => self.end_turn(TurnEnd::Looping, step),
            None => {}
        }
    }

    fn log_call(&self, call: &ToolCall, step: &mut Step) {
        self.log(EventKind::ToolCall, &describe(call), step);
    }
}

/// How a call was made.
enum Made {
    /// With this result. What it did has an event of its own, if it needs one.
    Quietly(String),
    /// It ended the team, or started a sub-agent.
    Otherwise,
    Later(Work),
}

fn parse<T: serde::de::DeserializeOwned>(call: &ToolCall) -> Result<T, Denied> {
    call.parse().map_err(Denied::Mistake)
}

fn describe(call: &ToolCall) -> String {
    format!("{} {}", call.name, call.arguments)
}

fn asked_wait(calls: &[ToolCall]) -> Option<WaitFor> {
    let waits = calls.iter().filter(|call| call.name == WAIT && call.fault.is_none());
    waits.filter_map(|call| call.parse::<Wait>().ok()).map(|wait| wait.what.unwrap_or_default()).next_back()
}
