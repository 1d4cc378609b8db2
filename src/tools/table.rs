//! The list of built-in tools. The tools of MCP servers are not known until a team is created: see [`McpCatalogue`].

use super::{McpCatalogue, command, files, tool::Tool, web};
use crate::{
    conversation::ToolDef,
    spec::{MemberSpec, TeamSpec, ToolGroup},
};

/// Models see the tools of a group in this order.
static TOOLS: &[Tool] = &[
    files::read::READ_FILE,
    files::list::LIST_DIRECTORY,
    files::search::SEARCH_FILES,
    files::diff::TEAM_DIFF,
    files::write::WRITE_FILE,
    files::write::EDIT_FILE,
    command::member::RUN_COMMAND,
    web::WEB_FETCH,
];

pub fn find(name: &str) -> Option<&'static Tool> {
    TOOLS.iter().find(|tool| tool.name == name)
}

/// The tools of one group, as `member` sees them. `subagent` belongs to `agent`, so that group has none here.
pub fn definitions(group: &ToolGroup, spec: &TeamSpec, member: &MemberSpec, catalogue: &McpCatalogue) -> Vec<ToolDef> {
    if let ToolGroup::Mcp(server) = group {
        return catalogue.mcp_tools.get(server).cloned().unwrap_or_default();
    }
    let define = |tool: &Tool| {
        let schema = (tool.schema)(spec, member)?;
        Some(ToolDef::taking(tool.name, &schema.description, schema.required, schema.optional))
    };
    TOOLS.iter().filter(|tool| tool.group == *group).filter_map(define).collect()
}

/// Whether running this tool a second time could do harm. An MCP server's tool always could.
pub fn has_side_effects(name: &str) -> bool {
    find(name).is_none_or(|tool| tool.has_side_effects)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_tools_share_a_name() {
        for tool in TOOLS {
            assert_eq!(TOOLS.iter().filter(|other| other.name == tool.name).count(), 1, "{}", tool.name);
        }
    }

    #[test]
    fn only_tools_that_just_read_are_run_again() {
        let repeatable: Vec<_> = TOOLS.iter().map(|tool| tool.name).filter(|name| !has_side_effects(name)).collect();
        assert_eq!(repeatable, ["read_file", "list_directory", "search_files", "team_diff", "web_fetch"]);
        assert!(has_side_effects("tracker__search"));
    }
}
