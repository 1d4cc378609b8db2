//! `mcp`: serves MCP on stdio, so that an agent can be the creator.

use super::{
    arguments::McpArgs,
    context::Context,
    error::{Error, Exit, Result},
    launch::surroundings,
};
use crate::{
    classification::{Clearance, Level},
    mcp::{self, Bounds},
};

/// What the server returns goes to the caller's model, so by default RESTRICTED data, such as keys, is withheld.
const DEFAULT_CLEARANCE: Clearance = Clearance(Level::Confidential);

pub async fn run(args: McpArgs, context: &Context) -> Result<Exit> {
    let mut around = surroundings(context)?;
    let workspace = args.workspace.unwrap_or(around.folder);
    let unusable = |error| Error::usage(format!("{} can't be the workspace: {error}", workspace.display()));
    around.folder = workspace.canonicalize().map_err(unusable)?;
    // Some clients start their servers at the root of the file system.
    if around.folder.parent().is_none() {
        return Err(Error::usage("the workspace would be the whole file system; name a folder with --workspace"));
    }
    let clearance = context.clearance_or(DEFAULT_CLEARANCE);
    let bounds = Bounds::new(around, &args.allow_tools, args.model, clearance).map_err(Error::usage)?;
    mcp::serve(context.client_with(clearance), bounds).await.map_err(|error| Error::io("serve MCP", &error))?;
    Ok(Exit::Done)
}
