//! Runs git outside the sandbox, in a way that lets no setting or hook of the repository start a program.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, Write},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use crate::{
    sandbox,
    tools::{Setup, jobs::Stop},
};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const SETTINGS: &[&str] = &["core.fsmonitor=false", "core.hooksPath=/dev/null", "log.showSignature=false"];
const VARIABLES: &[(&str, &str)] = &[
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
];

#[derive(Clone)]
pub struct Git {
    program: Option<PathBuf>,
    folder: PathBuf,
    top: PathBuf,
}

/// What git printed. It is on disk, since a history can be larger than memory.
pub struct Printed(File);

impl Git {
    pub fn new(setup: &Setup, folder: &Path, top: &Path) -> Self {
        let program = sandbox::find_program("git", &setup.environment, &setup.writable_places());
        Self { program, folder: folder.into(), top: top.into() }
    }

    /// For another repository of the same files.
    pub fn with_folder(&self, folder: &Path) -> Self {
        Self { folder: folder.into(), ..self.clone() }
    }

    pub fn run(&self, args: &[&str], input: &[u8], stop: &Stop) -> io::Result<Printed> {
        let program = self.program.as_ref().ok_or_else(|| io::Error::other("git is not installed"))?;
        let (mut stdin, mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(input)?;
        stdin.rewind()?;
        let mut command = Command::new(program);
        command.env_clear().envs(VARIABLES.iter().copied()).current_dir(&self.top);
        command.env("GIT_DIR", &self.folder).env("GIT_WORK_TREE", &self.top);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        let mut child = command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;

        let started = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if stop.check().is_err() || started.elapsed() > TIME_LIMIT {
                child.kill()?;
                child.wait()?;
                return Err(io::Error::other(format!("git took more than {} s", TIME_LIMIT.as_secs())));
            }
            thread::sleep((started.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(50)));
        };
        if !status.success() {
            stderr.rewind()?;
            return Err(io::Error::other(format!("git failed: {}", Printed(stderr).text()?)));
        }
        stdout.rewind()?;
        Ok(Printed(stdout))
    }
}

impl Printed {
    /// The parts of the output of `-z`.
    pub fn records(self) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        BufReader::new(self.0).split(0)
    }

    pub fn bytes(mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn text(self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim().to_owned())
    }
}
