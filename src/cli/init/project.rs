//! The files of the project in a folder, and the commands that `init` writes for it.

use std::{fs, path::Path};

pub(super) struct Commands {
    /// The lines of a script; none if there is nothing to fetch.
    pub setup: Vec<String>,
    pub verify: String,
}

impl Commands {
    pub fn new(setup: &[&str], verify: &str) -> Self {
        Self { setup: setup.iter().map(|line| line.to_string()).collect(), verify: verify.into() }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Project<'a>(pub &'a Path);

impl Project<'_> {
    pub fn has(self, path: &str) -> bool {
        self.0.join(path).exists()
    }

    /// Empty if the file can't be read.
    pub fn text(self, path: &str) -> String {
        fs::read_to_string(self.0.join(path)).unwrap_or_default()
    }

    /// Empty if the file can't be read.
    pub fn toml(self, path: &str) -> toml::Value {
        self.text(path).parse::<toml::Table>().unwrap_or_default().into()
    }
}
