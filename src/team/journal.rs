//! The journal: all that a team said and did, as events that are only ever added. Logs are rendered from it, and so is
//! each request to a model.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{EventKind, MemberId, Seq, Usage};
use crate::{
    classification::Text,
    conversation::{CallOutcome, Outline, Parcel, ToolCall, ToolDef},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub seq: Seq,
    pub at: Timestamp,
    pub kind: EventKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<MemberId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<MemberId>,
    /// Its level is that of `detail` too.
    pub text: Text,
    /// The events of the creator's messages that this one answers or closes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub answers: Vec<Seq>,
    /// For an event in one of the conversations of `member`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<Box<Detail>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_subagent: bool,
    /// Only `logs --full` shows it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_minor: bool,
    /// For a tool's call or its result: the tool, and the call's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_call: Option<ModelCall>,
    /// How long the model or the tool took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub milliseconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub entry: Option<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelCall {
    pub model: String,
    pub usage: Usage,
    pub attempts: u32,
}

/// What an event adds to its conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// The event's text is the system prompt. Both are stored rather than built again, so that an upgrade can't change
    /// a prompt under a signature or a cache.
    Start {
        tools: Arc<[ToolDef]>,
        outline: Option<Arc<Outline>>,
    },
    /// After compaction: the prompt and tools of the event `start`, with `recall`, and then this mail.
    Restart {
        start: Seq,
        recall: ToolDef,
        mail: Vec<Parcel>,
    },
    Mail(Vec<Parcel>),
    /// The event's text is the reply's.
    Reply {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<ToolCall>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cut_off: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replay: Option<Box<RawValue>>,
        /// The size of the request that it answers, as the provider counted it.
        prompt_tokens: Option<u64>,
    },
    /// The pending call has begun, and is not safe to make again.
    Begun,
    /// Answers the pending call: with the mail that it opened, or else with the event's text.
    Result {
        outcome: CallOutcome,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        opened: Vec<Parcel>,
        /// A file that the member has now seen, and its version.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        saw: Option<(String, String)>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        ends_subagent: bool,
    },
}

impl Event {
    pub fn entry(&self) -> Option<&Entry> {
        self.detail.as_ref()?.entry.as_ref()
    }
}

impl Entry {
    pub fn parcels_mut(&mut self) -> &mut [Parcel] {
        match self {
            Self::Restart { mail, .. } | Self::Mail(mail) | Self::Result { opened: mail, .. } => mail,
            Self::Start { .. } | Self::Reply { .. } | Self::Begun => &mut [],
        }
    }
}
