//! The home folders of commands. Members, `setup` and `verify` each get their own home folder and `/tmp` for each
//! level. Each starts as a copy of what `setup` left in its own.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use crate::{
    classification::Level,
    files::{Mirror, Snapshot, Visit, unless_missing},
    jobs::Stop,
    sandbox::{Plan, UNUSED_HOME},
    spec::SandboxSpec,
    tools::Setup,
};

/// What `verify` keeps in its home folder from one run to the next.
const BUILD_CACHES: [&str; 2] = [".cache/cargo-target", ".cache/go-build"];

#[derive(Clone, Copy, PartialEq)]
pub enum Home {
    Members,
    Setup,
    /// As [`Homes::reset_for_verify`] has left it.
    Verify,
    /// The home folder of `verify`, with the network, for a `setup` that runs again before it.
    SetupForVerify,
}

#[derive(Default)]
pub struct Homes(Mutex<BTreeMap<Level, Plan>>);

impl Homes {
    pub fn plan(&self, setup: &Setup, home: Home, level: Level, stop: &Stop) -> io::Result<Plan> {
        let scratch = folder(setup, home, level);
        if home != Home::Members {
            return plan(setup, &scratch, level, home != Home::Verify);
        }
        let mut plans = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(plan) = plans.get(&level) {
            return Ok(plan.clone());
        }
        if !scratch.join("home").exists() {
            let left = folder(setup, Home::Setup, Level::Public);
            Mirror::copy(&left, &unused(&left, stop)?, &scratch, stop)?;
        }
        let plan = plan(setup, &scratch, level, false)?;
        Ok(plans.entry(level).or_insert(plan).clone())
    }

    /// Makes the home folder of `verify` at `level` like the one that `source` has left.
    pub fn reset_for_verify(setup: &Setup, level: Level, source: Home, stop: &Stop) -> io::Result<()> {
        let (from, to) = (folder(setup, source, Level::Public), folder(setup, Home::Verify, level));
        unless_missing(fs::rename(to.join("home"), to.join(UNUSED_HOME)))?;
        let keeps_folder = |path: &Path, _| BUILD_CACHES.iter().any(|cache| path == Path::new(UNUSED_HOME).join(cache));
        let wanted = unused(&from, stop)?;
        Mirror { from: &from, wanted, to: &to, keeps_folder: &keeps_folder, keeps_file: &|_| false }.run(stop).map(drop)
    }
}

/// Lists a scratch folder that nothing is using, with its home folder under the name that a new plan takes over.
fn unused(scratch: &Path, stop: &Stop) -> io::Result<Snapshot> {
    fs::create_dir_all(scratch)?;
    unless_missing(fs::rename(scratch.join("home"), scratch.join(UNUSED_HOME)))?;
    Snapshot::scan(scratch, &|_, _| Visit::Enter, stop)
}

fn folder(setup: &Setup, home: Home, level: Level) -> PathBuf {
    setup.scratch.join(match home {
        Home::Members => level.name().into(),
        Home::Setup => "setup".into(),
        Home::Verify => format!("verify-{level}"),
        Home::SetupForVerify => format!("verify-{}", Level::Public),
    })
}

fn plan(setup: &Setup, scratch: &Path, level: Level, needs_network: bool) -> io::Result<Plan> {
    let given = setup.spec.sandbox.clone();
    let settings = match level {
        Level::Public => SandboxSpec { network: given.network || needs_network, ..given },
        _ => SandboxSpec { write_paths: Vec::new(), network: false, ..given },
    };
    plan_with(setup, &settings, scratch)
}

pub fn plan_with(setup: &Setup, settings: &SandboxSpec, scratch: &Path) -> io::Result<Plan> {
    let (origin, exposed) = (setup.changes.origin(), setup.writable_places());
    let mut plan = Plan::for_machine(settings, &setup.environment, &origin, &exposed, scratch)?;
    let state = setup.state.canonicalize()?;
    plan.places.retain(|path, _| !path.starts_with(&state));
    plan.hide(state, true);
    Ok(plan)
}
