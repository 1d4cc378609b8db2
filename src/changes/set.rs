//! A team's changes at one moment, each with its level.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    ledger::Ledger,
    patch,
    record::{Change, Record},
    store::Store,
};
use crate::{
    classification::{LabelRules, Level, PathLabels, Suspicion, Text, holds_secret},
    files::{Entry, Snapshot},
    team::{ChangeKind, ChangedFile},
};

const MAX_NAMED: usize = 8;

pub struct ChangeSet {
    pub(super) folder: PathBuf,
    pub(super) changes: Vec<Change>,
    pub(super) store: Arc<Store>,
    /// The whole folder.
    pub(super) snapshot: Arc<Snapshot>,
    labels: PathLabels,
    /// For each changed file that has other names, the highest level among those.
    linked: HashMap<u64, Level>,
}

/// Some of the changes, in words.
pub struct Shown {
    pub text: String,
    /// The levels of those that were left out.
    pub withheld: BTreeSet<Level>,
}

impl ChangeSet {
    pub(super) fn of(ledger: &mut Ledger) -> io::Result<Self> {
        let (snapshot, Record { scope, changes, .. }) = (ledger.current()?, &ledger.record);
        let labels = compile(&scope.labels)?;
        let owners: HashMap<_, _> =
            changes.iter().filter_map(|it| Some((it.after.as_ref()?.inode, &it.path))).collect();
        let mut linked = HashMap::new();
        for (path, entry) in snapshot.iter().filter(|(path, it)| owners.get(&it.inode).is_some_and(|own| own != path)) {
            let level = linked.entry(entry.inode).or_default();
            *level = labels.level_of(path, false).max(*level);
        }
        let (folder, changes, store) = (scope.folder.clone(), changes.clone(), Arc::clone(&ledger.store));
        Ok(Self { folder, changes, store, snapshot, labels, linked })
    }

    /// The files and links that changed.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files().map(|change| &*change.path)
    }

    /// The highest level that the spec gives any of them. That a member made a `.env` doesn't count.
    pub fn highest_label(&self) -> Level {
        self.paths().map(|path| self.labels.naming(path, false).label).max().unwrap_or_default()
    }

    pub(super) fn added(&self, level: Level) -> impl Iterator<Item = &Path> {
        let added = self.files().filter(|change| change.kind() == Some(ChangeKind::Added));
        added.filter(move |change| self.level_of(change) <= level).map(|change| &*change.path)
    }

    /// The changes at or below `path` that a reader of this level may see, as git would print them.
    pub fn patch(&self, path: &Path, level: Level) -> io::Result<Shown> {
        let (changes, withheld) = self.readable(path, level);
        let patches = changes.into_iter().map(|change| patch::of_file(change, &self.store));
        Ok(Shown { text: patches.collect::<io::Result<_>>()?, withheld })
    }

    /// Likewise, but only how many lines each gained and lost.
    pub fn stat(&self, path: &Path, level: Level) -> io::Result<Shown> {
        let (changes, withheld) = self.readable(path, level);
        Ok(Shown { text: patch::stat(&changes, &self.store)?, withheld })
    }

    fn readable(&self, path: &Path, level: Level) -> (Vec<&Change>, BTreeSet<Level>) {
        let wanted = self.files().filter(|change| change.path.starts_with(path));
        let (readable, withheld): (Vec<_>, Vec<_>) = wanted.partition(|change| self.level_of(change) <= level);
        (readable, withheld.into_iter().map(|change| self.level_of(change)).collect())
    }

    fn files(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(|change| change.kind().is_some())
    }

    /// Of the name, and of the content before and after.
    fn level_of(&self, change: &Change) -> Level {
        let naming = self.labels.naming(&change.path, false);
        let is_harmless = |entry: &Entry| {
            entry.content().and_then(|id| self.store.content(id).ok()).is_some_and(|bytes| !holds_secret(&bytes))
        };
        let is_secret = naming.suspicion.is_some_and(|suspicion| {
            suspicion == Suspicion::Certain || !change.files().into_iter().flatten().all(is_harmless)
        });
        let own = if is_secret { Level::Restricted } else { naming.label };
        let linked = change.after.as_ref().and_then(|entry| self.linked.get(&entry.inode));
        own.max(name_level(&self.labels, &change.path)).max(linked.copied().unwrap_or_default())
    }

    /// These paths for a sentence, at the level of their names.
    pub fn names<'a>(&self, paths: impl IntoIterator<Item = &'a Path>) -> Option<Text> {
        named(&self.labels, paths)
    }
}

pub(super) fn compile(rules: &LabelRules) -> io::Result<PathLabels> {
    PathLabels::new(rules).map_err(io::Error::other)
}

/// A name has the level of the folder that holds it.
fn name_level(labels: &PathLabels, path: &Path) -> Level {
    labels.level_of(path.parent().unwrap_or(path), true)
}

pub(super) fn summary(record: &Record) -> io::Result<Vec<ChangedFile>> {
    if record.changes.is_empty() {
        return Ok(Vec::new());
    }
    let labels = compile(&record.scope.labels)?;
    let path = |change: &Change| Text::new(name_level(&labels, &change.path), change.path.to_string_lossy().into());
    Ok(record.changes.iter().filter_map(|it| Some(ChangedFile { change: it.kind()?, path: path(it) })).collect())
}

pub(super) fn names<'a>(rules: &LabelRules, paths: impl IntoIterator<Item = &'a Path>) -> io::Result<Option<Text>> {
    let mut paths = paths.into_iter().peekable();
    if paths.peek().is_none() { Ok(None) } else { Ok(named(&compile(rules)?, paths)) }
}

fn named<'a>(labels: &PathLabels, paths: impl IntoIterator<Item = &'a Path>) -> Option<Text> {
    let paths = Vec::from_iter(paths);
    let level = paths.iter().map(|path| name_level(labels, path)).max()?;
    Some(Text::new(level, listed(paths.iter().map(|path| path.display().to_string())).into()))
}

/// The first few names, and how many more there are.
pub fn listed(names: impl IntoIterator<Item = String>) -> String {
    let mut names = Vec::from_iter(names);
    if names.len() > MAX_NAMED {
        let more = names.len() - MAX_NAMED;
        names.truncate(MAX_NAMED);
        names.push(format!("{more} more"));
    }
    names.join(", ")
}
