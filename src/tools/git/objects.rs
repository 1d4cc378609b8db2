//! A view's objects. A large file of the real store is borrowed (mounted into the view) only if every object in it was
//! checked. Files are borrowed one by one, so that objects that git stores later don't appear. The rest is packed into
//! the view.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs,
    io::{self, Write},
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

use super::{Repository, history, id::ObjectId};
use crate::{
    classification::{Level, PathLabels},
    git::Git,
    jobs::Stop,
};

/// Each borrowed file is a mount, and each mount delays the start of every command.
const MAX_BORROWED: usize = 64;
const MIN_BORROWED_BYTES: u64 = 128 << 10;
/// A few mounts cost little. Beyond those, a file must be larger to be worth one.
const FEW_BORROWED: usize = 8;
const MIN_FURTHER_BYTES: u64 = 512 << 10;
const LIST_OBJECTS: [&str; 3] = ["rev-list", "--objects", "--no-object-names"];

/// Paths are relative to the view's `objects` folder.
pub struct Objects {
    /// In the view, each is a link to the real file.
    pub borrowed: BTreeMap<PathBuf, StoreFile>,
    /// The files of the view's own pack.
    pub packed: Vec<PathBuf>,
}

/// A plain file, with no link on the way to it: a command may have made this repository.
#[derive(PartialEq)]
pub struct StoreFile {
    pub path: PathBuf,
    inode: u64,
    bytes: u64,
}

impl StoreFile {
    fn at(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
        let file = Self { path: path.into(), inode: metadata.ino(), bytes: metadata.len() };
        (path.canonicalize().ok()? == path).then_some(file)
    }

    pub fn is_in_place(&self) -> bool {
        Self::at(&self.path).as_ref() == Some(self)
    }
}

struct Candidate {
    store: PathBuf,
    file: StoreFile,
    kind: Kind,
}

enum Kind {
    Loose(ObjectId),
    Pack { index: StoreFile },
}

impl Candidate {
    fn all_in(store: &Path) -> Vec<Self> {
        let list = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let files = list(store.into()).flat_map(|folder| list(folder.path()));
        let large = files.filter(|file| file.metadata().is_ok_and(|it| it.len() >= MIN_BORROWED_BYTES));
        large.filter_map(|file| Self::at(store, &file.path())).collect()
    }

    fn at(store: &Path, path: &Path) -> Option<Self> {
        let kind = match path.strip_prefix(store).ok()?.to_str()?.split_once('/')? {
            ("pack", name) if name.ends_with(".pack") => {
                Kind::Pack { index: StoreFile::at(&path.with_extension("idx"))? }
            }
            (start, rest) if start.len() == 2 => Kind::Loose(format!("{start}{rest}").parse().ok()?),
            _ => return None,
        };
        Some(Self { store: store.into(), file: StoreFile::at(path)?, kind })
    }

    fn into_files(self) -> impl Iterator<Item = (PathBuf, StoreFile)> {
        let index = match self.kind {
            Kind::Loose(_) => None,
            Kind::Pack { index } => Some(index),
        };
        let named = move |file: StoreFile| Some((file.path.strip_prefix(&self.store).ok()?.into(), file));
        [self.file].into_iter().chain(index).filter_map(named)
    }
}

/// Gives a view the objects that its refs and its index name.
pub struct Collector<'a> {
    pub repository: &'a Repository,
    pub labels: &'a PathLabels,
    pub level: Level,
    /// Without the history, a pack is not worth reading: it will hold more than the last commit's files.
    pub has_history: bool,
    /// Runs in the view, which has the real store as an alternate meanwhile.
    pub git: &'a Git,
    /// The view's `objects` folder.
    pub folder: &'a Path,
    /// The name of the repository's hash function.
    pub format: &'a str,
    pub stop: &'a Stop,
}

