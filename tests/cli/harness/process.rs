//! Running a program, and looking at what it did.

use std::{
    ffi::OsStr,
    fmt,
    io::{Read, Write},
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use rustix::process::{Pid, Signal};
use serde_json::Value;

use super::until;

pub const BINARY: &str = env!("CARGO_BIN_EXE_triggerfish-team");

/// What differs from one run to the next.
const CHANGING: &[(&str, &str)] = &[
    (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "[UUID]"),
    (r"\b[0-9a-f]{8}\b", "[--ID--]"),
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?Z?", "[TIMESTAMP]"),
    (r"\d{4}-\d\d-\d\d", "[--DATE--]"),
    (r"\d\d:\d\d:\d\d", "[-TIME-]"),
    (r"\b(in|after) (\d+m )?\d+(\.\d)?s\b", "$1 [SPAN]"),
    (r#"/[^\s"]*/world-\w+"#, "[ROOT]"),
    (r"127\.0\.0\.1:\d+", "[SERVER]"),
];

pub fn signal(pid: u32, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(pid.try_into().unwrap()).unwrap(), signal).unwrap();
}

pub struct Invocation {
    command: Command,
    stdin: Vec<u8>,
}

impl Invocation {
    pub(super) fn new(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, stdin: Vec::new() }
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.stdin = bytes.into();
        self
    }

    /// Sends stdout somewhere other than the [`Outcome`].
    pub fn stdout(mut self, to: impl Into<Stdio>) -> Self {
        self.command.stdout(to);
        self
    }

    /// For a test that talks with the program through its pipes.
    pub fn into_command(self) -> Command {
        self.command
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().finish()
    }

    pub fn spawn(mut self) -> Process {
        let mut child =
            self.command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", self.command.get_program()));
        let mut stdin = child.stdin.take().unwrap();
        thread::spawn(move || stdin.write_all(&self.stdin));
        Process {
            stdout: Capture::of(child.stdout.take()),
            stderr: Capture::of(child.stderr.take()),
            child,
            finished: false,
        }
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
    finished: bool,
}

impl Process {
    pub fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    /// So far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// So far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        until("the command exits", || self.child.try_wait().unwrap().is_some());
        until("its output is closed", || self.stdout.reader.is_finished() && self.stderr.reader.is_finished());
        self.finished = true;
        Outcome { code: self.child.wait().unwrap().code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() && !self.finished {
            eprintln!("a command was left with\n--- stdout\n{}--- stderr\n{}", self.stdout(), self.stderr());
        }
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn of(mut pipe: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let shared = bytes.clone();
        let reader = thread::spawn(move || {
            let mut chunk = [0; 8192];
            while let Some(Ok(length @ 1..)) = pipe.as_mut().map(|pipe| pipe.read(&mut chunk)) {
                shared.lock().unwrap().extend(&chunk[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}

pub struct Outcome {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{self}");
        self
    }

    /// Asserts that stderr holds this.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}\n{self}"))
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Compares status, stdout and stderr with `snapshots/NAME.snap`. `INSTA_UPDATE=always` rewrites that.
    pub fn snapshot(&self, name: &str) {
        insta::with_settings!({
            filters => CHANGING.to_vec(),
            snapshot_path => "../snapshots",
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, { insta::assert_snapshot!(name, self) });
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = self.code.map_or("by a signal".into(), |code| code.to_string());
        write!(f, "exit {code}\n--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}
