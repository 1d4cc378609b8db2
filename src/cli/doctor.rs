//! `doctor`: checks models, keys and the sandbox.

use super::{
    context::Context,
    error::{Error, Exit, Result},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  triggerfish-team doctor")]
pub struct Args {
    #[command(flatten)]
    format: super::arguments::Json,
}

pub async fn run(_args: Args, _context: &Context) -> Result<Exit> {
    Err(Error::failed("doctor is not built yet"))
}
