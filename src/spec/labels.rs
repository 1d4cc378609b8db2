//! The `[classification]` table. A pattern that silently matches nothing is a leak, so the usual slips are caught.

use std::{
    cell::OnceCell,
    fs,
    path::{Component, Path},
};

use super::{
    problems::{Problems, Span, quoted},
    tree::Node,
};
use crate::classification::{LabelRules, Level, PathLabels, fold_path};

/// How many names in a folder are compared with a pattern that names none of them.
const MAX_NEIGHBOURS: usize = 200;

pub(super) fn read(spec: &Node, workspace: &Path, problems: &mut Problems) -> LabelRules {
    let Some(table) = spec.get("classification") else { return LabelRules::default() };
    let mut rules = LabelRules { default: table.level("default").unwrap_or_default(), ..LabelRules::default() };
    for level in Level::ALL {
        for (pattern, place) in checked(table, level.name(), workspace, problems) {
            warn_of_near_miss(&pattern, place, workspace, problems);
            rules.patterns.entry(level).or_default().push(pattern);
        }
    }
    // Plain paths always compile, and compiling is the costly part of a check.
    let has_wildcards = rules.patterns.values().flatten().any(|pattern| literal_path(pattern).is_none());
    if let Some(Err(bad)) = has_wildcards.then(|| PathLabels::new(&rules)) {
        problems.error(
            table.place,
            format!("the patterns can't be used together: {}", bad.cause),
            "use fewer wildcards",
        );
        rules.patterns.clear();
    }
    rules
}

/// The list of patterns under `key`, if that is set.
pub(super) fn patterns(table: &Node, key: &str, workspace: &Path, problems: &mut Problems) -> Option<Vec<String>> {
    table.get(key)?;
    Some(checked(table, key, workspace, problems).into_iter().map(|(pattern, _)| pattern).collect())
}

fn checked(table: &Node, key: &str, workspace: &Path, problems: &mut Problems) -> Vec<(String, Span)> {
    let check = |(typed, place): (&str, Span)| {
        // To git, `./x` matches nothing; to a user, it is the `x` at the top.
        let pattern = typed.strip_prefix("./").map_or(typed.into(), |rest| format!("/{rest}"));
        let Some(fix) = fault(&pattern, workspace) else { return Some((pattern, place)) };
        problems.error(place, format!("the pattern {} can't match a path", quoted(typed)), fix);
        None
    };
    table.texts(key).filter_map(check).collect()
}

fn fault(pattern: &str, workspace: &Path) -> Option<String> {
    let path = Path::new(pattern);
    let is_full_path = workspace.components().count() > 2 && path.starts_with(workspace);
    let has_windows_separator = pattern.split('\\').skip(1).any(|rest| rest.starts_with(char::is_alphanumeric));
    if is_full_path || pattern.starts_with("~/") || path.components().any(|part| part == Component::ParentDir) {
        Some("write it relative to the workspace, outside which members can read nothing".into())
    } else if pattern.trim_matches(['/', '.']).is_empty() {
        Some("for all of the workspace, write `*`, or under [classification] set `default`".into())
    } else if pattern.contains("//") || pattern.contains("/./") || has_windows_separator {
        Some("put a single `/` between folders".into())
    } else if pattern.starts_with('#') {
        Some(r"`#` starts a comment in a pattern; write '\#' for the character".into())
    } else if literal_path(pattern).is_none() {
        globset::Glob::new(pattern).err().map(|error| error.kind().to_string())
    } else {
        None
    }
}

/// The path in the workspace that a pattern without wildcards names.
pub(super) fn literal_path(pattern: &str) -> Option<&Path> {
    let is_literal = !pattern.contains(['*', '?', '[', ']', '{', '}', '\\']) && !pattern.starts_with('!');
    is_literal.then(|| Path::new(pattern.trim_matches('/')))
}

/// A path that doesn't exist may be one for the team to make. One that nearly exists is more likely misspelt.
fn warn_of_near_miss(pattern: &str, place: Span, workspace: &Path, problems: &mut Problems) -> Option<()> {
    let path = workspace.join(literal_path(pattern)?);
    if path.is_symlink() {
        let message = format!("{} is a link, and a path is judged after links are resolved", quoted(pattern));
        problems.warn(place, message, "label the path that it leads to");
    } else if path.is_file() && pattern.ends_with('/') {
        problems.warn(place, format!("{} matches only a folder, and that is a file", quoted(pattern)), "drop the `/`");
    } else if !path.exists() {
        let wanted = fold_path(path.file_name()?.as_ref());
        let neighbours = fs::read_dir(path.parent()?).ok()?.take(MAX_NEIGHBOURS).flatten();
        let distance = |name: &String| strsim::osa_distance(&fold_path(name.as_ref()), &wanted);
        let names = neighbours.map(|entry| entry.file_name().to_string_lossy().into_owned());
        // At no distance it differs only in letter case, and is labelled.
        let near = names.filter(|name| name.len().abs_diff(wanted.len()) <= 2).min_by_key(distance);
        let near = near.filter(|name| distance(name) == 1)?;
        let message = format!("the workspace has no {}, but it has {}", quoted(pattern), quoted(&near));
        problems.warn(place, message, "mend the pattern if you meant that one, which it doesn't label");
    }
    Some(())
}

/// The levels of the files that a spec or a command names. Compiles the rules when first asked.
pub(super) struct FileLevels<'a> {
    workspace: &'a Path,
    rules: &'a LabelRules,
    inside: OnceCell<Option<PathLabels>>,
}

impl<'a> FileLevels<'a> {
    pub fn new(workspace: &'a Path, rules: &'a LabelRules) -> Self {
        Self { workspace, rules, inside: OnceCell::new() }
    }

    /// `file` is absolute, with links resolved. None if it is outside the workspace and no usual secret.
    pub fn of(&self, file: &Path) -> Option<Level> {
        let level =
            |labels: Option<&PathLabels>, path| labels.map_or(Level::Restricted, |set| set.level_of(path, false));
        if let Ok(path) = file.strip_prefix(self.workspace) {
            return Some(level(self.inside.get_or_init(|| PathLabels::new(self.rules).ok()).as_ref(), path));
        }
        let usual_secrets = PathLabels::new(&LabelRules::default()).ok();
        Some(level(usual_secrets.as_ref(), file.strip_prefix("/").unwrap_or(file)))
            .filter(|level| *level > Level::Public)
    }
}
