//! Which paths `.gitignore` files name, in a git repository or not.

use std::{
    collections::HashMap,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Tree;

const MAX_IGNORE_BYTES: u64 = 1 << 20;

/// Reads each file when it is first needed, and only once.
pub struct Ignores {
    /// The top of the repository, or else the folder itself.
    top: PathBuf,
    /// The folder that paths are relative to, from `top`.
    prefix: PathBuf,
    rules: Mutex<HashMap<PathBuf, Arc<Gitignore>>>,
}

impl Ignores {
    pub fn of(folder: &Path) -> Self {
        let top = folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder);
        let prefix = folder.strip_prefix(top).unwrap_or(Path::new("")).into();
        let ignores = Self { top: top.into(), prefix, rules: Mutex::default() };
        // A repository that ignores the whole folder has nothing to say about what is in it.
        if ignores.ignores(Path::new(""), true) {
            return Self { top: folder.into(), prefix: PathBuf::new(), rules: Mutex::default() };
        }
        ignores
    }

    /// Whether the path, or a folder that holds it, is ignored.
    pub fn ignores(&self, path: &Path, is_dir: bool) -> bool {
        let whole = self.prefix.join(path);
        whole.ancestors().any(|step| {
            let is_dir = is_dir || step != whole;
            let mut matches = step.ancestors().skip(1).map(|holder| {
                self.rules_in(holder).matched(step.strip_prefix(holder).unwrap_or(step), is_dir).map(drop)
            });
            matches.find(|found| !found.is_none()).is_some_and(|found| found.is_ignore())
        })
    }

    fn rules_in(&self, folder: &Path) -> Arc<Gitignore> {
        let read = |file: &Path| {
            let mut bytes = Vec::new();
            Tree::open(&self.top)?.read(file)?.take(MAX_IGNORE_BYTES).read_to_end(&mut bytes)?;
            io::Result::Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
        };
        let compile = || {
            let exclude = (folder == Path::new("")).then(|| PathBuf::from(".git/info/exclude"));
            let texts: Vec<_> =
                exclude.into_iter().chain([folder.join(".gitignore")]).flat_map(|it| read(&it)).collect();
            Arc::new(patterns(texts.iter().flat_map(|text| text.lines())))
        };
        let mut rules = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(rules.entry(folder.into()).or_insert_with(compile))
    }
}

/// Lines as in a `.gitignore`, ready for matching. Git skips a bad one too.
pub fn patterns(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    for line in lines {
        builder.add_line(None, line.as_ref()).ok();
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
