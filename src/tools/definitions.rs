//! The tools as models see them. Every byte here is paid for on every model call.

use serde_json::json;

use super::McpCatalogue;
use crate::{
    classification::Level,
    conversation::{
        ToolDef,
        tool_names::{LIST, READ, SEARCH},
    },
    spec::{MemberSpec, SandboxMode, TeamSpec, ToolGroup},
};

/// The tools of one group, as `member` sees them. `subagent` is the agent's own, so it has none here.
pub fn definitions(group: &ToolGroup, spec: &TeamSpec, member: &MemberSpec, catalogue: &McpCatalogue) -> Vec<ToolDef> {
    let of = |kind: &str| json!({ "type": kind });
    let text = |name| (name, of("string"));
    match group {
        ToolGroup::Read => [
            ToolDef::taking(
                READ,
                "Read a text file. offset (from 1) and limit count lines.",
                [text("path")],
                [("offset", of("integer")), ("limit", of("integer"))],
            ),
            ToolDef::taking(LIST, "List a folder. \".\" is the workspace.", [text("path")], []),
            ToolDef::taking(
                SEARCH,
                "Find files by name (glob), or with content_search, lines by regex.",
                [text("pattern")],
                [text("path"), ("content_search", of("boolean"))],
            ),
        ]
        .into_iter()
        .chain(
            spec.members
                .iter()
                .any(MemberSpec::can_change_files)
                .then(|| ToolDef::taking("team_diff", "Show what the team has changed so far.", [], [text("path")])),
        )
        .collect(),
        ToolGroup::Write => vec![
            ToolDef::taking(
                "write_file",
                "Create a file, or replace one you have read.",
                [text("path"), text("content")],
                [],
            ),
            ToolDef::taking(
                "edit_file",
                "Replace old_text, which must occur exactly once in the file.",
                [text("path"), text("old_text"), text("new_text")],
                [],
            ),
        ],
        ToolGroup::Shell => {
            let (levels, description) =
                (command_levels(spec, member), "To reach paths of this level. Raises your taint.");
            let level = (!levels.is_empty())
                .then(|| ("classification", json!({"type": "string", "enum": levels, "description": description})));
            let optional = [("timeout_seconds", of("number"))].into_iter().chain(level);
            let limits = match (&spec.sandbox.mode, spec.sandbox.network) {
                (SandboxMode::None, _) => "",
                (SandboxMode::Os, true) => " Git is read-only.",
                (SandboxMode::Os, false) => " No network; git is read-only.",
            };
            let description = format!("Run a shell command in the workspace. Nothing it starts outlives it.{limits}");
            vec![ToolDef::taking("run_command", &description, [text("command")], optional)]
        }
        ToolGroup::Web => {
            vec![ToolDef::taking("web_fetch", "Get a web page as text.", [text("url")], [("offset", of("integer"))])]
        }
        ToolGroup::Subagent => Vec::new(),
        ToolGroup::Mcp(server) => catalogue.mcp_tools.get(server).cloned().unwrap_or_default(),
    }
}

/// Whether running this tool a second time could do harm.
pub fn has_side_effects(tool: &str) -> bool {
    !matches!(tool, READ | LIST | SEARCH | "team_diff" | "web_fetch")
}

/// The levels above the default at which a command of this member would reach more.
fn command_levels(spec: &TeamSpec, member: &MemberSpec) -> Vec<Level> {
    let has_paths = |level| level == Level::Restricted || spec.labels.patterns_at(level).next().is_some();
    let levels = Level::ALL.into_iter().filter(|level| *level > spec.labels.default && *level <= member.ceiling);
    levels.filter(|level| has_paths(*level)).collect()
}
