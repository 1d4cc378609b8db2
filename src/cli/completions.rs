//! Shell completions. The scripts only call back into this program, so they can offer the live teams.

use clap::CommandFactory;
use clap_complete::{
    CompleteEnv,
    env::{Bash, EnvCompleter, Fish, Zsh},
};

use super::{
    arguments::{Cli, PROGRAM, Shell},
    error::{Error, Result},
};

/// Holds the shell's name when a script calls back.
const VARIABLE: &str = "TRIGGERFISH_TEAM_COMPLETE";
/// When zsh loads the script from `$fpath`, it does so at the first press of Tab, so the script must answer that press
/// too.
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
