//! The names of the live teams, for a shell to offer as an argument.

use std::time::Duration;

use clap_complete::{ArgValueCandidates, CompletionCandidate};

use crate::cli::{
    block_on,
    context::{self, Context},
    error::Result,
    output::Output,
    text,
};

/// Only the script for bash sets this.
const BASH_VARIABLE: &str = "_CLAP_COMPLETE_COMP_TYPE";
/// A daemon that hangs must not freeze the shell.
const PATIENCE: Duration = Duration::from_secs(1);

pub fn live_teams() -> ArgValueCandidates {
    ArgValueCandidates::new(|| live_names().unwrap_or_default().into_iter().map(CompletionCandidate::new).collect())
}

fn live_names() -> Result<Vec<String>> {
    let environment = context::process_environment();
    let in_bash = environment.iter().any(|(name, _)| name == BASH_VARIABLE);
    let output = Output::new(&environment);
    let client = Context::new(None, None, environment, output)?.client();
    let mut names =
        block_on(async { Ok(tokio::time::timeout(PATIENCE, client.live_names()).await.unwrap_or(Ok(Vec::new()))?) })?;
    names.retain(|name| text::line(name) == *name);
    names.sort();
    names.dedup();
    Ok(if in_bash { names.iter().map(|name| backslashed(name)).collect() } else { names })
}

/// Bash puts a candidate on the command line as it is; the other shells quote it themselves.
fn backslashed(name: &str) -> String {
    let special = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !"-_./".contains(c);
    name.chars().flat_map(|c| special(c).then_some('\\').into_iter().chain([c])).collect()
}
