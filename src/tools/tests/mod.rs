//! The tools on real files, with the real sandbox and git, and no daemon or model.

mod commands;
mod git;
mod mcp;
mod reading;
mod writing;

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Caller, McpCatalogue, Seen, Setup, Toolbox, Verdict, Verified};
use crate::{
    changes::Changes,
    classification::{Clearance, Level, Subject},
    conversation::ToolCall,
    environment::Environment,
    spec::{self, Overrides, Source, Surroundings, TeamSpec},
};

const SECRET: &str = "margin-8841";
const FINANCE: &str = "classification.CONFIDENTIAL = ['finance/']";

/// A workspace, a state folder and a home folder, side by side.
struct Site {
    root: PathBuf,
    work: PathBuf,
    state: PathBuf,
    _folder: TempDir,
}

impl Site {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let site = Self { work: root.join("work"), state: root.join("state"), root, _folder: folder };
        ["work", "state", "user"].iter().for_each(|name| fs::create_dir(site.root.join(name)).unwrap());
        files.iter().for_each(|(path, content)| site.write(path, content));
        site
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.work.join(path)).unwrap()
    }

    fn has(&self, path: &str) -> bool {
        self.work.join(path).exists()
    }

    /// As the user would, outside the sandbox.
    #[track_caller]
    fn shell(&self, script: &str) {
        let identity = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.work).env_clear().envs(self.environment().iter());
        let output = command.envs(identity.map(|name| (name, "user"))).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    fn environment(&self) -> Environment {
        let home = self.root.join("user").display().to_string();
        [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("HOME", &home), ("TOKEN", "token-5512")].into_iter().collect()
    }

    /// `keys` are TOML, and may end in more of the one member's keys after a line of `---`.
    fn spec(&self, keys: &str) -> TeamSpec {
        let (team, member) = keys.split_once("\n---\n").unwrap_or((keys, "tools = ['read', 'write', 'shell']"));
        let lead = "[[members]]\nrole = 'lead'\ndescription = 'Leads.'\nis_lead = true";
        self.write("team.toml", format!("name = 'a'\ntask = 'b'\nmodel = 'ollama/c'\n{team}\n{lead}\n{member}"));
        let around = Surroundings { environment: self.environment(), folder: self.work.clone(), config: None };
        let source = Source::read(&self.work.join("team.toml")).unwrap();
        spec::check(&source, &around, &Overrides::default()).unwrap_or_else(|report| panic!("{report}")).team.unwrap()
    }

    fn toolbox(&self, spec: TeamSpec) -> Toolbox {
        let (state, scratch) = (self.state.clone(), self.state.join("scratch"));
        let (spec, environment) = (Arc::new(spec), self.environment());
        let changes = Arc::new(Changes::new(uuid::Uuid::new_v4(), &state, &scratch, &spec, None, &environment));
        Toolbox::new(Setup { spec, environment, state, scratch, changes })
    }

    fn member(&self, keys: &str) -> Member {
        Member::of(Arc::new(self.toolbox(self.spec(keys))), Level::Confidential)
    }
}

struct Member {
    toolbox: Arc<Toolbox>,
    catalogue: McpCatalogue,
    subject: Subject,
    seen: Seen,
}

#[derive(Debug)]
struct Said(Verdict, String);

impl Member {
    fn of(toolbox: Arc<Toolbox>, ceiling: Level) -> Self {
        Self { toolbox, catalogue: McpCatalogue::default(), subject: Subject::new(ceiling), seen: Seen::new() }
    }

    fn teammate(&self, ceiling: Level) -> Self {
        Self::of(self.toolbox.clone(), ceiling)
    }

    async fn call(&mut self, name: &str, arguments: Value) -> Said {
        let call = ToolCall { id: "1".into(), name: name.into(), arguments: arguments.to_string(), fault: None };
        let caller = Caller { member: 0, subject: self.subject, seen: Arc::new(self.seen.clone()) };
        let outcome = self.toolbox.run(&call, caller, &self.catalogue).await;
        self.seen.extend(outcome.saw);
        Said(outcome.verdict, outcome.output.read_by(&mut self.subject).unwrap())
    }

    async fn read(&mut self, path: &str) -> Said {
        self.call("read_file", json!({ "path": path })).await
    }

    async fn write(&mut self, path: &str, content: &str) -> Said {
        self.call("write_file", json!({ "path": path, "content": content })).await
    }

    async fn edit(&mut self, path: &str, old: &str, new: &str) -> Said {
        self.call("edit_file", json!({ "path": path, "old_text": old, "new_text": new })).await
    }

    async fn grep(&mut self, pattern: &str) -> Said {
        self.call("search_files", json!({ "pattern": pattern, "content_search": true })).await
    }

    async fn run(&mut self, command: &str) -> Said {
        self.call("run_command", json!({ "command": command })).await
    }

    async fn run_at(&mut self, level: Level, command: &str) -> Said {
        self.call("run_command", json!({ "command": command, "classification": level })).await
    }
}

impl Said {
    #[track_caller]
    fn is(self, verdict: Verdict, part: &str) -> Self {
        assert!(self.0 == verdict && self.1.contains(part), "expected {verdict:?} with {part:?}: {self:?}");
        self
    }

    #[track_caller]
    fn done(self) -> String {
        self.is(Verdict::Done, "").1
    }

    #[track_caller]
    fn shows(self, part: &str) -> Self {
        self.is(Verdict::Done, part)
    }

    #[track_caller]
    fn fails(self, part: &str) -> Self {
        self.is(Verdict::Failed, part)
    }

    #[track_caller]
    fn refused(self, part: &str) -> Self {
        self.is(Verdict::Refused, part)
    }

    #[track_caller]
    fn lacks(self, part: &str) -> Self {
        assert!(!self.1.contains(part), "found {part:?}: {self:?}");
        self
    }
}

async fn until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// A length of time for `sleep` that no other process on the machine has in its command line.
fn unique_seconds() -> String {
    format!("60.{}", fastrand::u64(..))
}

fn sleepers(seconds: &str) -> usize {
    let lines = fs::read_dir("/proc").unwrap().flatten().filter_map(|it| fs::read(it.path().join("cmdline")).ok());
    lines.filter(|line| *line == format!("sleep\0{seconds}\0").as_bytes()).count()
}
