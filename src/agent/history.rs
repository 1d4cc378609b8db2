//! A conversation, as the journal's entries make it. This module alone keeps the rules that providers set for a history:
//! it only grows, and each call has its result before anything else is said.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use crate::{
    conversation::{
        CallOutcome, Content, Message, Outline, Prompt, Reply, ToolCall, ToolDef, ToolResult, estimate_tokens,
    },
    team::{Entry, Seq},
    tools::{REFUSED, Seen},
};

#[derive(Clone)]
pub struct Start {
    pub system: Arc<str>,
    pub tools: Arc<[ToolDef]>,
    pub outline: Option<Arc<Outline>>,
}

pub struct Conversation {
    /// The event that holds `start`.
    pub start_event: Seq,
    start: Start,
    seen: Arc<Seen>,
    carried: usize,
    messages: Vec<Arc<Message>>,
    bytes: usize,
    /// The bytes and tokens of the last request that a provider counted.
    counted: (usize, u64),
    round: Round,
    /// The fingerprint of the last whole round, and how many in a row have had it.
    repeats: (u64, u32),
}

/// The calls of the latest reply, and how far they have got.
#[derive(Default)]
struct Round {
    /// The reply's place among the messages.
    reply: usize,
    /// The event of each result so far.
    results: Vec<Seq>,
    begun: bool,
    any_failed: bool,
    fingerprint: DefaultHasher,
}

impl Conversation {
    pub fn new(start_event: Seq, start: Start) -> Self {
        let bytes = start.size();
        let (seen, messages, round) = Default::default();
        Self { start_event, start, seen, carried: 0, messages, bytes, counted: (0, 0), round, repeats: (0, 0) }
    }

    /// Takes in the entry of the event `seq`, whose text is `text`.
    pub fn apply(&mut self, seq: Seq, text: &str, entry: Entry) {
        match entry {
            Entry::Start { .. } => {}
            // No file counts as read any more: the model has forgotten what was in it.
            Entry::Restart { recall, mail, .. } => {
                let others = self.start.tools.iter().filter(|tool| tool.name != recall.name).cloned();
                let tools = others.chain([recall.clone()]).collect();
                *self = Self::new(self.start_event, Start { tools, ..self.start.clone() });
                self.carried = mail.len();
                self.push(Message::User(Content::mail(mail)));
            }
            Entry::Mail(mail) => {
                self.repeats = (0, 0);
                self.push(Message::User(Content::mail(mail)));
            }
            Entry::Reply { calls, cut_off, replay, prompt_tokens } => {
                self.counted = prompt_tokens.map_or(self.counted, |tokens| (self.bytes, tokens));
                self.round = Round { reply: self.messages.len(), ..Round::default() };
                self.push(Message::Assistant(Reply { text: text.into(), calls, cut_off, replay }));
            }
            Entry::Begun => self.round.begun = true,
            Entry::Result { outcome, opened, saw, .. } => {
                if let Some((path, version)) = saw {
                    Arc::make_mut(&mut self.seen).insert(path, version);
                }
                let content = match outcome {
                    _ if !opened.is_empty() => Content::mail(opened),
                    CallOutcome::Forbidden => format!("{REFUSED}{text}").into(),
                    _ => text.into(),
                };
                self.answer(seq, text, content, outcome);
            }
        }
    }

    fn answer(&mut self, seq: Seq, text: &str, content: Content, outcome: CallOutcome) {
        let Some(call) = self.pending_call().cloned() else { return };
        let round = &mut self.round;
        (&call.name, &call.arguments, text, Vec::from_iter(content.parcels().map(|it| it.text())))
            .hash(&mut round.fingerprint);
        round.results.push(seq);
        (round.begun, round.any_failed) = (false, round.any_failed || outcome != CallOutcome::Done);
        if self.pending_call().is_none() {
            let (fingerprint, (last, count)) = (self.round.fingerprint.finish(), self.repeats);
            self.repeats = (fingerprint, if fingerprint == last { count + 1 } else { 1 });
        }
        self.push(Message::Tool(ToolResult { call_id: call.id, name: call.name, content, outcome }));
    }

    fn push(&mut self, message: Message) {
        self.bytes += message.size();
        self.messages.push(Arc::new(message));
    }

    pub fn prompt(&self) -> Prompt {
        let Start { system, tools, .. } = self.start.clone();
        Prompt { system, tools, messages: self.messages.clone() }
    }

    /// How many parcels at its start were carried over by compaction.
    pub fn carried_parcels(&self) -> usize {
        self.carried
    }

    pub fn outline(&self) -> Option<&Arc<Outline>> {
        self.start.outline.as_ref()
    }

    /// The events of the results of the latest reply's calls.
    pub fn result_events(&self) -> &[Seq] {
        &self.round.results
    }

    /// The messages up to the model's last reply, and those that it has not yet answered.
    pub fn split_at_last_reply(&self) -> (&[Arc<Message>], &[Arc<Message>]) {
        let replied = self.messages.iter().rposition(|message| matches!(**message, Message::Assistant(_)));
        self.messages.split_at(replied.map_or(0, |last| last + 1))
    }

    pub fn tools(&self) -> &[ToolDef] {
        &self.start.tools
    }

    pub fn seen(&self) -> Arc<Seen> {
        Arc::clone(&self.seen)
    }

    /// The calls of the latest reply.
    pub fn calls(&self) -> &[ToolCall] {
        match self.messages.get(self.round.reply).map(Arc::as_ref) {
            Some(Message::Assistant(reply)) => &reply.calls,
            _ => &[],
        }
    }

    /// The first call that has no result.
    pub fn pending_call(&self) -> Option<&ToolCall> {
        self.calls().get(self.round.results.len())
    }

    pub fn pending_call_has_begun(&self) -> bool {
        self.round.begun
    }

    pub fn any_call_failed(&self) -> bool {
        self.round.any_failed
    }

    /// How many replies in a row, with no mail between them, made the same calls and got the same results.
    pub fn repeats(&self) -> u32 {
        self.repeats.1
    }

    /// Of the next request.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Of the system prompt and the tools.
    pub fn fixed_bytes(&self) -> usize {
        self.start.size()
    }

    /// Of the next request: what a provider has counted, and an estimate of the rest.
    pub fn tokens(&self) -> u64 {
        let (bytes, tokens) = self.counted;
        tokens.saturating_add(estimate_tokens(self.bytes - bytes))
    }
}

impl Start {
    fn size(&self) -> usize {
        let (system, tools) = (Arc::clone(&self.system), Arc::clone(&self.tools));
        Prompt { system, tools, messages: Vec::new() }.size()
    }
}
