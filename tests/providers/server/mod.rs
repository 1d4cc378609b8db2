//! A model server on loopback that speaks any of the five formats, and plays a script.

mod history;
mod replies;

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Uri},
    response::Response,
    serve::Listener,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle, time::Instant};
use triggerfish_team::spec::Api;

pub use self::{history::*, replies::*};

pub const FORMATS: [Api; 5] = [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic, Api::Gemini, Api::Ollama];
pub const KEY: &str = "sk-the-right-key";
/// The model that reasons, and refuses a history without its reasoning. Every other refuses one with it.
pub const THINKER: &str = "thinker";

#[derive(Clone)]
pub enum Answer {
    Turn(Turn),
    Status {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// A 200 with exactly this body.
    Stream(Vec<Piece>),
    /// Not even a status.
    Silence,
}

#[derive(Clone)]
pub enum Piece {
    Bytes(Vec<u8>),
    Pause(Duration),
    /// These bytes for ever, with a pause after each time.
    Endless(Vec<u8>, Duration),
    Reset,
}

pub fn refuse(status: u16, body: Value) -> Answer {
    Answer::Status { status, headers: vec![("content-type", "application/json".into())], body: body.to_string() }
}

pub fn error(status: u16, message: &str) -> Answer {
    refuse(status, json!({ "error": { "message": message } }))
}

impl Answer {
    pub fn with_header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        if let Self::Status { headers, .. } = &mut self {
            headers.push((name, value.into()));
        }
        self
    }
}

impl From<Turn> for Answer {
    fn from(turn: Turn) -> Self {
        Self::Turn(turn)
    }
}

#[derive(Clone)]
pub struct Request {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub raw: String,
    pub body: Value,
    pub history: History,
    pub at: Instant,
}

type Script = Box<dyn FnMut(&Request) -> Answer + Send>;

struct Shared {
    api: Api,
    script: Script,
    requests: Vec<Request>,
    faults: Vec<String>,
    /// Ollama's answers to `/api/NAME`, other than `chat`.
    about: fn(&str, &Value) -> Answer,
}

pub struct Server {
    pub api: Api,
    pub port: u16,
    shared: Arc<Mutex<Shared>>,
    task: JoinHandle<io::Result<()>>,
}

impl Server {
    /// Gives these answers in turn.
    pub async fn playing(api: Api, answers: impl IntoIterator<Item = Answer>) -> Self {
        let mut answers = VecDeque::from_iter(answers);
        Self::start(api, move |_| answers.pop_front().unwrap_or_else(|| error(400, "the script has run out"))).await
    }

    pub async fn start(api: Api, script: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap(), api, script)
    }

    pub fn on(
        listener: impl Listener<Addr = std::net::SocketAddr>,
        api: Api,
        script: impl FnMut(&Request) -> Answer + Send + 'static,
    ) -> Self {
        let port = listener.local_addr().unwrap().port();
        let about = |_: &str, _: &Value| refuse(200, json!({ "capabilities": ["completion", "tools"] }));
        let shared = Shared { api, script: Box::new(script), requests: Vec::new(), faults: Vec::new(), about };
        let shared = Arc::new(Mutex::new(shared));
        let routes = Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        Self { api, port, shared, task: tokio::spawn(axum::serve(listener, routes).into_future()) }
    }

    pub fn describe_models(&self, about: fn(&str, &Value) -> Answer) {
        self.shared.lock().unwrap().about = about;
    }

    pub fn url(&self) -> String {
        let path = if matches!(self.api, Api::OpenaiChat | Api::OpenaiResponses) { "/v1" } else { "" };
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// The requests that reached the script.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.lock().unwrap().requests.clone()
    }

    /// Why requests were refused as malformed. Any that are left when the server is dropped fail the test.
    pub fn take_faults(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.lock().unwrap().faults)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
        if !std::thread::panicking() {
            assert_eq!(self.take_faults(), [""; 0], "a real {:?} server would have refused these", self.api);
        }
    }
}

async fn serve(State(shared): State<Arc<Mutex<Shared>>>, uri: Uri, headers: HeaderMap, raw: String) -> Response {
    let (api, (answer, seal)) = {
        let mut shared = shared.lock().unwrap();
        (shared.api, shared.answer(uri, headers, raw))
    };
    let pieces = match answer {
        Answer::Turn(turn) => vec![Piece::Bytes(turn.events(api, seal.as_deref()).concat().into())],
        Answer::Stream(pieces) => pieces,
        Answer::Silence => std::future::pending().await,
        Answer::Status { status, headers, body } => {
            let head = headers.into_iter().fold(Response::builder(), |head, (name, value)| head.header(name, value));
            return head.status(status).body(body.into()).unwrap();
        }
    };
    let kind = if api == Api::Ollama { "application/x-ndjson" } else { "text/event-stream" };
    Response::builder().header("content-type", kind).body(body_of(pieces)).unwrap()
}

impl Shared {
    /// The answer, and the reasoning that goes with it.
    fn answer(&mut self, uri: Uri, headers: HeaderMap, raw: String) -> (Answer, Option<String>) {
        let body: Value = serde_json::from_str(&raw).unwrap_or_default();
        let in_path = uri.path().strip_prefix("/v1beta/models/").and_then(|rest| rest.split(':').next());
        let model = in_path.or(body["model"].as_str()).unwrap_or_default().to_owned();
        let (path, key_header, scheme) = match self.api {
            Api::OpenaiChat => ("/v1/chat/completions".into(), "authorization", "Bearer "),
            Api::OpenaiResponses => ("/v1/responses".into(), "authorization", "Bearer "),
            Api::Anthropic => ("/v1/messages".into(), "x-api-key", ""),
            Api::Gemini => (format!("/v1beta/models/{model}:streamGenerateContent"), "x-goog-api-key", ""),
            Api::Ollama => ("/api/chat".into(), "authorization", "Bearer "),
        };
        let key = headers.get(key_header).map_or("none", |key| key.to_str().unwrap());
        if key != format!("{scheme}{KEY}") {
            return (error(401, &format!("Incorrect API key provided: {key}")), None);
        }
        if uri.path() != path {
            let about = uri.path().strip_prefix("/api/").filter(|_| self.api == Api::Ollama);
            let missing = Answer::Status { status: 404, headers: Vec::new(), body: "404 page not found".into() };
            return (about.map_or(missing, |what| (self.about)(what, &body)), None);
        }
        match History::read(self.api, &uri, &headers, &body).and_then(|history| history.checked(model == THINKER)) {
            Ok(history) => {
                let seal = (model == THINKER).then(|| history.seal(history.items.len()));
                let request = Request { uri, headers, raw, body, history, at: Instant::now() };
                let answer = (self.script)(&request);
                self.requests.push(request);
                (answer, seal)
            }
            Err(fault) => {
                self.faults.push(format!("{fault}: {raw}"));
                (error(400, fault), None)
            }
        }
    }
}

fn body_of(pieces: Vec<Piece>) -> Body {
    let after = |pause: Duration, bytes: Vec<u8>| async move {
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        Ok(Bytes::from(bytes))
    };
    Body::from_stream(stream::iter(pieces).flat_map(move |piece| match piece {
        Piece::Bytes(bytes) => stream::once(after(Duration::ZERO, bytes)).boxed(),
        Piece::Pause(pause) => stream::once(after(pause, Vec::new())).boxed(),
        Piece::Endless(bytes, pause) => stream::repeat(bytes).then(move |bytes| after(pause, bytes)).boxed(),
        Piece::Reset => stream::iter([Err(io::Error::other("reset"))]).boxed(),
    }))
}
