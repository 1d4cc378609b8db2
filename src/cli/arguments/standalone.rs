//! The commands that work on no team: `init`, `doctor`, `mcp` and `schema`.

use std::path::PathBuf;

use clap::{Args, ValueEnum, ValueHint};

use super::Json;

#[derive(Args)]
#[command(after_help = "Examples:
  triggerfish-team init
  triggerfish-team init code --task 'Add a --verbose flag'")]
pub struct InitArgs {
    /// The kind of team
    #[arg(default_value = "research")]
    pub template: Template,
    /// The team's task, in place of the template's
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub task: Option<String>,
    /// Where to write the spec, or - for stdout
    #[arg(short, long, value_name = "FILE", default_value = "team.toml", value_hint = ValueHint::FilePath)]
    pub output: PathBuf,
    /// Replace the file if it exists
    #[arg(long)]
    pub force: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Template {
    /// Research a question in this folder, and write a checked answer
    Research,
    /// An architect, a coder and a reviewer change code until its tests pass
    Code,
    /// Review a diff, and give findings that were checked against the code
    Review,
    /// Analyse confidential files with a local model
    Confidential,
}

#[derive(Args)]
#[command(after_help = "Examples:
  triggerfish-team doctor
  triggerfish-team doctor team.toml --no-call")]
pub struct DoctorArgs {
    /// Check this spec's models, MCP servers and sandbox, not the defaults
    #[arg(value_hint = ValueHint::FilePath)]
    pub spec: Option<PathBuf>,
    /// Use this model for members that name none
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// Don't call each model, which costs a few tokens and is the only test of its key
    #[arg(long)]
    pub no_call: bool,
    #[command(flatten)]
    pub format: Json,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team mcp --allow-tools read,write")]
pub struct McpArgs {
    /// The tool groups, and MCP servers of config.toml, that teams may be given
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', default_value = "read")]
    pub allow_tools: Vec<String>,
    /// The folder that teams work in [default: the current one]
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    pub workspace: Option<PathBuf>,
    /// Use this model for members that name none
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team schema > team.schema.json")]
pub struct SchemaArgs {
    /// Print that of config.toml instead
    #[arg(long)]
    pub config: bool,
}
