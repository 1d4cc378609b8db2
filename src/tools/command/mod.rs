//! A shell command at one level: a member's `run_command`, `setup` or `verify`.

mod homes;
mod layout;
pub mod member;
mod report;
mod site;

use std::{
    fs, io,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use self::layout::Layout;
pub use self::{
    homes::{Home, Homes, plan_with},
    site::Site,
};
use super::{
    Setup, Toolbox,
    level_lock::Pass,
    problem::{Problem, Result},
    workspace::Guarded,
};
use crate::{
    changes::Permit,
    classification::{Level, Subject},
    sandbox::{self, End, Finished, Limits},
    spec::SandboxMode,
};

/// A file that is created in the scratch folder once a member's command has had the network.
pub const NETWORK_MARKER: &str = "had-network";

/// State that a team's commands share.
#[derive(Default)]
pub struct Commands {
    homes: Homes,
    /// When this team's commands ran, to tell what they made from what the user did.
    runs: Mutex<Vec<Range<SystemTime>>>,
}

/// One command, with the workspace's lock held at its level.
pub struct Run {
    pub script: String,
    pub pass: Pass,
    /// The command runs at this subject's taint.
    pub subject: Subject,
    pub time_limit: Duration,
    pub site: Site,
    pub home: Home,
    pub permit: Arc<Permit>,
}

impl Commands {
    pub fn ran_at(&self, time: SystemTime) -> bool {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner).iter().any(|run| run.contains(&time))
    }
}

impl Toolbox {
    /// The team's workspace. A worktree first gets the packages that commands need.
    pub(super) async fn site(&self) -> io::Result<Site> {
        if self.setup.changes.worktree().is_some() {
            let changes = Arc::clone(&self.setup.changes);
            self.jobs.blocking(move |stop| changes.provide(stop)).await?;
        }
        Ok(Site::workspace(&self.setup, self.workspace().await?))
    }

    /// A command that fails is a [`Problem::Failed`].
    pub(super) async fn execute(&self, run: Run) -> Result<String> {
        self.execute_guarding(run).await.0
    }

    /// Also gives the guarded files that were there when it started.
    async fn execute_guarding(&self, run: Run) -> (Result<String>, Option<Guarded>) {
        let (script, subject) = (run.script.clone(), run.subject);
        match self.start(run).await {
            Ok((finished, layout)) => {
                let text = report::describe(&script, &finished, layout.as_ref(), subject);
                let result = if finished.end == End::Exited(0) { Ok(text) } else { Err(Problem::Failed(text)) };
                (result, layout.and_then(|layout| layout.guarded))
            }
            Err(problem) => (Err(problem), None),
        }
    }

    async fn start(&self, run: Run) -> Result<(Finished, Option<Layout>)> {
        let Setup { spec, scratch, .. } = &*self.setup;
        let is_open =
            spec.sandbox.mode == SandboxMode::None || (spec.sandbox.network && run.subject.taint() == Level::Public);
        if is_open && run.home == Home::Members && spec.setup.is_some() {
            fs::create_dir_all(scratch).and_then(|()| fs::write(scratch.join(NETWORK_MARKER), ""))?;
        }
        match spec.sandbox.mode {
            SandboxMode::None => Ok((self.unconfined(run).await?, None)),
            SandboxMode::Os => {
                self.confined(run).await.map(|(finished, layout)| (finished, Some(layout))).map_err(not_run)
            }
        }
    }

    fn limits(&self) -> Limits {
        let Setup { spec, state, scratch, .. } = &*self.setup;
        Limits::new(&spec.sandbox.limits, [state, scratch].into_iter().chain(&self.setup.writable_places()))
    }

    async fn unconfined(&self, Run { script, subject, time_limit, site, .. }: Run) -> Result<Finished> {
        subject.may_write(Level::Public).map_err(|refusal| {
            Problem::Refused(format!("with no sandbox, a command can write anywhere: {refusal}. Ask a teammate."))
        })?;
        let Setup { spec, environment, .. } = &*self.setup;
        let passed = environment.only(spec.sandbox.env.iter().map(String::as_str));
        let (folder, repointed) = self.jobs.blocking(move |_| (site.files.path.clone(), site.repointed())).await;
        let variables = [environment.storable(), passed, repointed];
        let command = sandbox::unconfined(&script, &folder, &variables.iter().flat_map(|it| it.iter()).collect());
        Ok(self.jobs.task(|stop| sandbox::run(command, time_limit, self.limits(), stop.asked())).await?)
    }

    async fn confined(&self, run: Run) -> io::Result<(Finished, Layout)> {
        let (setup, commands, time_limit) = (self.setup.clone(), self.commands.clone(), run.time_limit);
        let level = run.subject.taint();
        // The command's task holds the pass too, since its processes outlive a cancelled call by a moment.
        let pass = Arc::clone(&run.pass);
        let prepare = self.jobs.blocking(move |stop| {
            let mut plan = commands.homes.plan(&setup, run.home, level, stop)?;
            let uses_git = run.script.contains("git ");
            let layout =
                run.site.add_to(&mut plan, level, &run.permit, uses_git, &|time| commands.ran_at(time), stop)?;
            io::Result::Ok((plan.confine(&run.script)?, layout))
        });
        let (command, layout) = prepare.await?;
        let (commands, limits) = (Arc::clone(&self.commands), self.limits());
        let run = self.jobs.task(|stop| async move {
            // File times come from a clock that may be a tick behind.
            let started = SystemTime::now() - Duration::from_millis(10);
            let finished = sandbox::run(command, time_limit, limits, stop.asked()).await;
            commands.runs.lock().unwrap_or_else(PoisonError::into_inner).push(started..SystemTime::now());
            drop(pass);
            Ok((finished?, layout))
        });
        run.await
    }
}

pub fn not_run(error: io::Error) -> Problem {
    Problem::Failed(format!("The command could not be run: {error}."))
}
