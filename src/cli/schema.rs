//! `schema`: prints the spec's JSON Schema.

use super::{
    context::Context,
    error::{Error, Exit, Result},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  triggerfish-team schema > team.schema.json")]
pub struct Args {}

pub fn run(_args: Args, _context: &Context) -> Result<Exit> {
    Err(Error::failed("schema is not built yet"))
}
