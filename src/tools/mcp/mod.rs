//! MCP servers as tools. Each is a source and a destination at its level, and is started again if it has gone.

mod connection;

use std::collections::BTreeMap;

use rmcp::{
    Peer, RoleClient, ServiceError,
    model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents, Tool},
};
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};

use self::connection::Connection;
use super::{
    Setup, Survey,
    arguments::Arguments,
    files::PAGE_BYTES,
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
    connection: Mutex<Option<Connection>>,
}

impl Servers {
    pub fn new(setup: &Setup) -> Self {
        let server = |(name, spec): (&String, &McpServerSpec)| {
            (name.clone(), Server { name: name.clone(), spec: spec.clone(), connection: Mutex::default() })
        };
        Self(setup.spec.mcp_servers.iter().map(server).collect())
    }

    pub async fn survey(&self, setup: &Setup) -> std::result::Result<Survey, String> {
        let lists = futures::future::join_all(self.0.values().map(|server| server.tools(setup))).await;
        let mut survey = Survey::default();
        for (server, tools) in self.0.values().zip(lists) {
            let tools = tools.map_err(|why| server.scrub(format!("the MCP server {} {why}", server.name), setup))?;
            let offered = survey.mcp_tools.entry(server.name.clone()).or_default();
            for tool in tools {
                let definition = definition(&server.name, &tool);
                if survey.mcp_names.insert(definition.name.clone(), (server.name.clone(), tool.name.into())).is_none() {
                    offered.push(definition);
                }
            }
        }
        Ok(survey)
    }

    pub async fn call(
        &self,
        offered: &str,
        arguments: Arguments,
        subject: &mut Subject,
        survey: &Survey,
        setup: &Setup,
    ) -> Result<String> {
        let found = survey.mcp_names.get(offered).and_then(|(server, tool)| Some((self.0.get(server)?, tool)));
        let (server, tool) = found.ok_or_else(|| Problem::Failed(format!("There is no tool named {offered}.")))?;
        let allowed = subject.may_write(server.spec.level).and_then(|()| subject.raise(server.spec.level));
        allowed.map_err(|refusal| Problem::unreadable(&server.name, refusal))?;
        let result = server.call(tool, arguments, setup).await;
        let result =
            result.map_err(|why| Problem::Failed(server.scrub(format!("The server {} {why}.", server.name), setup)))?;
        let failed = result.is_error == Some(true);
        let text = server.scrub(text_of(result), setup);
        if failed { Err(Problem::Failed(text)) } else { Ok(text) }
    }

    pub async fn shut_down(&self) {
        futures::future::join_all(self.0.values().map(|server| server.close(|_| true))).await;
    }
}

impl Server {
    async fn peer(&self, setup: &Setup) -> std::result::Result<Peer<RoleClient>, String> {
        self.close(|connection| !connection.is_alive()).await;
        let mut slot = self.connection.lock().await;
        match &*slot {
            Some(connection) => Ok(connection.peer()),
            None => Ok(slot.insert(Connection::open(&self.spec, setup).await?).peer()),
        }
    }

    async fn close(&self, condition: fn(&mut Connection) -> bool) -> String {
        match self.connection.lock().await.take_if(condition) {
            Some(connection) => connection.close().await,
            None => String::new(),
        }
    }

    async fn tools(&self, setup: &Setup) -> std::result::Result<Vec<Tool>, String> {
        let peer = self.peer(setup).await?;
        Ok(self.answer(peer.list_all_tools_with_max_pages(MAX_PAGES)).await?.items)
    }

    /// Never tried twice, since the first try may have done its work.
    async fn call(
        &self,
        tool: &str,
        arguments: Arguments,
        setup: &Setup,
    ) -> std::result::Result<CallToolResult, String> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments.0);
        self.answer(self.peer(setup).await?.call_tool(request)).await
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
