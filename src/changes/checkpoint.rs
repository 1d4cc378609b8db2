//! Takes a snapshot of a team's folder, and saves the content that the store doesn't have yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{record::Scope, store::Session};
use crate::{
    classification::{LabelRules, PathLabels, Suspicion, holds_secret},
    files::{Entry, FolderKind, FolderRole, Ignores, Kind, RelativePath, Snapshot, Tree, Visit},
    git::Git,
    jobs::{Stop, map_in_parallel},
};

pub const MAX_FILE_BYTES: u64 = 64 << 20;
/// Beyond this, the largest of the things that git ignores are not saved.
const MAX_IGNORED_BYTES: u64 = 1 << 30;
const MAX_TOTAL_BYTES: u64 = 8 << 30;
/// Each read-only path is a mount, so many of them give way to their folders.
const MAX_UNSAVED_PATHS: usize = 100;

/// What git does and doesn't look after. It is asked only when that matters.
pub struct Tracking<'a> {
    ignores: Ignores,
    /// Runs in the folder.
    git: Option<&'a Git>,
    tracked: OnceLock<BTreeSet<RelativePath>>,
    stop: &'a Stop,
}

impl<'a> Tracking<'a> {
    pub fn new(folder: &Path, git: Option<&'a Git>, stop: &'a Stop) -> Self {
        Self { ignores: Ignores::of(folder), git, tracked: OnceLock::new(), stop }
    }

    /// Whether git tracks the path, or anything in it.
    fn tracks(&self, path: &Path) -> bool {
        let list = || {
            let files = self.git.and_then(|git| git.paths(&["ls-files", "-z"], self.stop).ok());
            files.iter().flatten().map(RelativePath::from).collect()
        };
        let tracked = self.tracked.get_or_init(list);
        let first_inside = tracked.range(RelativePath::from(&path.join(""))..).next();
        tracked.contains(&path.into()) || first_inside.is_some_and(|file| file.starts_with(path))
    }

    pub fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        self.ignores.ignores(path, is_dir) && !self.tracks(path)
    }

    /// Whether a folder really is what its name or its marker suggests.
    pub fn confirms(&self, folder: &Path, kind: FolderKind) -> bool {
        if kind.is_certain { !self.tracks(folder) } else { self.ignores(folder, true) }
    }
}

/// A folder stays in or out as it was in `earlier`, so that a new `.gitignore` doesn't look like a change to it. But one
/// that the team made comes in once it is no longer ignored.
pub fn scan(scope: &Scope, earlier: &Snapshot, tracking: &Tracking, stop: &Stop) -> io::Result<Snapshot> {
    let is_still_out = |path: &Path, kind: Option<FolderKind>| {
        kind.is_some_and(|it| it.is_certain) || tracking.ignores.ignores(path, true)
    };
    let judge = |path: &Path, kind: Option<FolderKind>| match earlier.get(path).map(|entry| &entry.kind) {
        _ if scope.state.as_deref() == Some(path) => Visit::Skip,
        _ if scope.provided.iter().any(|folder| **folder == *path) => Visit::LeaveOut(Some(FolderRole::Packages)),
        Some(Kind::LeftOut(Some(_)))
            if scope.left_out.binary_search(&path.into()).is_err() && !is_still_out(path, kind) =>
        {
            Visit::Enter
        }
        Some(Kind::LeftOut(role)) => Visit::LeaveOut(*role),
        Some(Kind::Folder) => Visit::Enter,
        _ => {
            kind.filter(|kind| tracking.confirms(path, *kind)).map_or(Visit::Enter, |it| Visit::LeaveOut(Some(it.role)))
        }
    };
    Snapshot::scan(&scope.folder, &judge, stop)
}

/// Leaves out what would make a first checkpoint too large, and gives those paths.
pub fn trim(snapshot: &mut Snapshot, tracking: &Tracking) -> io::Result<Vec<RelativePath>> {
    let saved_size = |entry: &Entry| if entry.is_file() && entry.size <= MAX_FILE_BYTES { entry.size } else { 0 };
    let mut total: u64 = snapshot.iter().map(|(_, entry)| saved_size(entry)).sum();
    let mut unsaved = BTreeSet::new();
    if total > MAX_IGNORED_BYTES {
        let mut ignored = BTreeMap::<&Path, u64>::new();
        for (path, entry) in snapshot.iter() {
            match path.ancestors().skip(1).find(|folder| ignored.contains_key(folder)) {
                Some(folder) => *ignored.entry(folder).or_default() += saved_size(entry),
                None if entry.kind == Kind::Folder && tracking.ignores(path, true) => drop(ignored.insert(path, 0)),
                None => {}
            }
        }
        let mut ignored: Vec<_> = ignored.into_iter().map(|(folder, bytes)| (bytes, folder)).collect();
        ignored.sort_unstable();
        let mut left: u64 = ignored.iter().map(|(bytes, _)| bytes).sum();
        while let Some((bytes, folder)) = ignored.pop().filter(|_| left > MAX_IGNORED_BYTES) {
            (left, total) = (left - bytes, total - bytes);
            unsaved.insert(RelativePath::from(folder));
        }
        snapshot.retain(|path, _| !path.ancestors().skip(1).any(|folder| unsaved.contains(&folder.into())));
        snapshot
            .iter_mut()
            .filter(|(path, _)| unsaved.contains(path))
            .for_each(|(_, it)| it.kind = Kind::LeftOut(None));
    }
    if total > MAX_TOTAL_BYTES {
        return Err(io::Error::other(format!(
            "they come to {} GiB, and the limit is {} GiB; use --worktree, or set `workspace` to a smaller folder",
            total >> 30,
            MAX_TOTAL_BYTES >> 30
        )));
    }
    let large = snapshot.iter().filter(|(_, entry)| entry.is_file() && entry.size > MAX_FILE_BYTES);
    let large: Vec<_> = large.map(|(path, _)| &**path).collect();
    let is_many = large.len() > MAX_UNSAVED_PATHS;
    let folder = |path: &Path| path.parent().filter(|it| is_many && *it != Path::new("")).unwrap_or(path).into();
    unsaved.extend(large.into_iter().map::<RelativePath, _>(folder));
    Ok(unsaved.into_iter().collect())
}

