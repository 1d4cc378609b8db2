//! What tests need beyond the commit: submodules, generated files and installed packages. A worktree gets private
//! copies of them. So does the *seed*, which no member can reach, and from which `verify` gets its own.

use std::{
    collections::BTreeSet,
    fs, io, iter,
    path::{Path, PathBuf},
};

use super::{Worktree, submodules};
use crate::{
    changes::{Changes, checkpoint::Secrets, set, store::lock},
    classification::Text,
    files::{FolderKind, FolderRole, Kind, Mirror, Snapshot, Tree, Visit, clone_folder},
    git::Git,
    jobs::Stop,
    spec::TeamSpec,
};

/// The most that is copied of one ignored file or folder, unless it holds packages.
const MAX_COPIED_BYTES: u64 = 256 << 20;
const MAX_COPIED_BYTES_IN_ALL: u64 = 1 << 30;

impl Worktree {
    /// Copies what is small or may be read at once, and notes the rest. Gives notes on what is left out.
    pub(super) fn provide_early(&mut self, spec: &TeamSpec, git: &Git, stop: &Stop) -> io::Result<Vec<Text>> {
        let Some(checkout) = self.checkout.clone() else { return Ok(Vec::new()) };
        let (mut repositories, mut empty) = (vec![PathBuf::new()], Vec::new());
        self.check_out_submodules(&self.git(git), Path::new(""), git, &mut repositories, &mut empty, stop)?;

        let readable = spec.sandbox.read_paths.iter().flat_map(fs::canonicalize).chain([spec.workspace.clone()]);
        let readable: Vec<_> = readable.collect();
        let (mut generated, mut too_large, mut room) = (Vec::new(), Vec::new(), MAX_COPIED_BYTES_IN_ALL);
        for (path, role) in self.untracked(&checkout, &repositories, git, stop)? {
            let whole = checkout.join(&path);
            if !readable.iter().any(|place| whole.starts_with(place)) || self.folder.starts_with(&whole) {
                continue;
            }
            if matches!(role, None | Some(FolderRole::Output)) {
                let files = self.copyable(&checkout, std::slice::from_ref(&path), stop)?;
                let bytes = files.iter().filter(|(_, entry)| entry.is_file()).map(|(_, entry)| entry.size).sum::<u64>();
                if bytes > MAX_COPIED_BYTES.min(room) {
                    too_large.push(path);
                    continue;
                }
                room -= bytes;
            }
            match role {
                None => generated.push(path),
                Some(FolderRole::Cache) => self.caches.push((&path).into()),
                Some(FolderRole::Packages | FolderRole::Output) => self.late.push((&path).into()),
            }
        }
        self.copy(&checkout, &generated, &[&self.folder], spec, stop)?;

        let notes = [
            (
                empty,
                "these submodules are empty in the worktree; `git submodule update --init --recursive` gets them: ",
            ),
            (too_large, "git ignores these, and they are too large to copy to the worktree: "),
        ];
        let note = |(paths, words): &(Vec<PathBuf>, &str)| {
            let paths = paths.iter().map(|path| path.strip_prefix(self.prefix()).unwrap_or(path));
            set::names(&spec.labels, paths).map(|names| names.map(|names| names.prefixed(*words))).transpose()
        };
        notes.iter().filter_map(note).collect()
    }

    /// Takes each from the user's clone of it, at the commit that `holder` names.
    fn check_out_submodules(
        &self,
        holder: &Git,
        below: &Path,
        git: &Git,
        filled: &mut Vec<PathBuf>,
        empty: &mut Vec<PathBuf>,
        stop: &Stop,
    ) -> io::Result<()> {
        let Some(checkout) = self.checkout.as_ref().filter(|_| self.folder.join(below).join(".gitmodules").exists())
        else {
            return Ok(());
        };
        for (path, commit) in submodules(holder, stop)? {
            let path = below.join(path);
            let index = self.registration.join(format!("submodule-{}", filled.len() + empty.len()));
            let own = git.exactly(&checkout.join(&path).join(".git"), &self.folder.join(&path));
            let own = own.variable("GIT_INDEX_FILE", index).setting("core.sparseCheckout=false");
            if own.text(&["read-tree", "-u", "--reset", &commit], stop).is_err() {
                empty.push(path);
                continue;
            }
            filled.push(path.clone());
            self.check_out_submodules(&own, &path, git, filled, empty, stop)?;
        }
        Ok(())
    }

    /// What the checkout has that git ignores, or that is plainly installed, and that has a place in the worktree.
    fn untracked(
        &self,
        checkout: &Path,
        repositories: &[PathBuf],
        git: &Git,
        stop: &Stop,
    ) -> io::Result<Vec<(PathBuf, Option<FolderRole>)>> {
        let kind = |path: &Path| {
            let whole = checkout.join(path);
            FolderKind::of(path, |name| whole.join(name).exists()).filter(|_| !whole.is_symlink() && whole.is_dir())
        };
        let mut found = BTreeSet::new();
        for repository in repositories {
            let list = |more: &[&str]| {
                let args = [&["ls-files", "-z", "--others", "--directory"], more].concat();
                let paths = git.inside(&checkout.join(repository)).paths(&args, stop);
                paths.map(|paths| paths.into_iter().map(|path| repository.join(path)))
            };
            found.extend(list(&["--ignored", "--exclude-standard"])?);
            found.extend(list(&[])?.filter(|path| kind(path).is_some_and(|kind| kind.is_certain)));
        }
        let (mut tree, mut wanted) = (Tree::open(&self.folder)?, Vec::new());
        for path in &found {
            let holder = tree.entry(path.parent().unwrap_or(path))?;
            if holder.is_some_and(|holder| holder.kind == Kind::Folder) && tree.entry(path)?.is_none() {
                wanted.push((path.clone(), kind(path).map(|kind| kind.role)));
            }
        }
        Ok(wanted)
    }

