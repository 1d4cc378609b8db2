//! The tools as models see them. Every byte here is paid for on every model call.

use serde_json::{Map, Value, json};

use super::Survey;
use crate::{
    classification::Level,
    conversation::ToolDef,
    spec::{MemberSpec, SandboxMode, TeamSpec, ToolGroup},
};

/// The tools of one group, as `member` sees them. `subagent` is the agent's own, so it has none here.
pub fn definitions(group: &ToolGroup, spec: &TeamSpec, member: &MemberSpec, survey: &Survey) -> Vec<ToolDef> {
    let of = |kind: &str| json!({ "type": kind });
    let text = |name| (name, of("string"));
    match group {
        ToolGroup::Read => vec![
            tool(
                "read_file",
                "Read a text file. offset (from 1) and limit count lines.",
                &[text("path")],
                &[("offset", of("integer")), ("limit", of("integer"))],
            ),
            tool("list_directory", "List a folder. \".\" is the workspace.", &[text("path")], &[]),
            tool(
                "search_files",
                "Find files by name (glob), or with content_search, lines by regex.",
                &[text("pattern")],
                &[text("path"), ("content_search", of("boolean"))],
            ),
        ],
        ToolGroup::Write => vec![
            tool("write_file", "Create a file, or replace one you have read.", &[text("path"), text("content")], &[]),
            tool(
                "edit_file",
                "Replace old_text, which must occur exactly once in the file.",
                &[text("path"), text("old_text"), text("new_text")],
                &[],
            ),
        ],
        ToolGroup::Shell => {
            let mut optional = vec![("timeout_seconds", of("number"))];
            let levels = command_levels(spec, member);
            if !levels.is_empty() {
                let description = "To reach paths of this level. Raises your taint.";
                optional
                    .push(("classification", json!({"type": "string", "enum": levels, "description": description})));
            }
            let offline = spec.sandbox.mode == SandboxMode::Os && !spec.sandbox.network;
            let description = format!(
                "Run a shell command in the workspace. Nothing it starts outlives it.{}",
                if offline { " No network; git is read-only." } else { "" }
            );
            vec![tool("run_command", &description, &[text("command")], &optional)]
        }
        ToolGroup::Web => {
            vec![tool("web_fetch", "Get a web page as text.", &[text("url")], &[("offset", of("integer"))])]
        }
        ToolGroup::Subagent => Vec::new(),
        ToolGroup::Mcp(server) => survey.mcp_tools.get(server).cloned().unwrap_or_default(),
    }
}

/// Whether running this tool a second time could do harm.
pub fn has_side_effects(tool: &str) -> bool {
    !matches!(tool, "read_file" | "list_directory" | "search_files" | "web_fetch")
}

/// The levels above the default at which a command of this member would reach more.
fn command_levels(spec: &TeamSpec, member: &MemberSpec) -> Vec<Level> {
    let has_paths = |level| level == Level::Restricted || spec.labels.patterns_at(level).next().is_some();
    let levels = Level::ALL.into_iter().filter(|level| *level > spec.labels.default && *level <= member.ceiling);
    levels.filter(|level| has_paths(*level)).collect()
}

fn tool(name: &str, description: &str, required: &[(&str, Value)], optional: &[(&str, Value)]) -> ToolDef {
    let properties: Map<_, _> =
        required.iter().chain(optional).map(|(name, schema)| ((*name).to_owned(), schema.clone())).collect();
    let required: Vec<_> = required.iter().map(|(name, _)| name).collect();
    ToolDef::new(name, description, &json!({"type": "object", "properties": properties, "required": required}))
}
