//! What agents know of their team, and how a conversation starts from it.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{history::Start, prompts, team_tools};
use crate::{
    classification::Level,
    conversation::{Colleague, FilePreview, Outline, ToolDef},
    provider::ModelInfo,
    spec::{MemberSpec, TeamSpec, ToolGroup},
    team::MemberId,
    tools::{self, McpCatalogue},
};

/// Stored with the team. Only a change of model changes it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Briefing {
    pub spec: Arc<TeamSpec>,
    /// For each key of the spec's `models`.
    #[serde(rename = "facts")]
    pub model_info: BTreeMap<String, ModelInfo>,
    #[serde(rename = "survey")]
    pub catalogue: McpCatalogue,
    /// Empty unless a model is in guided mode.
    pub files: Vec<FilePreview>,
}

impl Briefing {
    pub fn member(&self, id: MemberId) -> &MemberSpec {
        &self.spec.members[id.index()]
    }

    pub fn model_info(&self, id: MemberId) -> ModelInfo {
        self.model_info.get(&self.member(id).model).copied().unwrap_or_default()
    }

    pub(super) fn start(&self, id: MemberId) -> Start {
        let member = self.member(id);
        let mut tools = team_tools::definitions(self, member);
        tools.extend(self.work_tools(member, &member.tools));
        let teammates = self.spec.members.iter().filter(|other| other.role != member.role);
        Start {
            system: prompts::member(self, member).into(),
            tools: tools.into(),
            outline: self.outline(id, &member.tools, teammates),
        }
    }

    pub(super) fn start_subagent(&self, parent: MemberId, groups: &[ToolGroup]) -> Start {
        let member = self.member(parent);
        Start {
            system: prompts::subagent(self, member, groups).into(),
            tools: self.work_tools(member, groups).collect(),
            outline: self.outline(parent, groups, std::iter::empty()),
        }
    }

    /// Whether one of the member's teammates can be tainted, so that it can be sent something sealed.
    pub(super) fn may_get_sealed(&self, member: &MemberSpec) -> bool {
        let others = self.spec.members.iter().filter(|other| other.role != member.role);
        member.ceiling > Level::Public && others.into_iter().any(|other| self.can_reach_classified(other))
    }

    /// Whether the member's own tools can raise its taint.
    pub(super) fn can_reach_classified(&self, member: &MemberSpec) -> bool {
        let spec = &self.spec;
        let raises = |level: Level| Level::Public < level && level <= member.ceiling;
        let is_in_workspace = |level: Level| {
            // Usual secrets are RESTRICTED in every workspace.
            level == Level::Restricted
                || level == spec.labels.default
                || spec.labels.patterns_at(level).next().is_some()
        };
        let from_files = Level::ALL.into_iter().any(|level| raises(level) && is_in_workspace(level));
        let from_tool = |group: &ToolGroup| match group {
            ToolGroup::Read => from_files || spec.inputs.values().any(|input| raises(input.level())),
            ToolGroup::Write | ToolGroup::Shell => from_files,
            ToolGroup::Mcp(name) => spec.mcp_servers.get(name).is_some_and(|server| raises(server.level)),
            ToolGroup::Web | ToolGroup::Subagent => false,
        };
        let from_verify = member.is_lead
            && spec
                .verify
                .as_ref()
                .is_some_and(|verify| raises(verify.level) || (!verify.is_level_fixed && from_files));
        from_verify || member.tools.iter().any(from_tool)
    }

    fn work_tools(&self, member: &MemberSpec, groups: &[ToolGroup]) -> impl Iterator<Item = ToolDef> {
        groups.iter().flat_map(|group| tools::definitions(group, &self.spec, member, &self.catalogue))
    }

    fn outline<'a>(
        &self,
        id: MemberId,
        groups: &[ToolGroup],
        teammates: impl Iterator<Item = &'a MemberSpec>,
    ) -> Option<Arc<Outline>> {
        let colleague = |member: &MemberSpec| Colleague {
            role: member.role.clone(),
            description: member.description.clone(),
            is_lead: member.is_lead,
        };
        self.model_info(id).guided.then(|| {
            Arc::new(Outline {
                task: self.spec.task.clone(),
                own: colleague(self.member(id)),
                teammates: teammates.map(colleague).collect(),
                files: if groups.contains(&ToolGroup::Read) { self.files.clone() } else { Vec::new() },
                interactive: self.spec.interactive,
                result_schema: self.spec.result_schema.clone(),
            })
        })
    }
}
