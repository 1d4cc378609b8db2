//! The five tools. Each answers with the team object, or with an error that a model can act on.

use std::{collections::HashSet, time::Duration};

use rmcp::{
    ServerHandler,
    handler::server::{router::tool::ToolRouter, wrapper::Parameters},
    model::{CallToolResult, Implementation, ServerCapabilities, ServerConfig},
    tool, tool_handler, tool_router,
};
use serde::Serialize;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{Bounds, arguments};
use crate::{
    client::Client,
    protocol::{self, Command, NewTeam, Status, TeamView, Until},
};

/// Under the minute after which many clients give up on a call.
const DEFAULT_WAIT: Duration = Duration::from_secs(50);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

type Answer = Result<CallToolResult, String>;

pub struct Server {
    client: Client,
    bounds: Bounds,
    /// A team that someone else made may have tools beyond the bounds, and a message would command them.
    made_here: Mutex<HashSet<Uuid>>,
    tool_router: ToolRouter<Self>,
}

#[tool_router]
impl Server {
    pub fn new(client: Client, bounds: Bounds) -> Self {
        let mut tool_router = Self::tool_router();
        // Not every client shows its model the server's instructions.
        if let Some(description) = tool_router.map.get_mut("team_create").and_then(|it| it.attr.description.as_mut()) {
            let limits =
                format!(" Members work in {}; their tools may be: {}.", bounds.workspace().display(), bounds.tools());
            description.to_mut().push_str(&limits);
        }
        Self { client, bounds, made_here: Mutex::default(), tool_router }
    }

    #[tool(description = "Start a team of agents that work in parallel on a task, and return at once. \
        Its model calls are paid for by the user. Then call team_wait for the result.")]
    async fn team_create(&self, Parameters(team): Parameters<arguments::Create>) -> Answer {
        let launch = self.bounds.prepare(team).await?;
        let new_team = NewTeam {
            spec: launch.spec,
            model_settings: launch.model_settings,
            by_run: false,
            key: None,
            worktree: None,
        };
        let created = self.client.create(new_team).await.map_err(message)?;
        self.made_here.lock().await.insert(created.team.team_id);
        answer(&created.team, [launch.model_note].into_iter().chain(launch.warnings.sentences()).chain(created.notes))
    }

    #[tool(
        description = "A team's status, spend and result, and each member's activity and last output.",
        annotations(read_only_hint = true)
    )]
    async fn team_status(&self, Parameters(asked): Parameters<arguments::Status>) -> Answer {
        answer(&self.find(&asked.team_id).await?, [])
    }

    #[tool(description = "Send a message to a member of a running team, and return at once. \
        After team_wait, its answer is that member's last_output.")]
    async fn team_message(&self, Parameters(asked): Parameters<arguments::Message>) -> Answer {
        let team = self.find(&asked.team_id).await?;
        if !self.made_here.lock().await.contains(&team.team_id) {
            return Err(format!(
                "this server didn't start that team, so it can't instruct it; the user can, with \
                 `triggerfish-team message {} TEXT`",
                team.team_id
            ));
        }
        self.command(&team, Command::Message { role: asked.role, text: asked.message }).await
    }

    #[tool(description = "End a team now. Work in progress is dropped.", annotations(destructive_hint = true))]
    async fn team_disband(&self, Parameters(asked): Parameters<arguments::Disband>) -> Answer {
        self.command(&self.find(&asked.team_id).await?, Command::Disband { reason: asked.reason }).await
    }

    #[tool(
        description = "Wait until a team has ended or paused, or nobody in it is working, or the timeout passes. \
            The team goes on after a timeout: call again.",
        annotations(read_only_hint = true)
    )]
    async fn team_wait(&self, Parameters(asked): Parameters<arguments::Wait>, cancelled: CancellationToken) -> Answer {
        let patience = asked.timeout_seconds.map_or(Ok(DEFAULT_WAIT), Duration::try_from_secs_f64);
        let patience =
            patience.ok().filter(|time| *time <= LONGEST_WAIT).ok_or("timeout_seconds must be from 0 to 3600")?;
        let id = self.find(&asked.team_id).await?.team_id.to_string();
        match cancelled.run_until_cancelled(tokio::time::timeout(patience, self.client.reach(&id, Until::Idle))).await {
            Some(Ok(team)) => team.map_err(message).and_then(|team| answer(&team, next_step(&team, false))),
            Some(Err(_)) => self.find(&id).await.and_then(|team| answer(&team, next_step(&team, true))),
            None => Err("the wait was cancelled".into()),
        }
    }

    async fn find(&self, team: &str) -> Result<TeamView, String> {
        let found = self.client.status(team.trim()).await.map_err(message)?;
        if !found.workspace.starts_with(self.bounds.workspace()) {
            return Err("that team works outside this server's workspace".into());
        }
        Ok(found)
    }

    async fn command(&self, team: &TeamView, command: Command) -> Answer {
        answer(&self.client.command(&team.team_id.to_string(), command).await.map_err(message)?.team, [])
    }
}

#[tool_handler(router = self.tool_router)]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "Runs teams of agents, for work that splits into parts or gains from a second opinion. \
                 Call team_create, then team_wait until the team has ended. Only `completed` is success.",
            )
    }
}

/// Why a wait ended without a result, and what to do about it.
fn next_step(team: &TeamView, timed_out: bool) -> Option<String> {
    match team.status {
        Status::Running if timed_out => Some("The team is still working. Call team_wait again.".into()),
        Status::Running => Some("Nobody is working: the team waits for your team_message or team_disband.".into()),
        Status::Paused => Some(format!(
            "See `reason`. Call team_disband, or ask the user to run `triggerfish-team resume {}`.",
            team.team_id
        )),
        Status::Completed | Status::Disbanded | Status::TimedOut => None,
    }
}

fn answer(team: &TeamView, notes: impl IntoIterator<Item = String>) -> Answer {
    #[derive(Serialize)]
    struct Noted<'a> {
        #[serde(flatten)]
        team: &'a TeamView,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        notes: Vec<String>,
    }
    let noted = serde_json::to_value(Noted { team, notes: notes.into_iter().collect() });
    noted.map(CallToolResult::structured).map_err(|error| error.to_string())
}

fn message(error: protocol::Error) -> String {
    error.message
}
