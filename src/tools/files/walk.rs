//! Walks a folder in a fixed order, past what git ignores and what is above the caller's taint. It goes from open
//! folder to open folder and reads a `.gitignore` as any other file, where the `ignore` crate's walker would follow a
//! link that was planted or swapped in.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, FileType};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::{
    classification::{Level, Subject},
    jobs::Stop,
    tools::workspace::{Workspace, is_git, open_file},
};

const BATCH_ENTRIES: usize = 64;
const MAX_IGNORE_BYTES: u64 = 1 << 20;

/// Several threads may take batches at once, and then list folders side by side.
pub struct Walk<'a> {
    workspace: &'a Workspace,
    subject: Subject,
    stop: &'a Stop,
    agenda: Mutex<Agenda>,
    /// Signalled when a folder has been listed.
    listed: Condvar,
}

/// A folder, and a number among its batches. These sort in the walk's order: a folder's entries, then its subfolders.
pub type Position = (PathBuf, usize);

#[derive(Default)]
struct Agenda {
    steps: BTreeMap<Position, Step>,
    /// How many folders are being listed, each of which may add steps.
    listing: usize,
    last_wanted: Option<Position>,
    missed: Missed,
}

enum Step {
    /// Enter a subfolder of this one.
    Enter(Arc<Folder>),
    Give(Batch),
}

/// The folders that were not entered.
#[derive(Default)]
pub struct Missed {
    pub levels: BTreeSet<Level>,
    pub unreadable: usize,
}

pub struct Folder {
    pub dir: Dir,
    pub path: PathBuf,
    /// Outermost first.
    ignores: Vec<Arc<Gitignore>>,
}

/// Some entries of one folder. Files that git ignores are among them: [`Folder::shows`] is left to the caller.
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
        let walk = Self { workspace, subject, stop, agenda: Mutex::default(), listed: Condvar::new() };
        walk.list(folder)?;
        Ok(walk)
    }

    /// In order for one thread. Several get each batch once, in about that order.
    pub fn next_batch(&self) -> Option<(Position, Batch)> {
        loop {
            self.stop.check().ok()?;
            let must_wait = |agenda: &mut Agenda| !agenda.has_step() && agenda.listing > 0;
            let mut agenda = self.listed.wait_while(self.agenda(), must_wait).unwrap_or_else(PoisonError::into_inner);
            match agenda.has_step().then(|| agenda.steps.pop_first())?? {
                (position, Step::Give(batch)) => return Some((position, batch)),
                ((path, _), Step::Enter(holder)) => {
                    agenda.listing += 1;
                    drop(agenda);
                    let _listing = Listing(self);
                    let folder = holder.child(path.file_name()?.as_ref());
                    let listed = folder.and_then(|it| self.list(it.with_own_ignores(self.workspace, self.subject)));
                    self.agenda().missed.unreadable += usize::from(listed.is_err());
                }
            }
        }
    }

    /// Drops whatever comes later. All that comes earlier is still given, so results don't depend on timing.
    pub fn end_after(&self, position: &Position) {
        self.agenda().last_wanted = Some(position.clone());
    }

    pub fn missed(&self) -> Missed {
        std::mem::take(&mut self.agenda().missed)
    }

    fn list(&self, folder: Folder) -> io::Result<()> {
        let (mut entries, folder) = (entries(&folder.dir, self.stop)?, Arc::new(folder));
        entries.retain(|(name, kind)| {
            !is_git(name.as_ref()) && (!kind.is_dir() || folder.shows(self.workspace, name.as_ref(), true))
        });
        let (mut steps, mut levels) = (Vec::new(), Vec::new());
        for path in entries.iter().filter(|(_, kind)| kind.is_dir()).map(|(name, _)| folder.path.join(name)) {
            match self.workspace.labels.level_of(&path, true) {
                level if self.subject.knows(level) => steps.push(((path, 0), Step::Enter(folder.clone()))),
                level => levels.push(level),
            }
        }
        let mut rest = entries.into_iter();
        for number in 0..rest.len().div_ceil(BATCH_ENTRIES) {
            let batch = Batch { folder: folder.clone(), entries: rest.by_ref().take(BATCH_ENTRIES).collect() };
            steps.push(((folder.path.clone(), number), Step::Give(batch)));
        }
        let mut agenda = self.agenda();
        agenda.steps.extend(steps);
        agenda.missed.levels.extend(levels);
        Ok(())
    }

    fn agenda(&self) -> MutexGuard<'_, Agenda> {
        self.agenda.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Agenda {
    fn has_step(&self) -> bool {
        self.steps.keys().next().is_some_and(|next| self.last_wanted.as_ref().is_none_or(|last| next <= last))
    }
}

/// Lets the waiting threads go on, however a listing ends.
struct Listing<'a>(&'a Walk<'a>);

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        self.0.agenda().listing -= 1;
        self.0.listed.notify_all();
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
