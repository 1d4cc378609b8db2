//! Marks new files as intent-to-add in a view's index, so that `git diff` shows them.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, File},
    io,
    ops::Bound,
    path::{Component, Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use tempfile::TempDir;

use super::Repository;
use crate::{git::Git, jobs::Stop};

/// The view's index as it was built, with no file marked.
const PLAIN_INDEX: &str = "index.plain";

pub struct NewFiles {
    git: Git,
    view: PathBuf,
    top: PathBuf,
    prefix: PathBuf,
    /// Relative to the workspace.
    marked: Mutex<BTreeSet<PathBuf>>,
}

impl NewFiles {
    pub fn new(repository: &Repository, view: &Path) -> io::Result<Self> {
        let Repository { git, top, prefix, .. } = repository;
        let (index, plain) = (view.join("index"), view.join(PLAIN_INDEX));
        fs::copy(&index, &plain)?;
        keep_time(&index, &plain)?;
        Ok(Self {
            git: git.clone(),
            view: view.into(),
            top: top.clone(),
            prefix: prefix.clone(),
            marked: Mutex::default(),
        })
    }

    pub fn mark(&self, paths: &[PathBuf], stop: &Stop) -> io::Result<()> {
        let mut marked = self.marked.lock().unwrap_or_else(PoisonError::into_inner);
        let present = files_among(paths, &self.top.join(&self.prefix));
        if *marked != present {
            self.replace_index(&present, stop)?;
            *marked = present;
        }
        Ok(())
    }

    /// Git is given a tree of empty stand-ins, so it reads no real file, and no change to one can make it fail.
    fn replace_index(&self, paths: &BTreeSet<PathBuf>, stop: &Stop) -> io::Result<()> {
        let draft = TempDir::with_prefix_in("git-", self.view.parent().unwrap_or(&self.view))?;
        let [index, files, objects] = ["index", "files", "objects"].map(|name| draft.path().join(name));
        [&files, &objects].into_iter().try_for_each(fs::create_dir)?;
        let plain = self.view.join(PLAIN_INDEX);
        fs::copy(&plain, &index)?;
        // With a store of its own, git can't touch a borrowed file when it stores the empty blob.
        let git = self.git.exactly(&self.view, &files);
        let git = git.variable("GIT_INDEX_FILE", &index).variable("GIT_OBJECT_DIRECTORY", objects);

        let tracked = BTreeSet::from_iter(git.paths(&["ls-files", "-z"], stop)?);
        for path in paths.iter().map(|path| self.prefix.join(path)).filter(|path| !collides(path, &tracked)) {
            stop.check()?;
            let stand_in = files.join(path);
            stand_in.parent().map(fs::create_dir_all).transpose()?;
            File::create(stand_in)?;
        }
        // Exit code 1 says that git passed over a name that no index may hold, such as `.GIT`.
        let add = ["add", "--intent-to-add", "--force", "--ignore-removal", "--ignore-errors", "."];
        git.run_allowing(1, &add, b"", stop)?;
        keep_time(&plain, &index)?;
        fs::rename(index, self.view.join("index"))
    }
}

/// Those that are files or links, with no link or nested repository on the way to them.
fn files_among(paths: &[PathBuf], workspace: &Path) -> BTreeSet<PathBuf> {
    let file_type = |path: &Path| workspace.join(path).symlink_metadata().ok().map(|it| it.file_type());
    let is_plain = |folder: &Path| {
        folder == Path::new("")
            || file_type(folder).is_some_and(|it| it.is_dir()) && file_type(&folder.join(".git")).is_none()
    };
    let mut folders = HashMap::new();
    let files = paths.iter().filter(|path| {
        path.components().all(|step| matches!(step, Component::Normal(name) if name != ".git"))
            && path.ancestors().skip(1).all(|folder| *folders.entry(folder).or_insert_with(|| is_plain(folder)))
            && file_type(path).is_some_and(|it| it.is_file() || it.is_symlink())
    });
    files.cloned().collect()
}

/// Whether an entry for `path` would replace a tracked one: its own, one below it, or a file or submodule above it.
fn collides(path: &Path, tracked: &BTreeSet<PathBuf>) -> bool {
    let next = tracked.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded)).next();
    path.ancestors().any(|step| tracked.contains(step)) || next.is_some_and(|next| next.starts_with(path))
}

/// Git trusts an entry's file times only if the index is younger, so a newer date could hide an edit.
fn keep_time(original: &Path, index: &Path) -> io::Result<()> {
    File::open(index)?.set_modified(original.metadata()?.modified()?)
}
