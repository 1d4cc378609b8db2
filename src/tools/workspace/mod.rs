//! The workspace as tools see it: which paths belong to it, and the level of each as it is on disk now.

mod index;
mod resolve;

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use sha2::{Digest, Sha256};

pub use self::{
    index::{Mark, Marks},
    resolve::{ResolvedPath, open_file},
};
use super::{Setup, git::Repository, level_lock::LevelLock};
use crate::{
    classification::{Level, Naming, PathLabels, Suspicion, fold_path, holds_secret},
    jobs::Stop,
};

/// How much of a suspect file is read to tell whether it holds a secret.
const SNIFFED_BYTES: u64 = 1 << 20;

/// The files that other programs run automatically. A link's target is recorded too, since a mount can't keep a link
/// from being replaced.
pub type Guarded = BTreeMap<PathBuf, Option<PathBuf>>;

pub struct Workspace {
    pub path: PathBuf,
    pub labels: PathLabels,
    pub repository: Option<Arc<Repository>>,
    pub lock: Arc<LevelLock>,
    /// The path at which commands see it, which models then use too.
    alias: PathBuf,
    /// The state folder, normalised by `fold_path`, if it is inside the workspace.
    state: Option<PathBuf>,
    /// The spec's files that are inside the workspace, normalised by `fold_path`.
    sources: Vec<String>,
    /// Holds the version of each suspect fixture that this team wrote itself.
    own_fixtures: PathBuf,
    index: Mutex<index::Index>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grade {
    /// The level of what is there now.
    pub level: Level,
    /// The level that the path keeps whatever is written to it. Lower than `level` for a file that is raised only by
    /// its content, its spelling or another name.
    pub floor: Level,
}

impl Grade {
    fn fixed(level: Level) -> Self {
        Self { level, floor: level }
    }

    /// Combines the grades of two hard links to one file.
    fn joined(self, other: Self) -> Self {
        Self { level: self.level.max(other.level), floor: self.floor.min(other.floor) }
    }

    /// The grade of the file at `path` once every name for it is counted.
    pub fn with_other_names(self, marks: &Marks, path: &Path) -> Self {
        match marks.get(path) {
            Some(Mark::File(joint)) => self.joined(*joint),
            _ => self,
        }
    }
}

impl Workspace {
    pub fn open(setup: &Setup) -> io::Result<Self> {
        let path = setup.spec.workspace.clone();
        let inside = |other: &Path| other.strip_prefix(&path).ok().map(fold_path);
        let state = fs::canonicalize(&setup.state).unwrap_or_else(|_| setup.state.clone());
        Ok(Self {
            labels: PathLabels::new(&setup.spec.labels).map_err(io::Error::other)?,
            repository: Repository::find(setup).map(Arc::new),
            alias: setup.changes.origin(),
            state: inside(&state).map(PathBuf::from),
            sources: setup.spec.sources.iter().filter_map(|source| inside(source)).collect(),
            own_fixtures: setup.scratch.join("fixtures"),
            index: Mutex::default(),
            lock: LevelLock::of(&path),
            path,
        })
    }

    pub fn is_state(&self, path: &Path) -> bool {
        self.state.as_ref().is_some_and(|state| Path::new(&fold_path(path)).starts_with(state))
    }

    pub fn is_spec(&self, path: &Path) -> bool {
        !self.sources.is_empty() && self.sources.contains(&fold_path(path))
    }

    /// The grade of a path outside `.git`, ignoring any hard links to it.
    pub fn grade(&self, path: &Path, is_dir: bool, stop: &Stop) -> Grade {
        let Naming { label, floor, suspicion, may_be_fixture } = self.labels.naming(path, is_dir);
        let Some(suspicion) = suspicion else {
            return Grade { level: label, floor };
        };
        if is_dir || (suspicion == Suspicion::Certain && !may_be_fixture) {
            return Grade::fixed(Level::Restricted);
        }
        let is_harmless = match self.sniff(path) {
            Ok(content) if suspicion == Suspicion::ByContent && !holds_secret(&content) => true,
            Ok(content) => may_be_fixture && self.is_fixture(path, &content, stop),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        };
        Grade { level: if is_harmless { label } else { Level::Restricted }, floor }
    }

    fn sniff(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.file(path)?.take(SNIFFED_BYTES).read_to_end(&mut content)?;
        Ok(content)
    }

    fn is_fixture(&self, path: &Path, content: &[u8], stop: &Stop) -> bool {
        self.own_fixtures.join(version(content)).exists()
            || self.repository.as_ref().is_some_and(|repository| repository.has_fixture(path, &self.labels, stop))
    }

    /// A made-up key that a member writes for a test is no secret from the team.
    pub fn note_own(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        if self.labels.naming(path, false).may_be_fixture {
            fs::create_dir_all(&self.own_fixtures)?;
            fs::write(self.own_fixtures.join(version(content)), "")?;
        }
        Ok(())
    }

    /// Every path whose level now differs from that of its parent folder.
    pub fn marks(&self, stop: &Stop) -> io::Result<Arc<Marks>> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner).refresh(self, stop)
    }

    /// The files that other programs run automatically, `hooks` included, as of the last call of [`Workspace::marks`].
    pub fn guarded(&self, hooks: &[PathBuf]) -> Guarded {
        let by_name = self.index.lock().unwrap_or_else(PoisonError::into_inner).guarded();
        let paths = by_name.into_iter().chain(hooks.iter().filter(|hook| self.exists(hook)).cloned());
        paths.map(|path| (path.clone(), fs::read_link(self.path.join(path)).ok())).collect()
    }

    /// The same files, after a new scan.
    pub fn guarded_now(&self, hooks: &[PathBuf], stop: &Stop) -> io::Result<Guarded> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner).read_changed_folders(self, stop)?;
        Ok(self.guarded(hooks))
    }

    /// The level of a path in a `.git`. The history of a nested repository is not looked into.
    pub fn git_level(&self, path: &Path, stop: &Stop) -> Level {
        match &self.repository {
            Some(repository) if path.starts_with(".git") => repository.history(&self.labels, stop).level,
            _ => Level::Restricted,
        }
    }
}

pub fn is_git(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

/// A short hash of a file's content.
pub fn version(content: &[u8]) -> String {
    Sha256::digest(content)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
