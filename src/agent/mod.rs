//! One member's turn: its prompt, its history, compaction and sub-agents.
//!
//! An [`Agent`] does no I/O. It works out from its history what comes next, hands that out as [`Work`], and is given
//! the [`Finished`] work back. So a history that is read from disk is all that it needs to go on after a crash.

mod briefing;
mod calls;
mod compaction;
mod history;
mod prompts;
mod team_tools;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use briefing::Briefing;
pub use history::Journal;
use history::{Conversation, Entry};

use crate::{
    classification::Text,
    conversation::{self, MailKind, Message, Parcel, Prompt, Reply, ToolCall, estimate_tokens},
    provider::{self, Failure, Tokens},
    store::ConversationId,
    team::{EventKind, Forecast, Mail, MemberId, Party, Status, Team, TurnEnd, Usage},
    tools,
};

/// The output tokens that are set aside in the budget for a call in flight.
const REPLY_ALLOWANCE: u64 = 4096;

/// What an agent needs from the outside world. It must not start before the step that asked for it is stored.
#[derive(Debug)]
pub enum Work {
    Model { prompt: Prompt, max_output_tokens: Option<u64> },
    Tool { call: ToolCall, seen: Arc<tools::Seen> },
    Verify,
}

pub enum Finished {
    Model(provider::Outcome),
    Tool(tools::Outcome),
    Verify(tools::Verified),
    /// The work could not be done, or its task died. This fails the member.
    Broken(String),
}

/// All that an agent acts on in one step of its team.
pub struct Step<'a> {
    pub team: &'a mut Team,
    pub briefing: &'a Briefing,
    pub journal: &'a mut Journal,
}

pub struct Agent {
    id: MemberId,
    /// None until the member is first woken.
    own: Option<Conversation>,
    /// While `own` is in a call of `subagent`.
    subagent: Option<Conversation>,
    awaiting: Option<Awaiting>,
    context: compaction::Pressure,
}

#[derive(Clone, Copy)]
enum Awaiting {
    Reply,
    Summary,
    Result,
}

/// Lets the rules and the agents go on until each member waits for something, and adds their work to `due`.
pub fn advance_all(agents: &mut [Agent], step: &mut Step, due: &mut Vec<(MemberId, Work)>) {
    // Every call that can be made comes before any request, so that each request has all the mail there is. The second
    // round is for a member that wakes with calls left over from before it failed.
    let mut make_calls =
        |step: &mut Step| agents.iter_mut().fold(false, |moved, agent| agent.make_calls(step, due) | moved);
    make_calls(step);
    step.team.settle();
    while make_calls(step) {
        step.team.settle();
    }
    for agent in agents {
        due.extend(agent.ask_model(step).map(|work| (agent.id, work)));
    }
}

impl Agent {
    pub fn new(id: MemberId) -> Self {
        Self { id, own: None, subagent: None, awaiting: None, context: compaction::Pressure::None }
    }

    /// Takes in the next stored entry of one of its conversations.
    pub fn restore(&mut self, lane: ConversationId, json: &str) -> serde_json::Result<()> {
        let conversation = if lane.is_subagent { &mut self.subagent } else { &mut self.own };
        match (serde_json::from_str(json)?, conversation.as_mut()) {
            (Entry::Start(start), _) => *conversation = Some(Conversation::new(lane, start)),
            (entry, Some(conversation)) => conversation.apply(entry),
            (_, None) => return Err(serde::de::Error::custom("a conversation has lost its start")),
        }
        Ok(())
    }

    fn can_move(&self, team: &Team) -> bool {
        self.awaiting.is_none() && team.status() == Status::Running && team.member(self.id).in_turn()
    }

    /// Makes the calls of the latest reply, as far as it can without waiting. True if it made any.
    fn make_calls(&mut self, step: &mut Step, due: &mut Vec<(MemberId, Work)>) -> bool {
        let mut moved = false;
        while self.can_move(step.team)
            && let Some(call) = self.conversation(step).pending_call().cloned()
        {
            due.extend(self.make_call(&call, step).map(|work| (self.id, work)));
            moved = true;
        }
        moved
    }

    /// Takes in the end of the work that [`advance_all`] last gave for this agent.
    pub fn finish(&mut self, finished: Finished, step: &mut Step) {
        let awaited = self.awaiting.take();
        match finished {
            Finished::Model(outcome) => {
                let used = self.usage(outcome.tokens, step.briefing);
                if matches!(outcome.result, Err(Failure::Withdrawn)) {
                    return step.team.withdraw_call(self.id, used);
                }
                step.team.end_call(self.id, used);
                match (outcome.result, awaited) {
                    (Ok(completion), Some(Awaiting::Summary)) => self.compact(&completion.reply.text, step),
                    (Ok(completion), _) => self.take_reply(completion.reply, completion.prompt_tokens, step),
                    (Err(Failure::ContextFull(cause)), _) => self.overflow(&cause, step),
                    (Err(Failure::Final(cause)), _) => self.fail(&cause, step),
                    (Err(Failure::Withdrawn), _) => {}
                }
            }
            Finished::Tool(outcome) => self.take_outcome(outcome, step),
            Finished::Verify(verdict) => self.take_verdict(verdict, step),
            Finished::Broken(cause) => {
                step.team.charge_lost_call(self.id);
                self.fail(&cause, step);
            }
        }
    }

    /// The conversation that the next move is in.
    fn conversation(&mut self, step: &mut Step) -> &mut Conversation {
        let lane = ConversationId { member: self.id.index(), is_subagent: false };
        let begin = || Conversation::begin(lane, step.briefing.start(self.id), step.journal);
        match &mut self.subagent {
            Some(conversation) => conversation,
            None => self.own.get_or_insert_with(begin),
        }
    }

