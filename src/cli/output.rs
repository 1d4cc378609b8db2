//! The two streams: data goes to stdout, and all else to stderr.

use std::{
    cell::Cell,
    io::{self, IsTerminal, Write},
    os::fd::AsFd,
};

use anstyle::{AnsiColor, Style};
use rustix::fs::FileType;
use serde::Serialize;
use tokio::{io::Interest, net::unix::pipe};

use super::{
    error::{Error, Result},
    text,
};
use crate::environment::Environment;

/// Set by the services that read commands from a job's output.
const CI_VARIABLES: [&str; 4] = ["CI", "GITHUB_ACTIONS", "TF_BUILD", "TEAMCITY_VERSION"];

#[derive(Clone)]
pub struct Output {
    pub stdout: Stream,
    pub stderr: Stream,
    in_ci: bool,
    reader_left: Cell<bool>,
}

/// What a stream can show.
#[derive(Clone, Copy)]
pub struct Stream {
    /// A terminal that can move its cursor.
    pub live: bool,
    pub colour: bool,
}

impl Stream {
    fn new(stream: &impl IsTerminal, environment: &Environment) -> Self {
        let live = stream.is_terminal() && environment.get("TERM").is_some_and(|term| term != "dumb");
        Self { live, colour: live && environment.get("NO_COLOR").is_none() }
    }

    /// In columns: the terminal's, or 80 where there is none.
    pub fn width(self) -> u16 {
        let size = self.live.then(crossterm::terminal::window_size).and_then(io::Result::ok);
        size.map(|size| size.columns).filter(|&columns| columns > 0).unwrap_or(80)
    }

    pub fn paint(self, style: Style, text: &str) -> String {
        if self.colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }
}

impl Output {
    pub fn new(environment: &Environment) -> Self {
        Self {
            stdout: Stream::new(&io::stdout(), environment),
            stderr: Stream::new(&io::stderr(), environment),
            in_ci: CI_VARIABLES.iter().any(|name| environment.get(name).is_some()),
            reader_left: Cell::new(false),
        }
    }

    /// Prints text that is safe already (see [`text`]), ending its last line.
    ///
    /// A closed pipe is no error, and doesn't end the command: its exit code must still tell how the team did.
    pub fn data(&self, safe: &str) -> Result<()> {
        let end = if safe.is_empty() || safe.ends_with('\n') { "" } else { "\n" };
        match write!(io::stdout().lock(), "{safe}{end}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.reader_left.set(true),
            written => written.map_err(|error| Error::io("write the output", &error))?,
        }
        Ok(())
    }

    /// Returns once stdout's pipe has closed. It needs no write to find that out, where the OS reports it.
    pub async fn until_reader_leaves(&self) {
        if self.reader_left.get() {
            return;
        }
        // `from_owned_fd` would make the pipe non-blocking, for every process that shares it.
        match io::stdout().as_fd().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd_unchecked) {
            Ok(stdout) if stdout.ready(Interest::ERROR).await.is_ok() => {}
            _ => std::future::pending().await,
        }
    }

    pub fn json(&self, value: &impl Serialize) -> Result<()> {
        self.data(&json_line(value)?)
    }

    /// Prints a model's result or answer: exactly, unless it is headed for a terminal or may be for a CI log.
    pub fn result(&self, result: &str) -> Result<()> {
        let to_file = || rustix::fs::fstat(io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_file());
        if io::stdout().is_terminal() || (self.in_ci && !to_file()) {
            self.data(&text::block(result))
        } else {
            self.data(result)
        }
    }

    /// Tells the user something, from any source.
    pub fn note(&self, message: &str) {
        self.tell(&text::continued(message));
    }

    pub fn warning(&self, message: &str) {
        self.labelled(AnsiColor::Yellow, "warning:", message);
    }

    pub fn error(&self, message: &str) {
        self.labelled(AnsiColor::Red, "error:", message);
    }

    /// Shows errors or warnings that are laid out already, without colour.
    pub fn diagnostics(&self, rendered: &str) {
        self.tell(&text::block(rendered.trim_end()));
    }

    fn labelled(&self, colour: AnsiColor, label: &str, message: &str) {
        self.tell(&format!("{} {}", self.stderr.paint(colour.on_default().bold(), label), text::continued(message)));
    }

    /// Writes a line that is safe already to stderr. If that fails, there is nowhere left to say so.
    pub fn tell(&self, safe: &str) {
        let _ = io::stderr().write_all(format!("{safe}\n").as_bytes());
    }
}

pub fn json_line(value: &impl Serialize) -> Result<String> {
    let serialized = serde_json::to_string(value).map_err(|error| Error::io("write JSON", &error.into()))?;
    Ok(text::json(&serialized))
}