    /// A link into the checkout is made to lead to the same place in the copy.
    fn copyable(&self, from: &Path, paths: &[PathBuf], stop: &Stop) -> io::Result<Snapshot> {
        let judge = |path: &Path, kind: Option<FolderKind>| {
            let is_cache = kind.is_some_and(|kind| kind.role == FolderRole::Cache && kind.is_certain);
            let is_bytecode = path.ends_with("__pycache__") && path.iter().any(|name| name == "site-packages");
            if is_cache && !is_bytecode { Visit::Skip } else { Visit::Enter }
        };
        let mut snapshot = Snapshot::scan_parts(from, paths, &judge, stop)?;
        for (path, entry) in snapshot.iter_mut() {
            let Kind::Link(target) = &entry.kind else { continue };
            let tops = self.checkout.iter().chain([&self.folder]);
            if let Some(rest) = tops.into_iter().find_map(|top| target.strip_prefix(top).ok()) {
                let up: PathBuf = iter::repeat_n("..", path.iter().count() - 1).collect();
                entry.kind = Kind::Link((&Path::new(".").join(up).join(rest)).into());
            }
        }
        Ok(snapshot)
    }

    fn copy(&self, from: &Path, paths: &[PathBuf], to: &[&Path], spec: &TeamSpec, stop: &Stop) -> io::Result<()> {
        let mut wanted = self.copyable(from, paths, stop)?;
        Secrets::under(&spec.labels)?.remove_from(&mut wanted, from, self.prefix())?;
        to.iter().try_for_each(|to| Mirror::copy(from, &wanted, to, stop))
    }

    pub(in crate::changes) fn clone_caches(&self, to: &Path, stop: &Stop) -> io::Result<()> {
        let Some(checkout) = &self.checkout else { return Ok(()) };
        // Bytecode is checked against its source's time, so a clone of it would only be compiled again.
        let caches = self.caches.iter().filter(|cache| !cache.ends_with("__pycache__"));
        caches.into_iter().try_for_each(|cache| clone_folder(checkout, cache, to, stop))
    }
}

impl Changes {
    /// Gives the worktree its packages, unless it has them. A command needs them, and so does a path among them.
    pub fn provide(&self, stop: &Stop) -> io::Result<()> {
        let Some(worktree) = &self.worktree else { return Ok(()) };
        let _alone = lock(&self.providing);
        if self.provided_marker().exists() {
            return Ok(());
        }
        let seed = self.seed_folder();
        match &worktree.checkout {
            Some(checkout) => {
                // With `setup`, the seed is taken after that has run.
                let needs_seed = self.spec.verify.is_some() && self.spec.setup.is_none();
                let targets: Vec<_> = iter::once(&*worktree.folder).chain(needs_seed.then_some(&*seed)).collect();
                let late: Vec<_> = worktree.late.iter().map(|path| path.to_path_buf()).collect();
                worktree.copy(checkout, &late, &targets, &self.spec, stop)?;
                worktree.clone_caches(&worktree.folder, stop)?;
            }
            // Under state format 1 it got them when it was made.
            None => self.take_seed(worktree, &["--ignored", "--exclude-standard"], stop)?,
        }
        self.mark_provided()
    }

    /// Whether a path as a model typed it may lie in a folder that [`Changes::provide`] copies.
    pub fn may_be_provided(&self, typed: &str) -> bool {
        let mut late = self.worktree.iter().flat_map(|worktree| &worktree.late);
        late.any(|folder| Path::new(typed.trim()).iter().any(|name| Some(name) == folder.file_name()))
    }

    /// To be called before the checkpoint, and in a worktree after `setup`.
    pub fn seal(&self, stop: &Stop) -> io::Result<()> {
        let Some(worktree) = &self.worktree else { return self.mark_provided() };
        self.take_seed(worktree, &[], stop)?;
        if self.spec.setup.is_some() { self.mark_provided() } else { Ok(()) }
    }

    fn take_seed(&self, worktree: &Worktree, filter: &[&str], stop: &Stop) -> io::Result<()> {
        if self.spec.verify.is_none() {
            return Ok(());
        }
        let git = worktree.git(&self.git());
        let mut paths = git.paths(&[&["ls-files", "-z", "--others", "--directory"], filter].concat(), stop)?;
        let is_cache = |path: &PathBuf| worktree.caches.contains(&path.into());
        paths.retain(|path| !is_cache(path));
        paths.extend(submodules(&git, stop)?.into_iter().map(|(path, _)| path));
        let wanted = worktree.copyable(&worktree.folder, &paths, stop)?;
        Mirror::copy(&worktree.folder, &wanted, &self.seed_folder(), stop)
    }

    pub(in crate::changes) fn seed_folder(&self) -> PathBuf {
        self.scratch.join("seed")
    }

    /// Whatever is newer than this file in a folder of packages is a member's doing.
    pub(in crate::changes) fn provided_marker(&self) -> PathBuf {
        self.scratch.join("provided")
    }

    pub(in crate::changes) fn mark_provided(&self) -> io::Result<()> {
        fs::create_dir_all(&self.scratch)?;
        fs::write(self.provided_marker(), "yes")
    }
}
