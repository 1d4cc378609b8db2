//! `setup` and `verify`: the user's own commands. Each runs in a tree and a home folder that are chosen so that members
//! can't fake its result.

use std::{sync::Arc, time::Duration};

use super::{
    Toolbox,
    command::{Home, Homes, NETWORK_MARKER, Run, Site, not_run},
    problem::{Problem, Result},
};
use crate::{
    changes::{Candidate, Originals},
    classification::{Labelled, Level, Subject, Text},
    spec::{SetupCommand, Verify},
};

/// Makes the script fail if any line or any part of a pipe fails. It has no line break, so that line numbers in errors
/// stay right.
const STRICT: &str = "set -e -o pipefail; ";
/// Gives Python an empty bytecode cache. Python checks cached bytecode only by the source's time and size, so after a
/// quick edit of the same length it could run a member's old code.
const OWN_BYTECODE: &str = "export PYTHONPYCACHEPREFIX=\"$(mktemp -d)\"; ";

pub enum Verified {
    /// With the output, at the level at which it ran.
    Passed(Labelled<String>),
    /// Holds the output, labelled with the level at which the command ran.
    Failed(Labelled<String>),
    /// It passed, but files changed meanwhile.
    Void,
    /// It passed, but fails once the checks that the team changed are restored.
    OnlyWithChangedChecks { names: Text, report: Labelled<String> },
}

/// How each command ended on the files as they are: its output if it failed.
#[derive(Default)]
pub struct Rehearsal {
    pub setup: Option<std::result::Result<(), Labelled<String>>>,
    pub verify: Option<std::result::Result<(), Labelled<String>>>,
}

impl Toolbox {
    /// Runs the spec's `setup`, if it has one. An error holds the output.
    pub async fn set_up(&self) -> std::result::Result<(), Labelled<String>> {
        let Some(command) = &self.setup.spec.setup else { return Ok(()) };
        let ran = async {
            let run = self.setup_run(command, self.site().await.map_err(not_run)?, Home::Setup).await?;
            // A worktree's checkpoint is taken after `setup`, so the files that it makes don't count as the team's
            // changes.
            match self.setup.changes.worktree() {
                Some(_) => self.execute(run).await,
                None => self.run_in_place(Run { permit: self.permit(None).await?, ..run }).await?.0,
            }
        };
        outcome(ran.await, self.setup.spec.labels.default)
    }

    /// Runs `setup` and `verify` in a throwaway copy of the workspace.
    pub async fn rehearse(&self) -> std::io::Result<Rehearsal> {
        let (spec, original, mut rehearsal) = (&self.setup.spec, self.site().await?, Rehearsal::default());
        if spec.setup.is_none() && spec.verify.is_none() {
            return Ok(rehearsal);
        }
        let level = spec.verify.as_ref().map_or(spec.labels.default, |verify| verify.level);
        let (site, _) = self.jobs.blocking(move |stop| original.private_copy("trial", level, stop)).await?;
        if let Some(command) = &spec.setup {
            let ran = async { self.execute(self.setup_run(command, site.clone(), Home::Setup).await?).await };
            rehearsal.setup = Some(outcome(ran.await, spec.labels.default));
        }
        if let Some(verify) = spec.verify.as_ref().filter(|_| !matches!(rehearsal.setup, Some(Err(_)))) {
            let ran = async { self.execute(self.verify_run(verify, level, site, false).await?).await };
            rehearsal.verify = Some(outcome(ran.await, level));
        }
        Ok(rehearsal)
    }

    /// Runs the spec's `verify`, if it has one, on what would be delivered.
    pub async fn verify(&self) -> Verified {
        let Some(verify) = &self.setup.spec.verify else { return Verified::Passed(Labelled::public(String::new())) };
        let mut level = verify.level;
        let verified = self.try_verify(verify, &mut level).await;
        verified.unwrap_or_else(|problem| Verified::Failed(Labelled::new(level, problem.to_string())))
    }

    /// Raises `level` before it touches any higher data, so that the caller can label an error with it.
    async fn try_verify(&self, verify: &Verify, level: &mut Level) -> Result<Verified> {
        let (changes, main) = (Arc::clone(&self.setup.changes), self.site().await.map_err(not_run)?);
        let mut candidate = self.jobs.blocking(move |stop| changes.candidate(stop)).await.map_err(not_run)?;
        if !verify.is_level_fixed {
            *level = candidate.changes.highest_label().max(*level);
        }
        let own = candidate.own_tree.as_ref().map(|tree| main.own_tree(tree)).transpose().map_err(not_run)?;
        let output = match &own {
            Some(site) => match self.execute(self.verify_run(verify, *level, site.clone(), true).await?).await {
                Ok(output) => output,
                Err(problem) => return Ok(Verified::Failed(explained(&problem, *level, &candidate))),
            },
            None => {
                let Some((output, standing)) = self.verify_in_place(verify, *level, main.clone(), candidate).await?
                else {
                    return Ok(Verified::Void);
                };
                candidate = standing;
                output
            }
        };
        let passed = Verified::Passed(Labelled::new(*level, output));

        let (changes, spec, candidate) = (Arc::clone(&self.setup.changes), verify.clone(), Arc::new(candidate));
        let standing = Arc::clone(&candidate);
        let originals = self.jobs.blocking(move |stop| {
            changes.vouch_for(&standing, stop)?;
            changes.originals(&spec, &standing.changes, stop)
        });
        let Some(originals) = originals.await.map_err(not_run)? else { return Ok(passed) };
        let names = originals.names.clone();
        let site = self.with_originals(main, *level, originals, Arc::clone(&candidate)).await.map_err(not_run)?;
        let ran = self.execute(self.verify_run(verify, *level, site, own.is_some()).await?).await;
        let changes = Arc::clone(&self.setup.changes);
        let is_void = self.jobs.blocking(move |stop| {
            Ok(candidate.own_tree.is_none()
                && changes.were_touched(&candidate.changes, &changes.current(stop)?, stop)?)
        });
        Ok(match ran {
            _ if is_void.await.map_err(not_run)? => Verified::Void,
            Ok(_) => passed,
            Err(problem) => {
                let report = names.clone().zip(Labelled::new(*level, problem.to_string()));
                let report = report.map(|(names, output)| format!("Changed: {names}\n{output}"));
                Verified::OnlyWithChangedChecks { names, report }
            }
        })
    }

