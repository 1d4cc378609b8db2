//! Turns a path that a model typed into an open file. Links are resolved first, and the target's level is checked. The
//! file is then opened without following links, so a link that is swapped in meanwhile makes the open fail.

use std::{
    fs::File,
    io,
    path::{Component, Path, PathBuf},
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions};

use super::{Grade, Workspace, is_git};
use crate::{
    classification::Subject,
    jobs::Stop,
    tools::problem::{Problem, Result},
};

const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;

pub struct ResolvedPath {
    /// Relative to the workspace, with no link in it.
    pub path: PathBuf,
    pub metadata: Option<Metadata>,
}

impl ResolvedPath {
    pub fn is_dir(&self) -> bool {
        self.metadata.as_ref().is_some_and(Metadata::is_dir)
    }
}

impl Workspace {
    /// Following a link counts as reading the link and its folder, so it can raise the subject's taint.
    pub fn resolve(&self, typed: &str, subject: &mut Subject) -> Result<ResolvedPath> {
        if typed.len() > MAX_PATH_BYTES {
            return Err(Problem::Failed(format!("A path can't be longer than {MAX_PATH_BYTES} bytes.")));
        }
        let outside = || Problem::Refused(format!("{typed} is outside the workspace. Use a path inside it."));
        let mut path = self.inside(Path::new(typed.trim())).ok_or_else(outside)?;
        let root = self.root()?;
        for _ in 0..MAX_LINKS {
            let Some((link, target)) = first_link(&root, &path) else {
                let metadata = root.symlink_metadata(Path::new(".").join(&path)).ok();
                return Ok(ResolvedPath { path, metadata });
            };
            let holder = link.parent().unwrap_or(link);
            let levels = [(holder, true), (link, true)].map(|(path, is_dir)| self.labels.level_of(path, is_dir));
            subject.raise(levels[0].max(levels[1])).map_err(|refusal| Problem::unreadable(typed, refusal))?;
            let rest = path.strip_prefix(link).unwrap_or(&path);
            path = self.inside(&holder.join(target).join(rest)).ok_or_else(outside)?;
        }
        Err(Problem::Failed(format!("{typed} is a loop of links.")))
    }

    /// Resolves a path for reading. The subject's taint rises to the path's level, whether or not the path exists.
    pub fn read(&self, typed: &str, subject: &mut Subject, stop: &Stop) -> Result<ResolvedPath> {
        let place = self.resolve(typed, subject)?;
        let level = if is_git(&place.path) {
            self.git_level(&place.path, stop)
        } else {
            // Checked by name first, so that a refusal doesn't reveal what is at the path.
            let label = self.labels.naming(&place.path, place.is_dir()).label;
            subject.may_read(label).map_err(|refusal| Problem::unreadable(typed, refusal))?;
            self.grade_of(&place, stop)?.level
        };
        subject.raise(level).map_err(|refusal| Problem::unreadable(typed, refusal))?;
        Ok(place)
    }

    pub fn grade_of(&self, place: &ResolvedPath, stop: &Stop) -> io::Result<Grade> {
        let grade = self.grade(&place.path, place.is_dir(), stop);
        let is_shared = place.metadata.as_ref().is_some_and(|metadata| metadata.is_file() && metadata.nlink() > 1);
        Ok(if is_shared { grade.with_other_names(&*self.marks(stop)?, &place.path) } else { grade })
    }

    /// `..` is resolved as text, without looking at the disk, so that `secret/x/../..` can't reveal whether `x` exists.
    fn inside(&self, path: &Path) -> Option<PathBuf> {
        let mut plain = PathBuf::new();
        for part in self.path.join(path).components() {
            match part {
                Component::ParentDir => drop(plain.pop()),
                part => plain.push(part),
            }
        }
        plain
            .strip_prefix(&self.path)
            .or_else(|_| plain.strip_prefix(&self.alias))
            .ok()
            .filter(|path| !self.is_state(path))
            .map(Path::to_owned)
    }

    /// Opened for each use, so that an idle team holds no descriptor.
    fn root(&self) -> io::Result<Dir> {
        let failed =
            |error| io::Error::other(format!("the workspace {} can't be opened: {error}", self.path.display()));
        Dir::open_ambient_dir(&self.path, cap_std::ambient_authority()).map_err(failed)
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.root().and_then(|root| root.symlink_metadata(Path::new(".").join(path))).is_ok()
    }

    /// Opens a folder, after making whatever is missing of it.
    pub fn make_folder(&self, path: &Path) -> io::Result<Dir> {
        path.iter().try_fold(self.root()?, |folder, name| match folder.create_dir(name) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
            _ => folder.open_dir_nofollow(name),
        })
    }

    pub fn folder(&self, path: &Path) -> io::Result<Dir> {
        path.iter().try_fold(self.root()?, |folder, name| folder.open_dir_nofollow(name))
    }

    pub fn file(&self, path: &Path) -> io::Result<File> {
        let (holder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        Ok(open_file(&self.folder(holder)?, name.as_ref())?.0)
    }
}

fn first_link<'a>(root: &Dir, path: &'a Path) -> Option<(&'a Path, PathBuf)> {
    let steps: Vec<_> = path.ancestors().collect();
    steps.into_iter().rev().find_map(|step| Some((step, root.read_link_contents(step).ok()?)))
}

/// Opens an ordinary file for reading, and never waits for a pipe's writer.
pub fn open_file(folder: &Dir, name: &Path) -> io::Result<(File, std::fs::Metadata)> {
    let file = folder.open_with(name, OpenOptions::new().read(true).nonblock(true).follow(FollowSymlinks::No))?;
    let file = file.into_std();
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("it is not an ordinary file")) }
}
