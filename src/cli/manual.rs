//! `man`: one page for every command.

use std::io;

use clap::{Command, CommandFactory};
use clap_mangen::Man;

use super::{
    arguments::{Cli, PROGRAM},
    error::{Error, Result},
};

const ENDING: &str = "\
.SH \"EXIT STATUS\"
0 done, 1 refused or failed, 2 bad usage or spec.
\\fBrun\\fR and \\fBwait\\fR add 3 disbanded, 4 timed out, 5 paused, 6 completed in part, and 124 \\-\\-timeout passed.
.SH ENVIRONMENT
.TP
\\fBTRIGGERFISH_TEAM_HOME\\fR
One folder for state, configuration and socket.
.TP
\\fBTRIGGERFISH_TEAM_MODEL\\fR
The model for a spec that names none.
.TP
\\fBTRIGGERFISH_TEAM_SESSION\\fR
The creator's name.
.TP
\\fBNO_COLOR\\fR
Turns colour off.
";

pub fn page() -> Result<String> {
    render().map_err(|error| Error::io("write the man page", &error))
}

/// Each command that does something, once, with only the arguments that are its own.
pub fn commands() -> Vec<Command> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let groups = root.get_subcommands().filter(|command| command.get_name() != "team");
    let leaves = groups.flat_map(|it| if it.has_subcommands() { it.get_subcommands().collect() } else { vec![it] });
    let own = |arg: clap::Arg| if arg.is_global_set() || arg.get_id() == "help" { arg.hide(true) } else { arg };
    leaves.map(|command| command.clone().mut_args(own)).collect()
}

/// As typed after the program's name.
pub fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or_default().trim_start_matches(PROGRAM).trim()
}

fn render() -> io::Result<String> {
    let mut page = Vec::new();
    let program = Man::new(Cli::command()).source(format!("{PROGRAM} {}", env!("CARGO_PKG_VERSION")));
    program.render_title(&mut page)?;
    program.render_name_section(&mut page)?;
    program.render_synopsis_section(&mut page)?;
    program.render_options_section(&mut page)?;
    let mut page = String::from_utf8_lossy(&page).into_owned() + ".SH COMMANDS\n";
    for command in commands() {
        page += &format!(".SS \"{}\"\n{}", full_name(&command), section(&command)?);
    }
    Ok(page + ENDING)
}

/// What would be a page of its own, with paragraphs in place of its headings.
fn section(command: &Command) -> io::Result<String> {
    let (man, mut roff) = (Man::new(command.clone()), Vec::new());
    man.render_description_section(&mut roff)?;
    man.render_synopsis_section(&mut roff)?;
    man.render_options_section(&mut roff)?;
    roff.extend(b".PP\n.nf\n");
    man.render_extra_section(&mut roff)?;
    let roff = String::from_utf8_lossy(&roff);
    Ok(roff.lines().flat_map(|line| [if line.starts_with(".SH") { ".PP" } else { line }, "\n"]).collect::<String>()
        + ".fi\n")
}
