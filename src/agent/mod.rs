//! One member's turn: its prompt, its history, compaction and sub-agents.
//!
//! An [`Agent`] does no I/O. It works out from its history what comes next, hands that out as [`Work`], and is given
//! the [`Finished`] work back. So a history that is read from disk is all that it needs to go on after a crash.

mod briefing;
mod calls;
mod compaction;
mod guided;
mod history;
mod prompts;
mod recall;
mod restore;
mod team_tools;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use briefing::Briefing;
use history::{Conversation, Start};
use jiff::Timestamp;
pub use recall::Recall;

use crate::{
    conversation::{Body, CREATOR, Parcel, Prompt, Reply, SYSTEM, ToolCall, estimate_tokens},
    provider::{self, Completion, Failure, Tokens},
    team::{Detail, Entry, EventKind, Forecast, Mail, MemberId, ModelCall, Party, Seq, Status, Team, TurnEnd, Usage},
    tools,
};

/// The output tokens that are set aside in the budget for a call in flight.
const REPLY_ALLOWANCE: u64 = 4096;

/// What an agent needs from the outside world. It must not start before the step that asked for it is stored.
#[derive(Debug)]
pub enum Work {
    Model(ModelRequest),
    /// Guided mode has made the reply itself. It is to be handed back as a model's.
    Reply(Reply),
    Recall(Recall),
    Tool {
        call: ToolCall,
        seen: Arc<tools::Seen>,
    },
    Verify,
}

#[derive(Debug)]
pub struct ModelRequest {
    pub prompt: Prompt,
    /// A JSON Schema that the reply's text must fit.
    pub format: Option<serde_json::Value>,
    pub max_output_tokens: Option<u64>,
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
}

pub struct Agent {
    id: MemberId,
    /// None until the member is first woken.
    own: Option<Conversation>,
    /// While `own` is in a call of `subagent`.
    subagent: Option<Conversation>,
    /// With the time at which the work was asked for.
    awaiting: Option<(Awaiting, Timestamp)>,
    context: compaction::Pressure,
    /// The size that a request should keep to, going by those that its provider has refused.
    learned_bytes: Option<usize>,
}

