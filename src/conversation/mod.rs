//! What a model is told and what it says, in a form that belongs to no provider. These types are stored.

mod content;
mod parcel;
pub mod tool_names;

use std::sync::Arc;

pub use content::{Content, Part};
pub use parcel::{Body, CREATOR, MailKind, Parcel, SYSTEM};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json, value::RawValue};

const MINTED_ID_LENGTH: usize = 9;

/// A tool as a model sees it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolDef {
    pub name: String,
    pub description: String,
    /// A JSON Schema, kept as text: parsed, it takes ten times the memory.
    pub parameters: Box<RawValue>,
}

impl ToolDef {
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: &Value) -> Self {
        let parameters = serde_json::value::to_raw_value(parameters).expect("a JSON value always serializes");
        Self { name: name.into(), description: description.into(), parameters }
    }

    /// A tool with these parameters, each a name and its schema.
    pub fn taking<'a>(
        name: &str,
        description: &str,
        required: impl IntoIterator<Item = (&'a str, Value)>,
        optional: impl IntoIterator<Item = (&'a str, Value)>,
    ) -> Self {
        let owned = |(name, schema): (&str, Value)| (name.to_owned(), schema);
        let mut properties: Map<_, _> = required.into_iter().map(owned).collect();
        let required: Vec<_> = properties.keys().cloned().collect();
        properties.extend(optional.into_iter().map(owned));
        Self::new(name, description, &json!({"type": "object", "properties": properties, "required": required}))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique in its conversation.
    pub id: String,
    pub name: String,
    /// Always a JSON object, since strict servers refuse a history that holds anything else.
    pub arguments: String,
    /// Why the call must not run, in words for the model: its arguments were cut off, say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl ToolCall {
    /// The arguments as `T`, or an error for the model that says how to mend them.
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_str(&self.arguments)
            .map_err(|error| format!("Bad arguments for {}: {error}. Mend them and call it again.", self.name))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ToolResult {
    pub call_id: String,
    pub name: String,
    /// Never blank.
    pub content: Content,
    pub outcome: CallOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Done,
    /// A bad call, a missing file, a command that failed, or a result that the team's rules turned down.
    Failed,
    /// Classification or confinement forbade a work tool's call.
    Forbidden,
    /// The lead wanted to finish while work was still out.
    TooEarly,
}

/// Every provider takes one of this form.
pub fn mint_call_id() -> String {
    std::iter::repeat_with(fastrand::alphanumeric).take(MINTED_ID_LENGTH).collect()
}

/// One whole answer of a model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    /// The model reached its limit of output tokens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_off: bool,
    /// What the provider needs to be sent back unchanged, such as signed reasoning. Only `provider` reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// Never blank. May follow tool results or another user message.
    User(Content),
    /// Has a call, or text that is not blank.
    Assistant(Reply),
    Tool(ToolResult),
}

/// One request to a model. Within a conversation, each only adds messages to the one before.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub system: Arc<str>,
    pub tools: Arc<[ToolDef]>,
    pub messages: Vec<Arc<Message>>,
}

/// The facts behind a system prompt, from which guided mode writes its own few lines.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outline {
    pub task: String,
    pub own: Colleague,
    /// Empty for a sub-agent.
    pub teammates: Vec<Colleague>,
    /// Some of the `PUBLIC` files, as they were when the team started. Empty for a member that can't read.
    pub files: Vec<FilePreview>,
    pub interactive: bool,
    /// What the team's result must fit.
    pub result_schema: Option<serde_json::Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Colleague {
    pub role: String,
    pub description: String,
    pub is_lead: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FilePreview {
    /// As `read_file` takes it.
    pub path: String,
    pub first_words: String,
}

impl Message {
    /// Roughly the bytes that a model has to read.
    pub fn size(&self) -> usize {
        const FRAMING: usize = 16;
        let call_size = |call: &ToolCall| call.name.len() + call.arguments.len() + FRAMING;
        FRAMING
            + match self {
                Self::User(content) => content.size(),
                Self::Assistant(reply) => reply.text.len() + reply.calls.iter().map(call_size).sum::<usize>(),
                Self::Tool(result) => result.content.size(),
            }
    }
}

impl Prompt {
    /// Roughly the bytes that a model has to read.
    pub fn size(&self) -> usize {
        let tools =
            self.tools.iter().map(|tool| tool.name.len() + tool.description.len() + tool.parameters.get().len());
        self.system.len() + tools.sum::<usize>() + self.messages.iter().map(|message| message.size()).sum::<usize>()
    }
}

/// The usual ratio for English and code, for when no provider has counted.
pub const BYTES_PER_TOKEN: usize = 4;

pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}
