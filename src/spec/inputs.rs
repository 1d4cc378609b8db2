//! Data that a command hands to a team, such as a diff.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{
    MAX_INPUT_BYTES, TeamSpec, ToolGroup,
    labels::FileLevels,
    problems::quoted,
    source::{Decoded, open},
};
use crate::classification::{Labelled, Level};

const MAX_NAME_CHARS: usize = 64;

/// `NAME=FILE`, or `NAME=-`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    pub name: String,
    /// None for standard input.
    pub file: Option<PathBuf>,
}

impl FromStr for Input {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, file) = text
            .split_once('=')
            .filter(|(_, file)| !file.is_empty())
            .ok_or("write NAME=FILE, as in diff=changes.patch, or NAME=- for standard input")?;
        let name = name.trim();
        if !name.chars().all(fits_a_name) || !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) {
            return Err(format!("NAME takes 1 to {MAX_NAME_CHARS} letters, digits, `-`, `_` and `.`"));
        }
        Ok(Self { name: name.into(), file: (file != "-").then(|| file.into()) })
    }
}

/// Reads each input into the team at its level, and returns what the creator should be warned of.
pub fn attach_inputs(team: &mut TeamSpec, inputs: &[Input], mut stdin: impl Read) -> Result<Vec<String>, String> {
    let levels = FileLevels::new(&team.workspace, &team.labels);
    let readers = team.members.iter().filter(|member| member.tools.contains(&ToolGroup::Read));
    let highest_ceiling = readers.map(|member| member.ceiling).max();
    let mut room = MAX_INPUT_BYTES;
    let mut warnings = Vec::new();
    for input in inputs {
        let name = quoted(&input.name);
        if team.inputs.contains_key(&input.name) {
            return Err(format!("two inputs are named {name}; rename one"));
        }
        let Some(highest_ceiling) = highest_ceiling else {
            return Err(format!("no member can read the input {name}; add \"read\" to a member's `tools`"));
        };
        // Where the system can tell, a file that the shell redirected keeps its level.
        let path = input.file.as_deref().unwrap_or(Path::new("/dev/stdin"));
        let level = level_of(path, &levels).unwrap_or(team.labels.default);
        if level > highest_ceiling {
            return Err(format!(
                "the input {name} is {level}, so no member may read it; raise a `classification_ceiling`, or leave it out"
            ));
        }
        let Decoded { text, damaged_line } = read(input, &mut stdin, room)
            .map_err(|cause| format!("can't read the input {name} from {}: {cause}", path.display()))?;
        room = room.saturating_sub(text.len());
        if let Some(line) = damaged_line {
            warnings.push(format!(
                "the input {name} is not all UTF-8: from line {line} on, members see \u{fffd} for such bytes"
            ));
        }
        if text.trim().is_empty() {
            warnings.push(format!("the input {name} is empty"));
        }
        let inside = |file: PathBuf| file.strip_prefix(&team.workspace).ok()?.to_str().map(PathBuf::from);
        team.input_files.extend(fs::canonicalize(path).ok().and_then(inside).map(|file| (input.name.clone(), file)));
        team.inputs.insert(input.name.clone(), Labelled::new(level, text.into()));
    }
    // Not an error, since a task may well speak of CSS's `input:focus`.
    warnings.extend(named_inputs(team).into_iter().filter(|name| !team.inputs.contains_key(*name)).map(|name| {
        format!("the team is told to read input:{name}, but has no such input; pass it with --input {name}=FILE")
    }));
    Ok(warnings)
}

fn fits_a_name(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '-' | '_' | '.')
}

/// Each NAME that the team's tasks and descriptions give as `input:NAME`.
fn named_inputs(team: &TeamSpec) -> BTreeSet<&str> {
    let of_members = team.members.iter().flat_map(|member| member.initial_task.iter().chain([&member.description]));
    let words = of_members.chain([&team.task]).flat_map(|text| text.split(|c| !fits_a_name(c) && c != ':'));
    let names = words.filter_map(|word| word.strip_prefix("input:")?.split(':').next());
    names.map(|name| name.trim_end_matches('.')).filter(|name| !name.is_empty()).collect()
}

/// A link counts under its own name too, for a `.env` that leads to a file of any name.
fn level_of(path: &Path, levels: &FileLevels) -> Option<Level> {
    let target = fs::canonicalize(path).ok()?;
    let link = || Some(fs::canonicalize(std::path::absolute(path).ok()?.parent()?).ok()?.join(path.file_name()?));
    levels.of(&target).or_else(|| levels.of(&link()?))
}

fn read(input: &Input, stdin: impl Read, room: usize) -> io::Result<Decoded> {
    let decoded = match &input.file {
        Some(file) => Decoded::read(open(file)?, room)?,
        None => Decoded::read(stdin, room)?,
    };
    let most = MAX_INPUT_BYTES >> 20;
    let too_long = || format!("inputs may have {most} MiB in all; put a larger file in the workspace");
    decoded.ok_or_else(|| io::Error::other(too_long()))
}
