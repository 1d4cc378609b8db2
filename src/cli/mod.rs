//! The command line: parse, send a request, render.

// What every command uses.
mod arguments;
mod context;
mod error;
mod output;
mod render;
mod signals;
mod text;

// What several share.
mod launch;
mod outcome;

// The commands.
mod changes;
mod completions;
mod daemon;
mod doctor;
mod init;
mod logs;
mod manual;
mod mcp;
mod run;
mod schema;
mod steer;
mod teams;
mod validate;
mod wait;
mod watch;

#[cfg(test)]
mod tests;

use std::process::ExitCode;

use clap::{Parser, error::ErrorKind};

use self::{
    arguments::{Cli, Command, DaemonCommand, TeamCommand},
    context::Context,
    error::{Error, ErrorText, Exit, Result},
    output::Output,
};

pub fn main() -> ExitCode {
    completions::serve_shell();
    let environment = context::process_environment();
    let output = Output::new(&environment);
    let outcome = parse().and_then(|Cli { command, identity }| {
        dispatch(command, &Context::new(identity.session, identity.clearance, environment, output.clone())?)
    });
    outcome.unwrap_or_else(|error| report(&error, &output)).into()
}

fn report(error: &Error, output: &Output) -> Exit {
    match &error.text {
        ErrorText::Message(message) => output.error(message),
        ErrorText::Diagnostics(rendered) => output.diagnostics(rendered),
    }
    error.exit
}

/// Prints the help or the version and exits, if that is what was asked for.
fn parse() -> Result<Cli> {
    Cli::try_parse().map_err(|error| {
        if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
            error.exit();
        }
        // The message quotes what was typed, so it is escaped like all other untrusted text.
        Error::diagnostics(error.render().to_string())
    })
}

fn dispatch(command: Command, context: &Context) -> Result<Exit> {
    let print = |text: String| context.output.data(&text).map(|()| Exit::Done);
    match command {
        Command::Bare(command) | Command::Team(command) => dispatch_team(command, context),
        Command::Init(args) => init::run(args, context),
        Command::Schema(args) => schema::run(args, context),
        Command::Doctor(args) => block_on(doctor::run(args, context)),
        Command::Mcp(args) => block_on(mcp::run(args, context)),
        Command::Daemon(DaemonCommand::Status(format)) => block_on(daemon::status(format, context)),
        Command::Daemon(DaemonCommand::Stop) => block_on(daemon::stop(context)),
        Command::Daemon(DaemonCommand::Run { detached }) => {
            crate::daemon::run(context.home.clone(), detached)?;
            Ok(Exit::Done)
        }
        Command::Completions { shell } => print(completions::script(shell)?),
        Command::Man => print(manual::page()?),
    }
}

fn dispatch_team(command: TeamCommand, context: &Context) -> Result<Exit> {
    match command {
        TeamCommand::Run(args) => block_on(run::run(args, context)),
        TeamCommand::Create(args) => block_on(run::create(args, context)),
        TeamCommand::Status(args) => block_on(teams::status(args, context)),
        TeamCommand::List(args) => block_on(teams::list(args, context)),
        TeamCommand::Watch(args) => block_on(watch::run(args, context)),
        TeamCommand::Logs(args) => block_on(logs::run(args, context)),
        TeamCommand::Message(args) => block_on(steer::message(args, context)),
        TeamCommand::Wait(args) => block_on(wait::run(args, context)),
        TeamCommand::Pause(args) => block_on(steer::pause(args, context)),
        TeamCommand::Resume(args) => block_on(steer::resume(args, context)),
        TeamCommand::Continue(args) => block_on(run::reopen(args, context)),
        TeamCommand::Disband(args) => block_on(steer::disband(args, context)),
        TeamCommand::Diff(args) => block_on(changes::diff(args, context)),
        TeamCommand::Undo(args) => block_on(changes::undo(args, context)),
        TeamCommand::Prune(args) => block_on(teams::prune(args, context)),
        TeamCommand::Validate(args) => validate::run(args, context),
    }
}

fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::io("start", &error))?;
    let outcome = runtime.block_on(command);
    // A thread that still reads stdin must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
