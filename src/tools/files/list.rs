//! `list_directory`. A file's name has the level of its folder, so it is listed even if the caller may not read the
//! file.

use std::collections::BTreeSet;

use super::{FileCall, run_blocking, walk};
use crate::{
    conversation::tool_names,
    spec::ToolGroup,
    tools::{
        arguments::Arguments,
        problem::{Problem, Result},
        tool::{Schema, Tool, string},
        workspace::is_git,
    },
};

const MAX_ENTRIES: usize = 500;

pub const LIST_DIRECTORY: Tool = Tool {
    name: tool_names::LIST,
    group: ToolGroup::Read,
    has_side_effects: false,
    schema: |_, _| {
        Some(Schema {
            description: "List a folder. \".\" is the workspace.".into(),
            required: vec![string("path")],
            optional: vec![],
        })
    },
    run: |call| Box::pin(run_blocking(call, |call, arguments| call.list_directory(arguments))),
};

impl FileCall<'_> {
    fn list_directory(&mut self, arguments: &Arguments) -> Result<String> {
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