    /// Returns the files as `verify` left them, or `None` if a tool changed them while it ran.
    async fn verify_in_place(
        &self,
        verify: &Verify,
        level: Level,
        site: Site,
        before: Candidate,
    ) -> Result<Option<(String, Candidate)>> {
        let mut run = self.verify_run(verify, level, site, false).await?;
        (run.script, run.permit) = (format!("{OWN_BYTECODE}{}", run.script), self.permit(None).await?);
        let (ran, had_company) = self.run_in_place(run).await?;
        let output = ran?;
        let changes = Arc::clone(&self.setup.changes);
        let after = self.jobs.blocking(move |stop| {
            let after = changes.candidate(stop)?;
            let is_void = had_company && changes.were_touched(&before.changes, &after.changes, stop)?;
            Ok((!is_void).then_some((output, after)))
        });
        after.await.map_err(not_run)
    }

    /// A private tree with the team's changes, and the user's checks as they were.
    async fn with_originals(
        &self,
        main: Site,
        level: Level,
        originals: Originals,
        candidate: Arc<Candidate>,
    ) -> std::io::Result<Site> {
        let changes = Arc::clone(&self.setup.changes);
        let prepare = self.jobs.blocking(move |stop| {
            let site = match &candidate.own_tree {
                // Whatever the first run has left there must not help the second.
                Some(tree) => changes.reset(tree, stop).and_then(|()| main.own_tree(tree))?,
                None => main.private_copy("checks", level, stop)?.0,
            };
            originals.put_into(&site.files.path, &candidate.changes).map(|()| site)
        });
        prepare.await
    }

    async fn setup_run(&self, command: &SetupCommand, site: Site, home: Home) -> Result<Run> {
        // At a lower level it could neither read nor write the workspace.
        self.strict_run(&command.command, command.timeout, self.setup.spec.labels.default, site, home).await
    }

    /// A separate tree has only the dependencies that the team started with. If a member had the network and so could
    /// have added some, `setup` runs again first.
    async fn verify_run(&self, verify: &Verify, level: Level, site: Site, is_own_tree: bool) -> Result<Run> {
        let reset = |level, source| {
            let setup = Arc::clone(&self.setup);
            async move {
                self.jobs
                    .blocking(move |stop| Homes::reset_for_verify(&setup, level, source, stop))
                    .await
                    .map_err(not_run)
            }
        };
        let may_need_more = is_own_tree && self.setup.scratch.join(NETWORK_MARKER).exists();
        match self.setup.spec.setup.as_ref().filter(|_| may_need_more) {
            Some(command) => {
                reset(Level::Public, Home::Setup).await?;
                let ran = self.execute(self.setup_run(command, site.clone(), Home::SetupForVerify).await?).await;
                ran.map_err(|problem| {
                    Problem::Failed(format!("`{}` ran first, and failed:\n{problem}", command.command))
                })?;
                if level > Level::Public {
                    reset(level, Home::SetupForVerify).await?;
                }
            }
            None => reset(level, Home::Setup).await?,
        }
        self.strict_run(&verify.command, verify.timeout, level, site, Home::Verify).await
    }

    async fn strict_run(
        &self,
        command: &str,
        time_limit: Duration,
        level: Level,
        site: Site,
        home: Home,
    ) -> Result<Run> {
        let mut subject = Subject::new(level);
        subject.raise(level).map_err(|refusal| Problem::Failed(refusal.to_string()))?;
        let pass = self.workspace().await.map_err(not_run)?.lock.enter(level).await;
        Ok(Run { script: format!("{STRICT}{command}"), pass, subject, time_limit, site, home, permit: Arc::default() })
    }
}

fn outcome(ran: Result<String>, level: Level) -> std::result::Result<(), Labelled<String>> {
    ran.map(drop).map_err(|problem| Labelled::new(level, problem.to_string()))
}

/// Adds to a failure the changes that the delivered commit leaves out. They are the usual reason why `verify` fails
/// after the members' own runs passed.
fn explained(problem: &Problem, level: Level, candidate: &Candidate) -> Labelled<String> {
    let output = Labelled::new(level, problem.to_string());
    match candidate.own_tree.as_ref().and_then(|tree| tree.left_out.clone()).filter(|names| names.level() <= level) {
        Some(names) => output.zip(names).map(|(output, names)| {
            format!("{output}\n[It ran on the commit to be delivered, which lacks the changes to: {names}.]")
        }),
        None => output,
    }
}
