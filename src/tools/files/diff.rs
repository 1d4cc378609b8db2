//! `team_diff`: what the team has changed, as far as the caller may see it.

use super::{FileCall, PAGE_BYTES, run_blocking};
use crate::{
    spec::{MemberSpec, ToolGroup},
    tools::{
        arguments::Arguments,
        problem::Result,
        tool::{Schema, Tool, string},
    },
};

pub const TEAM_DIFF: Tool = Tool {
    name: "team_diff",
    group: ToolGroup::Read,
    has_side_effects: false,
    schema: |spec, _| {
        spec.members.iter().any(MemberSpec::can_change_files).then(|| Schema {
            description: "Show what the team has changed so far.".into(),
            required: vec![],
            optional: vec![string("path")],
        })
    },
    run: |call| Box::pin(run_blocking(call, |call, arguments| call.team_diff(arguments))),
};

impl FileCall<'_> {
    fn team_diff(&mut self, arguments: &Arguments) -> Result<String> {
        let typed = arguments.optional("path").unwrap_or_else(|| ".".into());
        let place = self.workspace.read(&typed, self.subject, self.stop)?;
        let (changes, level) = (self.changes.current(self.stop)?, self.subject.taint());
        let mut shown = changes.patch(&place.path, level)?;
        if shown.text.len() > PAGE_BYTES {
            let is_one_file = changes.paths().any(|path| path == place.path);
            let (text, advice) = match is_one_file {
                true => (shown.text, "Cut. Read the file for the rest"),
                false => (changes.stat(&place.path, level)?.text, "Too long to show. Ask for one path at a time"),
            };
            shown.text = format!("{}\n[{advice}.]", text[..text.floor_char_boundary(PAGE_BYTES)].trim_end());
        }
        let parts = Some(shown.text).filter(|text| !text.is_empty()).into_iter().chain(self.left_out(&shown.withheld));
        Ok(Some(parts.collect::<String>()).filter(|text| !text.is_empty()).unwrap_or_else(|| "[No changes.]".into()))
    }
}
