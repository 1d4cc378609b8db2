//! The five wire formats, as rig writes and reads them. Nothing here does I/O, and no type of rig's gets out.

mod answer;
mod decoder;
mod encoder;
mod format;
mod frames;
mod history;
mod replay;
mod settings;
#[cfg(test)]
mod tests;

use serde_json::{Map, Value};

use self::format::Format;
pub use self::{
    decoder::Decoder,
    encoder::{Encoder, Request},
};
use super::ModelInfo;
use crate::spec::{Api, ModelSpec};

/// Why a request could not be written.
type Error = Box<dyn std::error::Error + Send + Sync>;

/// How one model is spoken to.
pub struct Wire {
    api: Api,
    format: Box<dyn Format>,
    /// `PROVIDER/MODEL`
    name: String,
    /// Merged into each request: what the format needs, and the spec's `params` over it.
    params: Map<String, Value>,
    /// The limit of output tokens, where the format must state one.
    max_output_tokens: Option<u64>,
    /// The provider caches only up to marks in the messages.
    marks_cache: bool,
    /// The provider picks a cache by a key in the request.
    keys_cache: bool,
    /// The model's template refuses a user message straight after a tool result.
    needs_reply_to_results: bool,
}

impl Wire {
    pub fn new(spec: &ModelSpec, info: &ModelInfo) -> Result<Self, String> {
        let api = spec.provider.api;
        let name = format!("{}/{}", spec.provider.name, spec.name);
        if let Some(key) = [history_field(api), "stream"].into_iter().find(|key| spec.params.contains_key(*key)) {
            return Err(format!("The `params` of {name} can't set `{key}`. Remove it."));
        }
        Ok(Self {
            api,
            format: settings::format(spec),
            name,
            params: settings::params(spec, info),
            max_output_tokens: settings::max_output_tokens(spec, info),
            marks_cache: settings::marks_cache(spec),
            keys_cache: settings::keys_cache(spec),
            needs_reply_to_results: settings::needs_reply_to_results(spec),
        })
    }

    /// The provider's name for the model.
    pub fn model(&self) -> &str {
        self.name.split_once('/').map_or(&self.name, |(_, model)| model)
    }

    /// The limit of output tokens to send, when the caller wants no more than `wanted`.
    fn output_limit(&self, wanted: Option<u64>) -> Option<u64> {
        /// The Responses API refuses a lower limit.
        const LOWEST: u64 = 16;
        let limit = wanted.into_iter().chain(self.max_output_tokens).min()?;
        // Anthropic counts thinking against the limit, and refuses one that leaves no room for an answer.
        let thinking = self.params.get("thinking").and_then(|thinking| thinking["budget_tokens"].as_u64());
        Some(match thinking {
            Some(budget) if budget >= limit => limit.saturating_add(budget),
            _ if self.api == Api::OpenaiResponses => limit.max(LOWEST),
            _ => limit,
        })
    }

    /// The limit of output tokens that the request states. One in `params` overrides ours.
    fn stated_output_limit(&self, wanted: Option<u64>) -> Option<u64> {
        let names = ["max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict"];
        names.iter().find_map(|name| self.params.get(*name)?.as_u64()).or_else(|| self.output_limit(wanted))
    }
}

/// The field of a request that holds the conversation.
fn history_field(api: Api) -> &'static str {
    match api {
        Api::OpenaiChat | Api::Anthropic | Api::Ollama => "messages",
        Api::OpenaiResponses => "input",
        Api::Gemini => "contents",
    }
}
