//! Every key of a spec and of `config.toml`. The parser and the JSON Schema both follow these tables.

use super::MAX_MEMBERS;

/// About 31 years: far from overflowing a clock, even when doubled.
pub(super) const MAX_SECONDS: f64 = 1e9;
pub(super) const MAX_PATTERNS: usize = 1000;
/// For lists that have no limit of their own.
pub(super) const MAX_ITEMS: usize = 1000;

/// What a value must be.
pub(super) enum Shape {
    /// Not blank; spaces around it are dropped.
    Text,
    /// [`Shape::Text`] on one line, of at most so many characters.
    Line(usize),
    /// Any string, as it is.
    Verbatim,
    /// One of these, in any letter case.
    Word(&'static [&'static str]),
    Level,
    /// The name of an environment variable.
    Variable,
    /// The name of a variable that holds a key. It must be in capitals, which tells it from a pasted key.
    KeyVariable,
    Url,
    Flag,
    Seconds,
    /// A whole number from the first to the second.
    Count(u64, u64),
    Dollars {
        may_be_zero: bool,
    },
    /// At most so many.
    List(&'static Shape, usize),
    Table(&'static [Key]),
    /// A table whose keys the user chooses.
    Named(&'static Shape),
    /// A table with anything in it that JSON can hold.
    Json,
    /// [`Shape::Text`], or this kind of table.
    TextOr(&'static Shape),
}

pub(super) struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    pub about: &'static str,
}

const fn optional(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, required: false, about }
}

const fn required(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, required: true, about }
}

const POSITIVE: Shape = Shape::Count(1, i64::MAX as u64);
const LIMIT: Shape = Shape::Count(1, u32::MAX as u64);
const PATH: Shape = Shape::Line(4096);
const PATHS: Shape = Shape::List(&PATH, MAX_ITEMS);
const PATTERNS: Shape = Shape::List(&Shape::Line(1024), MAX_PATTERNS);
const MODEL_NAME: Shape = Shape::Line(256);
const PRICE_PART: Shape = Shape::Dollars { may_be_zero: true };

pub(super) const APIS: &[&str] = &["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"];

const TEAM_MODEL: Key = optional("model", MODEL_NAME, "PROVIDER/MODEL, for the members that name none.");
const PROVIDERS: Key = optional("providers", Shape::Named(&Shape::Table(PROVIDER)), "Where models are, by name.");
const MODELS: Key = optional("models", Shape::Named(&Shape::Table(MODEL)), "Settings of models, by PROVIDER/MODEL.");
const SERVERS: Key =
    optional("mcp_servers", Shape::Named(&Shape::Table(SERVER)), "MCP servers, by the name that `tools` uses.");

const KEEP: Key =
    optional("keep_conversations", Shape::Flag, "Whether an ended team keeps them, for `logs --full` and `continue`.");

pub(super) const CONFIG: &[Key] = &[TEAM_MODEL, KEEP, PROVIDERS, MODELS, SERVERS];

pub(super) const SPEC: &[Key] = &[
    required("name", Shape::Line(128), "What commands call the team."),
    required("task", Shape::Text, "What the team is to do."),
    TEAM_MODEL,
    optional("idle_timeout_seconds", Shape::Seconds, "An idle member is nudged after this, and retired after twice."),
    optional("max_lifetime_seconds", Shape::Seconds, "How long the team may run."),
    optional("grace_seconds", Shape::Seconds, "The lead's time to finish once the lifetime is reached."),
    optional("classification_ceiling", Shape::Level, "The most that any member may read."),
    optional("interactive", Shape::Flag, "A team to talk with: it waits for you, and ends when you ask."),
    KEEP,
    optional("workspace", PATH, "The folder that members work in, relative to the spec."),
    optional("instructions", PATHS, "PUBLIC files that join every prompt, relative to the workspace."),
    optional("setup", Shape::TextOr(&Shape::Table(SETUP)), "A command that prepares the files, with the network."),
    optional("verify", Shape::TextOr(&Shape::Table(VERIFY)), "A command that must pass before the team completes."),
    optional("result_schema", Shape::TextOr(&Shape::Json), "A JSON Schema for the result, or the file that has it."),
    required("members", Shape::List(&Shape::Table(MEMBER), MAX_MEMBERS), "One [[members]] table for each agent."),
    optional("budget", Shape::Table(BUDGET), "The team pauses before it would pass one of these."),
    optional("classification", Shape::Table(CLASSIFICATION), "The levels of paths; the highest match wins."),
    PROVIDERS,
    MODELS,
    SERVERS,
    optional("sandbox", Shape::Table(SANDBOX), "What commands may reach, for the `shell` tools and `verify`."),
];

