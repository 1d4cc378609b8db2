//! Our prompts as rig's requests.

use std::sync::Arc;

use rig_core::{
    completion::{CompletionRequest, ToolDefinition},
    message::{self as rig, AssistantContent, AssistantMessage, CallId, ToolName},
};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Error, Wire, replay};
use crate::{
    conversation::{CallOutcome, Message, Reply, ToolCall, ToolDef},
    provider::Call,
    spec::Api,
};

/// A request for `call`, with `messages` in place of its own.
pub fn request(wire: &Wire, call: &Call, messages: &[Arc<Message>]) -> Result<CompletionRequest, Error> {
    let mut request = messages_only(wire, call, messages)?;
    request.chat_history.insert(0, rig::Message::system(&*call.prompt.system));
    request.tools = call.prompt.tools.iter().map(tool).collect::<Result<_, _>>()?;
    request.output_schema = call.format.clone().map(TryInto::try_into).transpose()?;
    let mut params = wire.params.clone();
    if wire.keys_cache {
        let key = format!("{:.32x}", Sha256::digest(&*call.prompt.system));
        params.entry("prompt_cache_key").or_insert(key.into());
    }
    // rig would hold Ollama's schema back until a tool has been called.
    if let (Api::Ollama, Some(format)) = (wire.api, &call.format) {
        params.insert("format".into(), format.clone());
    }
    request.additional_params = Some(Value::Object(params));
    Ok(request)
}

/// The least request in which rig writes `messages` as it would in a whole one for `call`.
pub fn messages_only(wire: &Wire, call: &Call, messages: &[Arc<Message>]) -> Result<CompletionRequest, Error> {
    let mut request = CompletionRequest::new("");
    request.chat_history.clear();
    let mut after_result = false;
    for message in messages {
        if wire.needs_reply_to_results && after_result && matches!(**message, Message::User(_)) {
            request.chat_history.push(rig::Message::assistant("I have the results."));
        }
        after_result = matches!(**message, Message::Tool(_));
        request.chat_history.push(match &**message {
            Message::User(content) => rig::Message::user(content.render()),
            Message::Assistant(reply) => assistant(wire, reply)?,
            Message::Tool(result) => rig::Message::tool_results(vec![rig::ToolResult {
                call: CallId::from_wire(&result.call_id),
                name: ToolName::new(&result.name)?,
                content: vec![rig::ToolResultContent::text(result.content.render())],
                is_error: result.outcome != CallOutcome::Done,
            }]),
        });
    }
    // Where a request has no tools at all, rig writes calls and results as text, since providers refuse them there.
    if !call.prompt.tools.is_empty() {
        let any = ToolDefinition { name: ToolName::new("any")?, description: String::new(), parameters: Value::Null };
        request.tools.push(any);
    }
    request.max_tokens = wire.output_limit(call.max_output_tokens);
    // With some `thinking` settings rig drops each signed block that it can't tie to this very system prompt.
    let params = wire.params.iter().filter(|(name, _)| *name != "thinking");
    request.additional_params = Some(params.map(|(name, value)| (name.clone(), value.clone())).collect());
    Ok(request)
}

fn tool(tool: &ToolDef) -> Result<ToolDefinition, Error> {
    let parameters = serde_json::from_str(tool.parameters.get())?;
    Ok(ToolDefinition { name: ToolName::new(&tool.name)?, description: tool.description.clone(), parameters })
}

fn assistant(wire: &Wire, reply: &Reply) -> Result<rig::Message, Error> {
    let calls = reply.calls.iter().map(tool_call).collect::<Result<Vec<_>, _>>()?;
    let (mut blocks, origin) = match replay::restore(wire, reply, &calls) {
        Some(blocks) => (blocks, wire.format.origin()),
        None => ([AssistantContent::text(&reply.text)].into_iter().chain(calls).collect(), None),
    };
    blocks.retain(|block| !is_blank(block));
    Ok(rig::Message::Assistant(AssistantMessage::new(blocks).with_origin(origin)))
}

/// Providers refuse blank text, even their own. Only Gemini may need some back, for the signature on it.
fn is_blank(block: &AssistantContent) -> bool {
    matches!(block, AssistantContent::Text(text) if text.text.trim().is_empty())
        && block.native_item().is_none_or(|item| item.get("thoughtSignature").is_none())
}

fn tool_call(call: &ToolCall) -> Result<AssistantContent, Error> {
    Ok(AssistantContent::tool_call(&call.id, ToolName::new(&call.name)?, serde_json::from_str(&call.arguments)?))
}
