//! One [`World`] a test: a home, a workspace, an emptied environment and a model server of its own.
//!
//! ```ignore
//! let world = World::new();
//! world.member("lead", steps([ask("counter", "Count."), disband("Eleven.")]));
//! world.member("counter", |_| say("11"));
//! world.spec("budget.max_model_calls = 9");
//! assert_eq!(world.run(&["run", "team.toml"]).exits(0).stdout, "Eleven.\n");
//! ```

mod models;
mod process;
mod script;
mod terminal;

use std::{
    fs,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

pub use rustix::process::Signal;
use serde_json::Value;
pub use serde_json::json;
use tempfile::TempDir;
use toml::Table;

pub use self::{models::*, process::*, script::*, terminal::*};

/// Only a test that is about to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(40);

/// Waits until the condition holds.
#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub struct World {
    pub models: Models,
    /// Where commands run.
    pub work: PathBuf,
    /// `TRIGGERFISH_TEAM_HOME`.
    pub home: PathBuf,
    /// `HOME`.
    pub user: PathBuf,
    /// This build, unless `TESTED_BINARY` gives the full path of another.
    binary: String,
    members: Mutex<Vec<Table>>,
    _root: TempDir,
}

impl World {
    pub fn new() -> Self {
        // Not /tmp: a sandbox with a /tmp of its own would hide the state by accident.
        let root = TempDir::with_prefix_in("world-", Path::new(env!("CARGO_TARGET_TMPDIR")).canonicalize().unwrap());
        let root = root.unwrap();
        let [work, home, user] = ["work", "state", "user"].map(|name| root.path().join(name));
        [&work, &home, &user].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let binary = std::env::var("TESTED_BINARY").unwrap_or_else(|_| BINARY.into());
        Self { models: Models::start(), binary, work, home, user, members: Mutex::default(), _root: root }
    }

    /// Adds a member whose model, `test/ROLE`, the script plays. The one named `lead` leads.
    pub fn member(&self, role: &str, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.member_with(role, "", script);
    }

    /// The same, with more of the member's keys as TOML.
    pub fn member_with(&self, role: &str, keys: &str, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        let (description, model, is_lead) = (format!("Does the {role} job."), format!("test/{role}"), role == "lead");
        let member = toml::toml! { role = role description = description model = model is_lead = is_lead };
        self.members.lock().unwrap().push(merged(member, keys.parse().unwrap()));
        self.models.play(role, script);
    }

    /// Writes `team.toml`: the team `crew` with the members so far, and these keys as TOML merged over it.
    pub fn spec(&self, keys: &str) {
        let url = self.models.url();
        let mut spec = toml::toml! {
            name = "crew"
            task = "Count the otters."
            [providers.test]
            api = "openai-chat"
            base_url = url
        };
        spec.insert("members".into(), self.members.lock().unwrap().clone().into());
        self.write("team.toml", merged(spec, keys.parse().unwrap()).to_string());
    }

    /// Writes a file in the workspace, and the folders above it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.work.join(path)).unwrap()
    }

    /// Any program, in this world's workspace and environment.
    pub fn program(&self, program: &str, args: &[&str]) -> Invocation {
        let mut command = Command::new(program);
        let path =
            format!("{}:{}", Path::new(&self.binary).parent().unwrap().display(), std::env::var("PATH").unwrap());
        command.args(args).current_dir(&self.work).env_clear().env("PATH", path);
        command.env("HOME", &self.user).env("TRIGGERFISH_TEAM_HOME", &self.home);
        command.envs([("LANG", "C.UTF-8"), ("TZ", "UTC"), ("TRIGGERFISH_TEAM_SESSION", "tester")]);
        Invocation::new(command)
    }

    /// A script for `sh`, in which `triggerfish-team` is the binary.
    pub fn shell(&self, script: &str) -> Invocation {
        self.program("sh", &["-c", script])
    }

    /// The binary, to be given variables or stdin before it is run or spawned.
    pub fn command(&self, args: &[&str]) -> Invocation {
        self.program(&self.binary, args)
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Outcome {
        self.command(args).run()
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        self.command(args).spawn()
    }

    /// Writes the spec, creates its team and gives the id.
    #[track_caller]
    pub fn create(&self, keys: &str) -> String {
        self.spec(keys);
        self.run(&["create", "team.toml"]).exits(0).stdout.trim().to_owned()
    }

    /// The team object.
    #[track_caller]
    pub fn status(&self, team: &str) -> Value {
        self.run(&["status", team, "--json"]).exits(0).json()
    }

    #[track_caller]
    pub fn until_status(&self, team: &str, status: &str) {
        until(&format!("{team} is {status}"), || self.run(&["status", team, "-q"]).stdout.trim() == status);
    }

    /// The texts of the team's events of this kind.
    #[track_caller]
    pub fn events(&self, team: &str, kind: &str) -> Vec<String> {
        let events = self.run(&["logs", team, "--json"]).exits(0).json_lines();
        events
            .iter()
            .filter(|event| event["kind"] == kind)
            .map(|event| event["text"].as_str().unwrap().into())
            .collect()
    }

    /// A bare connection to this world's daemon.
    pub fn connect(&self) -> UnixStream {
        // A socket's path has to be short.
        let folder = TempDir::new_in("/tmp").unwrap();
        std::os::unix::fs::symlink(&self.home, folder.path().join("state")).unwrap();
        UnixStream::connect(folder.path().join("state/daemon.sock")).unwrap()
    }

    pub fn daemon_pid(&self) -> Option<u32> {
        let status: Value = serde_json::from_str(&self.run(&["daemon", "status", "--json"]).stdout).ok()?;
        status["pid"].as_u64()?.try_into().ok()
    }

    /// `kill -9`. Returns once that daemon has gone; a waiting command may have started the next.
    pub fn kill_daemon(&self) {
        let pid = self.daemon_pid().expect("no daemon runs");
        signal(pid, Signal::KILL);
        until("the daemon has gone", || self.daemon_pid() != Some(pid));
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // First, so that no call that is still held keeps the daemon waiting.
        let faults = self.models.stop();
        let stopped = self.run(&["daemon", "stop"]);
        if thread::panicking() {
            eprintln!("the model server's complaints: {faults:?}");
            eprintln!("the daemon's log:\n{}", fs::read_to_string(self.home.join("daemon.log")).unwrap_or_default());
        } else {
            assert_eq!(faults, [""; 0], "a hosted model would have refused these requests");
            stopped.exits(0);
        }
    }
}

fn merged(mut base: Table, over: Table) -> Table {
    for (key, value) in over {
        let value = match (base.remove(&key), value) {
            (Some(toml::Value::Table(base)), toml::Value::Table(over)) => merged(base, over).into(),
            (_, value) => value,
        };
        base.insert(key, value);
    }
    base
}
