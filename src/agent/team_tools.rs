//! The tools that act on the team: what models see of them, and their arguments.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Briefing;
use crate::{
    conversation::{
        ToolCall, ToolDef,
        tool_names::{DISBAND, OPEN, SEND, STATUS, SUBAGENT, WAIT},
    },
    spec::{MemberSpec, TeamSpec, ToolGroup},
    team::{Denied, Finish, MemberId, MemberStatus, Team, WaitFor},
};

pub fn definitions(briefing: &Briefing, member: &MemberSpec) -> Vec<ToolDef> {
    let (spec, sealed) = (&briefing.spec, briefing.may_get_sealed(member));
    let has_teammates = spec.members.len() > 1;
    let text = || json!({"type": "string"});
    let one_of = |words: &[&str]| json!({"type": "string", "enum": words});
    let attach = |wanted: bool| {
        let description = "Roles whose sealed messages to pass on unread.";
        wanted.then(|| ("attach", json!({"type": "array", "items": text(), "description": description})))
    };
    let mut tools = Vec::new();
    if has_teammates {
        let required = [("to", text()), ("content", text())];
        tools.push(ToolDef::taking(SEND, "Send a message to a role.", required, attach(sealed)));
        let description = "End your turn until any answer, or all that you are owed, is in.";
        tools.push(ToolDef::taking(WAIT, description, [("for", one_of(&["any", "all"]))], []));
        tools.push(ToolDef::taking(STATUS, "Who is working, and who owes whom.", [], []));
    }
    if sealed {
        let description = "Read what a role sent sealed. Raises your taint.";
        tools.push(ToolDef::taking(OPEN, description, [("from", text())], []));
    }
    if member.is_lead {
        let abandon = json!({"type": "boolean", "description": "Drop work that is still out."});
        let optional = [("outcome", one_of(&["success", "failure"])), ("reason", text())].into_iter();
        // Attached text would not be JSON.
        let optional = optional.chain(attach(sealed && spec.result_schema.is_none()));
        let optional = optional.chain(has_teammates.then_some(("abandon", abandon)));
        tools.push(ToolDef::taking(DISBAND, "End the team with its result.", [("result", text())], optional));
    }
    if member.tools.contains(&ToolGroup::Subagent) {
        let groups: Vec<_> = lendable(member).map(ToolGroup::name).collect();
        let groups = (!groups.is_empty()).then(|| ("tools", json!({"type": "array", "items": one_of(&groups)})));
        let description = "Have one self-contained task done in a fresh conversation, read-only by default.";
        tools.push(ToolDef::taking(SUBAGENT, description, [("task", text())], groups));
    }
    tools
}

/// The tools that a member may give its sub-agent.
fn lendable(member: &MemberSpec) -> impl Iterator<Item = &ToolGroup> {
    member.tools.iter().filter(|group| **group != ToolGroup::Subagent)
}

#[derive(Deserialize)]
pub struct Send {
    pub to: String,
    #[serde(default, deserialize_with = "text_or_json")]
    pub content: String,
    pub attach: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub struct Wait {
    #[serde(rename = "for")]
    pub what: Option<WaitFor>,
}

#[derive(Deserialize)]
pub struct Open {
    pub from: String,
}

#[derive(Deserialize)]
pub struct Subagent {
    pub task: String,
    tools: Option<Vec<String>>,
}

impl Subagent {
    pub fn groups(&self, parent: &MemberSpec) -> Result<Vec<ToolGroup>, String> {
        let Some(names) = &self.tools else {
            return Ok(lendable(parent).filter(|group| **group == ToolGroup::Read).cloned().collect());
        };
        if let Some(unknown) = names.iter().find(|name| lendable(parent).all(|group| group.name() != *name)) {
            let own: Vec<_> = lendable(parent).map(ToolGroup::name).collect();
            return Err(format!("You can't lend {unknown:?}. You can lend: {own:?}."));
        }
        Ok(lendable(parent).filter(|group| names.iter().any(|name| name == group.name())).cloned().collect())
    }
}

/// An unknown argument is an error: a misspelt `outcome` must never pass for success.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Disband {
    #[serde(default, deserialize_with = "text_or_json")]
    result: String,
    outcome: Option<Outcome>,
    reason: Option<String>,
    abandon: Option<bool>,
    attach: Option<Vec<String>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Success,
    Failure,
}

/// Reads a call of `team_disband`, and makes every check but `verify`.
pub fn finish(call: &ToolCall, spec: &TeamSpec, team: &Team) -> Result<Finish, Denied> {
    let Disband { result, outcome, reason, abandon, attach } = call.parse().map_err(Denied::Mistake)?;
    let (success, abandon, attach) = (outcome != Some(Outcome::Failure), abandon == Some(true), attach);
    let finish = Finish { success, result, reason, abandon, attach: attach.unwrap_or_default() };
    team.check_finish(&finish)?;
    if let Some(schema) = spec.result_schema.as_ref().filter(|_| success) {
        let fault =
            |fault| Denied::Refused(format!("Not finished: the result must be JSON that fits the schema. {fault}"));
        if !finish.attach.is_empty() {
            return Err(fault("Nothing can be attached to it.".into()));
        }
        check_schema(&finish.result, schema).map_err(fault)?;
    }
    Ok(finish)
}

fn check_schema(result: &str, schema: &Value) -> Result<(), String> {
    const MAX_FAULTS: usize = 10;
    let result = serde_json::from_str(result).map_err(|error| format!("It is not JSON: {error}."))?;
    let validator = jsonschema::validator_for(schema).map_err(|error| error.to_string())?;
    let faults = validator.iter_errors(&result).take(MAX_FAULTS);
    let faults: Vec<_> = faults.map(|fault| format!("At \"{}\": {}.", fault.instance_path(), fault.masked())).collect();
    if faults.is_empty() { Ok(()) } else { Err(faults.join(" ")) }
}

/// Models that are asked for JSON often give it bare, not in a string.
fn text_or_json<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::Null => String::new(),
        Value::String(text) => text,
        json => json.to_string(),
    })
}

/// Holds no content, so anyone may be shown it.
pub fn status(team: &Team) -> String {
    let line = |id: MemberId| {
        let member = team.member(id);
        let state = match member.status() {
            MemberStatus::Completed => "retired".into(),
            status => status.to_string(),
        };
        let askers = member.askers().into_iter().map(|asker| asker.member().map_or("the creator", |id| team.role(id)));
        let askers = askers.collect::<Vec<_>>().join(", ");
        let owes = if askers.is_empty() { String::new() } else { format!(", owes {askers}") };
        format!("{}: {state}, {}{owes}", team.role(id), team.subject(id).taint())
    };
    team.charter().ids().map(line).collect::<Vec<_>>().join("\n")
}
