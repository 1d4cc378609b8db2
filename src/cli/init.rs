//! `init`: writes a first spec.

use super::{
    context::Context,
    error::{Error, Exit, Result},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  triggerfish-team init")]
pub struct Args {}

pub fn run(_args: Args, _context: &Context) -> Result<Exit> {
    Err(Error::failed("init is not built yet"))
}
