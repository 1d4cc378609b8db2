//! The tool calls of one reply, made one after another.

use super::{
    Agent, Awaiting, Recall, Step, Work, begin, parcels,
    team_tools::{self, Open, Send, Subagent, Wait},
};
use crate::{
    classification::Labelled,
    conversation::{
        CallOutcome, MailKind, Parcel, ToolCall,
        tool_names::{DISBAND, OPEN, RECALL, SEND, STATUS, SUBAGENT, WAIT},
    },
    team::{Denied, Detail, Entry, EventKind, TurnEnd, VOID, WaitFor},
    tools::{self, Verdict, Verified},
};

/// How much of a call its own event repeats. The model call's has all of it.
const CALL_BYTES: usize = 2000;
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
            RECALL => self.recall(call, step),
            SUBAGENT => self.start_subagent(call, step),
            _ => Ok(self.start_work_tool(call, step)),
        });
        match made {
            Ok(Made::Quietly(text)) => self.give_result(&text, result(CallOutcome::Done), minor(), step),
            Ok(Made::Opened(opened)) => {
                let entry = Entry::Result { outcome: CallOutcome::Done, opened, saw: None, ends_subagent: false };
                self.give_result("", entry, minor(), step);
            }
            Ok(Made::Otherwise) => {}
            Ok(Made::Later(work)) => {
                self.awaiting = Some((Awaiting::Result, step.team.now()));
                return Some(work);
            }
            Err(denied) => {
                self.log_call(call, None, step);
                self.deny(denied, Detail::default(), step);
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
        Ok(Made::Opened(parcels(&mail, step.team)))
    }

    fn recall(&mut self, call: &ToolCall, step: &mut Step) -> Result<Made, Denied> {
        let recall =
            Recall::new(parse(call)?, self.subagent.is_some(), self.page_bytes(step)).map_err(Denied::Mistake)?;
        self.log_call(call, None, step);
        Ok(Made::Later(Work::Recall(recall)))
    }

    /// Answers the calls that the team's end left open, since none of them may be made now.
    pub fn close_calls(&mut self, step: &mut Step) {
        let mut ends_subagent = self.subagent.take().is_some();
        while let Some(call) = self.own.as_ref().and_then(|own| own.pending_call()).cloned() {
            let (outcome, text) = match call.name.as_str() {
                DISBAND => (
                    CallOutcome::Done,
                    "The team ended. The creator has since reopened it, and may have changed or undone files.",
                ),
                _ => (
                    CallOutcome::Failed,
                    "The team ended before this call did, so it may or may not have taken effect.",
                ),
            };
            let entry = Entry::Result { outcome, opened: Vec::new(), saw: None, ends_subagent };
            self.record(
                EventKind::ToolResult,
                text,
                Detail { tool: tool_of(&call), entry: Some(entry), ..minor() },
                step,
            );
            ends_subagent = false;
        }
    }

    fn disband(&mut self, call: &ToolCall, step: &mut Step) -> Result<Made, Denied> {
        let spec = &step.briefing.spec;
        let finish = team_tools::finish(call, spec, step.team)?;
        match &spec.verify {
            Some(verify) if finish.success => {
                let detail = Detail { tool: Some(("verify".into(), call.id.clone())), ..Detail::default() };
                self.record(EventKind::ToolCall, &format!("verify {}", verify.command), detail, step);
                step.team.begin_verify(&finish)?;
                Ok(Made::Later(Work::Verify))
            }
            _ => step.team.finish(&finish).map(|()| Made::Otherwise),
        }
    }

    pub(super) fn take_verdict(&mut self, verified: Verified, detail: Detail, step: &mut Step) {
        step.team.end_verify();
        let Some(call) = self.conversation(step).pending_call().cloned() else { return };
        // Mail may have come while it ran, so the checks are made again.
        let finish = team_tools::finish(&call, &step.briefing.spec, step.team);
        let finished = match verified {
            Verified::Passed(output) => {
                // At its own level: the lead doesn't read it.
                let detail =
                    Detail { is_minor: true, tool: Some(("verify".into(), call.id.clone())), ..detail.clone() };
                step.team.record(EventKind::ToolResult, self.id, output.map(Into::into), detail);
                finish.and_then(|finish| step.team.finish_verified(&finish))
            }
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
            self.deny(denied, detail, step);
        }
    }

    fn start_subagent(&mut self, call: &ToolCall, step: &mut Step) -> Result<Made, Denied> {
        let (arguments, parent) = (parse::<Subagent>(call)?, step.briefing.member(self.id));
        let groups = arguments.groups(parent).map_err(Denied::Mistake)?;
        if arguments.task.trim().is_empty() {
            return Err(Denied::Mistake("The task is empty.".into()));
        }
        self.log_call(call, None, step);
        step.team.note_work(self.id);
        self.subagent = Some(begin(self.id, true, step.briefing.start_subagent(self.id, &groups), step.team));
        let task = Entry::Mail(vec![Parcel::new(&parent.role, MailKind::Task, &arguments.task)]);
        self.record(EventKind::Delivered, &parent.role, Detail { entry: Some(task), ..minor() }, step);
        Ok(Made::Otherwise)
    }

    pub(super) fn end_subagent(&mut self, answer: Result<String, String>, step: &mut Step) {
        self.subagent = None;
        let outcome = if answer.is_ok() { CallOutcome::Done } else { CallOutcome::Failed };
        let (Ok(text) | Err(text)) = answer;
        self.give_result(
            &text,
            Entry::Result { outcome, opened: Vec::new(), saw: None, ends_subagent: true },
            Detail::default(),
            step,
        );
    }

    fn start_work_tool(&mut self, call: &ToolCall, step: &mut Step) -> Made {
        let has_side_effects = tools::has_side_effects(&call.name);
        self.log_call(call, has_side_effects.then_some(Entry::Begun), step);
        step.team.note_work(self.id);
        if has_side_effects {
            step.team.note_change();
        }
        Made::Later(Work::Tool { call: call.clone(), seen: self.conversation(step).seen() })
    }

    pub(super) fn take_outcome(&mut self, outcome: tools::Outcome, detail: Detail, step: &mut Step) {
        let Some(call) = self.conversation(step).pending_call().map(describe) else { return };
        let (text, saw) = (self.read(outcome.output, &call, step), outcome.saw);
        let (outcome, text) = match outcome.verdict {
            Verdict::Done => (CallOutcome::Done, &*text),
            Verdict::Failed => (CallOutcome::Failed, &*text),
            Verdict::Refused => (CallOutcome::Forbidden, text.trim_start_matches(tools::REFUSED)),
        };
        let entry = Entry::Result { outcome, opened: Vec::new(), saw, ends_subagent: false };
        let kind = if outcome == CallOutcome::Forbidden { EventKind::Refused } else { EventKind::ToolResult };
        self.answer(kind, text, entry, detail, step);
    }

    /// Unwraps a tool's output, which raises the member's taint.
    fn read(&self, output: Labelled<String>, cause: &str, step: &mut Step) -> String {
        const CAUSE_BYTES: usize = 300;
        let cause = step.team.subject(self.id).label(cause.into()).clipped(CAUSE_BYTES);
        step.team.read(self.id, output, &cause).unwrap_or_else(|refusal| format!("The output is withheld: {refusal}."))
    }

    fn deny(&mut self, denied: Denied, detail: Detail, step: &mut Step) {
        let (kind, outcome, text) = match denied {
            Denied::Mistake(text) => (EventKind::ToolResult, CallOutcome::Failed, text),
            Denied::Refused(text) => (EventKind::Refused, CallOutcome::Failed, text),
            Denied::TooEarly(text) => (EventKind::Refused, CallOutcome::TooEarly, text),
        };
        self.answer(kind, &text, result(outcome), detail, step);
    }

    fn give_result(&mut self, text: &str, entry: Entry, detail: Detail, step: &mut Step) {
        self.answer(EventKind::ToolResult, text, entry, detail, step);
    }

    /// Answers the pending call. After a reply's last, the turn may end.
    fn answer(&mut self, kind: EventKind, text: &str, entry: Entry, detail: Detail, step: &mut Step) {
        let tool = self.conversation(step).pending_call().and_then(tool_of);
        self.record(kind, text, Detail { tool, entry: Some(entry), ..detail }, step);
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

    fn log_call(&mut self, call: &ToolCall, entry: Option<Entry>, step: &mut Step) {
        let mut text = describe(call);
        if text.len() > CALL_BYTES {
            let left_out = text.split_off(text.floor_char_boundary(CALL_BYTES)).len();
            text += &format!("… [{left_out} more bytes]");
        }
        self.record(EventKind::ToolCall, &text, Detail { tool: tool_of(call), entry, ..Detail::default() }, step);
    }
}

fn result(outcome: CallOutcome) -> Entry {
    Entry::Result { outcome, opened: Vec::new(), saw: None, ends_subagent: false }
}

fn minor() -> Detail {
    Detail { is_minor: true, ..Detail::default() }
}

fn tool_of(call: &ToolCall) -> Option<(String, String)> {
    Some((call.name.clone(), call.id.clone()))
}

/// How a call was made.
enum Made {
    /// With this result. What it did has an event of its own, if it needs one.
    Quietly(String),
    Opened(Vec<Parcel>),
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
