//! Finds every path in the workspace whose level differs from that of its parent folder. After the first scan, only
//! folders whose entries changed are read again.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io, iter,
    os::unix::fs::{DirEntryExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use super::{Grade, Workspace, is_git};
use crate::{
    changes::runs_by_itself,
    classification::Level,
    jobs::{Stop, side_by_side},
    tools::stamp::Stamp,
};

const FOLDERS_AT_A_TIME: usize = 256;

/// Folders come before what they hold. The workspace itself is the empty path.
pub type Marks = BTreeMap<PathBuf, Mark>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Folder(Level),
    File(Grade),
    /// The state folder, a `.git`, a socket, a pipe, or a folder that can't be looked into.
    Closed {
        is_dir: bool,
    },
}

#[derive(Default)]
pub struct Index {
    folders: BTreeMap<PathBuf, Folder>,
    /// Folders that were seen in their parents and not yet read.
    unread: Vec<PathBuf>,
    /// The last marks, before and after hard links were taken into account. Cleared when any folder changes.
    last: Option<(Marks, Arc<Marks>)>,
}

#[derive(Default)]
struct Folder {
    /// `None` if it must be read again whatever its stamp.
    stamp: Option<Stamp>,
    device: u64,
    level: Level,
    /// Set if its level differs from that of its parent.
    mark: Option<Mark>,
    /// The files that share the folder's level.
    inodes: Vec<u64>,
    /// The files whose level may differ from the folder's.
    notable: Vec<(PathBuf, u64)>,
    closed: Vec<(PathBuf, bool)>,
    /// Files that other programs run automatically, such as hooks.
    guarded: Vec<PathBuf>,
}

impl Index {
    pub fn read_changed_folders(&mut self, workspace: &Workspace, stop: &Stop) -> io::Result<()> {
        self.unread.extend(self.stale(workspace)?.into_iter().rev());
        if self.folders.is_empty() {
            self.unread.push(PathBuf::new());
        }
        while !self.unread.is_empty() {
            stop.check()?;
            self.last = None;
            self.read_next(workspace);
        }
        Ok(())
    }

    pub fn guarded(&self) -> Vec<PathBuf> {
        self.folders.values().flat_map(|folder| &folder.guarded).cloned().collect()
    }

    pub fn refresh(&mut self, workspace: &Workspace, stop: &Stop) -> io::Result<Arc<Marks>> {
        self.read_changed_folders(workspace, stop)?;
        let by_name = self.marks(workspace, stop);
        if let Some((_, marks)) = self.last.as_ref().filter(|(last, _)| *last == by_name) {
            return Ok(marks.clone());
        }
        let marks = Arc::new(self.with_hard_links(workspace, by_name.clone()));
        self.last = Some((by_name, marks.clone()));
        Ok(marks)
    }

    /// Every command waits for this, and in a large tree it takes longer than the sandbox does to start.
    fn stale(&self, workspace: &Workspace) -> io::Result<Vec<PathBuf>> {
        let (root, folders) = (workspace.folder(Path::new(""))?, Vec::from_iter(&self.folders));
        let parts = Mutex::new(folders.chunks(FOLDERS_AT_A_TIME));
        let next_part = || parts.lock().unwrap_or_else(PoisonError::into_inner).next();
        let is_stale = |(path, folder): &&(&PathBuf, &Folder)| {
            folder.stamp.is_none() || Stamp::inside(&root, path) != folder.stamp
        };
        let work = || iter::from_fn(next_part).flatten().filter(is_stale).map(|(path, _)| (*path).clone()).collect();
        let mut stale = side_by_side(folders.len().div_ceil(FOLDERS_AT_A_TIME), work);
        stale.sort_unstable();
        Ok(stale)
    }

