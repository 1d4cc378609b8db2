//! The roster: roles, the lead, and each member's model, ceiling and tools.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{
    McpServerSpec, MemberSpec, ToolGroup, fold_role,
    labels::patterns,
    models::Models,
    problems::{Problems, quoted},
    tree::Node,
};
use crate::{
    classification::Level,
    conversation::{CREATOR, SYSTEM},
};

pub(super) const DEFAULT_CEILING: Level = Level::Confidential;
/// The senders of messages that are not members.
const RESERVED_ROLES: [&str; 2] = [CREATOR, SYSTEM];
const GROUPS: &[ToolGroup] =
    &[ToolGroup::Read, ToolGroup::Write, ToolGroup::Shell, ToolGroup::Web, ToolGroup::Subagent];

pub(super) fn built_in_group(name: &str) -> Option<&'static ToolGroup> {
    GROUPS.iter().find(|group| group.name().eq_ignore_ascii_case(name))
}

/// What members inherit from their team, or pick from.
pub(super) struct Offer<'a, 'b> {
    pub workspace: &'a Path,
    pub ceiling: Option<Level>,
    /// Empty if none has been found.
    pub model: &'a str,
    pub models: &'a mut Models<'b>,
    pub servers: &'a BTreeMap<String, Option<McpServerSpec>>,
}

/// One for each of the spec's tables, in order.
pub(super) fn read(spec: &Node, mut offer: Offer, problems: &mut Problems) -> Vec<MemberSpec> {
    check_roles(spec.list("members"), problems);
    check_lead(spec, problems);
    spec.list("members").iter().map(|table| member(table, &mut offer, problems)).collect()
}

fn member(table: &Node, offer: &mut Offer, problems: &mut Problems) -> MemberSpec {
    let role = table.text("role").unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
    let model = match table.text("model") {
        Some(own) => offer.models.take(own, Some(table.place_of("model")), "", problems),
        None => offer.model.into(),
    };
    MemberSpec {
        description: table.text("description").unwrap_or_default().into(),
        is_lead: table.flag("is_lead").unwrap_or_default(),
        ceiling: ceiling(table, &role, offer.ceiling, offer.models.ceiling(&model), problems),
        initial_task: table.text("initial_task").map(String::from),
        tools: tools(table, offer.servers, problems),
        writes: patterns(table, "writes", offer.workspace, problems),
        role,
        model,
    }
}

fn check_roles(tables: &[Node], problems: &mut Problems) {
    let mut taken = BTreeMap::new();
    for (role, place) in tables.iter().filter_map(|table| Some((table.text("role")?, table.place_of("role")))) {
        let folded = fold_role(role);
        if RESERVED_ROLES.contains(&folded.as_str()) {
            let fix = "`creator` and `system` sign the messages that come from no member; choose another role";
            problems.error(place, format!("the role {} is reserved", quoted(role)), fix);
        } else if let Some(first) = taken.insert(folded, role) {
            let fix = format!("an earlier member is {}, and letter case doesn't count; rename one", quoted(first));
            problems.error(place, format!("the role {} is used twice", quoted(role)), fix);
        }
    }
}

fn check_lead(spec: &Node, problems: &mut Problems) {
    let Some(list) = spec.get("members").filter(|list| !list.is_invalid()) else { return };
    let tables = spec.list("members");
    let mut leads = tables.iter().filter(|table| table.flag("is_lead") == Some(true));
    let in_doubt = |table: &Node| table.is_invalid() || table.get("is_lead").is_some_and(Node::is_invalid);
    let Some(lead) = leads.next() else {
        if !tables.iter().any(in_doubt) {
            let place = tables.first().unwrap_or(list).place_of("is_lead");
            problems.error(place, "the team has no lead", "set `is_lead = true` on exactly one member");
        }
        return;
    };
    for extra in leads {
        let fix = format!("{} leads already; keep `is_lead = true` on one", quoted(lead.text("role").unwrap_or("?")));
        problems.error(extra.place_of("is_lead"), "the team has more than one lead", fix);
    }
}

fn ceiling(table: &Node, role: &str, team: Option<Level>, provider: Option<Level>, problems: &mut Problems) -> Level {
    let (own, place) = (table.level("classification_ceiling"), table.place_of("classification_ceiling"));
    if let Some((own, team)) = own.zip(team).filter(|(own, team)| own > team) {
        let message = format!("the ceiling of {}, {own}, is above the team's, {team}", quoted(role));
        problems.error(place, message, format!("lower it to {team}, or raise the team's `classification_ceiling`"));
    }
    if let Some((own, provider)) = own.zip(provider).filter(|(own, provider)| own > provider) {
        let message =
            format!("the ceiling of {} is {provider}, not {own}: its provider may be sent no more", quoted(role));
        problems.warn(place, message, "give it a model of another provider, or lower its ceiling");
    }
    own.or(team).unwrap_or(DEFAULT_CEILING).min(provider.unwrap_or(Level::Restricted))
}

fn tools(table: &Node, servers: &BTreeMap<String, Option<McpServerSpec>>, problems: &mut Problems) -> Vec<ToolGroup> {
    if table.get("tools").is_none() {
        return vec![ToolGroup::Read];
    }
    let mut groups = BTreeSet::new();
    for (name, place) in table.texts("tools") {
        let server = || servers.contains_key(name).then(|| ToolGroup::Mcp(name.into()));
        match built_in_group(name).cloned().or_else(server) {
            Some(group) => drop(groups.insert(group)),
            None => {
                let known = GROUPS.iter().map(ToolGroup::name).chain(servers.keys().map(String::as_str));
                let message = format!("{} is neither a group of tools nor one of `mcp_servers`", quoted(name));
                problems.error(place, message, problems.suggest(name, known));
            }
        }
    }
    groups.into_iter().collect()
}
