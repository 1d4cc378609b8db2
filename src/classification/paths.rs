//! The level of each path in a workspace.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use icu_normalizer::ComposingNormalizerBorrowed;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde::{Deserialize, Serialize};

use super::{
    Level,
    secrets::{self, Suspicion},
};

/// The spec's `[classification]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LabelRules {
    /// For paths that nothing matches.
    pub default: Level,
    /// Gitignore-style patterns, relative to the workspace.
    pub patterns: BTreeMap<Level, Vec<String>>,
}

impl LabelRules {
    /// Whether the spec labels nothing, so that only the usual secrets are above `PUBLIC`.
    pub fn is_plain(&self) -> bool {
        self.default == Level::Public
            && self.patterns.iter().all(|(level, list)| *level == Level::Public || list.is_empty())
    }

    /// Whether a path can be lower than the folder that holds it.
    fn can_lower(&self) -> bool {
        Level::ALL.into_iter().any(|level| self.lowering(level).next().is_some())
    }

    /// The patterns that can make a path lower than `level` inside a folder of that level.
    pub fn lowering(&self, level: Level) -> impl Iterator<Item = Lowering> {
        let lower = Level::ALL.into_iter().filter(move |lower| level == self.default && *lower < level);
        let own = self.patterns.get(&level).into_iter().flatten().map(|pattern| pattern.trim());
        let exceptions = own.filter(move |pattern| pattern.starts_with('!') && level > self.default);
        lower.flat_map(|lower| self.patterns_at(lower)).chain(exceptions).map(Lowering::new)
    }

    /// The folders that the spec spells out for `level`.
    pub fn folders_at(&self, level: Level) -> impl Iterator<Item = PathBuf> {
        self.patterns_at(level).filter_map(literal_folder)
    }

    /// The patterns that add paths to `level`.
    pub fn patterns_at(&self, level: Level) -> impl Iterator<Item = &str> {
        let patterns = self.patterns.get(&level).into_iter().flatten();
        patterns.map(|pattern| pattern.trim()).filter(|pattern| !pattern.starts_with('!'))
    }
}

/// A pattern that puts paths below the folder that holds them.
pub struct Lowering {
    pub pattern: String,
    /// All that it matches is at or under this path.
    pub stem: PathBuf,
    pub has_wildcard: bool,
    /// The stem is a folder, and the pattern matches all of it.
    pub is_whole_folder: bool,
}

