//! `mcp`: serves MCP on stdio, so that an agent can be the creator.

use super::{
    context::Context,
    error::{Error, Exit, Result},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  triggerfish-team mcp --allow-tools read,write")]
pub struct Args {
    /// The tool groups that teams may be given
    #[arg(long, value_name = "GROUPS", value_delimiter = ',', default_value = "read")]
    allow_tools: Vec<String>,
    /// The folder that teams work in [default: the current one]
    #[arg(long, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
    workspace: Option<std::path::PathBuf>,
}

pub async fn run(_args: Args, _context: &Context) -> Result<Exit> {
    Err(Error::failed("mcp is not built yet"))
}
