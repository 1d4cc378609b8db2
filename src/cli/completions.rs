//! Shell completions. The scripts only call back into this program, so they can offer the live teams.

use std::time::Duration;

use clap::CommandFactory;
use clap_complete::{
    ArgValueCandidates, CompleteEnv, CompletionCandidate,
    env::{Bash, EnvCompleter, Fish, Zsh},
};

use super::{
    arguments::{Cli, Identity, PROGRAM, Shell},
    block_on,
    context::{self, Context},
    error::{Error, Result},
    output::Output,
    text,
};

/// Holds the shell's name when a script calls back.
const VARIABLE: &str = "TRIGGERFISH_TEAM_COMPLETE";
/// Only the script for bash sets this.
const BASH_VARIABLE: &str = "_CLAP_COMPLETE_COMP_TYPE";
/// A daemon that hangs must not take the shell with it.
const PATIENCE: Duration = Duration::from_secs(1);
/// From a file on `$fpath`, the script first runs at a press of Tab, which it then has to serve too.
const ZSH_AUTOLOAD: &str =
    "if [[ $funcstack[1] == _triggerfish-team ]]; then _clap_dynamic_completer_triggerfish_team; fi\n";

/// Answers and exits, if a script is calling back.
pub fn serve_shell() {
    CompleteEnv::with_factory(Cli::command).var(VARIABLE).complete();
}

pub fn script(shell: Shell) -> Result<String> {
    let (completer, ending): (&dyn EnvCompleter, _) = match shell {
        Shell::Bash => (&Bash, ""),
        Shell::Zsh => (&Zsh, ZSH_AUTOLOAD),
        Shell::Fish => (&Fish, ""),
    };
    let mut script = Vec::new();
    let written = completer.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut script);
    written.map_err(|error| Error::io("write the script", &error))?;
    Ok(format!("{}\n{ending}", String::from_utf8_lossy(&script).trim()))
}

pub fn live_teams() -> ArgValueCandidates {
    ArgValueCandidates::new(|| live_names().unwrap_or_default().into_iter().map(CompletionCandidate::new).collect())
}

fn live_names() -> Result<Vec<String>> {
    let environment = context::process_environment();
    let in_bash = environment.iter().any(|(name, _)| name == BASH_VARIABLE);
    let output = Output::new(&environment);
    let client = Context::new(Identity::default(), environment, output)?.client();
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
