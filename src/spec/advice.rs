//! Warnings: what a valid spec allows, but its author is unlikely to want.

use super::{
    MemberSpec, TeamSpec, ToolGroup,
    labels::literal_path,
    problems::{Problems, Span, quoted},
    tree::Node,
};
use crate::classification::Level;

const RAISE_CEILING: &str =
    "raise its `classification_ceiling` (the team's and its provider's cap it), or remove the tool";

pub(super) fn give(spec: &Node, team: &TeamSpec, problems: &mut Problems) {
    let places = places_to_write(team);
    for (member, table) in team.members.iter().zip(spec.list("members")) {
        let place = table.place_of("tools");
        unusable_tools(team, member, place, problems);
        stranded_writer(team, member, &places, place, problems);
        if let Some(verify) = team.verify.as_ref().filter(|verify| member.is_lead && verify.level > member.ceiling) {
            let message = format!("the lead can't read why `verify` fails: its output is {}", verify.level);
            problems.warn(spec.place_of("verify"), message, "raise the lead's `classification_ceiling`");
        }
    }
    for (name, place) in spec.get("sandbox").into_iter().flat_map(|table| table.texts("env")) {
        if team.models.values().any(|model| model.provider.api_key_env.as_deref() == Some(name)) {
            let message = format!("every command, and so every member with `shell`, can read the key in {name}");
            problems.warn(place, message, "remove it from `env` unless the commands need it");
        }
    }
}

fn unusable_tools(team: &TeamSpec, member: &MemberSpec, place: Span, problems: &mut Problems) {
    let (role, ceiling) = (quoted(&member.role), member.ceiling);
    let works_on_files =
        [ToolGroup::Read, ToolGroup::Write, ToolGroup::Shell].iter().any(|it| member.tools.contains(it));
    if works_on_files && team.labels.default > ceiling {
        let message = format!(
            "{role} can run no command and reach no unlabelled file: the workspace is {}, above its ceiling of {ceiling}",
            team.labels.default
        );
        problems.warn(place, message, RAISE_CEILING);
    }
    for name in member.tools.iter().map(ToolGroup::name) {
        if let Some(server) = team.mcp_servers.get(name).filter(|server| server.level > ceiling) {
            let message = format!("{role} can't use `{name}`: it is {}, above its ceiling of {ceiling}", server.level);
            problems.warn(place, message, RAISE_CEILING);
        }
    }
}

/// The levels at which a new file can be made: in a labelled folder, or at a path that the spec names in full.
fn places_to_write(team: &TeamSpec) -> Vec<Level> {
    let takes_new_file = |pattern: &str| match literal_path(pattern) {
        Some(path) => !team.workspace.join(path).is_file(),
        None => pattern.trim_end_matches('*').ends_with('/'),
    };
    let labelled = Level::ALL.into_iter().filter(|level| team.labels.patterns_at(*level).any(takes_new_file));
    labelled.chain([team.labels.default]).collect()
}

/// A writer needs a place at or above whatever it may come to read, by itself or in a teammate's message.
fn stranded_writer(team: &TeamSpec, member: &MemberSpec, places: &[Level], place: Span, problems: &mut Problems) {
    let labelled = Level::ALL.into_iter().filter(|level| team.labels.patterns_at(*level).next().is_some());
    let sources = labelled.chain(team.mcp_servers.values().map(|server| server.level));
    let Some(taint) = sources.filter(|level| *level <= member.ceiling).max() else { return };
    let has_place = places.iter().any(|level| (taint..=member.ceiling).contains(level));
    if member.tools.contains(&ToolGroup::Write) && !has_place {
        let message =
            format!("once {} has read {taint} data, it has nowhere to write a new file", quoted(&member.role));
        let fix = format!("label a folder for its work, as in {taint} = [\"reports/\"], or lower its ceiling");
        problems.warn(place, message, fix);
    }
}
