//! What each format and vendor needs in a request, beyond the conversation.

use rig_core::providers::{
    anthropic::{self, completion::CacheTtl, wire::ToolInputStreaming},
    gemini::{GeminiConfig, completion::GenerateContent},
    ollama::{self, OllamaConfig},
    openai::{
        OpenAIConfig,
        responses_api::wire::Responses,
        wire::{Dialect, OPENAI, OPENROUTER, OutputCap, Quirks},
    },
};
use serde_json::{Map, Value, json};

use super::format::Format;
use crate::{
    provider::{
        ModelInfo,
        catalogue::{self, DEFAULT_OLLAMA_CONTEXT},
        endpoint::root,
    },
    spec::{Api, ModelSpec, ProviderSpec},
};

/// rig is never given the key: it would put Gemini's in the URL.
const NO_KEY: &str = "";
/// rig's name for a server that it knows nothing of.
const UNKNOWN_VENDOR: &str = "compatible";

pub fn format(spec: &ModelSpec) -> Box<dyn Format> {
    let root = root(&spec.provider);
    match spec.provider.api {
        Api::OpenaiChat => Box::new(openai(&spec.provider).chat(&spec.name)),
        Api::OpenaiResponses => Box::new(Responses::new(openai(&spec.provider), &spec.name)),
        Api::Anthropic => Box::new(anthropic(spec)),
        Api::Gemini => {
            let model = spec.name.strip_prefix("models/").unwrap_or(&spec.name);
            Box::new(GenerateContent::new(GeminiConfig::new(NO_KEY).with_base_url(root), model))
        }
        Api::Ollama => Box::new(ollama::Chat::new(OllamaConfig::new().with_base_url(root), &spec.name)),
    }
}

fn openai(provider: &ProviderSpec) -> OpenAIConfig {
    let mut dialect = catalogue::openai_dialect(provider).copied().unwrap_or_else(|| {
        let mut quirks = Quirks::openai().done_without_finish_reason();
        // A gateway passes the limit on as it is, and OpenAI's reasoning models refuse `max_tokens`.
        quirks.output_cap = OutputCap::OpenAiReasoningFamilies;
        Dialect::gateway(UNKNOWN_VENDOR, "", "").with_quirks(quirks)
    });
    // A `base_url` has its `/v1`, which rig adds for some vendors.
    dialect.quirks.completion_path = OPENAI.quirks.completion_path;
    dialect.quirks.responses.path = OPENAI.quirks.responses.path;
    dialect.quirks.response_format_with_tools = true;
    OpenAIConfig::with_key(&dialect, NO_KEY).with_base_url(root(provider))
}

fn anthropic(spec: &ModelSpec) -> anthropic::Messages {
    let mut dialect = anthropic::ANTHROPIC;
    if !catalogue::is_anthropic(&spec.provider) {
        // Other servers of this format know no beta features, and want their thinking back though they don't sign it.
        dialect.name = UNKNOWN_VENDOR;
        dialect.quirks.tool_input_streaming = ToolInputStreaming::Off;
        dialect.quirks.unsigned_thinking = true;
    }
    anthropic::Messages {
        provider: anthropic::AnthropicConfig::with_key(&dialect, NO_KEY).with_base_url(root(&spec.provider)),
        model: spec.name.clone(),
        default_max_tokens: None,
        // rig marks the tools and the system prompt, and the encoder marks the messages.
        prompt_caching: false,
        static_prefix_cache_ttl: marks_cache(spec).then_some(CacheTtl::FiveMinutes),
        strict_tools: false,
        tool_input_streaming: dialect.quirks.tool_input_streaming,
    }
}

pub fn params(spec: &ModelSpec, info: &ModelInfo) -> Map<String, Value> {
    let mut given = spec.params.clone();
    // Random sampling only makes a small model's choices worse. Vendors' reasoning models refuse the setting.
    if info.guided && catalogue::vendor(&spec.provider).is_none() {
        given.entry("temperature").or_insert(json!(0));
    }
    let needed = match spec.provider.api {
        Api::OpenaiChat if is_vendor(spec, &OPENROUTER) && spec.name.contains("anthropic/") => {
            vec![("cache_control", json!({ "type": "ephemeral" }))]
        }
        // The provider keeps nothing, and hands its reasoning back encrypted.
        Api::OpenaiResponses => vec![("store", json!(false))],
        // Without these settings, Ollama silently truncates a long prompt.
        Api::Ollama => vec![
            ("num_ctx", json!(info.context_window.unwrap_or(DEFAULT_OLLAMA_CONTEXT))),
            ("truncate", json!(false)),
            ("shift", json!(false)),
        ],
        Api::Gemini => return gemini_params(given),
        Api::OpenaiChat | Api::Anthropic => vec![],
    };
    needed.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(given).collect()
}

/// Moves settings such as `temperature` to where Gemini takes them, as rig does for Ollama.
fn gemini_params(params: Map<String, Value>) -> Map<String, Value> {
    const TOP_LEVEL: [&str; 7] =
        ["generationconfig", "safetysettings", "toolconfig", "tools", "cachedcontent", "labels", "servicetier"];
    let is_top_level = |key: &str| TOP_LEVEL.contains(&key.replace('_', "").to_lowercase().as_str());
    let (mut top, settings): (Map<_, _>, Map<_, _>) = params.into_iter().partition(|(key, _)| is_top_level(key));
    if !settings.is_empty()
        && let Value::Object(config) = top.entry("generationConfig").or_insert_with(|| json!({}))
    {
        config.extend(settings);
    }
    top
}

/// Only Anthropic's format must state a limit. Elsewhere one would only be refused as the context fills.
pub fn max_output_tokens(spec: &ModelSpec, info: &ModelInfo) -> Option<u64> {
    const ROOMY: u64 = 32_000;
    const TAKEN_BY_ALL: u64 = 8_192;
    (spec.provider.api == Api::Anthropic).then(|| {
        let limit = catalogue::max_output_tokens(spec).map_or(TAKEN_BY_ALL, |most| most.min(ROOMY));
        limit.min(info.context_window.map_or(u64::MAX, |window| window.div_ceil(4)))
    })
}

/// A `cache_control` in `params` takes the place of our marks: a request may have only four.
pub fn marks_cache(spec: &ModelSpec) -> bool {
    spec.provider.api == Api::Anthropic && !spec.params.contains_key("cache_control")
}

pub fn keys_cache(spec: &ModelSpec) -> bool {
    is_vendor(spec, &OPENAI)
}

/// Mistral's models, whoever serves them.
pub fn needs_reply_to_results(spec: &ModelSpec) -> bool {
    let name = spec.name.to_lowercase();
    let families = ["mistral", "ministral", "magistral", "devstral", "codestral", "mixtral", "pixtral"];
    spec.provider.api == Api::OpenaiChat && families.iter().any(|family| name.contains(family))
}

fn is_vendor(spec: &ModelSpec, vendor: &Dialect) -> bool {
    catalogue::openai_dialect(&spec.provider).is_some_and(|dialect| dialect.name == vendor.name)
}
