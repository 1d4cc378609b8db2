//! What a script is given and what it answers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use axum::http::HeaderMap;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::until;

/// A request as the model server got it.
#[derive(Clone, Debug)]
pub struct Request {
    pub body: Value,
    pub headers: HeaderMap,
}

impl Request {
    pub fn messages(&self) -> &[Value] {
        self.body["messages"].as_array().unwrap()
    }

    /// How often the model has spoken in this conversation.
    pub fn step(&self) -> usize {
        self.messages().iter().filter(|message| message["role"] == "assistant").count()
    }

    pub fn system(&self) -> String {
        self.messages().iter().filter(|message| message["role"] == "system").map(text_of).collect()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> Vec<&str> {
        let tools = self.body["tools"].as_array().into_iter().flatten();
        tools.filter_map(|tool| tool["function"]["name"].as_str()).collect()
    }

    /// All that the model was told in this conversation.
    pub fn heard(&self) -> String {
        told(self.messages())
    }

    /// All that the model was told since it last spoke: messages, notices and tools' results.
    pub fn news(&self) -> String {
        told(self.messages().rsplit(|message| message["role"] == "assistant").next().unwrap())
    }
}

fn told(messages: &[Value]) -> String {
    let told = messages.iter().filter(|message| message["role"] == "user" || message["role"] == "tool");
    told.map(text_of).collect::<Vec<_>>().join("\n")
}

/// The number after each `label` in the text, as 3 in `question-3`.
pub fn numbered(label: &str, text: &str) -> Vec<usize> {
    let digits = text.split(label).skip(1).filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
    digits.filter_map(|digits| digits.parse().ok()).collect()
}

pub(super) fn text_of(message: &Value) -> String {
    match &message["content"] {
        Value::Array(parts) => parts.iter().filter_map(|part| part["text"].as_str()).collect(),
        content => content.as_str().unwrap_or_default().to_owned(),
    }
}

#[derive(Clone, Default)]
pub struct Reply {
    pub(super) text: String,
    pub(super) calls: Vec<(String, Value)>,
    /// An HTTP status, with the text as the error's message.
    pub(super) failure: Option<u16>,
    pub(super) gate: Option<Gate>,
    pub(super) delay: Duration,
    pub(super) without_usage: bool,
}

impl Reply {
    /// Both in one response.
    pub fn and(mut self, more: Self) -> Self {
        self.text += &more.text;
        self.calls.extend(more.calls);
        self
    }

    /// Streams the text, and keeps the call in flight until the gate opens.
    pub fn held_by(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// Streams the text, and keeps the call in flight for this long.
    #[allow(dead_code, reason = "only the benches let time pass")]
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// As from a server that counts no tokens.
    pub fn without_usage(self) -> Self {
        Self { without_usage: true, ..self }
    }
}

pub fn say(text: &str) -> Reply {
    Reply { text: text.into(), ..Reply::default() }
}

pub fn call(tool: &str, arguments: Value) -> Reply {
    Reply { calls: vec![(tool.into(), arguments)], ..Reply::default() }
}

pub fn fail(status: u16, message: &str) -> Reply {
    Reply { failure: Some(status), ..say(message) }
}

pub fn send(to: &str, content: &str) -> Reply {
    call("sessions_send", json!({ "to": to, "content": content }))
}

/// Sends, and waits for every answer.
pub fn ask(to: &str, content: &str) -> Reply {
    send(to, content).and(wait())
}

pub fn wait() -> Reply {
    call("wait", json!({ "for": "all" }))
}

pub fn disband(result: &str) -> Reply {
    call("team_disband", json!({ "result": result }))
}

/// A script that gives these replies in turn, going by the history, so a call that is made again gets the same one.
pub fn steps<const N: usize>(replies: [Reply; N]) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    move |request| replies.get(request.step()).cloned().unwrap_or_else(|| say("Nothing more."))
}

/// Holds calls in flight. Once open, it stays open.
#[derive(Clone, Default)]
pub struct Gate {
    opened: CancellationToken,
    arrivals: Arc<AtomicUsize>,
}

impl Gate {
    pub fn open(&self) {
        self.opened.cancel();
    }

    /// Waits until this many calls, in all, have come to the gate.
    #[track_caller]
    pub fn until_reached(&self, calls: usize) {
        until("the model is called", || self.arrivals.load(Ordering::SeqCst) >= calls);
    }

    pub(super) async fn pass(&self) {
        self.arrivals.fetch_add(1, Ordering::SeqCst);
        self.opened.cancelled().await;
    }
}
