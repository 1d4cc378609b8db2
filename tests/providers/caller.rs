//! Plays the daemon's part: keeps a conversation, and calls a model with it.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use triggerfish_team::{
    conversation::{CallOutcome, Content, Message, Prompt, Reply, ToolDef, ToolResult},
    environment::Environment,
    provider::{Call, Failure, Model, ModelInfo, Outcome, Progress, Providers},
    spec::{Api, ModelSpec, ProviderSpec},
};

use crate::server::{FORMATS, KEY, Server};

pub const SYSTEM: &str = "You count otters.";

/// Runs `test` for all five formats at once.
pub async fn each_format<T: Future<Output = ()>>(test: impl Fn(Api) -> T) {
    futures::future::join_all(FORMATS.map(test)).await;
}

pub fn environment() -> Environment {
    Environment::from_iter([("LAB_KEY", KEY)])
}

pub fn spec(server: &Server, model: &str) -> ModelSpec {
    spec_at(server.api, &server.url(), model)
}

pub fn spec_at(api: Api, url: &str, model: &str) -> ModelSpec {
    let provider = ProviderSpec {
        name: "lab".into(),
        api,
        base_url: url.parse().unwrap(),
        api_key_env: Some("LAB_KEY".into()),
        max_concurrency: 16,
        max_retries: 8,
        silence_timeout: Duration::from_secs(60),
    };
    ModelSpec {
        provider,
        name: model.into(),
        context_window: None,
        price: None,
        params: Default::default(),
        guided: None,
    }
}

/// What a caller was told of its call's progress.
#[derive(Clone, Debug, PartialEq)]
pub enum Told {
    Attempt,
    Text(String),
    Queued,
    RateLimited(Duration),
    Retrying { attempt: u32, of: u32, cause: String },
}

pub struct Caller {
    pub model: Model,
    pub prompt: Prompt,
    pub format: Option<Value>,
    pub max_output_tokens: Option<u64>,
    pub withdraw: CancellationToken,
    pub told: Arc<Mutex<Vec<Told>>>,
}

impl Caller {
    pub fn of(server: &Server) -> Self {
        Self::new(&spec(server, "plain"))
    }

    pub fn new(spec: &ModelSpec) -> Self {
        Self::among(&Providers::default(), spec, &environment())
    }

    pub fn among(providers: &Providers, spec: &ModelSpec, environment: &Environment) -> Self {
        let parameters = json!({ "type": "object", "properties": { "river": { "type": "string" } } });
        let tools = ["count", "weigh"].map(|name| ToolDef::new(name, "Does as it says.", &parameters));
        let messages = vec![Arc::new(Message::User("Count them.".into()))];
        Self {
            model: providers.model(spec, &ModelInfo::default(), environment).unwrap(),
            prompt: Prompt { system: SYSTEM.into(), tools: tools.into(), messages },
            format: None,
            max_output_tokens: None,
            withdraw: CancellationToken::new(),
            told: Arc::default(),
        }
    }

    pub async fn call(&self) -> Outcome {
        let told = self.told.clone();
        let observe = move |progress: Progress<'_>| {
            told.lock().unwrap().push(match progress {
                Progress::Attempt => Told::Attempt,
                Progress::Text(text) => Told::Text(text.into()),
                Progress::Queued => Told::Queued,
                Progress::RateLimited { wait } => Told::RateLimited(wait),
                Progress::Retrying { attempt, of, cause, .. } => Told::Retrying { attempt, of, cause: cause.into() },
            });
        };
        let call = Call {
            prompt: self.prompt.clone(),
            format: self.format.clone(),
            max_output_tokens: self.max_output_tokens,
            withdraw: self.withdraw.clone(),
            observe: Box::new(observe),
        };
        self.model.complete(call).await
    }

    /// Gets a reply, and records it.
    pub async fn step(&mut self) -> Reply {
        let reply = self.call().await.result.unwrap().reply;
        self.record(reply.clone());
        reply
    }

    /// Adds `reply` to the conversation with a result for each of its calls, or else a new message.
    pub fn record(&mut self, reply: Reply) {
        self.push(Message::Assistant(reply.clone()));
        for call in &reply.calls {
            let text = format!("{} gave 11", call.name);
            self.push(Message::Tool(ToolResult {
                call_id: call.id.clone(),
                name: call.name.clone(),
                content: Content::from(text),
                outcome: CallOutcome::Done,
            }));
        }
        if reply.calls.is_empty() {
            self.push(Message::User("Go on.".into()));
        }
    }

    pub fn push(&mut self, message: Message) {
        self.prompt.messages.push(Arc::new(message));
    }

    /// The words with which a call fails for good.
    pub async fn failure(&self) -> String {
        match self.call().await.result {
            Err(Failure::Final(words)) => words,
            other => panic!("expected a final failure, got {other:?}"),
        }
    }

    /// As after a restart: the replies have been stored and read back, and the model's handle is new.
    pub fn restarted(&self, spec: &ModelSpec) -> Self {
        let read_back = |message: &Arc<Message>| match &**message {
            Message::Assistant(reply) => {
                Arc::new(Message::Assistant(serde_json::from_str(&serde_json::to_string(reply).unwrap()).unwrap()))
            }
            _ => Arc::clone(message),
        };
        let mut fresh = Self::new(spec);
        fresh.prompt.messages = self.prompt.messages.iter().map(read_back).collect();
        fresh
    }

    pub fn told(&self) -> Vec<Told> {
        self.told.lock().unwrap().clone()
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} lacks one of {parts:?}");
}

pub async fn until(condition: impl Fn() -> bool) {
    let waiting = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(40), waiting).await.unwrap();
}