const MEMBER: &[Key] = &[
    required("role", Shape::Line(64), "What teammates call the member."),
    required("description", Shape::Text, "What the member does; it goes into the prompts."),
    optional("is_lead", Shape::Flag, "Exactly one member leads."),
    optional("model", MODEL_NAME, "PROVIDER/MODEL, in place of the team's."),
    optional("classification_ceiling", Shape::Level, "The most that it may read; never above the team's."),
    optional("initial_task", Shape::Text, "What it starts on, without being asked."),
    optional("tools", Shape::List(&Shape::Line(64), MAX_ITEMS), "read, write, shell, web, subagent, and MCP servers."),
    optional("writes", PATTERNS, "Gitignore-style patterns for the files that it may change; [] is read-only."),
];

const SETUP: &[Key] = &[
    required("command", Shape::Text, "A shell command, run once before the first model call."),
    optional("timeout_seconds", Shape::Seconds, "It fails if it takes longer."),
];

const VERIFY: &[Key] = &[
    required("command", Shape::Text, "A shell command, run in the workspace."),
    optional("timeout_seconds", Shape::Seconds, "It fails if it takes longer."),
    optional("classification", Shape::Level, "The level that it runs at, and that its output has."),
    optional("checks", PATTERNS, "Gitignore-style patterns for the files that say what passing means."),
];

const BUDGET: &[Key] = &[
    optional("max_model_calls", POSITIVE, "Calls by the whole team."),
    optional("max_tokens", POSITIVE, "Input and output tokens together."),
    optional("max_cost_usd", Shape::Dollars { may_be_zero: false }, "If set, every model needs a known price."),
];

const CLASSIFICATION: &[Key] = &[
    optional("default", Shape::Level, "The level of paths that no pattern matches."),
    optional("PUBLIC", PATTERNS, "Gitignore-style patterns."),
    optional("INTERNAL", PATTERNS, "Gitignore-style patterns."),
    optional("CONFIDENTIAL", PATTERNS, "Gitignore-style patterns."),
    optional("RESTRICTED", PATTERNS, "Gitignore-style patterns."),
];

const PROVIDER: &[Key] = &[
    optional("api", Shape::Word(APIS), "The wire format. Required unless the provider is built in."),
    optional("base_url", Shape::Url, "Required unless the provider is built in."),
    optional("api_key_env", Shape::KeyVariable, "The name of the variable that holds the key."),
    optional("classification_ceiling", Shape::Level, "The most that this provider may be sent."),
    optional("max_concurrency", Shape::Count(1, 1_000_000), "The most calls in flight."),
    optional("max_retries", Shape::Count(0, 1_000_000), "Further attempts after a passing error."),
    optional("silence_timeout_seconds", Shape::Seconds, "No content for this long fails the attempt."),
];

const MODEL: &[Key] = &[
    optional("context_window", Shape::Count(1, u32::MAX as u64), "In tokens."),
    optional("usd_per_million_tokens", Shape::Table(PRICE), "The model's price."),
    optional("params", Shape::Json, "Merged into each request."),
    optional("guided", Shape::Flag, "One action a step, for models too small for tool calls."),
];

const PRICE: &[Key] = &[
    required("input", PRICE_PART, "US dollars for a million input tokens."),
    optional("cached", PRICE_PART, "US dollars for a million input tokens read from a cache."),
    required("output", PRICE_PART, "US dollars for a million output tokens."),
];

const SERVER: &[Key] = &[
    optional("command", PATH, "The program of a server on stdio."),
    optional("args", Shape::List(&Shape::Verbatim, MAX_ITEMS), "Its arguments; ${NAME} is your variable NAME."),
    optional("env", Shape::Named(&Shape::Verbatim), "Its variables; ${NAME} is your variable NAME."),
    optional("cwd", PATH, "The folder that it starts in, relative to this file."),
    optional("url", Shape::Url, "The address of a server on streamable HTTP."),
    optional("headers", Shape::Named(&Shape::Line(8192)), "Sent with each request; ${NAME} is your variable NAME."),
    optional("classification", Shape::Level, "The level of what it returns, and the most that it may be sent."),
    optional("timeout_seconds", Shape::Seconds, "The longest that one tool call may take."),
];

const SANDBOX: &[Key] = &[
    optional("read_paths", PATHS, "Readable, beyond the system and the usual toolchains."),
    optional("write_paths", PATHS, "Writable by PUBLIC commands."),
    optional("network", Shape::Flag, "Whether PUBLIC commands may use the network."),
    optional("env", Shape::List(&Shape::Variable, MAX_ITEMS), "The names of variables to pass in."),
    optional("mode", Shape::Word(&["os", "none"]), "\"none\" is for a machine that is itself the sandbox."),
    optional("max_memory_mib", LIMIT, "A command is ended if its processes together use more memory."),
    optional("max_processes", LIMIT, "A command is ended if it has more processes at once."),
    optional("max_scratch_mib", LIMIT, "A command is ended if it fills more disk space."),
];