impl Collector<'_> {
    /// `extra` is needed although nothing names it yet.
    pub fn collect(&self, extra: ObjectId) -> io::Result<Objects> {
        let needed = self.reachable(&["--all", "--indexed-objects", &extra.to_string()], b"")?;
        let mut is_borrowed = vec![false; needed.len()];
        let mut borrowed = BTreeMap::new();
        for candidate in self.candidates()? {
            self.stop.check()?;
            let is_worth_a_mount = borrowed.len() < FEW_BORROWED || candidate.file.bytes >= MIN_FURTHER_BYTES;
            if !is_worth_a_mount || borrowed.len() >= MAX_BORROWED {
                break;
            }
            let Ok(contents) = self.contents(&candidate) else { continue };
            let (mut supplied, mut strays) = (Vec::new(), Vec::new());
            for id in contents {
                match needed.binary_search(&id) {
                    Ok(position) if is_borrowed[position] => {}
                    Ok(position) => supplied.push(position),
                    Err(_) => strays.push(id),
                }
            }
            if !supplied.is_empty() && self.may_show(&strays, &candidate.store).unwrap_or(false) {
                supplied.into_iter().for_each(|position| is_borrowed[position] = true);
                borrowed.extend(candidate.into_files());
            }
        }
        let rest = needed.iter().zip(is_borrowed).filter(|(_, is_borrowed)| !is_borrowed).map(|(id, _)| id);
        let packed = self.pack(&id_list(rest)?)?;
        for (name, file) in &borrowed {
            let link = self.folder.join(name);
            link.parent().map(fs::create_dir_all).transpose()?;
            symlink(&file.path, link)?;
        }
        Ok(Objects { borrowed, packed })
    }

    /// The largest first, from the real store and its alternates.
    fn candidates(&self) -> io::Result<Vec<Candidate>> {
        let counted = self.git.text(&["count-objects", "-v"], self.stop)?;
        let stores = counted.lines().filter_map(|line| fs::canonicalize(line.strip_prefix("alternate: ")?).ok());
        // A command could swap such a file for a link, just before it is mounted.
        let is_writable = |store: &Path| self.repository.writable.iter().any(|place| store.starts_with(place));
        let stores = stores.filter(|store| self.is_own(store) || !is_writable(store));
        let mut candidates: Vec<_> = stores.flat_map(|store| Candidate::all_in(&store)).collect();
        candidates.retain(|candidate| self.has_history || matches!(candidate.kind, Kind::Loose(_)));
        candidates.sort_by_key(|candidate| Reverse(candidate.file.bytes));
        Ok(candidates)
    }

    fn is_own(&self, store: &Path) -> bool {
        store == self.repository.common.join("objects")
    }

    fn contents(&self, candidate: &Candidate) -> io::Result<Vec<ObjectId>> {
        let index = match &candidate.kind {
            Kind::Loose(id) => return Ok(vec![*id]),
            Kind::Pack { index } => fs::read(&index.path)?,
        };
        let listed = self.git.run(&["show-index", &format!("--object-format={}", self.format)], &index, self.stop)?;
        // Each line is `OFFSET ID (CHECKSUM)`.
        listed.lines().map(|line| line?.split(' ').nth(1).unwrap_or_default().parse()).collect()
    }

    /// Whether the level may read these objects, which the view doesn't name. Commits, such as those of a deleted
    /// branch, are judged by their paths. A file or a folder that no commit holds has no path, and so no known level.
    fn may_show(&self, strays: &[ObjectId], store: &Path) -> io::Result<bool> {
        // An alternate holds other repositories' commits too, of which the labels say nothing.
        if strays.is_empty() || !self.is_own(store) {
            return Ok(strays.is_empty());
        }
        let (mut commits, mut contents) = (Vec::new(), Vec::new());
        let types = self.git.run(&["cat-file", "--batch-check=%(objecttype)"], &id_list(strays)?, self.stop)?;
        for (id, object_type) in strays.iter().zip(types.lines()) {
            match object_type?.as_str() {
                "commit" => commits.push(id),
                // Holds no file, only a message, so it is as safe as any commit.
                "tag" => {}
                _ => contents.push(id),
            }
        }
        let (revisions, commits) = (["--stdin", "--not", "--all"], id_list(commits)?);
        let held = self.reachable(&revisions, &commits)?;
        if contents.iter().any(|id| held.binary_search(id).is_err()) {
            return Ok(false);
        }
        let mut highest = Level::Public;
        history::each_change(self.repository, self.git, &revisions, &commits, self.stop, |entry| {
            highest = highest.max(self.repository.level_of(&entry, self.labels, self.stop));
        })?;
        Ok(highest <= self.level)
    }

    /// Sorted.
    fn reachable(&self, revisions: &[&str], input: &[u8]) -> io::Result<Vec<ObjectId>> {
        let listed = self.git.run(&[&LIST_OBJECTS, revisions].concat(), input, self.stop)?;
        let mut ids = listed.lines().map(|line| line?.parse()).collect::<io::Result<Vec<_>>>()?;
        ids.sort_unstable();
        Ok(ids)
    }

    fn pack(&self, ids: &[u8]) -> io::Result<Vec<PathBuf>> {
        let options = ["pack-objects", "-q", "--non-empty", "--window=0", "--delta-base-offset"].map(PathBuf::from);
        let args = [&options[..], &[self.folder.join("pack/pack")]].concat();
        let names = self.git.run(&args, ids, self.stop)?.text()?;
        self.git.run(&["prune-packed", "-q"], b"", self.stop)?;
        let files = names.lines().flat_map(|name| ["pack", "idx"].map(|end| format!("pack/pack-{name}.{end}").into()));
        Ok(files.collect())
    }
}

fn id_list<'a>(ids: impl IntoIterator<Item = &'a ObjectId>) -> io::Result<Vec<u8>> {
    let mut list = Vec::new();
    ids.into_iter().try_for_each(|id| writeln!(list, "{id}"))?;
    Ok(list)
}
