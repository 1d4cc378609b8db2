//! `Reply::replay`: what a provider needs back unchanged. It is stored, so its shape is ours and must stay readable.

use rig_core::message::{AssistantContent, Opaque};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::Wire;
use crate::{
    conversation::{Reply, ToolCall},
    spec::Api,
};

/// The fields of an item that say no more than a reply's text and calls do.
const PLAIN_FIELDS: [&str; 7] = ["type", "id", "name", "input", "text", "function", "functionCall"];
/// Where the formats that rebuild reasoning from its text keep that text.
const REASONING_FIELDS: [&str; 4] = ["reasoning_content", "reasoning", "reasoning_text", "thinking"];

#[derive(Serialize, Deserialize)]
struct Replay {
    api: Api,
    /// `PROVIDER/MODEL`
    model: String,
    parts: Vec<Part>,
}

/// The blocks of a reply, in order. An `item` is the provider's own JSON for the block.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Part {
    /// The next `bytes` of the reply's text.
    Text {
        bytes: usize,
        item: Option<Value>,
    },
    /// The reply's next call.
    Call {
        item: Option<Value>,
    },
    Reasoning {
        item: Value,
    },
    /// Opaque data that only the provider can read.
    Other {
        item: Value,
    },
}

/// What must be kept of `blocks` beside the reply's text and `calls`. For most replies of most models, nothing.
pub fn keep(wire: &Wire, blocks: &[AssistantContent], calls: &[ToolCall]) -> Option<Box<RawValue>> {
    if blocks.iter().all(is_plain) {
        return None;
    }
    let mut calls = calls.iter();
    let part = |block: &AssistantContent| {
        let item = block.native_item().cloned();
        match block {
            AssistantContent::Text(text) => Some(Part::Text { bytes: text.text.len(), item }),
            AssistantContent::ToolCall(_) => {
                let call = calls.next()?;
                Some(Part::Call { item: item.map(|item| mended(item, call)) })
            }
            AssistantContent::Reasoning(_) => Some(Part::Reasoning { item: item? }),
            AssistantContent::Opaque(opaque) => opaque.replay.then(|| Part::Other { item: opaque.item.clone() }),
            _ => None,
        }
    };
    let replay = Replay { api: wire.api, model: wire.name.clone(), parts: blocks.iter().filter_map(part).collect() };
    serde_json::value::to_raw_value(&replay).ok()
}

fn is_plain(block: &AssistantContent) -> bool {
    let native = match block {
        AssistantContent::Text(text) => &text.native,
        AssistantContent::ToolCall(call) => &call.native,
        _ => return false,
    };
    let fields = native.as_ref().and_then(|native| native.item.as_object());
    fields.into_iter().flatten().all(|(name, value)| value.is_null() || PLAIN_FIELDS.contains(&name.as_str()))
}

/// The item of a call, with its signature but without a name or arguments that a provider would refuse.
fn mended(mut item: Value, call: &ToolCall) -> Value {
    if call.fault.is_none() && call.arguments != "{}" {
        return item;
    }
    let fields = [
        ("/name", json!(call.name)),
        ("/functionCall/name", json!(call.name)),
        ("/arguments", json!("{}")),
        ("/input", json!({})),
        ("/functionCall/args", json!({})),
    ];
    for (place, value) in fields {
        if let Some(field) = item.pointer_mut(place) {
            *field = value;
        }
    }
    item
}

/// The blocks of `reply` as this model gave them, if it did and they still fit the reply. `calls` are its calls.
pub fn restore(wire: &Wire, reply: &Reply, calls: &[AssistantContent]) -> Option<Vec<AssistantContent>> {
    let replay: Replay = serde_json::from_str(reply.replay.as_ref()?.get()).ok()?;
    if replay.api != wire.api || replay.model != wire.name {
        return None;
    }
    let (mut text, mut calls) = (reply.text.as_str(), calls.iter());
    let mut blocks = Vec::with_capacity(replay.parts.len());
    for part in replay.parts {
        let (block, item) = match part {
            Part::Text { bytes, item } => {
                let (this, rest) = text.split_at_checked(bytes)?;
                text = rest;
                (AssistantContent::text(this), item)
            }
            Part::Call { item } => (calls.next()?.clone(), item),
            Part::Reasoning { item } => {
                let text = REASONING_FIELDS.iter().find_map(|field| item[field].as_str());
                (AssistantContent::reasoning(text.unwrap_or_default()), Some(item))
            }
            Part::Other { item } => (AssistantContent::Opaque(Opaque { item, replay: true }), None),
        };
        blocks.push(item.into_iter().fold(block, AssistantContent::with_native));
    }
    (text.is_empty() && calls.next().is_none()).then_some(blocks)
}
