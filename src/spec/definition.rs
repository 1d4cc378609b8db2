//! A checked team definition, with every default filled in. It crosses the socket and is stored with its team.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use icu_normalizer::ComposingNormalizerBorrowed;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::classification::{LabelRules, Labelled, Level};

/// The most bytes in a spec or a message.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
/// The most bytes in all of a team's inputs.
pub const MAX_INPUT_BYTES: usize = 16 << 20;
pub const MAX_MEMBERS: usize = 256;

/// A `--key` is a hash of this as JSON. So a field that is added here, or to a type in here, is left out of the JSON
/// while it has its default, and stored keys go on matching.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TeamSpec {
    pub name: String,
    pub task: String,
    /// In the spec's order. Exactly one is the lead, and no two roles are the same under [`fold_role`].
    pub members: Vec<MemberSpec>,
    /// Every model that a member names, by `PROVIDER/MODEL`.
    pub models: BTreeMap<String, ModelSpec>,
    pub timing: Timing,
    pub ceiling: Level,
    pub interactive: bool,
    /// `keep_conversations = false`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub drops_conversations: bool,
    pub budget: Budget,
    /// Absolute, with links resolved.
    pub workspace: PathBuf,
    /// The files that this definition was read from, absolute and with links resolved. No member may write them.
    pub sources: Vec<PathBuf>,
    pub instructions: Vec<Instructions>,
    /// What `--input` handed over, by name.
    pub inputs: BTreeMap<String, Labelled<Arc<str>>>,
    /// The inputs that were read from the workspace, and their paths in it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub input_files: BTreeMap<String, PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<SetupCommand>,
    pub verify: Option<Verify>,
    /// A valid JSON Schema.
    pub result_schema: Option<serde_json::Value>,
    pub labels: LabelRules,
    /// Only those that a member uses.
    pub mcp_servers: BTreeMap<String, McpServerSpec>,
    pub sandbox: SandboxSpec,
}

impl TeamSpec {
    /// Checks what the daemon relies on, in a spec that came over its socket rather than from the parser.
    pub fn check_shape(&self) -> Result<(), &'static str> {
        let Timing { idle_timeout, max_lifetime, grace } = self.timing;
        let mut durations = ([idle_timeout, max_lifetime, grace].into_iter())
            .chain(self.models.values().map(|model| model.provider.silence_timeout))
            .chain(self.mcp_servers.values().map(|server| server.timeout))
            .chain(self.setup.iter().map(|setup| setup.timeout))
            .chain(self.verify.iter().map(|verify| verify.timeout));
        let is_sane = |duration: Duration| !duration.is_zero() && duration.as_secs() <= u64::from(u32::MAX);
        let is_whole = self.members.len() <= MAX_MEMBERS
            && self.members.iter().filter(|member| member.is_lead).count() == 1
            && self.members.iter().all(|member| self.models.contains_key(&member.model))
            && durations.all(is_sane);
        if is_whole { Ok(()) } else { Err("the spec has not been checked") }
    }

    pub fn runs_commands(&self) -> bool {
        let has_shell = |member: &MemberSpec| member.tools.contains(&ToolGroup::Shell);
        self.setup.is_some() || self.verify.is_some() || self.members.iter().any(has_shell)
    }

    /// Whether anything that the team starts can change the workspace: a member, a command or a server.
    pub fn can_change_files(&self) -> bool {
        let workspace = std::slice::from_ref(&self.workspace);
        self.setup.is_some()
            || self.verify.is_some()
            || self.members.iter().any(MemberSpec::can_change_files)
            || self.mcp_servers.values().any(|server| server.transport.names_any(workspace, &self.workspace))
    }

    /// Makes a copy of the workspace the team's own. The definition's files are guarded there too.
    pub fn move_to(&mut self, copy: &Path) {
        let inside = self.sources.iter().filter_map(|source| source.strip_prefix(&self.workspace).ok());
        let copied: Vec<_> = inside.map(|source| copy.join(source)).collect();
        self.sources.extend(copied);
        self.workspace = copy.into();
    }

    /// The variables that the team reads: keys, and what the spec passes to commands and MCP servers.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        let keys = self.models.values().filter_map(|model| model.provider.api_key_env.as_deref());
        let passed = self.mcp_servers.values().flat_map(|server| &server.variables).chain(&self.sandbox.env);
        keys.chain(passed.map(String::as_str))
    }
}

/// A name as it would be typed, whatever spaces and form of accents it was saved with.
pub fn plain_name(name: &str) -> String {
    ComposingNormalizerBorrowed::new_nfc().normalize(&name.split_whitespace().collect::<Vec<_>>().join(" ")).into()
}

