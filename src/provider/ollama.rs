//! What an Ollama server says of its models.

use std::time::Duration;

use http::{HeaderMap, Method};
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use super::{
    ModelInfo,
    attempt::{read_body, refusal},
    catalogue::DEFAULT_OLLAMA_CONTEXT,
    endpoint::{Endpoint, root},
    errors::{AttemptError, Class, Mistake},
};
use crate::spec::ModelSpec;

const INSPECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Short, since Ollama is only a fallback here and looking for it must not delay a command.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_ANSWER_BYTES: usize = 4 << 20;
/// How many of the largest models are asked what they can do.
const CANDIDATES: usize = 16;

/// Ollama sets aside memory for the whole context when it loads a model. The context is sized to take about this much.
const CONTEXT_MEMORY: u64 = 2 << 30;
const SMALLEST_CONTEXT: u64 = 8_192;
const LARGEST_CONTEXT: u64 = 32_768;

pub async fn inspect(spec: &ModelSpec, endpoint: &Endpoint) -> Result<ModelInfo, String> {
    let late = |_| Err(AttemptError::new(Class::Unreachable, format!("no answer from {}", root(&endpoint.spec))));
    let shown = match timeout(INSPECT_TIMEOUT, Shown::ask(endpoint, &spec.name)).await.unwrap_or_else(late) {
        Ok(shown) => shown,
        Err(error) => match error.class {
            Class::Unreachable | Class::Permanent(Mistake::Key | Mistake::Model | Mistake::Certificate) => {
                return Err(endpoint.explain(&error, &spec.name));
            }
            // Proxies and imitations of Ollama often serve /api/chat alone.
            _ => Shown(Value::Null),
        },
    };
    if shown.can("completion") == Some(false) {
        return Err(format!("{}/{} can't write text. Choose a chat model.", spec.provider.name, spec.name));
    }
    let asked = spec.params.get("num_ctx").or_else(|| spec.params.get("options")?.get("num_ctx"));
    Ok(ModelInfo {
        context_window: Some(asked.and_then(Value::as_u64).unwrap_or_else(|| shown.context())),
        price: None,
        guided: shown.can("tools") == Some(false),
    })
}

/// The largest local model that calls tools, or else the largest that writes text.
pub async fn best_model(endpoint: &Endpoint) -> Option<String> {
    let search = async {
        let tags = ask(endpoint, Method::GET, "tags", String::new()).await.ok()?;
        let mut local: Vec<_> = tags["models"].as_array()?.iter().filter(|tag| !is_remote(tag)).collect();
        local.sort_by_key(|tag| std::cmp::Reverse(tag["size"].as_u64()));
        let mut writer = None;
        for name in local.iter().filter_map(|tag| tag["name"].as_str()).take(CANDIDATES) {
            let shown = Shown::ask(endpoint, name).await.unwrap_or(Shown(Value::Null));
            if shown.can("tools") == Some(true) {
                return Some(name.to_owned());
            }
            if shown.can("completion") != Some(false) {
                writer.get_or_insert(name);
            }
        }
        writer.map(str::to_owned)
    };
    timeout(SEARCH_TIMEOUT, search).await.ok()?
}

async fn ask(endpoint: &Endpoint, method: Method, what: &str, body: String) -> Result<Value, AttemptError> {
    let url = Url::parse(&format!("{}/api/{what}", root(&endpoint.spec)))
        .map_err(|error| AttemptError::new(Class::Permanent(Mistake::Address), error.to_string()))?;
    let mut response = endpoint.send(method, url, HeaderMap::new(), body).await?;
    if !response.status().is_success() {
        return Err(refusal(response).await);
    }
    let mut answer = Vec::new();
    read_body(&mut response, MAX_ANSWER_BYTES, &mut answer).await;
    Ok(serde_json::from_slice(&answer).unwrap_or_default())
}

/// Whether Ollama passes the model's requests on to its cloud.
fn is_remote(model: &Value) -> bool {
    model["remote_host"].is_string()
}

/// The answer of `/api/show`. Any part may be missing.
struct Shown(Value);

impl Shown {
    async fn ask(endpoint: &Endpoint, model: &str) -> Result<Self, AttemptError> {
        ask(endpoint, Method::POST, "show", json!({ "model": model }).to_string()).await.map(Self)
    }

    fn can(&self, capability: &str) -> Option<bool> {
        Some(self.0["capabilities"].as_array()?.iter().any(|listed| listed == capability))
    }

    fn number(&self, name: &str) -> Option<u64> {
        let info = &self.0["model_info"];
        info[format!("{}.{name}", info["general.architecture"].as_str()?)].as_u64().filter(|number| *number > 0)
    }

    /// The `num_ctx` to ask for.
    fn context(&self) -> u64 {
        let trained = self.number("context_length");
        let mut parameters = self.0["parameters"].as_str().unwrap_or_default().lines();
        let in_modelfile = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok());
        let affordable = self.bytes_per_token().map_or(DEFAULT_OLLAMA_CONTEXT, |bytes| {
            (CONTEXT_MEMORY / bytes / 1024 * 1024).clamp(SMALLEST_CONTEXT, LARGEST_CONTEXT)
        });
        let wanted = trained.filter(|_| is_remote(&self.0)).or(in_modelfile).unwrap_or(affordable);
        wanted.min(trained.unwrap_or(u64::MAX))
    }

    /// A key and a value of 16-bit numbers, for each head in each layer.
    fn bytes_per_token(&self) -> Option<u64> {
        let heads = self.number("attention.head_count")?;
        let width = self.number("attention.key_length").or_else(|| Some(self.number("embedding_length")? / heads))?;
        let cached_heads = self.number("attention.head_count_kv").unwrap_or(heads);
        let factors = [self.number("block_count")?, cached_heads, width];
        factors.into_iter().try_fold(2 * 2, u64::checked_mul).filter(|bytes| *bytes > 0)
    }
}