    fn record(&mut self, entry: Entry, step: &mut Step) {
        self.conversation(step).record(entry, step.journal);
    }

    /// The next model call of a member whose calls all have their results, if the budget has room for it.
    fn ask_model(&mut self, step: &mut Step) -> Option<Work> {
        if !self.can_move(step.team) {
            return None;
        }
        if let Some(room) = self.room_if_full(step) {
            match self.summary_request(room, step) {
                Some((prompt, max_tokens)) => {
                    self.start_call(estimate_tokens(prompt.size()), Awaiting::Summary, step)?;
                    return Some(Work::Model { prompt, max_output_tokens: Some(max_tokens) });
                }
                None => self.compact("", step),
            }
        }
        let tokens = self.conversation(step).tokens().saturating_add(estimate_tokens(self.unread_bytes(step.team)));
        self.start_call(tokens, Awaiting::Reply, step)?;
        self.read_mail(step);
        Some(Work::Model { prompt: self.conversation(step).prompt(), max_output_tokens: None })
    }

    fn unread_bytes(&self, team: &Team) -> usize {
        if self.subagent.is_some() { 0 } else { team.unread_bytes(self.id) }
    }

    fn start_call(&mut self, prompt_tokens: u64, awaited: Awaiting, step: &mut Step) -> Option<()> {
        let prompt = self.usage(Tokens { input: prompt_tokens, ..Tokens::default() }, step.briefing);
        let reply = self.usage(Tokens { output: REPLY_ALLOWANCE, ..Tokens::default() }, step.briefing);
        step.team.start_call(self.id, Forecast { prompt, reply }).then(|| self.awaiting = Some(awaited))
    }

    fn usage(&self, tokens: Tokens, briefing: &Briefing) -> Usage {
        Usage {
            model_calls: 0,
            input_tokens: tokens.input,
            output_tokens: tokens.output,
            cached_tokens: tokens.cached,
            cost_usd: briefing.model_info(self.id).price.map_or(0.0, |price| tokens.cost_usd(price)),
        }
    }

    /// A sub-agent gets no mail: that waits for its parent.
    fn read_mail(&mut self, step: &mut Step) {
        let mail = if self.subagent.is_some() { Vec::new() } else { step.team.take_mail(self.id) };
        if !mail.is_empty() {
            self.record(Entry::Mail(Parcel::wrap(&parcels(&mail, step.team))), step);
        }
    }

    fn take_reply(&mut self, reply: Reply, prompt_tokens: Option<u64>, step: &mut Step) {
        self.context = compaction::Pressure::None;
        let has_text = !reply.text.trim().is_empty();
        if reply.calls.is_empty() {
            let end = match (reply.cut_off, has_text) {
                (true, _) => TurnEnd::CutOff(&reply.text),
                (false, true) => TurnEnd::Text(&reply.text),
                (false, false) => TurnEnd::Empty,
            };
            // Providers refuse a history with a blank message, even their own.
            if has_text {
                self.record(Entry::Reply { reply: reply.clone(), prompt_tokens }, step);
            }
            return self.end_turn(end, step);
        }
        if has_text && self.subagent.is_some() {
            self.log(EventKind::Said, &reply.text, step);
        } else if has_text {
            step.team.think_aloud(self.id, &reply.text);
        }
        self.record(Entry::Reply { reply, prompt_tokens }, step);
    }

    fn end_turn(&mut self, end: TurnEnd, step: &mut Step) {
        if self.subagent.is_none() {
            return step.team.end_turn(self.id, end);
        }
        let answer = match end {
            TurnEnd::Text(text) => Ok(text.into()),
            TurnEnd::CutOff(text) => Err(format!("The sub-agent was cut off at the token limit.\n{text}")),
            TurnEnd::Looping => Err("The sub-agent was stopped for repeating a call with the same result.".into()),
            TurnEnd::Empty | TurnEnd::Wait(_) => Err("The sub-agent returned nothing.".into()),
        };
        self.end_subagent(answer, step);
    }

    /// A sub-agent's failure is its parent's to deal with.
    fn fail(&mut self, cause: &str, step: &mut Step) {
        self.context = compaction::Pressure::None;
        match self.subagent {
            Some(_) => self.end_subagent(Err(format!("The sub-agent failed: {cause}")), step),
            None => step.team.fail(self.id, cause),
        }
    }

    /// Logs text that may hold anything that the member has read.
    fn log(&self, kind: EventKind, text: &str, step: &mut Step) {
        const EXCERPT_BYTES: usize = 2000;
        let text: Text = step.team.subject(self.id).label(text.into()).clipped(EXCERPT_BYTES);
        let text = if self.subagent.is_some() { text.prefixed("(sub-agent) ") } else { text };
        step.team.log(kind, Some(self.id), text);
    }
}

fn parcels(mail: &[Mail], team: &Team) -> Vec<Parcel> {
    let parcel = |mail: &Mail| {
        let from = match mail.from {
            None => conversation::SYSTEM,
            Some(Party::Creator) => conversation::CREATOR,
            Some(Party::Member(id)) => team.role(id),
        };
        match &mail.content {
            Ok(text) => Parcel::new(from, mail.kind, text),
            Err(level) => Parcel::sealed(from, mail.kind, *level),
        }
    };
    mail.iter().map(parcel).collect()
}

/// The parcels in a message that a model was sent.
fn parcels_in(message: &Message) -> Vec<Parcel> {
    match message {
        Message::User(text) => Parcel::unwrap_all(text),
        _ => Vec::new(),
    }
}

fn notice(kind: MailKind, text: &str) -> Parcel {
    Parcel::new(conversation::SYSTEM, kind, text)
}
