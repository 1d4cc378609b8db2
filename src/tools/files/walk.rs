//! Walks a folder in a fixed order, past what git ignores and what is above the caller's taint. It goes from open
//! folder to open folder and reads a `.gitignore` as any other file, where the `ignore` crate's walker would follow a
//! link that was planted or swapped in.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, FileType};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{
    classification::{Level, Subject},
    tools::{
        jobs::Stop,
        workspace::{Workspace, is_git, open_file},
    },
};

const BATCH_ENTRIES: usize = 64;
const MAX_IGNORE_BYTES: u64 = 1 << 20;

pub struct Walk<'a> {
    workspace: &'a Workspace,
    subject: Subject,
    stop: &'a Stop,
    /// The folders still to enter, each with the one that holds it; the next is last.
    pending: Vec<(Arc<Folder>, OsString)>,
    current: Arc<Folder>,
    entries: std::vec::IntoIter<(OsString, FileType)>,
    pub left_out: BTreeSet<Level>,
    pub unreadable: usize,
}

pub struct Folder {
    pub dir: Dir,
    pub path: PathBuf,
    /// Outermost first.
    ignores: Vec<Arc<Gitignore>>,
}

/// Some entries of one folder.
pub struct Batch {
    pub folder: Arc<Folder>,
    pub entries: Vec<(OsString, FileType)>,
}

impl<'a> Walk<'a> {
    pub fn new(workspace: &'a Workspace, start: &Path, subject: Subject, stop: &'a Stop) -> io::Result<Self> {
        let root = Folder { dir: workspace.folder(Path::new(""))?, path: PathBuf::new(), ignores: Vec::new() };
        let mut folder = root.with_own_ignores(workspace, subject);
        for name in start {
            folder = folder.child(name.as_ref())?.with_own_ignores(workspace, subject);
        }
        // A folder that was asked for by name is searched, whatever those above it ignore.
        if start.ancestors().any(|step| step.parent().is_some() && folder.ignores(step, true)) {
            folder.ignores.clear();
        }
        let mut walk = Self {
            workspace,
            subject,
            stop,
            pending: Vec::new(),
            current: Arc::new(folder),
            entries: Vec::new().into_iter(),
            left_out: BTreeSet::new(),
            unreadable: 0,
        };
        walk.list_current()?;
        Ok(walk)
    }

    fn list_current(&mut self) -> io::Result<()> {
        let folder = &self.current;
        let mut entries = entries(&folder.dir, self.stop)?;
        entries.retain(|(name, kind)| {
            !is_git(name.as_ref()) && (!kind.is_dir() || folder.shows(self.workspace, name.as_ref(), true))
        });
        for (name, _) in entries.iter().rev().filter(|(_, kind)| kind.is_dir()) {
            let level = self.workspace.labels.level_of(&folder.path.join(name), true);
            if self.subject.knows(level) {
                self.pending.push((folder.clone(), name.clone()));
            } else {
                self.left_out.insert(level);
            }
        }
        self.entries = entries.into_iter();
        Ok(())
    }
}

impl Iterator for Walk<'_> {
    type Item = Batch;

    /// Files that git ignores are still in a batch: [`Folder::shows`] is left to the caller's threads.
    fn next(&mut self) -> Option<Batch> {
        while self.entries.len() == 0 {
            self.stop.check().ok()?;
            let (holder, name) = self.pending.pop()?;
            let entered = holder.child(name.as_ref()).and_then(|folder| {
                self.current = Arc::new(folder.with_own_ignores(self.workspace, self.subject));
                self.list_current()
            });
            self.unreadable += usize::from(entered.is_err());
        }
        Some(Batch { folder: self.current.clone(), entries: self.entries.by_ref().take(BATCH_ENTRIES).collect() })
    }
}

impl Folder {
    fn child(&self, name: &Path) -> io::Result<Self> {
        Ok(Self { dir: self.dir.open_dir_nofollow(name)?, path: self.path.join(name), ignores: self.ignores.clone() })
    }

    fn with_own_ignores(mut self, workspace: &Workspace, subject: Subject) -> Self {
        let name = Path::new(".gitignore");
        let Ok((file, metadata)) = open_file(&self.dir, name) else { return self };
        if metadata.nlink() > 1 || !subject.knows(workspace.labels.level_of(&self.path.join(name), false)) {
            return self;
        }
        let mut builder = GitignoreBuilder::new(&self.path);
        for line in io::read_to_string(file.take(MAX_IGNORE_BYTES)).unwrap_or_default().lines() {
            // Git skips a bad line too.
            builder.add_line(None, line.trim_start_matches('\u{feff}')).ok();
        }
        self.ignores.extend(builder.build().map(Arc::new));
        self
    }

    pub fn shows(&self, workspace: &Workspace, name: &Path, is_dir: bool) -> bool {
        let path = self.path.join(name);
        !(self.ignores(&path, is_dir) || is_dir && workspace.is_state(&path))
    }

    fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        let mut matches = self.ignores.iter().rev().map(|ignore| ignore.matched(path, is_dir));
        matches.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
    }
}

/// A folder's entries, sorted by name.
pub fn entries(folder: &Dir, stop: &Stop) -> io::Result<Vec<(OsString, FileType)>> {
    let mut entries = Vec::new();
    for entry in folder.entries()? {
        stop.check()?;
        let entry = entry?;
        // Some file systems give no type with the name.
        let kind = match entry.file_type()? {
            kind if kind == FileType::unknown() => entry.metadata()?.file_type(),
            kind => kind,
        };
        entries.push((entry.file_name(), kind));
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

/// A path on one line, with a slash after a folder.
pub fn shown(path: &Path, is_dir: bool) -> String {
    path.to_string_lossy().replace('\n', "\\n") + if is_dir { "/" } else { "" }
}
