//! How commands run: the `[sandbox]` table, `setup` and `verify`.

use std::{path::Path, time::Duration};

use super::{
    CommandLimits, SandboxMode, SandboxSpec, SetupCommand, TeamSpec, ToolGroup, Verify,
    files::Folders,
    labels::patterns,
    members::DEFAULT_CEILING,
    problems::{Problems, quoted},
    tree::Node,
};
use crate::classification::Level;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) fn read(spec: &Node, folders: &Folders, problems: &mut Problems) -> SandboxSpec {
    let Some(table) = spec.get("sandbox") else { return SandboxSpec::default() };
    let mut paths = |key| table.texts(key).filter_map(|(path, at)| folders.beside_file(path, at, problems)).collect();
    SandboxSpec {
        read_paths: paths("read_paths"),
        write_paths: paths("write_paths"),
        network: table.flag("network").unwrap_or_default(),
        env: table.texts("env").map(|(name, _)| name.into()).collect(),
        mode: if table.text("mode") == Some("none") { SandboxMode::None } else { SandboxMode::Os },
        limits: CommandLimits {
            memory_mib: table.count("max_memory_mib"),
            processes: table.count("max_processes"),
            scratch_mib: table.count("max_scratch_mib"),
        },
    }
}

pub(super) fn setup(spec: &Node) -> Option<SetupCommand> {
    let node = spec.get("setup")?;
    Some(SetupCommand {
        command: node.as_text().or(node.text("command"))?.into(),
        timeout: node.seconds("timeout_seconds").unwrap_or(DEFAULT_TIMEOUT),
    })
}

pub(super) fn verify(
    spec: &Node,
    workspace: &Path,
    workspace_default: Level,
    problems: &mut Problems,
) -> Option<Verify> {
    let node = spec.get("verify")?;
    Some(Verify {
        command: node.as_text().or(node.text("command"))?.into(),
        timeout: node.seconds("timeout_seconds").unwrap_or(DEFAULT_TIMEOUT),
        level: node.level("classification").unwrap_or_default().max(workspace_default),
        is_level_fixed: node.level("classification").is_some(),
        checks: patterns(node, "checks", workspace, problems),
    })
}

/// Without a sandbox a command reads anything and reaches anywhere, so a spec may promise nothing that needs one.
pub(super) fn refuse_empty_promises(spec: &Node, team: &TeamSpec, problems: &mut Problems) {
    let Some(table) = spec.get("sandbox").filter(|_| team.sandbox.mode == SandboxMode::None) else { return };
    let mut refuse = |promise: String, remedy: &str| {
        let message = format!("with `mode = \"none\"`, nothing can keep {promise}");
        problems.error(table.place_of("mode"), message, format!("use `mode = \"os\"`, or {remedy}"));
    };
    if !team.labels.is_plain() {
        refuse("the labels in `classification`".into(), "remove the labels");
    }
    let classified_server = team.mcp_servers.iter().find(|(_, server)| server.level > Level::Public);
    for (member, table) in team.members.iter().zip(spec.list("members")) {
        if !member.tools.contains(&ToolGroup::Shell) {
            continue;
        }
        let role = quoted(&member.role);
        let is_given = table.get("classification_ceiling").or(spec.get("classification_ceiling")).is_some();
        if is_given || member.ceiling < DEFAULT_CEILING {
            let remedy = "remove its `shell`, or its ceiling (its own, the team's or its provider's)";
            refuse(format!("the {} ceiling of {role}, which has `shell`", member.ceiling), remedy);
        } else if let Some((name, server)) = classified_server {
            let promise = format!("{role}, which has `shell`, from leaking the {} data of `{name}`", server.level);
            refuse(promise, "remove its `shell`");
        }
    }
}