/// The form in which roles are compared: letter case doesn't count either.
pub fn fold_role(role: &str) -> String {
    plain_name(&role.to_uppercase().to_lowercase())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemberSpec {
    /// One line, and never `creator` or `system`, which name the other senders of messages.
    pub role: String,
    pub description: String,
    pub is_lead: bool,
    /// A key of [`TeamSpec::models`].
    pub model: String,
    /// The lowest of the member's, the team's and the provider's.
    pub ceiling: Level,
    /// Not blank. The lead starts on the team's task if it has none.
    pub initial_task: Option<String>,
    pub tools: Vec<ToolGroup>,
    /// Gitignore-style patterns for the files that it may change; `None` is all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub writes: Option<Vec<String>>,
}

impl MemberSpec {
    pub fn has_tools_that_write(&self) -> bool {
        self.tools.iter().any(|group| matches!(group, ToolGroup::Write | ToolGroup::Shell))
    }

    pub fn can_change_files(&self) -> bool {
        self.has_tools_that_write() && self.writes.as_ref().is_none_or(|patterns| !patterns.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolGroup {
    Read,
    Write,
    Shell,
    Web,
    Subagent,
    /// A key of [`TeamSpec::mcp_servers`].
    Mcp(String),
}

impl ToolGroup {
    /// As a spec names it.
    pub fn name(&self) -> &str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Shell => "shell",
            Self::Web => "web",
            Self::Subagent => "subagent",
            Self::Mcp(server) => server,
        }
    }
}

/// Each is positive, and small enough to be doubled or added to a clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub idle_timeout: Duration,
    pub max_lifetime: Duration,
    pub grace: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { idle_timeout: seconds(300), max_lifetime: seconds(3600), grace: seconds(60) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub max_model_calls: u64,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: f64,
    /// The user set `max_cost_usd`, so every model must have a price.
    pub needs_prices: bool,
}

impl Default for Budget {
    fn default() -> Self {
        Self { max_model_calls: 500, max_tokens: None, max_cost_usd: 10.0, needs_prices: false }
    }
}

/// A `PUBLIC` file whose text joins every prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Instructions {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verify {
    pub command: String,
    pub timeout: Duration,
    /// Never below the workspace's default.
    pub level: Level,
    /// The spec names `level`. If not, it rises to the highest level among the files that the team has changed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_level_fixed: bool,
    /// Gitignore-style patterns for the files that say what passing means; `None` is the usual ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<String>>,
}

/// Prepares a fresh tree, before the first model call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SetupCommand {
    pub command: String,
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ModelSpec {
    pub provider: ProviderSpec,
    /// The provider's name for the model.
    pub name: String,
    pub context_window: Option<u64>,
    pub price: Option<Price>,
    /// Merged into each request's body.
    pub params: serde_json::Map<String, serde_json::Value>,
    /// Unset, it is on for an Ollama model without tool support.
    pub guided: Option<bool>,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: f64,
    pub cached: f64,
    pub output: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProviderSpec {
    pub name: String,
    pub api: Api,
    /// `http` or `https`, with no password in it.
    pub base_url: Url,
    pub api_key_env: Option<String>,
    /// At least 1.
    pub max_concurrency: u32,
    pub max_retries: u32,
    pub silence_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Gemini,
    Ollama,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct McpServerSpec {
    pub transport: McpTransport,
    pub level: Level,
    /// The longest that one tool call may take.
    pub timeout: Duration,
    /// Every `NAME` that stands as `${NAME}` in `args`, `env` or `headers`. It is filled in only when the server is
    /// reached, so that its value is never stored.
    pub variables: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpTransport {
    Stdio {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        /// Absolute.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cwd: Option<PathBuf>,
    },
    Http {
        url: Url,
        headers: BTreeMap<String, String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SandboxSpec {
    /// Absolute.
    pub read_paths: Vec<PathBuf>,
    /// Absolute. For `PUBLIC` commands only.
    pub write_paths: Vec<PathBuf>,
    /// For `PUBLIC` commands only.
    pub network: bool,
    /// Variables to pass in.
    pub env: Vec<String>,
    pub mode: SandboxMode,
    #[serde(default, skip_serializing_if = "CommandLimits::is_default")]
    pub limits: CommandLimits,
}

/// What one command may use. `None` leaves it to the size of the machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CommandLimits {
    pub memory_mib: Option<u64>,
    pub processes: Option<u64>,
    pub scratch_mib: Option<u64>,
}

impl CommandLimits {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SandboxMode {
    #[default]
    Os,
    /// The machine is itself the sandbox.
    None,
}
