//! Turns what rig has read into a reply that is safe to keep in a history.

use std::collections::HashSet;

use rig_core::{
    completion::{CompletionResponse, FinishReason},
    message::{self as rig, AssistantContent},
};

use super::{Wire, replay};
use crate::{
    conversation::{Message, Prompt, Reply, ToolCall, mint_call_id},
    provider::{
        Call, Completion, Tokens,
        errors::{AttemptError, Class, Mistake},
    },
};

const MAX_NAME_BYTES: usize = 64;
const MAX_ID_BYTES: usize = 64;
/// Parts of the finish reasons, in lower case, by which servers say that they failed.
const FAILED_FINISHES: [&str; 9] =
    ["error", "failed", "too_many", "malformed", "unexpected", "other", "abort", "insufficient", "missing"];

/// A reply that the provider has ended.
pub struct Answer(pub(super) CompletionResponse);

impl Answer {
    /// What the provider counted, and the `estimate` for what it didn't.
    pub fn tokens(&self, estimate: impl Fn() -> Tokens) -> Tokens {
        let usage = &self.0.usage;
        Tokens {
            input: counted(usage.input_tokens).unwrap_or_else(|| estimate().input),
            cached: usage.cached_input_tokens.unwrap_or(0),
            cache_written: usage.cache_creation_input_tokens.unwrap_or(0),
            output: counted(usage.output_tokens).unwrap_or_else(|| estimate().output),
        }
    }

    pub fn into_completion(self, wire: &Wire, call: &Call) -> Result<Completion, AttemptError> {
        self.check_finish()?;
        let response = self.0;
        // Some servers call a reply complete that their limit has cut.
        let limit = wire.stated_output_limit(call.max_output_tokens);
        let at_limit = limit.zip(response.usage.output_tokens).is_some_and(|(limit, output)| output == limit);
        let cut_off = at_limit || response.finish_reason() == Some(FinishReason::Length);
        let mut ids = Ids::of(&call.prompt);
        let mut reply = Reply { cut_off, ..Reply::default() };
        for (index, block) in response.choice.iter().enumerate() {
            match block {
                AssistantContent::Text(text) => reply.text.push_str(&text.text),
                AssistantContent::ToolCall(call) => {
                    let at_cut = cut_off && index + 1 == response.choice.len();
                    reply.calls.push(tool_call(call, ids.claim(&call.id), at_cut));
                }
                _ => {}
            }
        }
        reply.replay = replay::keep(wire, &response.choice, &reply.calls);
        Ok(Completion { reply, prompt_tokens: counted(response.usage.input_tokens) })
    }

    fn check_finish(&self) -> Result<(), AttemptError> {
        let refused = |how: &str| {
            AttemptError::new(Class::Permanent(Mistake::Other), format!("the provider refused to answer ({how})"))
        };
        match (self.0.finish_reason(), self.0.error.as_deref()) {
            (Some(FinishReason::ContentFilter), error) => Err(refused(error.unwrap_or("content filter"))),
            (Some(FinishReason::Other(reason)), _) if reason == "RECITATION" => Err(refused(&reason)),
            (Some(FinishReason::Other(reason)), _)
                if FAILED_FINISHES.iter().any(|sign| reason.to_lowercase().contains(sign)) =>
            {
                Err(AttemptError::new(Class::Transient, format!("the reply ended with {reason}")))
            }
            (Some(_), Some(error)) => Err(AttemptError::new(Class::Transient, error)),
            // An end marker with no reason is still an end.
            _ => Ok(()),
        }
    }
}

/// A server that doesn't count tokens reports zero, so zero means unknown.
fn counted(tokens: Option<u64>) -> Option<u64> {
    tokens.filter(|tokens| *tokens > 0)
}

fn tool_call(call: &rig::ToolCall, id: String, at_cut: bool) -> ToolCall {
    let function = &call.function;
    let name = legal_name(&function.name);
    let fault = if at_cut && (function.invalid_arguments.is_some() || function.arguments.is_empty()) {
        Some("The output token limit cut off this call's arguments, so it did not run. Do it in smaller calls.".into())
    } else if function.invalid_arguments.is_some() {
        Some("This call's arguments were not a valid JSON object, so it did not run. Mend them and call again.".into())
    } else if function.name != name {
        let asked: String = function.name.chars().take(MAX_NAME_BYTES).collect();
        Some(format!("There is no tool named {asked:?}. Call one of your tools by its exact name."))
    } else {
        None
    };
    let arguments = if fault.is_some() { "{}".into() } else { function.arguments_value().to_string() };
    ToolCall { id, name, arguments, fault }
}

/// `name` as every provider takes it in a history.
fn legal_name(name: &str) -> String {
    let lead = (!name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')).then_some('_');
    let rest = name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    lead.into_iter().chain(rest).take(MAX_NAME_BYTES).collect()
}

/// The call ids that a conversation has used.
struct Ids<'a> {
    prompt: &'a Prompt,
    claimed: HashSet<String>,
}

impl<'a> Ids<'a> {
    fn of(prompt: &'a Prompt) -> Self {
        Self { prompt, claimed: HashSet::new() }
    }

    /// The provider's id if it is usable, since some models read it, and else a new one.
    fn claim(&mut self, given: &rig::CallId) -> String {
        let usable = |id: &&str| id.len() <= MAX_ID_BYTES && id.bytes().all(|byte| byte.is_ascii_graphic());
        let mut id = given.provider().map(|id| id.as_str()).filter(usable).map_or_else(mint_call_id, str::to_owned);
        while self.in_prompt(&id) || !self.claimed.insert(id.clone()) {
            id = mint_call_id();
        }
        id
    }

    fn in_prompt(&self, id: &str) -> bool {
        self.prompt.messages.iter().any(|message| match &**message {
            Message::Assistant(reply) => reply.calls.iter().any(|call| call.id == id),
            Message::User(_) | Message::Tool(_) => false,
        })
    }
}
