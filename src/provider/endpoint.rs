//! A provider's address and key. The key leaves this file only in a request's header.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use sha2::{Digest, Sha256};
use url::Url;

use super::errors::{AttemptError, Class, Mistake};
use crate::{
    environment::Environment,
    network::{Client, Clients, root_cause},
    spec::{Api, ProviderSpec},
};

/// The most characters of a provider's error message that are shown.
const MAX_WORDS: usize = 600;
/// A shorter key is a placeholder, and hiding it would only garble the words around it.
const SHORTEST_SECRET: usize = 4;

pub struct Endpoint {
    pub spec: ProviderSpec,
    key: Option<String>,
    client: Arc<Client>,
}

impl Endpoint {
    pub fn new(spec: &ProviderSpec, environment: &Environment, clients: &Clients) -> Result<Self, String> {
        let key =
            spec.api_key_env.as_deref().map(|variable| read_key(&spec.name, variable, environment)).transpose()?;
        Ok(Self { spec: spec.clone(), key, client: clients.get(&spec.base_url, environment) })
    }

    /// Equal for all endpoints that share a rate limit.
    pub fn identity(&self) -> [u8; 32] {
        let key = self.key.as_deref().unwrap_or_default();
        Sha256::new().chain_update(root(&self.spec)).chain_update("\n").chain_update(key).finalize().into()
    }

    /// Sends a request to `url` with the key, and the query that the base URL has.
    pub async fn send(
        &self,
        method: Method,
        mut url: Url,
        mut headers: HeaderMap,
        body: impl Into<reqwest::Body>,
    ) -> Result<reqwest::Response, AttemptError> {
        let client =
            self.client.get().await.map_err(|words| AttemptError::new(Class::Permanent(Mistake::Other), words))?;
        if self.spec.base_url.query().is_some() {
            url.query_pairs_mut().extend_pairs(self.spec.base_url.query_pairs());
        }
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        self.authorize(&mut headers);
        client.request(method, url).headers(headers).body(body).send().await.map_err(|error| {
            let cause = root_cause(&error.without_url());
            let class =
                if cause.contains("certificate") { Class::Permanent(Mistake::Certificate) } else { Class::Unreachable };
            AttemptError::new(class, format!("no answer from {}: {cause}", root(&self.spec)))
        })
    }

    fn authorize(&self, headers: &mut HeaderMap) {
        let (name, scheme) = match self.spec.api {
            Api::Anthropic => (HeaderName::from_static("x-api-key"), ""),
            Api::Gemini => (HeaderName::from_static("x-goog-api-key"), ""),
            Api::OpenaiChat | Api::OpenaiResponses | Api::Ollama => (header::AUTHORIZATION, "Bearer "),
        };
        headers.remove(&name);
        if let Some(mut value) = self.key.as_ref().and_then(|key| HeaderValue::try_from(format!("{scheme}{key}")).ok())
        {
            value.set_sensitive(true);
            headers.insert(name, value);
        }
    }

    /// What went wrong, on one short line without the key.
    pub fn cause(&self, error: &AttemptError) -> String {
        let words = match self.key.as_deref().filter(|key| key.len() >= SHORTEST_SECRET) {
            Some(key) => error.words.replace(key, "[key]"),
            None => error.words.clone(),
        };
        let plain: String = words.chars().take(MAX_WORDS).map(|c| if c.is_control() { ' ' } else { c }).collect();
        format!("{}: {}", self.spec.name, plain.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// What went wrong with a request about `model`, and the likely fix.
    pub fn explain(&self, error: &AttemptError, model: &str) -> String {
        let cause = self.cause(error);
        match self.fix(error.class, model) {
            Some(fix) => format!("{}. {fix}", cause.trim_end_matches('.')),
            None => cause,
        }
    }

    fn fix(&self, class: Class, model: &str) -> Option<String> {
        let ProviderSpec { name, api, api_key_env, .. } = &self.spec;
        let root = root(&self.spec);
        let mistake = match class {
            Class::Permanent(mistake) => mistake,
            Class::Silent => return Some("If the model is only slow, raise `silence_timeout_seconds`.".into()),
            Class::Unreachable => return Some(self.how_to_reach()),
            Class::Transient | Class::RateLimit | Class::ContextFull => return None,
        };
        Some(match (mistake, api_key_env) {
            (Mistake::Key, Some(variable)) => format!("Check the key in {variable}, and that it may use this model."),
            (Mistake::Key, None) => format!("Name the variable with its key as `api_key_env` in [providers.{name}]."),
            (Mistake::Credit, _) => "Add credit or raise the quota with the provider, then resume the team.".into(),
            (Mistake::Model, _) if *api == Api::Ollama => format!("Check the name, or run `ollama pull {model}`."),
            (Mistake::Model, _) => format!("Check that `{model}` is the provider's name for the model."),
            (Mistake::Address, _) if matches!(api, Api::OpenaiChat | Api::OpenaiResponses) && !root.contains("/v1") => {
                format!("The `base_url` usually ends in /v1: try {root}/v1.")
            }
            (Mistake::Address, _) => format!("Check the `base_url` ({root}), the `api` and the model's name."),
            (Mistake::NoTools, _) => format!("Set `guided = true` in [models.\"{name}/{model}\"]."),
            (Mistake::Certificate, _) => "If its certificate is a private one, set SSL_CERT_FILE to its CA.".into(),
            (Mistake::Other, _) => return None,
        })
    }

    fn how_to_reach(&self) -> String {
        match self.client.proxy_variable() {
            Some(variable) => format!("Check the `base_url`, and the proxy in {variable}."),
            None if self.spec.api == Api::Ollama => "Start Ollama with `ollama serve`, or check its address.".into(),
            None => "Check the `base_url`, and that the server is running.".into(),
        }
    }
}

fn read_key(provider: &str, variable: &str, environment: &Environment) -> Result<String, String> {
    let Some(key) = environment.get(variable).map(str::trim) else {
        return Err(format!("{provider} needs a key, and {variable} is not set. Export it and run the command again."));
    };
    if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(format!("{variable} has a space or a character that no key has. Set it to the key alone."));
    }
    Ok(key.to_owned())
}

/// The base URL without what the format adds to it, and without a query, which may hold a secret.
pub fn root(spec: &ProviderSpec) -> &str {
    let added: &[&str] = match spec.api {
        Api::OpenaiChat => &["/chat/completions"],
        Api::OpenaiResponses => &["/responses"],
        Api::Anthropic => &["/v1/messages", "/v1"],
        Api::Gemini => &["/v1beta/models", "/v1beta", "/v1"],
        Api::Ollama => &["/api/chat", "/api", "/v1"],
    };
    let base = &spec.base_url[..url::Position::AfterPath].trim_end_matches('/');
    let origin = spec.base_url[..url::Position::BeforePath].len();
    added.iter().filter_map(|suffix| base.strip_suffix(suffix)).find(|root| root.len() >= origin).unwrap_or(base)
}