/// Gives each file its content: from `earlier` if it is untouched since, and else from the disk.
pub fn save_contents(
    snapshot: &mut Snapshot,
    earlier: &Snapshot,
    scope: &Scope,
    session: &Session,
    stop: &Stop,
) -> io::Result<()> {
    let known = snapshot.beside(earlier).filter_map(|(_, now, then)| {
        now.map(|now| then.filter(|then| now.is_untouched_since(then)).and_then(Entry::content))
    });
    let known: Vec<_> = known.collect();
    let mut unknown = Vec::new();
    for ((path, entry), content) in snapshot.iter_mut().zip(known).filter(|((_, entry), _)| entry.is_file()) {
        entry.kind = Kind::File(content);
        unknown.extend((content.is_none() && entry.size <= MAX_FILE_BYTES).then_some((path, entry)));
    }
    if unknown.is_empty() {
        return Ok(());
    }
    let secrets = Secrets::new(scope)?;
    let save = |(tree, bytes): &mut (Tree, Vec<u8>), (path, entry): &(&RelativePath, &mut Entry)| {
        stop.check()?;
        let file = match tree.read(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::PermissionDenied) => return Ok(None),
            Err(_) if tree.entry(path)?.is_none_or(|now| !now.is_file()) => return Ok(None),
            opened => opened?,
        };
        bytes.clear();
        bytes.reserve(entry.size as usize + 1);
        let is_whole = file.take(MAX_FILE_BYTES + 1).read_to_end(bytes)? as u64 <= MAX_FILE_BYTES;
        (is_whole && !secrets.holds(path, || holds_secret(bytes))).then(|| session.save(bytes)).transpose()
    };
    let contents = map_in_parallel(&unknown, || Ok((Tree::open(&scope.folder)?, Vec::new())), save)?;
    unknown.into_iter().zip(contents).for_each(|((_, entry), content)| entry.kind = Kind::File(content));
    Ok(())
}

/// Tells the usual secrets from the files that may be copied into the state folder.
pub struct Secrets(Option<PathLabels>);

impl Secrets {
    fn new(scope: &Scope) -> io::Result<Self> {
        if scope.saves_secrets { Ok(Self(None)) } else { Self::under(&scope.labels) }
    }

    pub fn under(labels: &LabelRules) -> io::Result<Self> {
        PathLabels::new(labels).map(|labels| Self(Some(labels))).map_err(io::Error::other)
    }

    /// A made-up key under a test folder is one that members may change, so it is saved.
    fn holds(&self, path: &Path, has_secret_content: impl FnOnce() -> bool) -> bool {
        let naming = self.0.as_ref().map(|labels| labels.naming(path, false)).filter(|it| !it.may_be_fixture);
        naming
            .and_then(|it| it.suspicion)
            .is_some_and(|suspicion| suspicion == Suspicion::Certain || has_secret_content())
    }

    /// Takes the secrets out of a scan of `folder`, under each of their names. `prefix` leads to the workspace.
    pub fn remove_from(&self, snapshot: &mut Snapshot, folder: &Path, prefix: &Path) -> io::Result<()> {
        let mut tree = Tree::open(folder)?;
        let mut is_secret = |path: &Path| {
            let labelled = path.strip_prefix(prefix).unwrap_or(path);
            let suspicion = self.0.as_ref().and_then(|labels| labels.naming(labelled, false).suspicion);
            let mut start = Vec::new();
            suspicion.is_some_and(|suspicion| {
                suspicion == Suspicion::Certain
                    || tree.read(path).and_then(|file| file.take(1 << 20).read_to_end(&mut start)).is_err()
                    || holds_secret(&start)
            })
        };
        let secrets = snapshot.iter().filter(|(path, entry)| entry.is_file() && is_secret(path));
        let inodes: BTreeSet<_> = secrets.map(|(_, entry)| entry.inode).collect();
        snapshot.retain(|_, entry| !entry.is_file() || !inodes.contains(&entry.inode));
        Ok(())
    }
}

/// The state folder's path inside `folder`, if it lies there.
pub fn state_inside(folder: &Path, state: &Path) -> Option<PathBuf> {
    Some(state.canonicalize().ok()?.strip_prefix(folder).ok()?.into())
}
