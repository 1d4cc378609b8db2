//! The one way in which git is run. It runs outside the sandbox, so nothing that a member can write may start a
//! program through it: not a folder on `PATH`, a hook, or a setting.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::{environment::Environment, jobs::Stop, sandbox};

/// A user's own settings may point at scripts in the tree, as `core.hooksPath = .husky` does.
const SETTINGS: &[&str] = &[
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.ignoreStat=false",
    "core.quotePath=false",
    "core.splitIndex=false",
    "log.showSignature=false",
    "submodule.recurse=false",
];
const VARIABLES: &[(&str, &str)] = &[
    // Without optional locks, `status` leaves the user's index as it is.
    ("GIT_OPTIONAL_LOCKS", "0"),
    ("GIT_TERMINAL_PROMPT", "0"),
];
const ISOLATION: &[(&str, &str)] = &[
    ("GIT_ALLOW_PROTOCOL", "none"),
    ("GIT_CONFIG_GLOBAL", "/dev/null"),
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_LITERAL_PATHSPECS", "1"),
    ("GIT_NO_LAZY_FETCH", "1"),
    ("GIT_NO_REPLACE_OBJECTS", "1"),
];
const CONFIG_VARIABLES: [&str; 4] =
    ["XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

#[derive(Clone)]
pub struct Git {
    program: Option<PathBuf>,
    variables: Vec<(String, OsString)>,
    options: Vec<OsString>,
    time_limit: Duration,
}

/// What git printed. It is on disk, since a history can be larger than memory.
pub struct Printed(File);

impl Git {
    /// For reading a repository while a member waits: none of the user's settings, no network, and little patience.
    /// `writable` are the places that members can write.
    pub fn isolated(environment: &Environment, writable: &[PathBuf]) -> Self {
        let git = Self::new(environment, writable, Duration::from_secs(30));
        ISOLATION.iter().fold(git, |git, (name, value)| git.variable(name, value))
    }

    /// With the user's identity, filters and ignore rules, and time enough to check out a large repository.
    pub fn as_user(environment: &Environment, writable: &[PathBuf]) -> Self {
        let passed = [sandbox::outside_variables(environment, writable), environment.only(CONFIG_VARIABLES)];
        let git = Self::new(environment, writable, Duration::from_secs(600));
        passed.iter().flat_map(Environment::iter).fold(git, |git, (name, value)| git.variable(name, value))
    }

    fn new(environment: &Environment, writable: &[PathBuf], time_limit: Duration) -> Self {
        let program = sandbox::find_program("git", environment, writable);
        let variables = VARIABLES.iter().map(|(name, value)| ((*name).into(), value.into())).collect();
        SETTINGS.iter().fold(Self { program, variables, options: Vec::new(), time_limit }, Self::setting)
    }

    /// Finds its repository from `folder`, whose `.git` no member can have written.
    pub fn inside(&self, folder: &Path) -> Self {
        let mut git = self.clone();
        git.options.extend(["-C".into(), folder.into()]);
        git
    }

    /// Is told where its repository is, so that a `.git` among the files counts for nothing.
    pub fn exactly(&self, git_dir: &Path, files: &Path) -> Self {
        self.inside(files).variable("GIT_DIR", git_dir).variable("GIT_WORK_TREE", files)
    }

    pub fn setting(mut self, setting: impl Into<OsString>) -> Self {
        self.options.extend(["-c".into(), setting.into()]);
        self
    }

    pub fn variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Every setting in force, as name and value, the one that wins last. Ours are among them.
    pub fn config(&self, stop: &Stop) -> io::Result<Vec<(String, String)>> {
        let listed = self.text(&["config", "--list", "-z"], stop)?;
        let entries = listed.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "")));
        Ok(entries.map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub fn text(&self, args: &[&str], stop: &Stop) -> io::Result<String> {
        self.run(args, b"", stop)?.text()
    }

    /// The paths that a command lists with `-z`.
    pub fn paths(&self, args: &[impl AsRef<OsStr>], stop: &Stop) -> io::Result<Vec<PathBuf>> {
        self.run(args, b"", stop)?.paths()
    }

    /// The path that `rev-parse` gives for this option.
    pub fn path(&self, option: &str, stop: &Stop) -> io::Result<PathBuf> {
        let mut line = self.run(&["rev-parse", "--path-format=absolute", option], b"", stop)?.bytes()?;
        line.pop();
        Ok(OsString::from_vec(line).into())
    }

    /// Gives stdout, or what git said on failing. Blocks.
    pub fn run(&self, args: &[impl AsRef<OsStr>], input: &[u8], stop: &Stop) -> io::Result<Printed> {
        self.run_allowing(0, args, input, stop)
    }

    /// For a command that says "none" by an exit code, such as `check-ignore`.
    pub fn run_allowing(
        &self,
        code: i32,
        args: &[impl AsRef<OsStr>],
        input: &[u8],
        stop: &Stop,
    ) -> io::Result<Printed> {
        let program = self.program.as_ref().ok_or_else(|| io::Error::other("git is not installed"))?;
        let (mut stdin, mut stdout, mut stderr) = (tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(input)?;
        stdin.rewind()?;
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter().cloned()).current_dir("/").args(&self.options).args(args);
        command.stdin(stdin).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        end_with_this_thread(&mut command);
        let status = self.wait(command.spawn()?, stop)?;
        if !status.success() && status.code() != Some(code) {
            stderr.rewind()?;
            return Err(io::Error::other(format!("git says: {}", Printed(stderr).text()?.trim_start())));
        }
        stdout.rewind()?;
        Ok(Printed(stdout))
    }

    fn wait(&self, mut child: Child, stop: &Stop) -> io::Result<ExitStatus> {
        let started = Instant::now();
        while stop.check().is_ok() && started.elapsed() < self.time_limit {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            thread::sleep((started.elapsed() / 8).clamp(Duration::from_micros(200), Duration::from_millis(50)));
        }
        // Not SIGKILL: git removes its lock files on the way out.
        kill_process(Pid::from_child(&child), Signal::TERM)?;
        child.wait()?;
        stop.check()?;
        Err(io::Error::other(format!("git took more than {} s", self.time_limit.as_secs())))
    }
}

/// The thread waits for git, so it ends first only if the daemon is killed.
fn end_with_this_thread(#[cfg_attr(not(target_os = "linux"), expect(unused_variables))] command: &mut Command) {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "there is no safe call for it")]
    // SAFETY: between fork and exec this only calls `prctl`, which is async-signal-safe, and allocates nothing.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
        });
    }
}

/// Paths as a command reads them with `-z --stdin`.
pub fn path_list(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat()).collect()
}

impl Printed {
    /// The parts of the output of `-z`.
    pub fn records(self) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        BufReader::new(self.0).split(0)
    }

    pub fn lines(self) -> impl Iterator<Item = io::Result<String>> {
        BufReader::new(self.0).lines()
    }

    /// Without the slash that git puts after a folder.
    pub fn paths(self) -> io::Result<Vec<PathBuf>> {
        self.records().map(|record| Ok(Path::new(OsStr::from_bytes(&record?)).components().collect())).collect()
    }

    pub fn bytes(mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn text(self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end().to_owned())
    }
}
