//! The command line: parse, send a request, render.

mod arguments;
mod context;
mod error;
mod output;
mod text;

mod doctor;
mod init;
mod launch;
mod mcp;
mod schema;
mod validate;

use std::process::ExitCode;

use clap::Parser;

use self::{
    arguments::{Cli, Command, DaemonCommand},
    context::Context,
    error::{Error, Exit, Result},
    output::Output,
};

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let environment = context::process_environment();
    let output = Output::new(&environment);
    let outcome =
        Context::new(cli.identity, environment, output.clone()).and_then(|context| dispatch(cli.command, &context));
    outcome.unwrap_or_else(|error| error.report(&output)).into()
}

fn dispatch(command: Command, context: &Context) -> Result<Exit> {
    match command {
        Command::Validate(args) => validate::run(args, context),
        Command::Init(args) => init::run(args, context),
        Command::Schema(args) => schema::run(args, context),
        Command::Doctor(args) => block_on(doctor::run(args, context)),
        Command::Mcp(args) => block_on(mcp::run(args, context)),
        Command::Daemon(DaemonCommand::Run { detached }) => {
            crate::daemon::run(context.home.clone(), detached)?;
            Ok(Exit::Done)
        }
        _ => Err(Error::failed("this command is not built yet")),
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
