//! The workspace as a command of one level gets it: higher paths hidden, lower ones read-only.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use crate::{
    classification::Level,
    jobs::Stop,
    sandbox::{Place, Plan},
    tools::{
        Setup,
        git::View,
        workspace::{Guarded, Mark, Workspace, is_git},
    },
};

/// What a command could not see or write. Every path here is in a folder that it could list, so naming it reveals
/// nothing.
#[derive(Default)]
pub struct Layout {
    pub hidden: Vec<(PathBuf, Level)>,
    /// Where it could write, if not in the workspace as a whole.
    pub writable: Option<Vec<PathBuf>>,
    /// The spec's patterns that made a whole folder read-only.
    pub loose_patterns: Vec<String>,
    pub network: bool,
    /// The files that other programs run automatically, as they were when the command started. `None` if they are not
    /// guarded.
    pub guarded: Option<Guarded>,
    /// Kept until the command has ended.
    pub git: Option<Result<Arc<View>, String>>,
}

impl Layout {
    pub fn add_to(
        plan: &mut Plan,
        setup: &Setup,
        workspace: &Workspace,
        level: Level,
        ran_at: &dyn Fn(SystemTime) -> bool,
        stop: &Stop,
    ) -> io::Result<Self> {
        let mut layout = Self { network: plan.network, ..Self::default() };
        // A command can't make these in a folder that is read-only to it.
        for folder in
            setup.spec.labels.folders_at(level).filter(|folder| !workspace.is_state(folder) && !is_git(folder))
        {
            workspace.make_folder(&folder).ok();
        }
        hide_copies(plan, workspace);
        let guarded = layout.guarded(setup, workspace, level);
        let is_guarded = |path: &Path| guarded.iter().any(|place| path.starts_with(place));
        let absolute = |path: &Path| workspace.path.iter().chain(path).collect::<PathBuf>();
        // A socket or a repository that a command made holds nothing higher, and the next may want to remove it.
        let is_own = |path: &Path| fs::symlink_metadata(absolute(path)).and_then(|it| it.created()).is_ok_and(ran_at);

        let (mut writable, mut emptied) = (Vec::new(), None);
        for (path, mark) in workspace.marks(stop)?.iter() {
            if emptied.as_ref().is_some_and(|folder| path.starts_with(folder)) {
                continue;
            }
            let (highest, lowest, is_dir) = match *mark {
                Mark::Folder(level) => (Some(level), level, true),
                Mark::File(grade) => (Some(grade.level), grade.floor, false),
                Mark::Closed { is_dir } if (!is_dir || is_git(path)) && is_own(path) => continue,
                Mark::Closed { is_dir } => (None, level, is_dir),
            };
            if highest.is_some_and(|highest| highest <= level) {
                let may_write = lowest == level && !is_guarded(path);
                writable.extend(may_write.then(|| path.clone()));
                plan.show(absolute(path), may_write);
            } else {
                layout.hidden.extend(highest.map(|highest| (path.clone(), highest)));
                plan.hide(absolute(path), is_dir);
                emptied = Some(path.clone());
            }
        }
        make_read_only(plan, guarded.iter().map(|path| absolute(path)).chain(setup.spec.sources.iter().cloned()));
        if !writable.contains(&PathBuf::new()) {
            layout.writable = Some(writable);
            build_elsewhere(plan);
        }
        Ok(layout)
    }

    /// Adds the repository, in which `git diff` is to show these files as new.
    pub fn add_git(
        &mut self,
        plan: &mut Plan,
        setup: &Setup,
        workspace: &Workspace,
        level: Level,
        new_files: Option<&[PathBuf]>,
        stop: &Stop,
    ) {
        self.git = workspace.repository.as_ref().map(|repository| {
            let view = repository.view(&workspace.labels, level, &setup.scratch, stop)?;
            new_files.map_or(Ok(()), |paths| view.show_as_new(paths, stop)).map_err(|error| error.to_string())?;
            repository.show(plan, &view);
            Ok(view)
        });
    }

    /// A mount can't stop a new file from getting a name that the spec labels lower, so the nearest path that exists
    /// is made read-only.
    fn guarded(&mut self, setup: &Setup, workspace: &Workspace, level: Level) -> Vec<PathBuf> {
        let guard = |lowering: crate::classification::Lowering| {
            if lowering.is_whole_folder {
                workspace.make_folder(&lowering.stem).ok();
            }
            let exists = |path: &&Path| workspace.folder(path).is_ok() || workspace.file(path).is_ok();
            let place = lowering.stem.ancestors().find(exists).unwrap_or(Path::new(""));
            if lowering.has_wildcard || place != lowering.stem {
                self.loose_patterns.push(lowering.pattern);
            }
            place.to_owned()
        };
        setup.spec.labels.lowering(level).map(guard).collect()
    }
}

/// A link can't be mounted read-only, so its target is instead.
pub fn make_read_only(plan: &mut Plan, paths: impl Iterator<Item = PathBuf>) {
    for path in paths.flat_map(fs::canonicalize) {
        if plan.place_of(&path) == Some(&Place::Shown { writable: true }) {
            plan.show(path, false);
        }
    }
}

/// Hides the repository's other checkouts, such as one that `--worktree` left. They hold the same files, but no label
/// applies there. A toolchain or a path from the spec inside one stays visible.
fn hide_copies(plan: &mut Plan, workspace: &Workspace) {
    for copy in workspace.repository.iter().flat_map(|repository| repository.copies()) {
        if !copy.starts_with(&workspace.path) && matches!(plan.place_of(&copy), Some(Place::Shown { .. })) {
            plan.hide(copy, true);
        }
    }
}

/// Lets a build or a test run where the workspace is read-only.
fn build_elsewhere(plan: &mut Plan) {
    let home = plan.variables.get("HOME").cloned().unwrap_or_default();
    for (name, value) in [
        ("CARGO_TARGET_DIR", format!("{home}/.cache/cargo-target")),
        ("PYTHONPYCACHEPREFIX", format!("{home}/.cache/python")),
        ("PYTEST_ADDOPTS", "-p no:cacheprovider".into()),
    ] {
        plan.variables.entry(name.into()).or_insert(value);
    }
}
