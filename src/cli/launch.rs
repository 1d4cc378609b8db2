//! What `create` and `run` share: from their arguments to the team that the daemon is asked for.

use std::path::PathBuf;

use clap::ValueHint;

use super::{
    context::Context,
    error::{Error, Result},
};
use crate::protocol::NewTeam;

#[derive(clap::Args)]
#[group(id = "launch")]
pub struct Args {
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
    pub input: Vec<String>,
    /// Take up the team that was started with this key, if there is one
    #[arg(long)]
    pub key: Option<String>,
    /// Work in a git worktree, and leave the changes as a branch
    #[arg(long)]
    pub worktree: bool,
}

/// Reads the spec and the inputs, and says on stderr which model it took.
pub async fn new_team(_args: Args, _by_run: bool, _context: &Context) -> Result<NewTeam> {
    Err(Error::failed("reading a spec is not built yet"))
}
