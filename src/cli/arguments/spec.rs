//! The arguments that name a spec to check or to start.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::Json;
use crate::spec::Input;

#[derive(Args)]
pub struct LaunchArgs {
    /// The team's spec, or - to read it from stdin
    #[arg(value_hint = ValueHint::FilePath)]
    pub spec: PathBuf,
    /// Use this task, not the spec's
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub task: Option<String>,
    /// Use this model for members that name none
    #[arg(long, value_name = "PROVIDER/MODEL")]
    pub model: Option<String>,
    /// Hand over a file (or - for stdin), which members read as input:NAME; may be repeated
    #[arg(long, value_name = "NAME=FILE")]
    pub input: Vec<Input>,
    /// Take up the team that was started with this key, if there is one
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub key: Option<String>,
    /// Work in a git worktree, and leave the changes as a branch
    #[arg(long)]
    pub worktree: bool,
    /// Start the worktree from this branch, tag or commit, not from HEAD
    #[arg(long, value_name = "REF", requires = "worktree", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub from: Option<String>,
}

#[derive(Args)]
#[command(after_help = "Example:\n  triggerfish-team validate team.toml")]
pub struct ValidateArgs {
    /// The spec, or - to read it from stdin
    #[arg(value_hint = ValueHint::FilePath)]
    pub spec: PathBuf,
    #[command(flatten)]
    pub format: Json,
}
