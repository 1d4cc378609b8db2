//! `run_command`, which keeps only the changes that its member is allowed to make.

use std::{collections::BTreeMap, io, path::PathBuf, sync::Arc, time::Duration};

use serde_json::json;

use super::{Home, Run, not_run};
use crate::{
    changes::{Permit, listed},
    classification::Level,
    spec::{MemberSpec, SandboxMode, TeamSpec, ToolGroup},
    tools::{
        Caller, Toolbox,
        arguments::Arguments,
        problem::{Problem, Result},
        tool::{Schema, Tool, number, string},
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// Linux takes 128 KiB in one argument.
const MAX_SCRIPT_BYTES: usize = 120 << 10;

pub const RUN_COMMAND: Tool = Tool {
    name: "run_command",
    group: ToolGroup::Shell,
    has_side_effects: true,
    schema: |spec, member| Some(schema(spec, member)),
    run: |call| Box::pin(async move { call.toolbox.run_command(&call.arguments, call.caller).await }),
};

fn schema(spec: &TeamSpec, member: &MemberSpec) -> Schema {
    let (levels, description) = (command_levels(spec, member), "To reach paths of this level. Raises your taint.");
    let level = (!levels.is_empty())
        .then(|| ("classification", json!({"type": "string", "enum": levels, "description": description})));
    let limits = match (&spec.sandbox.mode, spec.sandbox.network) {
        (SandboxMode::None, _) => "",
        (SandboxMode::Os, true) => " Git is read-only.",
        (SandboxMode::Os, false) => " No network; git is read-only.",
    };
    Schema {
        description: format!("Run a shell command in the workspace. Nothing it starts outlives it.{limits}"),
        required: vec![string("command")],
        optional: [number("timeout_seconds")].into_iter().chain(level).collect(),
    }
}

/// The levels above the default at which a command of this member would reach more.
fn command_levels(spec: &TeamSpec, member: &MemberSpec) -> Vec<Level> {
    let has_paths = |level| level == Level::Restricted || spec.labels.patterns_at(level).next().is_some();
    let levels = Level::ALL.into_iter().filter(|level| *level > spec.labels.default && *level <= member.ceiling);
    levels.filter(|level| has_paths(*level)).collect()
}

impl Toolbox {
    async fn run_command(&self, arguments: &Arguments, caller: &mut Caller) -> Result<String> {
        let script = arguments.text("command")?;
        if script.trim().is_empty() || script.len() > MAX_SCRIPT_BYTES || script.contains('\0') {
            let limit = MAX_SCRIPT_BYTES >> 10;
            return Err(Problem::Failed(format!("`command` must be text, not blank and under {limit} KiB.")));
        }
        let seconds = arguments.number("timeout_seconds")?.map(|seconds| seconds.min(MAX_TIMEOUT.as_secs_f64()));
        let asked: Option<Level> = arguments.parsed("classification", "a level, such as CONFIDENTIAL")?;
        let level = asked.unwrap_or_default().max(self.setup.spec.labels.default);
        caller.subject.raise(level).map_err(|refusal| Problem::unreadable("a command at that level", refusal))?;

        let (site, subject) = (self.site().await.map_err(not_run)?, caller.subject);
        let permit = self.permit(self.setup.spec.members[caller.member].writes.clone()).await.map_err(not_run)?;
        let (pass, time_limit) =
            (site.files.lock.enter(subject.taint()).await, seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs_f64));
        let run = Run { script, pass, subject, time_limit, site, home: Home::Members, permit };
        if run.permit.is_limited() {
            self.run_in_copy(run, caller.member).await
        } else {
            Ok(self.run_in_place(run).await?.0?)
        }
    }

    pub(in crate::tools) async fn permit(&self, writes: Option<Vec<String>>) -> io::Result<Arc<Permit>> {
        let changes = Arc::clone(&self.setup.changes);
        self.jobs.blocking(move |stop| changes.permit(writes.as_deref(), stop).map(Arc::new)).await
    }

    /// Runs in the team's workspace, not in a copy. Also says whether another tool ran there at the same time.
    pub(in crate::tools) async fn run_in_place(&self, run: Run) -> Result<(Result<String>, bool)> {
        let (files, permit, _pass) = (Arc::clone(&run.site.files), Arc::clone(&run.permit), Arc::clone(&run.pass));
        let work = async {
            let (result, before) = self.execute_guarding(run).await;
            let changes = Arc::clone(&self.setup.changes);
            let moved = self.jobs.blocking(move |stop| {
                let Some((before, hooks)) = before.zip(permit.hooks()) else { return Ok(Vec::new()) };
                let now = files.guarded_now(hooks, stop)?;
                let new: Vec<_> = now
                    .into_iter()
                    .filter(|(path, link)| before.get(path) != Some(link))
                    .map(|(path, _)| path)
                    .collect();
                if !new.is_empty() {
                    changes.move_aside(&new, stop)?;
                }
                io::Result::Ok(new)
            });
            let note = match moved.await {
                Ok(moved) => {
                    named("Moved out of the workspace, since only the user may add what runs by itself later", &moved)
                }
                Err(error) => Some(format!("The workspace could not be checked afterwards: {error}.")),
            };
            with_notes(result, note)
        };
        self.as_tool(work).await.map_err(not_run)
    }

    async fn run_in_copy(&self, run: Run, member: usize) -> Result<String> {
        let (original, level) = (run.site.clone(), run.subject.taint());
        let copied = self.jobs.blocking(move |stop| original.private_copy(&member.to_string(), level, stop));
        let ((site, copy), _pass) = (copied.await.map_err(not_run)?, Arc::clone(&run.pass));
        let permit = Arc::clone(&run.permit);
        let result = self.execute(Run { site, permit: Arc::default(), ..run }).await;

        let (changes, is_writer) =
            (Arc::clone(&self.setup.changes), self.setup.spec.members[member].can_change_files());
        let hand_back = self.jobs.blocking(move |stop| {
            let withheld = copy.hand_back(&permit, stop)?;
            if is_writer {
                changes.keep_withheld(&copy, &withheld, stop)?;
            }
            Ok(withheld)
        });
        let withheld = if is_writer { self.as_tool(hand_back).await.and_then(|(it, _)| it) } else { hand_back.await };
        let withheld = withheld.map_err(|error| {
            Problem::Failed(format!("The command ran, but not all of its changes could be saved: {error}."))
        })?;
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        withheld.forbidden.into_iter().for_each(|(path, why)| groups.entry(why.to_string()).or_default().push(path));
        groups.insert("someone else changed them meanwhile".into(), withheld.outdated);
        with_notes(
            result,
            groups.iter().filter_map(|(why, paths)| named(&format!("These changes were dropped, as {why}"), paths)),
        )
    }
}

fn named(words: &str, paths: &[PathBuf]) -> Option<String> {
    (!paths.is_empty()).then(|| format!("{words}: {}.", listed(paths.iter().map(|path| path.display().to_string()))))
}

fn with_notes(result: Result<String>, notes: impl IntoIterator<Item = String>) -> Result<String> {
    let notes: String = notes.into_iter().map(|note| format!("\n[{note}]")).collect();
    match result {
        Ok(text) => Ok(text + &notes),
        Err(Problem::Failed(text)) => Err(Problem::Failed(text + &notes)),
        refused => refused,
    }
}