impl Lowering {
    fn new(pattern: &str) -> Self {
        let body = pattern.trim_start_matches('!');
        let is_anywhere = body != pattern && !body.trim_end_matches('/').contains('/');
        let folder = literal_folder(body).filter(|_| !is_anywhere);
        let parts = body.split('/').filter(|part| !matches!(*part, "" | "."));
        Self {
            pattern: pattern.into(),
            stem: parts.take_while(|part| !is_anywhere && !has_wildcard(part)).collect(),
            has_wildcard: folder.is_none() && (is_anywhere || has_wildcard(body)),
            is_whole_folder: folder.is_some(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{pattern:?} is not a valid pattern: {cause}")]
pub struct BadPattern {
    pub pattern: String,
    pub cause: String,
}

/// What a path's name says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Naming {
    /// By the spec alone.
    pub label: Level,
    /// Lower than `label` if another spelling of the path is. On some file systems that is the same file.
    pub floor: Level,
    /// Set for one of the usual secrets, unless the spec names it.
    pub suspicion: Option<Suspicion>,
    /// It is suspect, but lies under a test, fixture or example folder.
    pub may_be_fixture: bool,
}

/// [`LabelRules`], ready for matching. Paths are relative to the workspace, with their links resolved.
pub struct PathLabels {
    default: Level,
    highest_first: Vec<(Level, Gitignore)>,
    /// The same, unfolded, if a path can be lower than its folder. Only the spec's own spelling lowers a path, or else
    /// a command could make a `DOCS` beside a lower `docs`.
    as_spelt: Option<Vec<(Level, Gitignore)>>,
    /// The patterns that single out what they match, unlike `src/**` or `*.json`.
    pointed: Gitignore,
    /// The patterns with no wildcard, as paths.
    literals: Vec<PathBuf>,
}

impl PathLabels {
    pub fn new(rules: &LabelRules) -> Result<Self, BadPattern> {
        let sets = |spell: fn(&Path) -> String| {
            let sets = rules.patterns.iter().rev().filter(|(_, patterns)| !patterns.is_empty());
            let set = |(level, patterns): (&Level, &Vec<String>)| {
                Ok((*level, compile(patterns.iter().map(String::as_str), spell, *level < rules.default)?))
            };
            sets.map(set).collect::<Result<_, _>>()
        };
        let highest_first = sets(fold_path)?;
        let as_spelt = rules.can_lower().then(|| sets(|path| path.to_string_lossy().into())).transpose()?;
        let all = || Level::ALL.into_iter().flat_map(|level| rules.patterns_at(level));
        let paths = all().map(|pattern| whole_folder(pattern).unwrap_or(pattern).trim_start_matches("./"));
        let literals = paths.filter(|path| !has_wildcard(path)).map(|path| path.trim_matches('/').into()).collect();
        let pointed = compile(all().filter(|pattern| is_pointed(pattern)), fold_path, false)?;
        Ok(Self { default: rules.default, highest_first, as_spelt, pointed, literals })
    }

    /// The level by name alone, which takes every suspect file for a secret.
    pub fn level_of(&self, path: &Path, is_dir: bool) -> Level {
        let naming = self.naming(path, is_dir);
        if naming.suspicion.is_some() { Level::Restricted } else { naming.label }
    }

    /// The lowest level at which a folder's names can be read.
    pub fn floor_of(&self, folder: &Path) -> Level {
        let naming = self.naming(folder, true);
        if naming.suspicion.is_some() { Level::Restricted } else { naming.floor }
    }

    pub fn naming(&self, path: &Path, is_dir: bool) -> Naming {
        let level_in = |sets: &[(Level, Gitignore)], path: &Path| {
            let found = sets.iter().find(|(_, set)| set.matched_path_or_any_parents(path, is_dir).is_ignore());
            found.map_or(self.default, |(level, _)| *level)
        };
        let as_spelt = self.as_spelt.as_ref().map(|sets| level_in(sets, path));
        let (as_draft, path) = (draft_level(path), fold_path(path));
        let floor = level_in(&self.highest_first, path.as_ref());
        let label = floor.max(as_spelt.max(as_draft).unwrap_or(floor));
        // A label on `config/` is not meant for `config/.env`, but one on `.ssh/` is meant for what that holds.
        let is_named = || {
            let folders = path.match_indices('/').map(|(end, _)| (&path[..end], true));
            let mut suspects =
                folders.chain([(&*path, is_dir)]).filter(|(path, is_dir)| secrets::suspect(path, *is_dir).is_some());
            suspects.any(|(path, is_dir)| self.pointed.matched(path, is_dir).is_ignore())
        };
        let suspicion = secrets::suspect(&path, is_dir).filter(|_| !is_named());
        Naming { label, floor, suspicion, may_be_fixture: suspicion.is_some() && secrets::is_in_fixture_folder(&path) }
    }

    /// The level that the spec gives `.git` by name, which then stands whatever its history holds.
    pub fn git_label(&self) -> Option<Level> {
        self.pointed.matched(".git", true).is_ignore().then(|| self.level_of(Path::new(".git"), true))
    }

    /// Whether the spec spells out `new`, as `target` or a folder on the way to it. Such a name tells nothing.
    pub fn spells_out(&self, new: &Path, target: &Path) -> bool {
        self.literals.iter().any(|literal| literal.starts_with(new) && target.starts_with(literal))
    }
}

/// Starts the name of a file that is still being written; its level follows.
pub const DRAFT_PREFIX: &str = ".triggerfish-draft-";

fn draft_level(path: &Path) -> Option<Level> {
    path.file_name()?.to_str()?.strip_prefix(DRAFT_PREFIX)?.split('-').next()?.parse().ok()
}

/// The form in which paths are compared. Some file systems ignore letter case and how accents are encoded, and two
/// spellings of one file must never have two levels.
pub fn fold_path(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower: String = text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect();
    ComposingNormalizerBorrowed::new_nfc().normalize(&lower).into_owned()
}

/// Where patterns lower a level, a plain name means the one at the top, since a command can make another anywhere.
fn compile<'a>(
    patterns: impl Iterator<Item = &'a str>,
    spell: fn(&Path) -> String,
    lowers: bool,
) -> Result<Gitignore, BadPattern> {
    let bad = |pattern: &str, cause: ignore::Error| BadPattern { pattern: pattern.into(), cause: cause.to_string() };
    let mut builder = GitignoreBuilder::new("");
    let mut last = "";
    for pattern in patterns {
        let folded = spell(Path::new(pattern.trim()));
        let (negation, body) = folded.strip_prefix('!').map_or(("", &*folded), |body| ("!", body));
        let body = body.strip_prefix("./").map_or(body.to_owned(), |rest| format!("/{rest}"));
        let is_anchored = lowers && negation.is_empty() && !has_wildcard(&body) && !body.starts_with('/');
        let body = if is_anchored { format!("/{body}") } else { body };
        // `finance/**` is meant to cover the names in the folder too.
        let folder = whole_folder(&body).map(|folder| format!("/{}/", folder.trim_start_matches('/')));
        for line in folder.iter().chain([&body]) {
            builder.add_line(None, &format!("{negation}{line}")).map_err(|cause| bad(pattern, cause))?;
        }
        last = pattern;
    }
    builder.build().map_err(|cause| bad(last, cause))
}

/// The folder of a pattern that matches everything in one.
fn whole_folder(pattern: &str) -> Option<&str> {
    let folder = ["/**/*", "/**", "/*"].iter().find_map(|ending| pattern.strip_suffix(ending));
    folder.filter(|folder| !folder.is_empty())
}

fn literal_folder(pattern: &str) -> Option<PathBuf> {
    let folder = whole_folder(pattern).or(pattern.strip_suffix('/')).filter(|folder| !has_wildcard(folder))?;
    Some(folder.split('/').filter(|part| !matches!(*part, "" | ".")).collect())
}

fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?', '[', '{', '\\'])
}

fn is_pointed(pattern: &str) -> bool {
    let pattern = whole_folder(pattern).filter(|folder| folder.ends_with(".git")).unwrap_or(pattern);
    let name = pattern.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    !has_wildcard(name) || secrets::suspect(&pattern.to_lowercase().replace('*', ""), false).is_some()
}