    fn read_next(&mut self, workspace: &Workspace) {
        let Some(path) = self.unread.pop() else { return };
        let holder = path.parent().map(|parent| self.folders.get(parent));
        if holder.is_some_and(|holder| holder.is_none_or(|holder| holder.mark == Some(CLOSED_FOLDER))) {
            return;
        }
        let holder_level = holder.flatten().map(|holder| holder.level);
        match Folder::read(workspace, &path) {
            Ok((mut folder, children)) => {
                folder.mark = (Some(folder.level) != holder_level).then_some(Mark::Folder(folder.level));
                self.unread.extend(children.into_iter().filter(|child| !self.folders.contains_key(child)));
                self.folders.insert(path, folder);
            }
            Err(error) => {
                let inside = self.folders.range(path.clone()..).map(|(inner, _)| inner);
                for inner in inside.take_while(|inner| inner.starts_with(&path)).cloned().collect::<Vec<_>>() {
                    self.folders.remove(&inner);
                }
                if !matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) {
                    self.folders.insert(path, Folder { mark: Some(CLOSED_FOLDER), ..Folder::default() });
                }
            }
        }
    }

    fn marks(&self, workspace: &Workspace, stop: &Stop) -> Marks {
        let mut marks = Marks::new();
        for (path, folder) in &self.folders {
            marks.extend(folder.mark.map(|mark| (path.clone(), mark)));
            marks.extend(folder.closed.iter().map(|(path, is_dir)| (path.clone(), Mark::Closed { is_dir: *is_dir })));
            // Graded afresh, since a file's content can change while its folder does not.
            let graded = |path: &PathBuf| (path.clone(), Mark::File(workspace.grade(path, false, stop)));
            marks.extend(folder.notable.iter().map(|(path, _)| graded(path)));
        }
        marks
    }

    /// Gives each name of a file the highest level among them all, and the lowest as its floor.
    fn with_hard_links(&self, workspace: &Workspace, mut marks: Marks) -> Marks {
        let grade = |marks: &Marks, folder: &Folder, path: &Path| match marks.get(path) {
            Some(Mark::File(grade)) => *grade,
            _ => Grade::fixed(folder.level),
        };
        let files = |folder: &'_ Folder, marks: &Marks| {
            let notable = folder.notable.iter().map(|(path, inode)| (*inode, grade(marks, folder, path)));
            folder.inodes.iter().map(|inode| (*inode, Grade::fixed(folder.level))).chain(notable).collect::<Vec<_>>()
        };
        let all = || self.folders.values().flat_map(|it| files(it, &marks).into_iter().map(|file| (it.device, file)));
        let classified = all().filter(|(_, (_, own))| own.level > Level::Public);
        let mut joint: HashMap<_, _> = classified.map(|(device, (inode, own))| ((device, inode), own)).collect();
        if joint.is_empty() {
            return marks;
        }
        for (device, (inode, own)) in all() {
            if let Some(joint) = joint.get_mut(&(device, inode)) {
                *joint = joint.joined(own);
            }
        }
        for (path, folder) in &self.folders {
            let changed = |inode, own| joint.get(&(folder.device, inode)).copied().filter(|joint| *joint != own);
            if !files(folder, &marks).into_iter().any(|(inode, own)| changed(inode, own).is_some()) {
                continue;
            }
            for entry in fs::read_dir(workspace.path.join(path)).into_iter().flatten().flatten() {
                let file = path.join(entry.file_name());
                marks.extend(changed(entry.ino(), grade(&marks, folder, &file)).map(|joint| (file, Mark::File(joint))));
            }
        }
        marks
    }
}

const CLOSED_FOLDER: Mark = Mark::Closed { is_dir: true };

impl Folder {
    /// Also returns its subfolders.
    fn read(workspace: &Workspace, path: &Path) -> io::Result<(Self, Vec<PathBuf>)> {
        let absolute = workspace.path.join(path);
        let stamp = Stamp::inside(rustix::fs::CWD, &absolute).filter(|stamp| stamp.is_settled());
        let metadata = fs::symlink_metadata(&absolute)?;
        if !metadata.is_dir() {
            return Err(io::ErrorKind::NotADirectory.into());
        }
        let naming = workspace.labels.naming(path, true);
        let mut folder =
            Self { stamp, device: metadata.dev(), level: workspace.labels.level_of(path, true), ..Self::default() };
        let mut children = Vec::new();
        for entry in fs::read_dir(absolute)? {
            let entry = entry?;
            let (path, Ok(kind)) = (path.join(entry.file_name()), entry.file_type()) else { continue };
            folder.guarded.extend(runs_by_itself(&path).then(|| path.clone()));
            if kind.is_symlink() {
                continue;
            }
            if is_git(&path) || workspace.is_state(&path) || !(kind.is_dir() || kind.is_file()) {
                folder.closed.push((path, kind.is_dir()));
            } else if kind.is_dir() {
                children.push(path);
            } else if workspace.labels.naming(&path, false) != naming || workspace.is_spec(&path) {
                folder.notable.push((path, entry.ino()));
            } else {
                folder.inodes.push(entry.ino());
            }
        }
        Ok((folder, children))
    }
}
