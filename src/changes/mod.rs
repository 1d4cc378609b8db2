//! The one owner of what a team changed: its starting state, the changes since, the tree that is verified, and the
//! delivery. Commands are run elsewhere. All of it blocks, and all of it can be repeated after a crash.

// What is stored, and how it is kept up to date.
mod checkpoint;
mod ledger;
mod record;
mod running;
mod store;

// What is read from that.
mod originals;
mod patch;
mod set;
mod undo;

// Where members work, and what they may change.
mod permit;
mod private_copy;
mod repoint;
mod worktree;

mod closing;
mod reopening;
mod verifying;

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock, atomic::AtomicBool},
};

use uuid::Uuid;

use self::{
    checkpoint::{MAX_FILE_BYTES, state_inside},
    ledger::Ledger,
    record::Scope,
    store::{Store, lock},
};
pub use self::{
    closing::Delivery,
    originals::Originals,
    permit::{Forbidden, Permit, runs_by_itself},
    private_copy::PrivateCopy,
    repoint::repointed,
    running::ToolRun,
    set::{ChangeSet, Shown, listed},
    undo::Undone,
    verifying::{Candidate, OwnTree},
    worktree::{Start, Worktree},
};
use crate::{
    classification::{Level, Text},
    environment::Environment,
    files::remove_folder,
    git::Git,
    jobs::Stop,
    spec::{SandboxMode, TeamSpec},
    team::ChangedFile,
};

/// One live team's changes.
pub struct Changes {
    team: Uuid,
    state: PathBuf,
    scratch: PathBuf,
    spec: Arc<TeamSpec>,
    worktree: Option<Worktree>,
    environment: Environment,
    is_tracked: bool,
    /// Opened when first needed.
    ledger: Mutex<Option<Ledger>>,
    /// As of the last scan. It has a lock of its own, so that `status` never waits for a scan.
    known: Mutex<Arc<[ChangedFile]>>,
    hooks: OnceLock<Vec<PathBuf>>,
    /// Held while the worktree is given its packages.
    providing: Mutex<()>,
    /// A thread is waiting to scan once the tools rest.
    awaits_rest: AtomicBool,
}

impl Changes {
    /// Reads and makes nothing yet. `scratch` is the team's own folder, which goes when it ends.
    pub fn new(
        team: Uuid,
        state: &Path,
        scratch: &Path,
        spec: &Arc<TeamSpec>,
        worktree: Option<&Worktree>,
        environment: &Environment,
    ) -> Self {
        Self {
            team,
            state: state.into(),
            scratch: scratch.into(),
            is_tracked: worktree.is_some() || spec.can_change_files(),
            spec: Arc::clone(spec),
            worktree: worktree.cloned(),
            environment: environment.clone(),
            ledger: Mutex::default(),
            known: Mutex::default(),
            hooks: OnceLock::new(),
            providing: Mutex::default(),
            awaits_rest: AtomicBool::new(false),
        }
    }

    /// For trying a spec's tools without a team. No checkpoint is taken.
    pub fn untracked(state: &Path, scratch: &Path, spec: &Arc<TeamSpec>, environment: &Environment) -> Self {
        Self { is_tracked: false, ..Self::new(Uuid::nil(), state, scratch, spec, None, environment) }
    }

    /// False for a team that can't change files, which has no checkpoint.
    pub fn is_tracked(&self) -> bool {
        self.is_tracked
    }

    pub fn worktree(&self) -> Option<&Worktree> {
        self.worktree.as_ref()
    }

    /// The user's own folder: the workspace, or the one that the worktree stands for.
    pub fn origin(&self) -> PathBuf {
        self.worktree.as_ref().and_then(Worktree::origin).unwrap_or_else(|| self.spec.workspace.clone())
    }

    /// The places outside its scratch folder where a command can write, under each of their names.
    pub fn writable_places(&self) -> Vec<PathBuf> {
        [self.spec.workspace.clone(), self.origin()].into_iter().chain(self.spec.sandbox.write_paths.clone()).collect()
    }

    /// Saves the team's starting state. Gives a note for the creator if that is not all of it.
    pub fn checkpoint(&self, stop: &Stop) -> io::Result<Option<Text>> {
        self.with_ledger(stop, |ledger| {
            let unsaved = ledger.record.unsaved.iter().map(|path| &**path);
            let names = set::names(&self.spec.labels, unsaved)?;
            let limit = MAX_FILE_BYTES >> 20;
            let note =
                format!("too large for the checkpoint (as is any file over {limit} MiB), so read-only to members: ");
            Ok(names.map(|names| names.prefixed(note)))
        })
    }

    /// To be called when `setup` has passed in the user's own folder.
    pub fn note_set_up(&self, stop: &Stop) -> io::Result<()> {
        self.mark_provided()?;
        self.with_ledger(stop, |ledger| {
            ledger.scan(stop).and_then(|()| ledger.amend(|it| it.set_up = it.changes.clone()))
        })
    }

    /// What the team has changed, as of now.
    pub fn current(&self, stop: &Stop) -> io::Result<ChangeSet> {
        self.with_ledger(stop, |ledger| ledger.scan(stop).and_then(|()| ChangeSet::of(ledger)))
    }

    /// What the team had changed when that was last looked at.
    pub fn known(&self) -> Arc<[ChangedFile]> {
        Arc::clone(&lock(&self.known))
    }

    /// The new files that git would list as untracked, of those that a command of this level can read.
    pub fn added_files(&self, level: Level, stop: &Stop) -> io::Result<Vec<PathBuf>> {
        let ignores = crate::files::Ignores::of(&self.spec.workspace);
        Ok(self.current(stop)?.added(level).filter(|path| !ignores.ignores(path, false)).map(Path::to_owned).collect())
    }

