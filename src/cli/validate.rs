//! `validate`: checks a spec without a daemon or a model.

use super::{
    context::Context,
    error::{Error, Exit, Result},
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  triggerfish-team validate team.toml")]
pub struct Args {
    /// The spec, or - to read it from stdin
    #[arg(value_hint = clap::ValueHint::FilePath)]
    spec: std::path::PathBuf,
    #[command(flatten)]
    format: super::arguments::Json,
}

pub fn run(_args: Args, _context: &Context) -> Result<Exit> {
    Err(Error::failed("validate is not built yet"))
}
