//! Which vendor an endpoint belongs to, and what rig's catalogue says of that vendor's models.

use rig_core::{
    catalog::{self, Catalog},
    providers::{
        anthropic, gemini,
        openai::wire::{self as openai, Dialect},
        registry::ProviderId,
        xai,
    },
};

use super::ModelInfo;
use crate::spec::{ModelSpec, Price, ProviderSpec};

/// The context to ask of Ollama for a model whose memory needs are not known.
pub const DEFAULT_OLLAMA_CONTEXT: u64 = 16_384;

/// The hosted vendors of OpenAI's formats whose quirks and prices rig knows.
const OPENAI_DIALECTS: [&Dialect; 8] = [
    &openai::OPENAI,
    &openai::OPENROUTER,
    &openai::DEEPSEEK,
    &openai::GROQ,
    &openai::MISTRAL,
    &openai::MOONSHOT,
    &openai::TOGETHER,
    &xai::DIALECT,
];

fn is_at(provider: &ProviderSpec, vendor_url: &str) -> bool {
    provider.base_url.host_str() == vendor_url.split('/').nth(2)
}

pub fn openai_dialect(provider: &ProviderSpec) -> Option<&'static Dialect> {
    OPENAI_DIALECTS.into_iter().find(|dialect| is_at(provider, dialect.base_url))
}

pub fn is_anthropic(provider: &ProviderSpec) -> bool {
    is_at(provider, anthropic::ANTHROPIC.base_url)
}

/// Whose price list applies. A model's name says nothing: anybody can serve a `gpt-5`, at any price.
pub fn vendor(provider: &ProviderSpec) -> Option<&'static str> {
    if let Some(dialect) = openai_dialect(provider) {
        Some(dialect.name)
    } else if is_anthropic(provider) {
        Some(anthropic::PROVIDER_NAME)
    } else if is_at(provider, gemini::BASE_URL) || provider.name == "gemini" {
        Some(gemini::PROVIDER_NAME)
    } else {
        // A built-in provider that is reached through a gateway still bills, so its budget must still hold.
        [anthropic::PROVIDER_NAME, openai::OPENAI.name, openai::OPENROUTER.name]
            .into_iter()
            .find(|name| *name == provider.name)
    }
}

fn entry(spec: &ModelSpec) -> Option<&'static catalog::ModelSpec> {
    let vendor = ProviderId::catalog(vendor(&spec.provider)?)?;
    Catalog::builtin().find(vendor, spec.name.strip_prefix("models/").unwrap_or(&spec.name))
}

pub fn info(spec: &ModelSpec) -> ModelInfo {
    let Some(entry) = entry(spec) else { return ModelInfo::default() };
    // A router that picks the model for each request is listed at a negative price.
    let pricing = entry.pricing.filter(|pricing| pricing.input >= 0.0 && pricing.output >= 0.0);
    ModelInfo {
        context_window: entry.context_window.map(u64::from),
        price: pricing.map(|pricing| Price {
            input: pricing.input,
            cached: pricing.cache_read.unwrap_or(pricing.input),
            output: pricing.output,
        }),
        guided: false,
    }
}

pub fn max_output_tokens(spec: &ModelSpec) -> Option<u64> {
    entry(spec)?.max_output_tokens.map(u64::from)
}
