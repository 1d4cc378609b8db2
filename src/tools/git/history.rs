//! The files in a repository's history, and the highest level among them.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::Repository;
use crate::{
    classification::{Level, Naming, PathLabels, Suspicion, holds_secret},
    git::Git,
    jobs::Stop,
};

#[derive(Clone)]
pub struct History {
    pub level: Level,
    /// What raised the level above the workspace's own, in words for the creator.
    pub cause: Option<String>,
}

/// One version of one file.
pub struct Entry {
    pub mode: String,
    pub id: String,
    /// Relative to the workspace.
    pub path: PathBuf,
}

pub fn judge(repository: &Repository, labels: &PathLabels, stop: &Stop) -> History {
    highest(repository, labels, stop).unwrap_or_else(|error| History {
        level: Level::Restricted,
        cause: Some(format!("its history can't be read ({error})")),
    })
}

fn highest(repository: &Repository, labels: &PathLabels, stop: &Stop) -> io::Result<History> {
    let mut history = History { level: labels.level_of(Path::new(""), true), cause: None };
    let mut count = |entry: Entry| {
        if labels.level_of(&entry.path, false) > history.level {
            let level = repository.level_of(&entry, labels, stop);
            if level > history.level {
                history = History { level, cause: Some(format!("its history holds {}", entry.path.display())) };
            }
        }
    };
    repository.staged(stop)?.into_iter().for_each(&mut count);
    each_change(repository, &repository.git, &["--all", "--reflog"], b"", stop, count)?;
    Ok(history)
}

/// Visits each version of a file that a commit among `revisions` brought in. `input` is for `--stdin`.
pub fn each_change(
    repository: &Repository,
    git: &Git,
    revisions: &[&str],
    input: &[u8],
    stop: &Stop,
    mut visit: impl FnMut(Entry),
) -> io::Result<()> {
    let log = "log --root -m --raw --no-abbrev --no-renames --ignore-submodules=none --diff-filter=d --format= -z";
    let args: Vec<_> = log.split(' ').chain(revisions.iter().copied()).chain(["--"]).collect();
    let mut records = git.run(&args, input, stop)?.records();
    // Each change is `:MODE MODE ID ID STATUS`, then its path.
    while let Some((change, path)) = records.next().zip(records.next()) {
        stop.check()?;
        repository.entry(&change?, (1, 3), &path?).into_iter().for_each(&mut visit);
    }
    Ok(())
}

impl Repository {
    pub(super) fn level_of(&self, entry: &Entry, labels: &PathLabels, stop: &Stop) -> Level {
        let Naming { label, suspicion, may_be_fixture, .. } = labels.naming(&entry.path, false);
        let content = || self.git.run(&["cat-file", "blob", &entry.id], b"", stop)?.bytes();
        match suspicion {
            Some(Suspicion::ByContent) if !may_be_fixture && content().is_ok_and(|bytes| !holds_secret(&bytes)) => {
                label
            }
            Some(_) if !may_be_fixture => Level::Restricted,
            _ => label,
        }
    }

    /// The workspace's files in `HEAD`.
    pub(super) fn committed(&self, stop: &Stop) -> io::Result<Vec<Entry>> {
        self.entries(&["ls-tree", "-r", "-z", "HEAD"], (0, 2), stop)
    }

    /// The workspace's files in the index.
    pub(super) fn staged(&self, stop: &Stop) -> io::Result<Vec<Entry>> {
        self.entries(&["ls-files", "--stage", "-z"], (0, 1), stop)
    }

    fn entries(&self, args: &[&str], columns: (usize, usize), stop: &Stop) -> io::Result<Vec<Entry>> {
        let parse = |record: Vec<u8>| {
            let tab = record.iter().position(|byte| *byte == b'\t')?;
            self.entry(&record[..tab], columns, &record[tab + 1..])
        };
        self.git.run(args, b"", stop)?.records().filter_map(|record| record.map(parse).transpose()).collect()
    }

    /// `columns` says which of `fields` are the mode and the id. `None` for a file outside the workspace.
    fn entry(&self, fields: &[u8], columns: (usize, usize), path: &[u8]) -> Option<Entry> {
        let fields: Vec<_> = str::from_utf8(fields).ok()?.split_whitespace().collect();
        let path = Path::new(OsStr::from_bytes(path)).strip_prefix(&self.prefix).ok()?;
        Some(Entry { mode: (*fields.get(columns.0)?).into(), id: (*fields.get(columns.1)?).into(), path: path.into() })
    }
}