enum Awaiting {
    Reply,
    /// To this question of guided mode.
    Choice(Box<guided::Question>),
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
        Self { id, own: None, subagent: None, awaiting: None, context: compaction::Pressure::None, learned_bytes: None }
    }

    /// What was learned of the last model doesn't hold for the next.
    pub fn forget_model(&mut self) {
        self.learned_bytes = None;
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
        let (awaited, since) = self.awaiting.take().unzip();
        let milliseconds = since.map(|since| step.team.now().duration_since(since).as_millis().max(0) as u64);
        let detail = Detail { milliseconds, ..Detail::default() };
        match finished {
            Finished::Model(outcome) => self.end_call(outcome, awaited, detail, step),
            Finished::Tool(outcome) => self.take_outcome(outcome, detail, step),
            Finished::Verify(verdict) => self.take_verdict(verdict, detail, step),
            Finished::Broken(cause) => {
                step.team.charge_lost_call(self.id);
                self.fail(&cause, step);
            }
        }
    }

    fn end_call(&mut self, outcome: provider::Outcome, awaited: Option<Awaiting>, detail: Detail, step: &mut Step) {
        let (used, model) = (self.usage(outcome.tokens, step.briefing), step.briefing.member(self.id).model.clone());
        let is_withdrawn = matches!(outcome.result, Err(Failure::Withdrawn));
        if is_withdrawn {
            step.team.withdraw_call(self.id, used)
        } else {
            step.team.end_call(self.id, used)
        }
        let usage = Usage { model_calls: u64::from(!is_withdrawn), ..used };
        let model_call = Some(ModelCall { model: model.clone(), usage, attempts: outcome.attempts });
        let detail = Detail { is_minor: true, model_call, ..detail };
        let result = match (outcome.result, &awaited) {
            (Ok(Completion { reply, .. }), Some(Awaiting::Choice(question))) => {
                let unfit = "the reply does not fit the JSON schema that was sent. Guided mode needs a server that enforces one.";
                // What the provider counted was the question, which says nothing of the conversation's size.
                let completion = question.interpret(reply).map(|reply| Completion { reply, prompt_tokens: None });
                completion.ok_or_else(|| Failure::Final(format!("{model}: {unfit}")))
            }
            (result, _) => result,
        };
        match result {
            Ok(Completion { reply, .. }) if matches!(awaited, Some(Awaiting::Summary)) => {
                self.record(EventKind::ModelCall, &reply.text, detail, step);
                self.take_summary(&reply, step);
            }
            Ok(completion) => self.take_reply(completion, detail, step),
            Err(Failure::ContextFull(cause)) => {
                self.record(EventKind::ModelCall, &cause, detail, step);
                self.overflow(&cause, step);
            }
            Err(Failure::Final(cause)) => {
                self.record(EventKind::ModelCall, &cause, detail, step);
                self.fail(&cause, step);
            }
            Err(Failure::Withdrawn) if outcome.attempts > 0 => _ = self.record(EventKind::ModelCall, "", detail, step),
            Err(Failure::Withdrawn) => {}
        }
    }

    /// The conversation that the next move is in.
    fn conversation(&mut self, step: &mut Step) -> &mut Conversation {
        match &mut self.subagent {
            Some(conversation) => conversation,
            None => self.own.get_or_insert_with(|| begin(self.id, false, step.briefing.start(self.id), step.team)),
        }
    }

    /// Adds an event to the journal, and its entry to the conversation. The text may hold all that the member has read.
    fn record(&mut self, kind: EventKind, text: &str, mut detail: Detail, step: &mut Step) -> Seq {
        self.conversation(step);
        let entry = detail.entry.clone();
        for parcel in detail.entry.iter_mut().flat_map(Entry::parcels_mut) {
            if parcel.event.is_some() && matches!(parcel.body, Body::Text(_)) {
                parcel.body = Body::AtEvent;
            }
        }
        let detail = Detail { is_subagent: self.subagent.is_some(), ..detail };
        let seq = step.team.record(kind, self.id, step.team.subject(self.id).label(text.into()), detail);
        entry.into_iter().for_each(|entry| self.conversation(step).apply(seq, text, entry));
        seq
    }

    /// The next model call of a member whose calls all have their results, if the budget has room for it.
    fn ask_model(&mut self, step: &mut Step) -> Option<Work> {
        if !self.can_move(step.team) {
            return None;
        }
        if let Some(room) = self.room_if_full(step) {
            match self.summary_request(room, step) {
                Some(request) => {
                    self.start_call(estimate_tokens(request.prompt.size()), Awaiting::Summary, step)?;
                    return Some(Work::Model(request));
                }
                None => self.compact("", step),
            }
        }
        let free = self.free_bytes(step);
        let unread = if self.subagent.is_some() { 0 } else { step.team.unread_bytes(self.id).min(free) };
        let tokens = self.conversation(step).tokens().saturating_add(estimate_tokens(unread));
        self.start_call(tokens, Awaiting::Reply, step)?;
        self.read_mail(free, step);

        let info = step.briefing.model_info(self.id);
        let conversation = self.conversation(step);
        let prompt = conversation.prompt();
        let outline = conversation.outline().filter(|_| info.guided);
        Some(match outline.map(|outline| guided::next_move(&prompt, outline, &info)) {
            None => Work::Model(ModelRequest { prompt, format: None, max_output_tokens: None }),
            Some(guided::Move::Made(reply)) => Work::Reply(reply),
            Some(guided::Move::Ask(question)) => {
                let request = question.request();
                self.awaiting = Some((Awaiting::Choice(Box::new(question)), step.team.now()));
                Work::Model(request)
            }
        })
    }

    fn start_call(&mut self, prompt_tokens: u64, awaited: Awaiting, step: &mut Step) -> Option<()> {
        let prompt = self.usage(Tokens { input: prompt_tokens, ..Tokens::default() }, step.briefing);
        let reply = self.usage(Tokens { output: REPLY_ALLOWANCE, ..Tokens::default() }, step.briefing);
        step.team
            .start_call(self.id, Forecast { prompt, reply })
            .then(|| self.awaiting = Some((awaited, step.team.now())))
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

    /// Takes what fits in `free` bytes. A sub-agent gets no mail: that waits for its parent.
    fn read_mail(&mut self, free: usize, step: &mut Step) {
        const LEAST: usize = 256;
        let mail = if self.subagent.is_some() { Vec::new() } else { step.team.take_mail_within(self.id, free) };
        let mut mail = parcels(&mail, step.team);
        // It is alone if it can't fit. Only a conversation that has been compacted has the tool to read the rest.
        let can_recall = self.conversation(step).carried_parcels() > 0;
        for parcel in mail.iter_mut().filter(|parcel| can_recall && parcel.text().len() > free.max(LEAST)) {
            parcel.limit = Some(free.max(LEAST));
        }
        if !mail.is_empty() {
            let senders = mail.iter().map(|parcel| parcel.from.as_str()).collect::<Vec<_>>().join(", ");
            let detail = Detail { is_minor: true, entry: Some(Entry::Mail(mail)), ..Detail::default() };
            self.record(EventKind::Delivered, &senders, detail, step);
        }
    }

    fn take_reply(&mut self, Completion { reply, prompt_tokens }: Completion, detail: Detail, step: &mut Step) {
        self.context = compaction::Pressure::None;
        let Reply { text, calls, cut_off, replay } = reply;
        let (has_text, has_calls) = (!text.trim().is_empty(), !calls.is_empty());
        // Providers refuse a history with a blank message, even their own.
        let entry = (has_text || has_calls).then_some(Entry::Reply { calls, cut_off, replay, prompt_tokens });
        self.record(EventKind::ModelCall, &text, Detail { entry, ..detail }, step);
        match (has_calls, has_text) {
            (false, _) if cut_off => self.end_turn(TurnEnd::CutOff(&text), step),
            (false, true) => self.end_turn(TurnEnd::Text(&text), step),
            (false, false) => self.end_turn(TurnEnd::Empty, step),
            (true, true) if self.subagent.is_some() => _ = self.record(EventKind::Said, &text, Detail::default(), step),
            (true, true) => step.team.think_aloud(self.id, &text),
            (true, false) => {}
        }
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
}

fn begin(id: MemberId, is_subagent: bool, start: Start, team: &mut Team) -> Conversation {
    let entry = Some(Entry::Start { tools: Arc::clone(&start.tools), outline: start.outline.clone() });
    let detail = Detail { is_subagent, is_minor: true, entry, ..Detail::default() };
    let system = team.subject(id).label(Arc::clone(&start.system));
    Conversation::new(team.record(EventKind::Prompt, id, system, detail), start)
}

fn parcels(mail: &[Mail], team: &Team) -> Vec<Parcel> {
    let parcel = |mail: &Mail| {
        let from = match mail.from {
            None => SYSTEM,
            Some(Party::Creator) => CREATOR,
            Some(Party::Member(id)) => team.role(id),
        };
        let body = mail.content.clone().map_or_else(Body::Sealed, Body::Text);
        Parcel { from: from.into(), kind: mail.kind, body, event: mail.event, limit: None }
    };
    mail.iter().map(parcel).collect()
}

/// Who a parcel's sender is. None for the team's own notices.
fn party(name: &str, team: &Team) -> Option<Party> {
    if name == CREATOR { Some(Party::Creator) } else { team.charter().find(name).map(Party::Member) }
}
