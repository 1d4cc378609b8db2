//! `schema`: prints the spec's JSON Schema.

use super::{
    arguments::SchemaArgs,
    context::Context,
    error::{Exit, Result},
};
use crate::spec;

pub fn run(args: SchemaArgs, context: &Context) -> Result<Exit> {
    let schema = if args.config { spec::config_schema() } else { spec::spec_schema() };
    context.output.data(&format!("{schema:#}"))?;
    Ok(Exit::Done)
}
