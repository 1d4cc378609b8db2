//! A conversation as a list of stored entries. This module alone keeps the rules that providers set for a history:
//! it only grows, and each call has its result before anything else is said.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use crate::{
    conversation::{Message, Outline, Prompt, Reply, ToolCall, ToolDef, ToolResult, estimate_tokens},
    store::{ConversationId, HistoryWrite},
    tools::Seen,
};

/// The changes to histories that the next commit has to store.
pub type Journal = Vec<HistoryWrite>;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    Start(Start),
    Mail(String),
    Reply {
        reply: Reply,
        /// The size of the request that it answers, as the provider counted it.
        prompt_tokens: Option<u64>,
    },
    /// The pending call has begun, and is not safe to make again.
    Begun,
    /// Answers the pending call.
    Result {
        text: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        failed: bool,
        /// A file that the member has now seen, and its version.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        saw: Option<(String, String)>,
    },
}

/// Stored rather than built again, so that an upgrade can't change a prompt under a signature or a cache.
#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub system: Arc<str>,
    pub tools: Arc<[ToolDef]>,
    pub outline: Option<Arc<Outline>>,
    pub seen: Arc<Seen>,
}

pub struct Conversation {
    lane: ConversationId,
    start: Start,
    messages: Vec<Arc<Message>>,
    entries: u64,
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
    answered: usize,
    begun: bool,
    any_failed: bool,
    fingerprint: DefaultHasher,
}

impl Conversation {
    pub fn new(lane: ConversationId, start: Start) -> Self {
        let bytes = start.size();
        let (messages, round) = Default::default();
        Self { lane, start, messages, entries: 1, bytes, counted: (0, 0), round, repeats: (0, 0) }
    }

    /// Starts a conversation in place of whatever the lane held.
    pub fn begin(lane: ConversationId, start: Start, journal: &mut Journal) -> Self {
        journal.push(HistoryWrite::Clear(lane));
        journal.push(HistoryWrite::append(lane, 0, &Entry::Start(start.clone())));
        Self::new(lane, start)
    }

    /// Forgets the messages, and keeps the prompt and what has been seen.
    pub fn begin_again(&mut self, journal: &mut Journal) {
        *self = Self::begin(self.lane, self.start.clone(), journal);
    }

    pub fn discard(self, journal: &mut Journal) {
        journal.push(HistoryWrite::Clear(self.lane));
    }

    pub fn record(&mut self, entry: Entry, journal: &mut Journal) {
        journal.push(HistoryWrite::append(self.lane, self.entries, &entry));
        self.apply(entry);
    }

    pub fn apply(&mut self, entry: Entry) {
        self.entries += 1;
        match entry {
            Entry::Start(_) => {}
            Entry::Mail(text) => {
                self.repeats = (0, 0);
                self.push(Message::User(text));
            }
            Entry::Reply { reply, prompt_tokens } => {
                self.counted = prompt_tokens.map_or(self.counted, |tokens| (self.bytes, tokens));
                self.round = Round { reply: self.messages.len(), ..Round::default() };
                self.push(Message::Assistant(reply));
            }
            Entry::Begun => self.round.begun = true,
            Entry::Result { text, failed, saw } => {
                if let Some((path, version)) = saw {
                    Arc::make_mut(&mut self.start.seen).insert(path, version);
                }
                self.answer(text, failed);
            }
        }
    }

    fn answer(&mut self, text: String, failed: bool) {
        let Some(call) = self.pending_call().cloned() else { return };
        let round = &mut self.round;
        (&call.name, &call.arguments, &text).hash(&mut round.fingerprint);
        (round.answered, round.begun, round.any_failed) = (round.answered + 1, false, round.any_failed || failed);
        if self.pending_call().is_none() {
            let (fingerprint, (last, count)) = (self.round.fingerprint.finish(), self.repeats);
            self.repeats = (fingerprint, if fingerprint == last { count + 1 } else { 1 });
        }
        self.push(Message::Tool(ToolResult { call_id: call.id, name: call.name, text }));
    }

    fn push(&mut self, message: Message) {
        self.bytes += message.size();
        self.messages.push(Arc::new(message));
    }

    pub fn prompt(&self) -> Prompt {
        let Start { system, tools, outline, .. } = self.start.clone();
        Prompt { system, tools, outline, messages: self.messages.clone() }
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
        Arc::clone(&self.start.seen)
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
        self.calls().get(self.round.answered)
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
        Prompt { system, tools, messages: Vec::new(), outline: None }.size()
    }
}
