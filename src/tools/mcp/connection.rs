//! A session with one MCP server, over its stdio or over streamable HTTP.

use std::{
    collections::{BTreeMap, HashMap},
    process::Stdio,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use http::{HeaderName, HeaderValue};
use rmcp::{
    Peer, RoleClient, ServiceExt,
    model::{ClientCapabilities, ClientConfig, Implementation},
    service::{ClientInitializeError, RunningService},
    transport::{
        StreamableHttpClientTransport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use tokio::{io::AsyncReadExt, process::ChildStderr, time::timeout};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::program::fill;
use crate::{
    environment::Environment,
    network,
    sandbox::ProcessTree,
    spec::{McpServerSpec, McpTransport},
    tools::Toolbox,
};

/// Time enough for `npx` or `uvx` to download a server.
const MAX_START_TIME: Duration = Duration::from_secs(60);
const CLOSING_TIME: Duration = Duration::from_millis(500);
const KEPT_STDERR_BYTES: usize = 1000;

type Session = RunningService<RoleClient, ClientConfig>;

pub struct Connection {
    session: Session,
    program: Option<Program>,
}

struct Program {
    tree: ProcessTree,
    /// The end of its stderr, which must be read for as long as it runs.
    stderr: Arc<Mutex<Vec<u8>>>,
    reader: AbortOnDropHandle<()>,
}

impl Connection {
    /// An error completes the sentence "The server …".
    pub async fn open(name: &str, server: &McpServerSpec, toolbox: &Toolbox) -> Result<Self, String> {
        let setup = &toolbox.setup;
        if let Some(name) = server.variables.iter().find(|name| setup.environment.get(name).is_none()) {
            return Err(format!("needs {name}, which is not set. The user must set it, and resume the team"));
        }
        let limit = server.timeout.min(MAX_START_TIME);
        let late = |_| Err(format!("did not answer within {} s", limit.as_secs_f64()));
        match &server.transport {
            McpTransport::Http { url, headers } => {
                let session = timeout(limit, over_http(url, headers, &setup.environment)).await.unwrap_or_else(late)?;
                Ok(Self { session, program: None })
            }
            McpTransport::Stdio { command: program, .. } => {
                let command = toolbox.server_command(name, server).await;
                let mut command = command.map_err(|error| format!("can't start: {error}"))?;
                command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
                let mut tree =
                    ProcessTree::spawn(command).map_err(|error| format!("can't start: {program}: {error}"))?;
                let pipes = tree.child.stdout.take().zip(tree.child.stdin.take()).ok_or("has no stdio")?;
                let program = Program::watch(tree);
                let greet = async { client().serve(pipes).await.map_err(|error| format!("did not start ({error})")) };
                match timeout(limit, greet).await.unwrap_or_else(late) {
                    Ok(session) => Ok(Self { session, program: Some(program) }),
                    Err(why) => Err(why + &program.end().await),
                }
            }
        }
    }

    pub fn peer(&self) -> Peer<RoleClient> {
        self.session.peer().clone()
    }

    pub fn is_alive(&self) -> bool {
        !self.session.is_closed() && !self.session.is_transport_closed()
    }

    /// Returns the end of the server's stderr as a sentence to append, or nothing if it printed none.
    pub async fn close(mut self) -> String {
        self.session.close_with_timeout(CLOSING_TIME).await.ok();
        let Some(mut program) = self.program else { return String::new() };
        // Its stdin is closed now, which tells it to save its work and exit.
        timeout(CLOSING_TIME, program.tree.child.wait()).await.ok();
        program.end().await
    }
}

impl Program {
    fn watch(mut tree: ProcessTree) -> Self {
        let stderr = Arc::<Mutex<Vec<u8>>>::default();
        let reader = tokio::spawn(keep_end(tree.child.stderr.take(), stderr.clone()));
        Self { tree, stderr, reader: AbortOnDropHandle::new(reader) }
    }

    async fn end(self) -> String {
        self.tree.end().await;
        timeout(CLOSING_TIME, self.reader).await.ok();
        match String::from_utf8_lossy(&self.stderr.lock().unwrap_or_else(PoisonError::into_inner)).trim() {
            "" => String::new(),
            words => format!(". It printed: {words}"),
        }
    }
}

async fn keep_end(pipe: Option<ChildStderr>, kept: Arc<Mutex<Vec<u8>>>) {
    let (Some(mut pipe), mut chunk) = (pipe, [0; 4096]) else { return };
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        kept.extend_from_slice(&chunk[..length]);
        let excess = kept.len().saturating_sub(KEPT_STDERR_BYTES);
        kept.drain(..excess);
    }
}

fn client() -> ClientConfig {
    ClientConfig::new(
        ClientCapabilities::default(),
        Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")),
    )
}

async fn over_http(
    url: &Url,
    headers: &BTreeMap<String, String>,
    environment: &Environment,
) -> Result<Session, String> {
    let header = |(name, value): (&String, &String)| {
        let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(fill(value, environment).trim()).ok());
        pair.ok_or_else(|| format!("can't be sent the header {name}: its value must be one line of text"))
    };
    let headers: HashMap<_, _> = headers.iter().map(header).collect::<Result<_, _>>()?;
    let http = network::client(url, environment, |builder| builder).await;
    let http = http.map_err(|error| format!("can't be reached: {error}"))?;
    let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str()).custom_headers(headers);
    let session = client().serve(StreamableHttpClientTransport::with_client(http, settings)).await;
    session.map_err(|error| match error.is_authorization_required() {
        true => "wants a login. Give it a token in `headers`".into(),
        false => format!("did not answer as an MCP server at {url} ({})", cause_of(&error)),
    })
}

/// The library's own error messages name its internal types and leave out the cause.
fn cause_of(error: &ClientInitializeError) -> String {
    let ClientInitializeError::TransportError { error, .. } = error else { return network::root_cause(error) };
    match error.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => network::root_cause(error),
        _ => network::root_cause(error),
    }
}
