//! MCP servers as tools. A call counts as both a write and a read at the server's level. A server that has exited is
//! started again.

mod connection;
mod program;

use std::{collections::BTreeMap, sync::Arc};

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents, Tool},
};
use serde_json::Value;
use tokio::{
    sync::{Mutex, RwLock},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use self::connection::Connection;
use super::{
    McpCatalogue, Setup, Toolbox,
    arguments::Arguments,
    files::PAGE_BYTES,
    level_lock::{LevelLock, Pass},
    problem::{Problem, Result},
    workspace::version,
};
use crate::{classification::Subject, conversation::ToolDef, spec::McpServerSpec};

const MAX_PAGES: usize = 100;
/// The longest tool name that every provider takes.
const MAX_NAME_BYTES: usize = 64;
/// A shorter value is a setting such as `1`, and would match all over.
const MIN_SECRET_BYTES: usize = 8;

pub struct Servers(BTreeMap<String, Server>);

struct Server {
    name: String,
    spec: McpServerSpec,
    connection: Arc<Mutex<Option<Connection>>>,
    /// Shared by the calls in flight.
    in_use: Arc<RwLock<()>>,
    /// For a server in the sandbox: the task that ends it when work at another level needs the workspace.
    warden: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Servers {
    pub fn new(setup: &Setup) -> Self {
        let server = |(name, spec): (&String, &McpServerSpec)| {
            (
                name.clone(),
                Server {
                    name: name.clone(),
                    spec: spec.clone(),
                    connection: Arc::default(),
                    in_use: Arc::default(),
                    warden: Mutex::default(),
                },
            )
        };
        Self(setup.spec.mcp_servers.iter().map(server).collect())
    }

    pub async fn catalogue(&self, toolbox: &Toolbox) -> std::result::Result<McpCatalogue, String> {
        let setup = &toolbox.setup;
        let lists = futures::future::join_all(self.0.values().map(|server| server.tools(toolbox))).await;
        let mut catalogue = McpCatalogue::default();
        for (server, tools) in self.0.values().zip(lists) {
            let tools = tools.map_err(|why| server.scrub(format!("the MCP server {} {why}", server.name), setup))?;
            let offered = catalogue.mcp_tools.entry(server.name.clone()).or_default();
            for tool in tools {
                let definition = definition(&server.name, &tool);
                if catalogue
                    .mcp_names
                    .insert(definition.name.clone(), (server.name.clone(), tool.name.into()))
                    .is_none()
                {
                    offered.push(definition);
                }
            }
        }
        Ok(catalogue)
    }

    pub async fn shut_down(&self) {
        let end = async |server: &Server| {
            server.close(|_| true).await;
            server.warden.lock().await.take();
        };
        futures::future::join_all(self.0.values().map(end)).await;
    }
}

impl Toolbox {
    pub(super) async fn call_server(
        &self,
        offered: &str,
        arguments: Arguments,
        subject: &mut Subject,
        catalogue: &McpCatalogue,
    ) -> Result<String> {
        let found =
            catalogue.mcp_names.get(offered).and_then(|(server, tool)| Some((self.servers.0.get(server)?, tool)));
        let (server, tool) = found.ok_or_else(|| Problem::Failed(format!("There is no tool named {offered}.")))?;
        let allowed = subject.may_write(server.spec.level).and_then(|()| subject.raise(server.spec.level));
        allowed.map_err(|refusal| Problem::unreadable(&server.name, refusal))?;
        let (call, setup) = (server.call(tool, arguments, self), &self.setup);
        let result = if setup.shares_files_with(&server.spec) { self.as_tool(call).await?.0 } else { call.await };
        let result =
            result.map_err(|why| Problem::Failed(server.scrub(format!("The server {} {why}.", server.name), setup)))?;
        let failed = result.is_error == Some(true);
        let text = server.scrub(text_of(result), setup);
        if failed { Err(Problem::Failed(text)) } else { Ok(text) }
    }
}

impl Server {
    /// Also returns a guard. The server is not stopped while that is held.
    async fn peer(&self, toolbox: &Toolbox) -> std::result::Result<(Peer<RoleClient>, impl Sized), String> {
        let lock = toolbox.setup.confines(&self.spec).then(|| LevelLock::of(&toolbox.setup.spec.workspace));
        let pass = match &lock {
            Some(lock) => Some(lock.enter(self.spec.level).await),
            None => None,
        };
        let in_use = self.in_use.read().await;
        self.close(|connection| !connection.is_alive()).await;
        let mut slot = self.connection.lock().await;
        if let Some(connection) = &*slot {
            return Ok((connection.peer(), in_use));
        }
        let peer = slot.insert(Connection::open(&self.name, &self.spec, toolbox).await?).peer();
        *self.warden.lock().await = lock.zip(pass).map(|(lock, pass)| self.end_when_in_the_way(lock, pass));
        Ok((peer, in_use))
    }

    /// Stops the server when work at another level needs the workspace, since its sandbox would not hide files created
    /// later. The next call starts it again.
    fn end_when_in_the_way(&self, lock: Arc<LevelLock>, pass: Pass) -> AbortOnDropHandle<()> {
        let (connection, in_use) = (Arc::clone(&self.connection), Arc::clone(&self.in_use));
        AbortOnDropHandle::new(tokio::spawn(async move {
            lock.until_wanted().await;
            let _alone = in_use.write().await;
            if let Some(connection) = connection.lock().await.take() {
                connection.close().await;
            }
            drop(pass);
        }))
    }

    async fn close(&self, condition: fn(&mut Connection) -> bool) -> String {
        match self.connection.lock().await.take_if(condition) {
            Some(connection) => connection.close().await,
            None => String::new(),
        }
    }

    async fn tools(&self, toolbox: &Toolbox) -> std::result::Result<Vec<Tool>, String> {
        let (peer, _in_use) = self.peer(toolbox).await?;
        Ok(self.answer(peer.list_all_tools_with_max_pages(MAX_PAGES)).await?.items)
    }

    /// Never tried twice, since the first try may have done its work.
    async fn call(
        &self,
        tool: &str,
        arguments: Arguments,
        toolbox: &Toolbox,
    ) -> std::result::Result<CallToolResult, String> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.0);
        let (peer, _in_use) = self.peer(toolbox).await?;
        self.answer(peer.call_tool(request)).await
    }

    async fn answer<T>(
        &self,
        request: impl Future<Output = std::result::Result<T, ServiceError>>,
    ) -> std::result::Result<T, String> {
        match timeout(self.spec.timeout, request).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(ServiceError::McpError(error))) => Err(format!("answered with an error: {}", error.message)),
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                let last_words = self.close(|_| true).await;
                Err(format!("was lost before it answered, so the call may or may not have had its effect{last_words}"))
            }
            Ok(Err(error)) => Err(format!("gave a bad answer: {error}")),
            Err(_) => Err(format!(
                "did not answer within {} s (its timeout_seconds), so the call may or may not have had its effect",
                self.spec.timeout.as_secs_f64()
            )),
        }
    }

    /// Takes out the secrets that the server was given, and cuts what is too long.
    fn scrub(&self, mut text: String, setup: &Setup) -> String {
        let ordinary = setup.environment.ordinary();
        for name in self.spec.variables.iter().filter(|name| ordinary.get(name).is_none()) {
            let value = setup.environment.get(name).map(str::trim);
            if let Some(value) = value.filter(|value| value.len() >= MIN_SECRET_BYTES && !value.starts_with('/')) {
                text = text.replace(value, &format!("${{{name}}}"));
            }
        }
        if text.len() > PAGE_BYTES {
            let left_out = text.split_off(text.floor_char_boundary(PAGE_BYTES)).len();
            text += &format!("\n[{left_out} more bytes were left out. Ask for less at a time.]");
        }
        text
    }
}

