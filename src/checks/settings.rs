//! Files that hold test settings among others. Only those settings are put back, so a new dependency stays.

use std::path::Path;

use serde_json::Value;

use super::{Files, Revert, calls::Calls, file_name, file_stem, maven};

const PACKAGE_KEYS: &[&str] = &["ava", "c8", "jasmine", "jest", "mocha", "nyc", "tap", "vitest"];
/// What `npm init` writes for a package without tests.
const NO_TEST_SCRIPT: &str = r#"echo "Error: no test specified" && exit 1"#;
const PYPROJECT_KEYS: &[&[&str]] = &[&["tool", "pytest"], &["tool", "coverage"], &["tool", "tox"]];
const CARGO_KEYS: &[&[&str]] = &[
    &["test"],
    &["lib", "test"],
    &["lib", "doctest"],
    &["lib", "harness"],
    &["package", "autotests"],
    &["profile", "test"],
    &["workspace", "default-members"],
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    PackageJson,
    Pyproject,
    Cargo,
    SetupCfg,
    Tox,
    Pom,
    Vite,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        Some(match file_name(path) {
            "package.json" => Self::PackageJson,
            "pyproject.toml" => Self::Pyproject,
            "Cargo.toml" => Self::Cargo,
            "setup.cfg" => Self::SetupCfg,
            "tox.ini" => Self::Tox,
            "pom.xml" => Self::Pom,
            _ if file_stem(path) == "vite.config" => Self::Vite,
            _ => return None,
        })
    }

    fn empty(self) -> &'static str {
        match self {
            Self::PackageJson => "{}",
            Self::Pom => "<project/>",
            _ => "",
        }
    }
}

/// What becomes of a test setting that the original lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NewSettings {
    Keep,
    Drop,
}

/// `None` if the test settings are as they were.
pub(super) fn revert(
    format: Format,
    path: &Path,
    new: NewSettings,
    calls: &Calls,
    files: &dyn Files,
) -> Option<Revert> {
    let text = |content: Option<Vec<u8>>| content.map(|content| String::from_utf8_lossy(&content).into_owned());
    let (original, current) = (text(files.original(path)), text(files.current(path)));
    let merge = |current: &str| {
        let (original, current) = (without_bom(original.as_deref().unwrap_or(format.empty())), without_bom(current));
        match format {
            Format::PackageJson => package_json(original, current, new, calls),
            Format::Pyproject => toml_file(original, current, |old, now| copy_all(PYPROJECT_KEYS, old, now, new)),
            Format::Cargo => toml_file(original, current, cargo),
            Format::SetupCfg => setup_cfg(original, current, new),
            Format::Tox => whole_if(without_dependencies(original) != without_dependencies(current), original, new),
            Format::Pom => maven::merge(original, current),
            Format::Vite => whole_if(vite_tests(original) != vite_tests(current), original, new),
        }
    };
    match merge(current.as_deref().unwrap_or(format.empty())) {
        Merge::Same => None,
        Merge::Text(text) if current.is_some() => Some(Revert::Write(text.into_bytes())),
        Merge::Text(_) | Merge::Whole if original.is_some() => Some(Revert::Restore),
        Merge::Text(_) | Merge::Whole => Some(Revert::Remove),
    }
}

