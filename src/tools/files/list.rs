//! `list_directory`. A name belongs to the folder that holds it, so it is shown even where its content is not.

use std::collections::BTreeSet;

use super::{FileCall, walk};
use crate::tools::{
    arguments::Arguments,
    problem::{Problem, Result},
    workspace::is_git,
};

const MAX_ENTRIES: usize = 500;

impl FileCall<'_> {
    pub fn list_directory(&mut self, arguments: &Arguments) -> Result<String> {
        let typed = arguments.optional("path").unwrap_or_else(|| ".".into());
        let place = self.workspace.read(&typed, self.subject, self.stop)?;
        if place.metadata.is_some() && !place.is_dir() {
            return Err(Problem::Failed(format!("{typed} is not a folder. Use read_file.")));
        }
        let entries = self.workspace.folder(&place.path).and_then(|folder| walk::entries(&folder, self.stop));
        let mut entries = entries.map_err(|error| Problem::io(&typed, &error))?;
        entries.retain(|(name, _)| !self.workspace.is_state(&place.path.join(name)));

        let (mut lines, mut left_out) = (Vec::new(), BTreeSet::new());
        for (name, kind) in entries.iter().take(MAX_ENTRIES) {
            let path = place.path.join(name);
            let mut line = walk::shown(name.as_ref(), kind.is_dir());
            let level = self.workspace.grade(&path, kind.is_dir(), self.stop).level;
            if kind.is_symlink() {
                line.push_str(" [link]");
            } else if !is_git(&path) && !self.subject.knows(level) {
                line.push_str(&format!(" [{level}]"));
                left_out.insert(level);
            }
            lines.push(line);
        }
        if entries.len() > MAX_ENTRIES {
            lines.push(format!("[{} more. Find them by name with search_files.]", entries.len() - MAX_ENTRIES));
        }
        lines.extend(self.left_out(&left_out));
        Ok(if lines.is_empty() { "[The folder is empty.]".into() } else { lines.join("\n") })
    }
}
