//! From a spec's text to a team that can start: it has a model, and every variable that it needs is set.

use std::collections::BTreeMap;

use url::Url;

use crate::{
    environment::Environment,
    provider,
    spec::{self, MODEL_VARIABLE, ModelChoice, ModelSettings, Overrides, Report, Source, Surroundings, TeamSpec},
};

/// How many models the note names before it only counts them.
const MAX_NAMED_MODELS: usize = 4;

pub struct Launch {
    pub spec: TeamSpec,
    pub model_settings: ModelSettings,
    /// Which model was taken, and why.
    pub model_note: String,
    pub warnings: Report,
}

#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("{0}")]
    Spec(Report),
    #[error(
        "there is no model for the team; do one of these:\n\
         set a key: {keys}\n\
         start Ollama and pull a model, as in `ollama pull qwen3:8b` (none was found at {ollama})\n\
         name a PROVIDER/MODEL with --model, {MODEL_VARIABLE}, or `model` in the spec or config.toml",
        keys = spec::key_variables().collect::<Vec<_>>().join(", ")
    )]
    NoModel { ollama: Url },
    /// A sentence for each variable.
    #[error("{}", .0.join("\n"))]
    Unset(Vec<String>),
}

/// Asks Ollama only if nothing else names a model.
pub async fn prepare(source: &Source, around: &Surroundings, mut overrides: Overrides) -> Result<Launch, Obstacle> {
    let mut draft = spec::check(source, around, &overrides).map_err(Obstacle::Spec)?;
    if let Err(ollama) = &draft.team {
        overrides.ollama_model = provider::find_ollama_model(ollama, &around.environment).await;
        draft = spec::check(source, around, &overrides).map_err(Obstacle::Spec)?;
    }
    let spec = draft.team.map_err(|ollama| Obstacle::NoModel { ollama: ollama.base_url })?;
    let unset = unset_variables(&spec, &around.environment);
    if !unset.is_empty() {
        return Err(Obstacle::Unset(unset));
    }
    let model_settings = ModelSettings::of(source, around.config.as_ref());
    Ok(Launch { model_settings, model_note: model_note(&spec, draft.choice.as_ref()), spec, warnings: draft.warnings })
}

fn unset_variables(spec: &TeamSpec, environment: &Environment) -> Vec<String> {
    let mut needs = BTreeMap::new();
    for (name, server) in &spec.mcp_servers {
        needs.extend(server.variables.iter().map(|variable| (variable, format!("the MCP server {name} needs it"))));
    }
    for provider in spec.models.values().map(|model| &model.provider) {
        let need = |variable| (variable, format!("the provider {} takes its key from it", provider.name));
        needs.extend(provider.api_key_env.as_ref().map(need));
    }
    let unset = needs.into_iter().filter(|(variable, _)| environment.get(variable).is_none());
    unset
        .map(|(variable, need)| format!("{variable} is not set, and {need}; run `export {variable}=…` first"))
        .collect()
}

pub fn model_note(spec: &TeamSpec, choice: Option<&ModelChoice>) -> String {
    let is_own = |model: &&str| choice.is_none_or(|choice| choice.model != *model);
    let own: Vec<_> = spec.models.keys().map(String::as_str).filter(is_own).collect();
    let mut named = own[..own.len().min(MAX_NAMED_MODELS)].join(", ");
    if own.len() > MAX_NAMED_MODELS {
        named += &format!(" and {} more", own.len() - MAX_NAMED_MODELS);
    }
    match choice {
        Some(ModelChoice { model, origin }) if own.is_empty() => format!("Model: {model} ({origin})"),
        Some(ModelChoice { model, origin }) => format!("Model: {model} ({origin}); members' own: {named}"),
        None => format!("Model: {named} (members' own)"),
    }
}
