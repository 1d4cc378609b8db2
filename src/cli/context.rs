//! What every command is given: who runs it and where, a client for the daemon, and the output streams.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use super::{
    error::{Error, Result},
    output::Output,
};
use crate::{
    classification::{Clearance, Level},
    client::Client,
    environment::Environment,
    home::Home,
    protocol::Caller,
};

const SESSION_VARIABLE: &str = "TRIGGERFISH_TEAM_SESSION";

pub struct Context {
    pub home: Home,
    pub environment: Environment,
    pub output: Output,
    /// From `--session`.
    session: Option<String>,
    /// From `--clearance`.
    clearance: Option<Level>,
}

impl Context {
    pub fn new(
        session: Option<String>,
        clearance: Option<Level>,
        environment: Environment,
        output: Output,
    ) -> Result<Self> {
        let home = Home::locate(&environment).map_err(|error| Error::io("find the state folder", &error))?;
        Ok(Self { home, environment, output, session, clearance })
    }

    /// Asked for only when needed, so that a folder that has been deleted doesn't stop `status` or `disband`.
    pub fn cwd(&self) -> Result<PathBuf> {
        std::env::current_dir().map_err(|error| Error::io("find the current folder", &error))
    }

    /// Stdin, for reading `what` to its end. On a terminal that would look like a hang, so it prints a prompt first.
    pub fn stdin_for(&self, what: &str) -> io::Stdin {
        let stdin = io::stdin();
        if stdin.is_terminal() {
            self.output.note(&format!("Type {what}, then Ctrl-D on a line of its own"));
        }
        stdin
    }

    pub fn client(&self) -> Client {
        self.client_with(self.clearance_or(Clearance::FULL))
    }

    pub fn clearance_or(&self, default: Clearance) -> Clearance {
        self.clearance.map_or(default, Clearance)
    }

    pub fn client_with(&self, clearance: Clearance) -> Client {
        let caller = Caller { session: self.session(), clearance, environment: self.environment.clone() };
        Client::new(self.home.clone(), caller)
    }

    fn session(&self) -> String {
        let named = self.session.as_deref().or(self.environment.get(SESSION_VARIABLE));
        named.map_or_else(user_name, |name| name.trim().to_owned())
    }
}

/// Not `$USER`, which cron and containers leave unset: one user must be one creator wherever the command runs.
fn user_name() -> String {
    let name = uzers::get_effective_username().and_then(|name| name.into_string().ok());
    name.unwrap_or_else(|| format!("uid-{}", uzers::get_effective_uid()))
}

/// Leaves out the variables that are not Unicode, which can't be keys and can't cross the socket.
pub fn process_environment() -> Environment {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}
