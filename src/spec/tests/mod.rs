//! Specs are checked in a temporary folder, with no variables but those that a test sets.

mod docs;
mod files;
mod fuzz;
mod limits;
mod models;
mod rules;

use std::{fs, path::PathBuf};

use tempfile::TempDir;

use super::*;
use crate::classification::Level;

/// Uses every key.
const FULL: &str = include_str!("full.toml");
const HEAD: &str = "name = \"crew\"\ntask = \"Count the otters.\"\n";
const LEAD: &str = "[[members]]\nrole = \"chief\"\ndescription = \"Leads.\"\nis_lead = true\n";

/// A one-member spec, with more keys at its top and more after the lead's.
fn spec_with(top: &str, bottom: &str) -> String {
    format!("{HEAD}{top}\n{LEAD}{bottom}\n")
}

fn member(role: &str, keys: &str) -> String {
    format!("\n[[members]]\nrole = \"{role}\"\ndescription = \"Helps.\"\n{keys}\n")
}

fn source(name: &str, text: &str) -> Source {
    Source::from_stream(name, text.as_bytes()).unwrap()
}

struct Desk {
    around: Surroundings,
    overrides: Overrides,
    _folder: TempDir,
}

impl Desk {
    /// Has a model to fall back on, as if Ollama ran.
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let (path, environment) = (folder.path().canonicalize().unwrap(), Default::default());
        let overrides = Overrides { ollama_model: Some("found".into()), ..Overrides::default() };
        Self { around: Surroundings { environment, folder: path, config: None }, overrides, _folder: folder }
    }

    fn variables(mut self, pairs: &[(&str, &str)]) -> Self {
        self.around.environment = pairs.iter().copied().collect();
        self
    }

    fn config(mut self, text: &str) -> Self {
        self.around.config = Some(source("config.toml", text));
        self
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.around.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn check(&self, text: &str) -> Result<Draft, Report> {
        check(&source("team.toml", text), &self.around, &self.overrides)
    }

    #[track_caller]
    fn draft(&self, text: &str) -> Draft {
        self.check(text).unwrap_or_else(|errors| panic!("{errors}"))
    }

    #[track_caller]
    fn team(&self, text: &str) -> TeamSpec {
        self.draft(text).team.unwrap()
    }

    /// Asserts that there is exactly one error, and that it has these words.
    #[track_caller]
    fn refuses(&self, text: &str, words: &str) {
        assert_one(&self.check(text).err().unwrap_or_else(|| panic!("it passed:\n{text}")), words);
    }

    #[track_caller]
    fn warns(&self, text: &str, words: &str) {
        assert_one(&self.draft(text).warnings, words);
    }

    #[track_caller]
    fn is_quiet(&self, text: &str) {
        assert_eq!(self.draft(text).warnings.to_string(), "");
    }
}

#[track_caller]
fn assert_one(report: &Report, words: &str) {
    let sentences: Vec<_> = report.sentences().collect();
    assert!(matches!(&sentences[..], [only] if only.contains(words)), "wanted one with {words:?}, got:\n{report}");
}
