//! A streaming OpenAI-compatible server on loopback, which plays one script for each model's name.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Body,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{net::TcpListener, runtime};
use tokio_util::sync::CancellationToken;

use super::script::{Reply, Request, fail, text_of};

/// What every call is reported to have used.
const INPUT_TOKENS: u64 = 1000;
const OUTPUT_TOKENS: u64 = 100;

type Script = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;
type Shared = Arc<Mutex<Record>>;

#[derive(Default)]
struct Record {
    scripts: HashMap<String, Script>,
    requests: Vec<Request>,
    calls: usize,
    faults: Vec<String>,
}

pub struct Models {
    port: u16,
    record: Shared,
    stopped: CancellationToken,
}

impl Models {
    pub(super) fn start() -> Self {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let port = listener.local_addr().unwrap().port();
        let (record, stopped) = (Shared::default(), CancellationToken::new());
        let routes = Router::new().route("/v1/chat/completions", post(complete)).layer(DefaultBodyLimit::disable());
        let serving = axum::serve(listener, routes.with_state(record.clone())).into_future();
        let serving = stopped.clone().run_until_cancelled_owned(serving);
        std::thread::spawn(move || runtime.block_on(serving));
        Self { port, record, stopped }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    /// Sets or replaces a model's script. A script must not block: a [`super::Gate`] holds a call.
    pub fn play(&self, model: &str, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.record.lock().unwrap().scripts.insert(model.into(), Arc::new(script));
    }

    /// Every request to this model so far.
    pub fn requests(&self, model: &str) -> Vec<Request> {
        self.record.lock().unwrap().requests.iter().filter(|request| request.body["model"] == model).cloned().collect()
    }

    /// How many requests have come, to all models.
    pub fn calls(&self) -> usize {
        self.record.lock().unwrap().calls
    }

    /// Empties [`Models::requests`].
    pub fn forget_requests(&self) {
        self.record.lock().unwrap().requests.clear();
    }

    /// For a test that causes requests which a hosted model would refuse.
    pub fn forget_faults(&self) {
        self.record.lock().unwrap().faults.clear();
    }

    /// Closes every connection, and gives what was wrong with the requests.
    pub(super) fn stop(&self) -> Vec<String> {
        self.stopped.cancel();
        self.record.lock().unwrap().faults.clone()
    }
}

async fn complete(State(record): State<Shared>, headers: HeaderMap, Json(body): Json<Value>) -> Response {
    let request = Request { body, headers };
    let model = request.body["model"].as_str().unwrap_or_default();
    let (script, number) = {
        let mut record = record.lock().unwrap();
        record.requests.push(request.clone());
        record.calls += 1;
        (record.scripts.get(model).cloned(), record.calls)
    };
    let reply = check_history(request.messages()).and_then(|()| {
        let script = script.ok_or("it has no script")?;
        catch_unwind(AssertUnwindSafe(|| script(&request))).map_err(|_| "its script panicked")
    });
    let reply = reply.unwrap_or_else(|fault| {
        record.lock().unwrap().faults.push(format!("{model}: {fault}"));
        fail(400, fault)
    });
    respond(reply, number).await
}

async fn respond(reply: Reply, number: usize) -> Response {
    let held = async move {
        if !reply.delay.is_zero() {
            tokio::time::sleep(reply.delay).await;
        }
        if let Some(gate) = reply.gate {
            gate.pass().await;
        }
    };
    if let Some(status) = reply.failure {
        held.await;
        let error = json!({ "error": { "message": reply.text } });
        return (StatusCode::from_u16(status).unwrap(), Json(error)).into_response();
    }
    let opening = chunk(json!({ "role": "assistant", "content": reply.text }), None);
    let rest = async move {
        held.await;
        closing(&reply.calls, number, !reply.without_usage)
    };
    let body = stream::iter([opening]).chain(stream::once(rest)).map(Ok::<_, Infallible>);
    ([(CONTENT_TYPE, "text/event-stream")], Body::from_stream(body)).into_response()
}

fn closing(calls: &[(String, Value)], number: usize, with_usage: bool) -> String {
    let mut events = String::new();
    for (index, (name, arguments)) in calls.iter().enumerate() {
        let function = json!({ "name": name, "arguments": arguments.to_string() });
        let id = format!("call_{number}_{index}");
        events += &chunk(
            json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] }),
            None,
        );
    }
    events += &chunk(json!({}), Some(if calls.is_empty() { "stop" } else { "tool_calls" }));
    if with_usage {
        let total = INPUT_TOKENS + OUTPUT_TOKENS;
        let usage = json!({ "prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS, "total_tokens": total });
        events += &event(json!([]), usage);
    }
    events + "data: [DONE]\n\n"
}

fn chunk(delta: Value, finish: Option<&str>) -> String {
    event(json!([{ "index": 0, "delta": delta, "finish_reason": finish }]), Value::Null)
}

fn event(choices: Value, usage: Value) -> String {
    let chunk = json!({ "id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices, "usage": usage });
    format!("data: {chunk}\n\n")
}

/// Refuses the histories that hosted providers refuse.
fn check_history(messages: &[Value]) -> Result<(), &'static str> {
    let require = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
    let (mut made, mut open) = (HashSet::new(), HashSet::new());
    for message in messages {
        let calls = message["tool_calls"].as_array().map_or(&[][..], Vec::as_slice);
        require(!calls.is_empty() || !text_of(message).trim().is_empty(), "a message is blank")?;
        match message["tool_call_id"].as_str() {
            Some(id) => require(open.remove(id), "a result belongs to no open call")?,
            None => require(open.is_empty(), "a message comes between a call and its result")?,
        }
        for call in calls {
            let id = call["id"].as_str().unwrap_or_default();
            require(!id.is_empty() && made.insert(id) && open.insert(id), "a call's id is missing or was used before")?;
            let arguments = serde_json::from_str::<Value>(call["function"]["arguments"].as_str().unwrap_or_default());
            require(arguments.is_ok_and(|it| it.is_object()), "a call's arguments are not a JSON object")?;
        }
    }
    require(open.is_empty(), "a call is left without a result")?;
    require(messages.last().is_some_and(|last| last["role"] != "assistant"), "there is nothing to answer")
}
