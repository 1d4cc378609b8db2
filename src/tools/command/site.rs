//! The folder that a command runs in: the workspace or a copy. The sandbox always shows it at the path of the user's
//! own folder, so that editable installs, absolute links and build caches keep working and refer to these files.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use super::layout::{Layout, make_read_only};
use crate::{
    changes::{OwnTree, Permit, PrivateCopy, repointed},
    classification::Level,
    environment::Environment,
    jobs::Stop,
    sandbox::{CAN_REPLACE, Plan},
    tools::{
        Setup,
        workspace::{Mark, Workspace},
    },
};

#[derive(Clone)]
pub struct Site {
    setup: Arc<Setup>,
    pub files: Arc<Workspace>,
    /// The workspace of which `files` is a private copy.
    original: Option<Arc<Workspace>>,
    /// The checkout that holds them, if it is not the user's.
    top: Option<PathBuf>,
    /// The team's new files are untracked here.
    has_new_files: bool,
}

impl Site {
    pub fn workspace(setup: &Arc<Setup>, files: Arc<Workspace>) -> Self {
        let top = setup.changes.worktree().map(|worktree| worktree.folder.clone());
        Self { setup: Arc::clone(setup), files, original: None, top, has_new_files: setup.changes.is_tracked() }
    }

    pub fn own_tree(&self, tree: &OwnTree) -> io::Result<Self> {
        let setup = Arc::new(self.setup.in_copy(&tree.workspace));
        let files = Arc::new(Workspace::open(&setup)?);
        Ok(Self { setup, files, original: None, top: Some(tree.folder.clone()), has_new_files: false })
    }

    /// Brings the private copy of this name up to date, with all that a command of this level may read.
    pub fn private_copy(&self, name: &str, level: Level, stop: &Stop) -> io::Result<(Self, PrivateCopy)> {
        let marks = self.files.marks(stop)?;
        let is_hidden = |path: &Path| match marks.get(path) {
            Some(Mark::Folder(own)) => *own > level,
            Some(Mark::File(grade)) => grade.level > level,
            Some(Mark::Closed { .. }) | None => false,
        };
        let folder = self.setup.scratch.join("copies").join(format!("{name}-{level}"));
        let copy = PrivateCopy::of(&self.files.path, &folder, &self.setup.state, &is_hidden, stop)?;
        // A mount point for the repository.
        let (dot_git, stand_in) = (self.files.path.join(".git"), copy.folder.join(".git"));
        if dot_git.exists() && stand_in.symlink_metadata().is_err() {
            if dot_git.is_dir() {
                std::fs::create_dir(stand_in)?
            } else {
                std::fs::copy(dot_git, stand_in).map(drop)?
            }
        }
        let setup = Arc::new(self.setup.in_copy(&copy.folder));
        let mut files = Workspace::open(&setup)?;
        files.repository.clone_from(&self.files.repository);
        Ok((Self { setup, files: Arc::new(files), original: Some(Arc::clone(&self.files)), ..self.clone() }, copy))
    }

    /// Adds the files to a plan of the machine. `permit` is for commands that work in the user's own folder.
    pub fn add_to(
        &self,
        plan: &mut Plan,
        level: Level,
        permit: &Permit,
        uses_git: bool,
        ran_at: &dyn Fn(SystemTime) -> bool,
        stop: &Stop,
    ) -> io::Result<Layout> {
        let (setup, files) = (&self.setup, &self.files);
        plan.folder.clone_from(&files.path);
        let mut layout = Layout::add_to(plan, setup, files, level, ran_at, stop)?;
        layout.guarded = permit.hooks().map(|hooks| files.guarded(hooks));
        let guarded = layout.guarded.iter().flat_map(|guarded| guarded.keys());
        make_read_only(plan, guarded.chain(permit.unsaved()).map(|path| files.path.join(path)));

        if let Some(original) = self.original.as_ref().filter(|_| CAN_REPLACE) {
            plan.relocate(&files.path, &original.path);
        }
        let wants_new_files = uses_git && self.has_new_files && files.repository.is_some();
        let new_files = wants_new_files.then(|| setup.changes.added_files(level, stop).ok()).flatten();
        layout.add_git(plan, setup, files, level, new_files.as_deref(), stop);
        match self.top.as_ref().zip(self.checkout()) {
            Some((top, checkout)) if CAN_REPLACE => plan.relocate(top, checkout),
            _ if CAN_REPLACE => {}
            _ => plan.variables.extend(self.repointed().iter().map(|(name, value)| (name.into(), value.into()))),
        }
        Ok(layout)
    }

    /// The variables that lead to these files, where they can't be shown at the user's path.
    pub fn repointed(&self) -> Environment {
        let (changes, path) = (&self.setup.changes, &self.files.path);
        let originals =
            Vec::from_iter(changes.worktree().map(|it| it.workspace.clone()).into_iter().chain([changes.origin()]));
        if *path == changes.origin() {
            Environment::default()
        } else {
            repointed(&self.setup.environment, &originals, path)
        }
    }

    fn checkout(&self) -> Option<&PathBuf> {
        self.setup.changes.worktree()?.checkout.as_ref()
    }
}
