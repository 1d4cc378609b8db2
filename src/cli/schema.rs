//! `schema`: prints the spec's JSON Schema.

use super::{
    context::Context,
    error::{Exit, Result},
};
use crate::spec;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  triggerfish-team schema > team.schema.json")]
pub struct Args {
    /// Print that of config.toml instead
    #[arg(long)]
    config: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Exit> {
    let schema = if args.config { spec::config_schema() } else { spec::spec_schema() };
    context.output.data(&format!("{schema:#}"))?;
    Ok(Exit::Done)
}