    /// To be called after a file tool has written `path`.
    pub fn note_written(&self, path: &Path, stop: &Stop) -> io::Result<()> {
        let may_be_unseen = |folder: &Path| {
            let holds = |name: &str| self.spec.workspace.join(folder).join(name).exists();
            crate::files::FolderKind::of(folder, holds).is_some()
        };
        if self.worktree.is_none() || !path.ancestors().skip(1).any(may_be_unseen) {
            return Ok(());
        }
        self.with_ledger(stop, |ledger| ledger.amend(|record| record.written_unseen.push(path.into())))
    }

    /// Removes all traces of a team that was never stored. There will be no `undo`, so what its `setup` changed or
    /// deleted is put back now. Gives the folder that has what that replaced, if anything.
    pub fn abandon(&self, stop: &Stop) -> io::Result<Option<PathBuf>> {
        if let Some(worktree) = &self.worktree {
            worktree.abandon(&self.git(), stop)?;
        }
        let Some(mut ledger) = lock(&self.ledger).take() else { return Ok(None) };
        if self.worktree.is_none() && self.spec.setup.is_some() {
            ledger.scan(stop)?;
            ledger.record.changes.retain(|change| change.before.is_some());
            undo::revert(&self.spec.workspace, &ledger.record.changes, &ledger.store, true, &self.kept_folder(), stop)?;
        }
        ledger.store.sweep(&|team| team != self.team)?;
        Ok(Some(self.kept_folder()).filter(|kept| kept.exists()))
    }

    fn git(&self) -> Git {
        Git::as_user(&self.environment, &self.writable_places())
    }

    fn kept_folder(&self) -> PathBuf {
        kept_folder(&self.state, self.team)
    }

    /// Takes the checkpoint if there is none yet.
    fn with_ledger<T>(&self, stop: &Stop, work: impl FnOnce(&mut Ledger) -> io::Result<T>) -> io::Result<T> {
        let mut slot = lock(&self.ledger);
        let (ledger, revision) = match &mut *slot {
            Some(ledger) => {
                let revision = ledger.revision;
                (ledger, Some(revision))
            }
            None => (slot.insert(self.open_ledger(stop)?), None),
        };
        let result = work(ledger);
        if revision != Some(ledger.revision) {
            self.publish(ledger)?;
        }
        result
    }

    fn publish(&self, ledger: &Ledger) -> io::Result<()> {
        set::summary(&ledger.record).map(|files| *lock(&self.known) = files.into())
    }

    fn open_ledger(&self, stop: &Stop) -> io::Result<Ledger> {
        let (store, workspace) = (Store::of(&self.state, &self.origin())?, &self.spec.workspace);
        let git = match &self.worktree {
            Some(worktree) => Some(worktree.git(&self.git()).inside(workspace)),
            None => workspace.ancestors().any(|it| it.join(".git").exists()).then(|| self.git().inside(workspace)),
        };
        let sees_secrets = |member: &crate::spec::MemberSpec| member.ceiling == Level::Restricted;
        let scope = |folder: PathBuf| Scope {
            state: state_inside(&folder, &self.state),
            folder,
            provided: self.worktree.iter().flat_map(|worktree| worktree.late_folders()).collect(),
            left_out: Vec::new(),
            labels: self.spec.labels.clone(),
            is_shared: self.worktree.is_none(),
            saves_secrets: self.spec.sandbox.mode == SandboxMode::None || self.spec.members.iter().any(sees_secrets),
        };
        let mut ledger = match Ledger::load(Arc::clone(&store), self.team, git.clone())? {
            Some(ledger) => ledger,
            None => match self.worktree.as_ref().filter(|worktree| worktree.origin().is_none()) {
                // State format 1 had no checkpoints, so members may have changed this worktree already.
                Some(worktree) => {
                    let start = worktree.check_out_base(&self.scratch.join("start"), &self.git(), stop)?;
                    Ledger::begin(store, self.team, scope(start), git, stop)?
                }
                None => Ledger::begin(store, self.team, scope(workspace.clone()), git, stop)?,
            },
        };
        if ledger.record.scope.folder != *workspace {
            ledger.amend(|record| record.scope.folder.clone_from(workspace))?;
        }
        Ok(ledger)
    }
}

/// The changes of a team that has ended, which worked on the user's folder `origin`.
pub fn of_ended_team(state: &Path, origin: &Path, team: Uuid, stop: &Stop) -> io::Result<ChangeSet> {
    let missing = || io::Error::other("it has no checkpoint, as it could change no files or an earlier version ran it");
    let stored = Store::exists(state, origin).then(|| Ledger::load(Store::of(state, origin)?, team, None));
    let mut ledger = stored.transpose()?.flatten().ok_or_else(missing)?;
    // This does something only if the team's end could not be recorded, as on a full disk.
    ledger.scan(stop)?;
    ChangeSet::of(&mut ledger)
}

/// Removes the checkpoint of a team that is being created anew.
pub fn forget_unstored(state: &Path, origin: &Path, team: Uuid) -> io::Result<()> {
    Store::of(state, origin)?.sweep(&|other| other != team)
}

/// Where a team's files go that are neither delivered nor to be lost.
pub fn kept_folder(state: &Path, team: Uuid) -> PathBuf {
    state.join("kept").join(team.to_string())
}

/// Removes the checkpoints and the kept files of these teams.
pub fn forget(state: &Path, teams: &[Uuid]) -> io::Result<()> {
    teams.iter().try_for_each(|team| remove_folder(&kept_folder(state, *team)))?;
    Store::prune(state, &|team| !teams.contains(&team))
}
