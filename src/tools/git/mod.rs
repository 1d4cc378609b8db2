//! The git repository that holds the workspace: where it is, the level of its history, and the view that commands get.

mod history;
mod id;
mod new_files;
mod objects;
mod view;

use std::{
    collections::HashSet,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use self::history::History;
pub use self::view::View;
use super::{Setup, stamp::Stamp};
use crate::{
    classification::{Level, PathLabels},
    git::Git,
    jobs::Stop,
};

const LIST_REFS: &[&str] =
    &["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/remotes", "refs/tags"];

pub struct Repository {
    /// The folder that holds `.git`: the workspace, or one above it.
    pub top: PathBuf,
    /// The workspace, relative to `top`.
    prefix: PathBuf,
    /// This checkout's `HEAD` and index.
    pub own: PathBuf,
    /// Objects, refs and config. Differs from `own` in a linked worktree.
    common: PathBuf,
    git: Git,
    /// Where commands can write.
    writable: Vec<PathBuf>,
    history: Cached<History>,
    fixtures: Cached<HashSet<PathBuf>>,
    /// A hash of the refs and the staged files.
    digest: Cached<u64>,
    views: [Cached<Result<Arc<View>, String>>; Level::ALL.len()],
}

impl Repository {
    pub fn find(setup: &Setup) -> Option<Self> {
        let workspace = &setup.spec.workspace;
        let top = workspace.ancestors().find(|folder| folder.join(".git").symlink_metadata().is_ok())?;
        let (own, common) = git_folders(top)?;
        own.join("HEAD").is_file().then_some(())?;
        Some(Self {
            top: top.into(),
            prefix: workspace.strip_prefix(top).ok()?.into(),
            git: Git::isolated(&setup.environment, &setup.writable_places()).exactly(&own, top),
            writable: setup.writable_places().into_iter().chain(setup.state.canonicalize()).collect(),
            own,
            common,
            history: Cached::default(),
            fixtures: Cached::default(),
            digest: Cached::default(),
            views: Default::default(),
        })
    }

    pub fn history(&self, labels: &PathLabels, stop: &Stop) -> History {
        if let Some(level) = labels.git_label() {
            return History { level, cause: None };
        }
        // History grows by new objects, or by a ref to an old one.
        let folders = fs::read_dir(self.common.join("objects")).into_iter().flatten().flatten();
        let key = fingerprint(folders.map(|folder| folder.path())) ^ self.digest(stop);
        self.history.with(key, stop, || history::judge(self, labels, stop), Clone::clone)
    }

    /// Whether a suspect file under a test, fixture or example folder is committed.
    pub fn has_fixture(&self, path: &Path, labels: &PathLabels, stop: &Stop) -> bool {
        let list = || {
            let files = self.committed(stop).unwrap_or_default().into_iter().map(|entry| entry.path);
            files.filter(|path| labels.naming(path, false).may_be_fixture).collect()
        };
        self.fixtures.with(self.checkout_key(), stop, list, |fixtures| fixtures.contains(path))
    }

    /// Where else the workspace's files are: in the repository's own folder, and in each of its checkouts.
    pub fn copies(&self) -> impl Iterator<Item = PathBuf> {
        let registrations = fs::read_dir(self.common.join("worktrees")).into_iter().flatten().flatten();
        let backlink = |folder: fs::DirEntry| Some(folder.path().join(read(&folder.path().join("gitdir"))?.trim()));
        let dot_gits = registrations.filter_map(backlink).chain([self.common.clone()]);
        let checkouts = dot_gits.filter(|path| path.ends_with(".git")).map(|path| path.with_file_name(&self.prefix));
        checkouts.chain([self.common.clone()]).filter_map(|path| path.canonicalize().ok()).filter(|path| path.is_dir())
    }

    /// Changes only with a ref or a staged file.
    fn digest(&self, stop: &Stop) -> u64 {
        let digest = || {
            let mut hasher = DefaultHasher::new();
            for args in [LIST_REFS, &["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"], &["ls-files", "--stage"]] {
                self.git.run(args, b"", stop).and_then(|printed| printed.bytes()).ok().hash(&mut hasher);
            }
            hasher.finish()
        };
        self.digest.with(self.checkout_key(), stop, digest, |digest| *digest)
    }

    /// Changes with each commit, checkout, fetch or change to the index.
    fn checkout_key(&self) -> u64 {
        let own = ["HEAD", "index", "logs/HEAD", "FETCH_HEAD"].map(|name| self.own.join(name));
        let common = ["packed-refs", "refs/heads", "refs/tags", "reftable"].map(|name| self.common.join(name));
        fingerprint(own.into_iter().chain(common))
    }
}

/// A command may have written the `.git` file, so it is followed only to a repository that points back to `top`.
fn git_folders(top: &Path) -> Option<(PathBuf, PathBuf)> {
    let dot_git = top.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return Some((dot_git.clone(), dot_git));
    }
    let own = fs::canonicalize(top.join(read(&dot_git)?.strip_prefix("gitdir:")?.trim())).ok()?;
    let leads_to = |text: &str, expected: &Path| fs::canonicalize(own.join(text.trim())).is_ok_and(|to| to == expected);
    if own.starts_with(top) {
        return None;
    }
    if read(&own.join("gitdir")).is_some_and(|back| leads_to(&back, &dot_git)) {
        let common = fs::canonicalize(own.join(read(&own.join("commondir"))?.trim())).ok()?;
        return Some((own, common));
    }
    let config = read(&own.join("config"))?;
    let mut checkouts = config.lines().filter_map(|line| line.trim().strip_prefix("worktree = "));
    checkouts.any(|checkout| leads_to(checkout, top)).then(|| (own.clone(), own.clone()))
}

/// Reads only a regular file, since a named pipe would block.
fn read(file: &Path) -> Option<String> {
    file.is_file().then(|| fs::read_to_string(file).ok()).flatten()
}

fn fingerprint(paths: impl Iterator<Item = PathBuf>) -> u64 {
    let mut hasher = DefaultHasher::new();
    paths.for_each(|path| Stamp::of(&path).hash(&mut hasher));
    hasher.finish()
}

/// A value that is worked out again when its key changes.
struct Cached<T>(Mutex<Option<(u64, T)>>);

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Cached<T> {
    fn forget_if(&self, is_stale: impl FnOnce(&T) -> bool) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take_if(|(_, value)| is_stale(value));
    }

    fn with<R>(&self, key: u64, stop: &Stop, compute: impl FnOnce() -> T, read: impl FnOnce(&T) -> R) -> R {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let value = slot.take().filter(|(known, _)| *known == key).map_or_else(compute, |(_, value)| value);
        let result = read(&value);
        // What an interrupted call worked out may be incomplete.
        *slot = stop.check().is_ok().then_some((key, value));
        result
    }
}
