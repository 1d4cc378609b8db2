//! `run_command` and `verify`: a shell command at one level.

mod layout;
mod report;

use std::{
    collections::BTreeMap,
    io,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use self::layout::Layout;
use super::{
    Setup, Toolbox,
    arguments::Arguments,
    problem::{Problem, Result},
};
use crate::{
    classification::{Level, Subject},
    sandbox::{self, End, Finished, Limits, Plan},
    spec::{SandboxMode, SandboxSpec},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// Linux takes 128 KiB in one argument.
const MAX_SCRIPT_BYTES: usize = 120 << 10;

/// What one command leaves for the next.
#[derive(Default)]
pub struct Commands {
    machines: Mutex<BTreeMap<Level, Plan>>,
    /// When this team's commands ran, to tell what they made from what the user did.
    runs: Mutex<Vec<Range<SystemTime>>>,
}

impl Commands {
    fn machine(&self, setup: &Setup, level: Level) -> io::Result<Plan> {
        let mut machines = self.machines.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(plan) = machines.get(&level) {
            return Ok(plan.clone());
        }
        let Setup { spec, environment, .. } = setup;
        let settings = match level {
            Level::Public => spec.sandbox.clone(),
            _ => SandboxSpec { write_paths: Vec::new(), network: false, ..spec.sandbox.clone() },
        };
        let scratch = setup.scratch.join(level.name());
        let mut plan = Plan::for_machine(&settings, environment, &spec.workspace, &setup.writable_places(), &scratch)?;
        let state = setup.state.canonicalize()?;
        plan.places.retain(|path, _| !path.starts_with(&state));
        plan.hide(state, true);
        Ok(machines.entry(level).or_insert(plan).clone())
    }

    fn ran_at(&self, time: SystemTime) -> bool {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner).iter().any(|run| run.contains(&time))
    }
}

impl Toolbox {
    pub(super) async fn run_command(&self, arguments: &Arguments, subject: &mut Subject) -> Result<String> {
        let script = arguments.text("command")?;
        if script.trim().is_empty() || script.len() > MAX_SCRIPT_BYTES || script.contains('\0') {
            let limit = MAX_SCRIPT_BYTES >> 10;
            return Err(Problem::Failed(format!("`command` must be text, not blank and under {limit} KiB.")));
        }
        let seconds = arguments.number("timeout_seconds")?.map(|seconds| seconds.min(MAX_TIMEOUT.as_secs_f64()));
        let asked: Option<Level> = arguments.parsed("classification", "a level, such as CONFIDENTIAL")?;
        let level = asked.unwrap_or_default().max(self.setup.spec.labels.default);
        subject.raise(level).map_err(|refusal| Problem::unreadable("a command at that level", refusal))?;
        self.execute(script, *subject, seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs_f64)).await
    }

    /// Runs at the subject's taint. A command that fails is a [`Problem::Failed`].
    pub(super) async fn execute(&self, script: String, subject: Subject, limit: Duration) -> Result<String> {
        let (finished, layout) = match self.setup.spec.sandbox.mode {
            SandboxMode::None => (self.unconfined(&script, subject, limit).await?, None),
            SandboxMode::Os => {
                let confined = self.confined(script.clone(), subject.taint(), limit).await;
                let (finished, layout) =
                    confined.map_err(|error| Problem::Failed(format!("The command could not be run: {error}.")))?;
                (finished, Some(layout))
            }
        };
        let text = report::describe(&script, &finished, layout.as_ref(), subject);
        if finished.end == End::Exited(0) { Ok(text) } else { Err(Problem::Failed(text)) }
    }

    fn limits(&self) -> Limits {
        let Setup { spec, state, scratch, .. } = &*self.setup;
        Limits::new(&spec.sandbox.limits, [state, scratch].into_iter().chain(&self.setup.writable_places()))
    }

    async fn unconfined(&self, script: &str, subject: Subject, limit: Duration) -> Result<Finished> {
        subject.may_write(Level::Public).map_err(|refusal| {
            Problem::Refused(format!("with no sandbox, a command can write anywhere: {refusal}. Ask a teammate."))
        })?;
        let Setup { spec, environment, .. } = &*self.setup;
        let (ordinary, passed) =
            (environment.storable(), environment.only(spec.sandbox.env.iter().map(String::as_str)));
        let command = sandbox::unconfined(script, &spec.workspace, &ordinary.iter().chain(passed.iter()).collect());
        Ok(self.jobs.task(|stop| sandbox::run(command, limit, self.limits(), stop.asked())).await?)
    }

    async fn confined(&self, script: String, level: Level, limit: Duration) -> io::Result<(Finished, Layout)> {
        let (setup, workspace, commands) = (self.setup.clone(), self.workspace().await?, self.commands.clone());
        let pass = workspace.gate.enter(level).await;
        let prepare = self.jobs.blocking(move |stop| {
            let mut plan = commands.machine(&setup, level)?;
            let layout = Layout::add_to(&mut plan, &setup, &workspace, level, &|time| commands.ran_at(time), stop)?;
            io::Result::Ok((plan.confine(&script)?, layout))
        });
        let (command, layout) = prepare.await?;
        let (commands, limits) = (Arc::clone(&self.commands), self.limits());
        let run = self.jobs.task(|stop| async move {
            // File times come from a clock that may be a tick behind.
            let started = SystemTime::now() - Duration::from_millis(10);
            let finished = sandbox::run(command, limit, limits, stop.asked()).await;
            commands.runs.lock().unwrap_or_else(PoisonError::into_inner).push(started..SystemTime::now());
            drop(pass);
            Ok((finished?, layout))
        });
        run.await
    }
}