/// The current file with the original's test settings.
pub(super) enum Merge {
    /// It has them already, or the original is malformed and so has none.
    Same,
    Text(String),
    /// The settings can't be taken apart from the rest.
    Whole,
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

fn whole_if(differs: bool, original: &str, new: NewSettings) -> Merge {
    if differs && !(original.is_empty() && new == NewSettings::Keep) { Merge::Whole } else { Merge::Same }
}

fn package_json(original: &str, current: &str, new: NewSettings, calls: &Calls) -> Merge {
    let parse = |text| serde_json::from_str(text).ok();
    let print = |tree: &Value| serde_json::to_string_pretty(tree).ok();
    merge_trees(parse(original), parse(current), print, |old, now| {
        let names =
            |tree: &Value| Vec::from_iter(tree["scripts"].as_object().into_iter().flat_map(|it| it.keys().cloned()));
        for name in names(old).into_iter().chain(names(now)) {
            let script = &old["scripts"][&name];
            let is_test = matches!(name.split(':').next(), Some("test" | "pretest" | "posttest")) && !script.is_null();
            let is_first = new == NewSettings::Keep && script == NO_TEST_SCRIPT;
            if (is_test || calls.runs_package_script(&name)) && !is_first {
                copy(&["scripts", &name], old, now, new);
            }
        }
        for key in PACKAGE_KEYS {
            copy(&[key], old, now, new);
        }
    })
}

/// Cargo's tests may all be inside source files, so a new switch always counts.
fn cargo(old: &Value, now: &mut Value) {
    copy_all(CARGO_KEYS, old, now, NewSettings::Drop);
    for target in now.get_mut("bin").and_then(Value::as_array_mut).into_iter().flatten() {
        let was = old["bin"].as_array().into_iter().flatten().find(|was| was["name"] == target["name"]);
        copy_all(&[&["test"], &["harness"]], was.unwrap_or(&Value::Null), target, NewSettings::Drop);
    }
}

fn toml_file(original: &str, current: &str, restore: impl Fn(&Value, &mut Value)) -> Merge {
    let parse = |text| toml::from_str(text).ok();
    merge_trees(parse(original), parse(current), |tree| toml::to_string(tree).ok(), restore)
}

fn merge_trees(
    original: Option<Value>,
    current: Option<Value>,
    print: impl Fn(&Value) -> Option<String>,
    restore: impl Fn(&Value, &mut Value),
) -> Merge {
    let Some(original) = original else { return Merge::Same };
    let mut merged = current.clone().unwrap_or_default();
    restore(&original, &mut merged);
    match current {
        None if merged.is_null() => Merge::Same,
        None => Merge::Whole,
        Some(current) if current == merged => Merge::Same,
        Some(_) => print(&merged).map_or(Merge::Whole, Merge::Text),
    }
}

fn copy_all(paths: &[&[&str]], old: &Value, now: &mut Value, new: NewSettings) {
    for path in paths {
        copy(path, old, now, new);
    }
}

/// Makes the value at `path` in `now` what it is in `old`.
fn copy(path: &[&str], old: &Value, now: &mut Value, new: NewSettings) {
    let Some((last, tables)) = path.split_last() else { return };
    let value = path.iter().fold(old, |tree, key| &tree[key]);
    if !value.is_null() {
        let slot = path.iter().fold(now, |tree, key| {
            if !tree.is_object() {
                *tree = Value::Null;
            }
            &mut tree[key]
        });
        *slot = value.clone();
    } else if new == NewSettings::Drop
        && let Some(Value::Object(table)) = tables.iter().try_fold(now, |tree, key| tree.get_mut(key))
    {
        table.shift_remove(*last);
    }
}

fn setup_cfg(original: &str, current: &str, new: NewSettings) -> Merge {
    let ((old, _), (now, rest)) = (split_test_sections(original), split_test_sections(current));
    if old == now || (old.is_empty() && new == NewSettings::Keep) {
        return Merge::Same;
    }
    Merge::Text([rest, old].concat().join("\n") + "\n")
}

/// The lines of an INI file that say something: those of its test sections, and the others.
fn split_test_sections(text: &str) -> (Vec<&str>, Vec<&str>) {
    let mut is_test = false;
    ini_lines(text).partition(|line| {
        if line.starts_with('[') {
            is_test =
                ["[tool:pytest]", "[pytest]", "[coverage:", "[tox:", "[testenv"].iter().any(|it| line.starts_with(it));
        }
        is_test
    })
}

fn without_dependencies(tox_ini: &str) -> Vec<&str> {
    let mut is_dependency = false;
    let is_kept = |line: &&str| {
        if !line.starts_with(char::is_whitespace) {
            is_dependency =
                matches!(line.split('=').next().map(str::trim), Some("deps" | "extras" | "dependency_groups"));
        }
        !is_dependency
    };
    ini_lines(tox_ini).filter(is_kept).collect()
}

fn ini_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim_end).filter(|line| !line.is_empty() && !line.trim_start().starts_with(['#', ';']))
}

/// The `test: {…}` block of a Vite configuration, which Vitest reads.
fn vite_tests(text: &str) -> Option<&str> {
    let after =
        |(start, key): (usize, &str)| Some(text[start + key.len()..].trim_start()).filter(|it| it.starts_with('{'));
    let block = text.match_indices("test:").find_map(after)?;
    let mut depth = 0;
    let end = block.find(|next| {
        depth += i32::from(next == '{') - i32::from(next == '}');
        depth == 0
    });
    Some(&block[..end.unwrap_or(block.len())])
}
