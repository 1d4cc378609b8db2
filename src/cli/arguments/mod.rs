//! The command line as typed. `docs/commands.md`, the man page and the completions all come from here.
//!
//! Only the chosen command's arguments are built. A doc comment on a struct of arguments would replace its command's
//! summary, so those structs have none.

mod completions;
mod spec;
mod standalone;
mod team;
mod values;

use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

pub use self::{spec::*, standalone::*, team::*};
use crate::{classification::Level, protocol::BUILD};

pub const PROGRAM: &str = env!("CARGO_PKG_NAME");

/// Runs persistent teams of LLM agents from a TOML spec
#[derive(Parser)]
#[command(name = PROGRAM, bin_name = PROGRAM, version = BUILD, max_term_width = 100, after_help = "Examples:
  triggerfish-team init
  triggerfish-team run team.toml")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub identity: Identity,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Identity {
    /// The creator's name [default: $TRIGGERFISH_TEAM_SESSION, else your user name]
    #[arg(long, global = true, value_name = "NAME", value_parser = values::name)]
    pub session: Option<String>,
    /// Withhold results, outputs, reasons and events above this level
    #[arg(long, global = true, value_name = "LEVEL", add = values::levels())]
    pub clearance: Option<Level>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    #[command(flatten)]
    Bare(TeamCommand),
    /// A prefix that each command above may take
    #[command(subcommand, after_help = "Example:\n  triggerfish-team team create team.toml")]
    Team(TeamCommand),
    /// Write a first spec
    Init(InitArgs),
    /// Check models, keys and the sandbox
    Doctor(DoctorArgs),
    /// Serve MCP on stdio, so that an agent can run teams
    Mcp(McpArgs),
    /// Look at, stop or run the daemon
    #[command(subcommand, after_help = "Example:\n  triggerfish-team daemon status")]
    Daemon(DaemonCommand),
    /// Print the spec's JSON Schema
    Schema(SchemaArgs),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(triggerfish-team completions bash)")]
    Completions {
        /// The shell to write it for
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// Print the man page
    #[command(after_help = "Example:\n  triggerfish-team man > ~/.local/share/man/man1/triggerfish-team.1")]
    Man,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum DaemonCommand {
    /// Say whether the daemon runs, without starting it
    #[command(after_help = "Example:\n  triggerfish-team daemon status --json")]
    Status(Json),
    /// Pause every running team and stop the daemon
    #[command(after_help = "Example:\n  triggerfish-team daemon stop")]
    Stop,
    /// Run the daemon in the foreground, as under a service manager
    #[command(after_help = "Example:\n  triggerfish-team daemon run")]
    Run {
        #[arg(long, hide = true)]
        detached: bool,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(Args, Clone, Copy)]
pub struct Json {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Timeout {
    /// Stop waiting after this long, with exit code 124: seconds, or as in 5m or 2h
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub timeout: Option<Duration>,
}
