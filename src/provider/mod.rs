//! Models: five wire formats behind one call, and one policy for every kind of error.
//!
//! A call goes down this list: `model` retries, `throttle` admits, `attempt` sends and reads, `wire` speaks the format,
//! and `errors` says what a failure means.

mod attempt;
mod catalogue;
mod endpoint;
mod errors;
mod model;
mod ollama;
mod throttle;
mod wire;

use std::{
    ops::AddAssign,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

pub use self::model::Model;
use self::{endpoint::Endpoint, throttle::Throttles};
use crate::{
    conversation::{Prompt, Reply},
    environment::Environment,
    network::Clients,
    spec::{Api, ModelSpec, Price, ProviderSpec},
};

/// What the daemon's teams share: connections, and the pause and concurrency of each endpoint and key.
#[derive(Default)]
pub struct Providers {
    clients: Clients,
    throttles: Throttles,
}

impl Providers {
    /// Finds out what a team must know of a model before it starts. Only Ollama is asked; the rest is in the spec or
    /// the catalogue. An error names the fix: a missing key, a server that isn't running.
    pub async fn inspect(&self, spec: &ModelSpec, environment: &Environment) -> Result<ModelInfo, String> {
        let endpoint = Endpoint::new(&spec.provider, environment, &self.clients)?;
        let found = match spec.provider.api {
            Api::Ollama => ollama::inspect(spec, &endpoint).await?,
            _ => catalogue::info(spec),
        };
        Ok(ModelInfo {
            context_window: spec.context_window.or(found.context_window),
            price: spec.price.or(found.price),
            guided: spec.guided.unwrap_or(found.guided),
        })
    }

    /// A handle for one conversation at a time. Cheap, and does no I/O.
    pub fn model(&self, spec: &ModelSpec, info: &ModelInfo, environment: &Environment) -> Result<Model, String> {
        let endpoint = Endpoint::new(&spec.provider, environment, &self.clients)?;
        let throttle = self.throttles.get(endpoint.identity());
        Model::new(spec, info, endpoint, throttle)
    }
}

/// The name of the best model in a running Ollama, if there is one.
pub async fn find_ollama_model(provider: &ProviderSpec, environment: &Environment) -> Option<String> {
    ollama::best_model(&Endpoint::new(provider, environment, &Clients::default()).ok()?).await
}

/// What is known of a model. Stored with its team.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelInfo {
    pub context_window: Option<u64>,
    pub price: Option<Price>,
    pub guided: bool,
}

pub struct Call {
    pub prompt: Prompt,
    /// A JSON Schema that the reply's text must fit, for guided mode.
    pub format: Option<serde_json::Value>,
    /// The most tokens that the reply may have, where the caller wants fewer than the model allows.
    pub max_output_tokens: Option<u64>,
    /// Once cancelled, no new attempt starts; one in flight goes on.
    pub withdraw: CancellationToken,
    pub observe: Box<dyn Fn(Progress<'_>) + Send + Sync>,
}

#[derive(Debug)]
pub enum Progress<'a> {
    /// An attempt has started. Discard the text of earlier attempts.
    Attempt,
    Text(&'a str),
    /// The call waits for one of the provider's `max_concurrency` slots.
    Queued,
    /// The provider asked everyone to wait.
    RateLimited {
        wait: Duration,
    },
    /// An attempt failed with a transient error. `cause` may quote the provider.
    Retrying {
        attempt: u32,
        of: u32,
        wait: Duration,
        cause: &'a str,
    },
}

#[derive(Debug)]
pub struct Outcome {
    /// Over all attempts that a provider may bill; estimated where it didn't say.
    pub tokens: Tokens,
    pub attempts: u32,
    pub result: Result<Completion, Failure>,
}

#[derive(Debug)]
pub struct Completion {
    pub reply: Reply,
    /// The size of the prompt, as the provider counted it.
    pub prompt_tokens: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    /// Cached ones included.
    pub input: u64,
    pub cached: u64,
    /// Those of `input` that were written to a cache at a surcharge.
    pub cache_written: u64,
    /// Reasoning included.
    pub output: u64,
}

impl Tokens {
    pub fn cost_usd(self, price: Price) -> f64 {
        /// What Anthropic adds to the price of input that it caches for five minutes.
        const CACHE_WRITE_SURCHARGE: f64 = 0.25;
        let fresh = self.input.saturating_sub(self.cached) as f64 + self.cache_written as f64 * CACHE_WRITE_SURCHARGE;
        (fresh * price.input + self.cached as f64 * price.cached + self.output as f64 * price.output) / 1e6
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.cached = self.cached.saturating_add(more.cached);
        self.cache_written = self.cache_written.saturating_add(more.cache_written);
        self.output = self.output.saturating_add(more.output);
    }
}

/// Why a call gave no reply, named for what to do next. No text here holds a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Compact the conversation, and call again.
    ContextFull(String),
    /// [`Call::withdraw`] was cancelled; call again later.
    Withdrawn,
    /// Fail the member: the provider's words, and the likely fix.
    Final(String),
}

/// A panic in one member's task must not stop the others that share its endpoint.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