fn definition(server: &str, tool: &Tool) -> ToolDef {
    let wanted = format!("{server}__{}", tool.name);
    let mut name = wanted.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if name != wanted || name.len() > MAX_NAME_BYTES {
        name.truncate(MAX_NAME_BYTES - 7);
        name = format!("{name}_{}", &version(wanted.as_bytes())[..6]);
    }
    let mut schema = (*tool.input_schema).clone();
    schema.shift_remove("$schema");
    schema.entry("type").or_insert("object".into());
    schema.entry("properties").or_insert(Value::Object(Default::default()));
    ToolDef::new(name, tool.description.as_deref().or(tool.title.as_deref()).unwrap_or(&tool.name), &schema.into())
}

fn text_of(result: CallToolResult) -> String {
    let part = |block| match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::ResourceLink(link) => format!("[Link: {}]", link.uri),
        ContentBlock::Resource(block) => match block.resource {
            ResourceContents::TextResourceContents { text, .. } => text,
            _ => "[A binary file, which can't be shown.]".into(),
        },
        _ => "[An image or a sound, which can't be shown.]".into(),
    };
    match result.content.into_iter().map(part).collect::<Vec<_>>().join("\n") {
        text if !text.trim().is_empty() => text,
        _ => result.structured_content.map_or("[No output.]".into(), |value| value.to_string()),
    }
}
