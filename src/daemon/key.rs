//! What a `--key` stands for: all that decides what a team does.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{spec::TeamSpec, store};

#[derive(Serialize, Deserialize)]
pub struct Fingerprint {
    /// Of the spec and a worktree's first commit, but not of which file the spec came from.
    spec: String,
    /// Of each file in the workspace whose text the spec holds. The team itself may change those.
    files: BTreeMap<PathBuf, String>,
    /// The one hash that state format 1 stored for the same team.
    #[serde(skip)]
    format_1: String,
}

impl Fingerprint {
    pub fn of(spec: &TeamSpec, first_commit: Option<&str>) -> Self {
        let mut spec = TeamSpec { sources: Vec::new(), ..spec.clone() };
        let input_files = std::mem::take(&mut spec.input_files);
        let mut old = spec.clone();
        old.verify.iter_mut().for_each(|verify| verify.is_level_fixed = false);
        let format_1 = hash(&(old, first_commit.is_some()));

        let instructions =
            spec.instructions.drain(..).map(|file| (file.name.trim_start_matches("./").into(), hash(&file.text)));
        let mut files: BTreeMap<_, _> = instructions.collect();
        files.extend(input_files.iter().map(|(name, path)| (path.clone(), hash(&spec.inputs.remove(name)))));
        Self { spec: hash(&(spec, input_files, first_commit)), files, format_1 }
    }

    /// `None` if `stored` is of another team. Else the files that differ, which match only if that team changed them.
    pub fn differing_files(&self, stored: &str) -> Option<Vec<PathBuf>> {
        if stored == self.format_1 {
            return Some(Vec::new());
        }
        let stored: Self = serde_json::from_str(stored).ok().filter(|stored: &Self| stored.spec == self.spec)?;
        let paths = self.files.keys().chain(stored.files.keys());
        Some(paths.filter(|path| self.files.get(*path) != stored.files.get(*path)).cloned().collect())
    }
}

fn hash(value: &impl Serialize) -> String {
    format!("{:x}", Sha256::digest(store::json(value)))
}
