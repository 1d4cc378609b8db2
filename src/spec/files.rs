//! The folders and files that a spec names: the workspace, the instructions and the result's schema.

use std::{
    fs::{self, File as Stream},
    io,
    path::{Component, Path, PathBuf},
};

use super::{
    Instructions, MAX_TEXT_BYTES, Source, Surroundings,
    labels::FileLevels,
    problems::{File, Problems, Span, quoted},
    source::read_text,
    tree::{Node, Value},
};
use crate::classification::Level;

const USUAL_INSTRUCTIONS: &str = "AGENTS.md";

/// What relative paths start from.
pub(super) struct Folders<'a> {
    current: &'a Path,
    spec: &'a Path,
    config: &'a Path,
    home: Option<&'a Path>,
}

impl<'a> Folders<'a> {
    pub fn new(spec: &'a Source, around: &'a Surroundings) -> Self {
        let of =
            |source: Option<&'a Source>| source.and_then(|it| it.file.as_ref()?.parent()).unwrap_or(&around.folder);
        Self {
            current: &around.folder,
            spec: of(Some(spec)),
            config: of(around.config.as_ref()),
            home: around.environment.get("HOME").map(Path::new).filter(|home| home.is_absolute()),
        }
    }

    /// A path as written in a file, made absolute from that file's folder.
    pub fn beside_file(&self, path: &str, place: Span, problems: &mut Problems) -> Option<PathBuf> {
        self.within(if place.file == File::Spec { self.spec } else { self.config }, path, place, problems)
    }

    fn within(&self, folder: &Path, path: &str, place: Span, problems: &mut Problems) -> Option<PathBuf> {
        let joined = match (Path::new(path).strip_prefix("~"), self.home) {
            (Ok(rest), Some(home)) => home.join(rest),
            (Ok(_), None) => {
                problems.error(place, "`~` stands for HOME, which is not set", "set HOME, or write the whole path");
                return None;
            }
            (Err(_), _) if path.starts_with('$') => {
                problems.error(place, "a path can't take a variable", "write it out; `~` stands for your home folder");
                return None;
            }
            (Err(_), _) => folder.join(path),
        };
        Some(joined.components().collect())
    }
}

/// Absolute, with links resolved; after an error, a stand-in.
pub(super) fn workspace(spec: &Node, folders: &Folders, problems: &mut Problems) -> PathBuf {
    let place = spec.get("workspace").map(|node| node.place);
    let named = spec.text("workspace").zip(place).and_then(|(path, place)| folders.beside_file(path, place, problems));
    let path = named.unwrap_or_else(|| folders.current.into());
    let cause = match fs::canonicalize(&path) {
        Ok(folder) if !folder.is_dir() => "it is not a folder".into(),
        Ok(folder) if folder.to_str().is_none() => "its path is not UTF-8".into(),
        Ok(folder) => return folder,
        Err(cause) => cause.to_string(),
    };
    let message = format!("{} can't be the workspace: {cause}", path.display());
    problems.error(place, message, "set `workspace` to a folder, relative to the spec");
    path
}

/// Reads the files whose text goes into prompts, which every member is shown and so must be `PUBLIC`.
pub(super) struct PromptFiles<'a> {
    pub workspace: &'a Path,
    pub folders: &'a Folders<'a>,
    pub levels: FileLevels<'a>,
}

impl PromptFiles<'_> {
    pub fn instructions(&self, spec: &Node, problems: &mut Problems) -> Vec<Instructions> {
        if spec.get("instructions").is_none() {
            return self.usual_instructions(problems).into_iter().collect();
        }
        let mut all = Vec::new();
        let mut bytes = 0;
        for (name, place) in spec.texts("instructions") {
            let Some(path) = self.folders.within(self.workspace, name, place, problems) else { continue };
            match self.read(&path) {
                Ok((_, text)) => {
                    bytes += text.len();
                    all.push(Instructions { name: name.into(), text });
                }
                Err(cause) => {
                    let fix = "name a PUBLIC text file, relative to the workspace";
                    problems.error(place, format!("{} can't join the prompts: {cause}", quoted(name)), fix);
                }
            }
            if bytes > MAX_TEXT_BYTES {
                problems.error(place, "`instructions` come to over 1 MiB", "every call pays for them; name fewer");
                break;
            }
        }
        all
    }

    fn usual_instructions(&self, problems: &mut Problems) -> Option<Instructions> {
        let path = Some(self.workspace.join(USUAL_INSTRUCTIONS)).filter(|path| path.exists())?;
        let left_out = |cause| {
            let message = format!("{USUAL_INSTRUCTIONS} is left out of the prompts: {cause}");
            problems.warn(None, message, "mend that, or set `instructions = []`");
        };
        let (_, text) = self.read(&path).map_err(left_out).ok()?;
        (!text.trim().is_empty()).then(|| Instructions { name: USUAL_INSTRUCTIONS.into(), text })
    }

    /// The schema, and the file that it came from.
    pub fn result_schema(&self, spec: &Node, problems: &mut Problems) -> Option<(serde_json::Value, Option<PathBuf>)> {
        let node = spec.get("result_schema")?;
        let (schema, file) = match &node.value {
            Value::Json(schema) => (schema.clone().into(), None),
            _ => {
                let name = node.as_text()?;
                let path = self.folders.beside_file(name, node.place, problems)?;
                let read = self.read(&path).and_then(|(file, text)| Ok((serde_json::from_str(&text)?, Some(file))));
                let fix = "name a PUBLIC JSON file, relative to the spec";
                let refuse = |cause| problems.error(node.place, format!("can't use {}: {cause}", quoted(name)), fix);
                read.map_err(refuse).ok()?
            }
        };
        if let Err(cause) = jsonschema::validator_for(&schema) {
            let message = format!("`result_schema` is not a valid JSON Schema at #{}: {cause}", cause.instance_path());
            problems.error(node.place, message, "mend it; a `$ref` may point only into the schema itself");
        }
        Some((schema, file))
    }

    fn read(&self, path: &Path) -> io::Result<(PathBuf, String)> {
        let file = fs::canonicalize(path)?;
        // A spec is trusted to name a file anywhere; a link in the workspace, which may be anybody's checkout, is not.
        let seems_inside = path.starts_with(self.workspace) && !path.components().any(|it| it == Component::ParentDir);
        if seems_inside && !file.starts_with(self.workspace) {
            return Err(io::Error::other("it is a link that leaves the workspace"));
        }
        if let Some(level) = self.levels.of(&file).filter(|level| *level > Level::Public) {
            return Err(io::Error::other(format!("it is {level}, and prompts are PUBLIC")));
        }
        if !file.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let text = read_text(Stream::open(&file)?)?;
        Ok((file, text))
    }
}
