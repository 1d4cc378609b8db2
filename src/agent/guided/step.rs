//! The one thing that a member does next. Offered every action at once, a small model reads and asks for ever.

use serde_json::{Value, json};

use super::{call, calling, delegating, job::Job, reading, wait};
use crate::conversation::{
    Outline, Reply, ToolDef,
    tool_names::{DISBAND, LIST, OPEN, READ, RECALL, SEARCH, SEND, STATUS, SUBAGENT, WAIT},
};

/// How many files a member that can only read goes through for one request. A small model picks files badly, while
/// reading costs it nothing: it is shown only the best passages.
pub const FILES_TO_READ: usize = 24;
const MAX_ACTIONS: usize = 8;
const MAX_REFUSALS: usize = 3;
/// Tools that are no choice of the model's: the steps below call them, or they would only lead it astray.
const NOT_OFFERED: [&str; 7] = [RECALL, SEND, WAIT, DISBAND, OPEN, STATUS, SUBAGENT];
const READING: [&str; 3] = [READ, LIST, SEARCH];

pub enum Step {
    Forced(Reply),
    Open(Kind),
}

/// What the model is asked for.
pub enum Kind {
    /// The teammates to work on the job, one after another.
    Teammates,
    /// The files to read first, where there are too many to read all.
    Files,
    /// A call of one of these tools, or the answer.
    Action(Vec<Action>),
    Answer,
    /// A reply to this message of the creator's, while the job goes on.
    Aside(String),
}

pub struct Action {
    pub name: String,
    pub description: String,
    /// The schemas of the required arguments. A small model fills the optional ones with guesses.
    pub arguments: serde_json::Map<String, Value>,
}

impl Step {
    pub fn next(job: &Job, outline: &Outline, tools: &[ToolDef], room: usize) -> Self {
        let delegation = &job.delegation;
        let delegates = outline.own.is_lead && !outline.teammates.is_empty();
        if let Some(sender) = job.sealed.first() {
            Self::Forced(calling([call(OPEN, json!({ "from": sender }))]))
        } else if job.goal.is_empty() {
            Self::Forced(Reply { text: "I have nothing to add.".into(), ..Reply::default() })
        } else if let Some(aside) = &job.aside {
            Self::Open(Kind::Aside(aside.clone()))
        } else if delegation.waiting {
            Self::Forced(calling([wait()]))
        } else if job.refusals >= MAX_REFUSALS {
            let reason = format!("its result was refused {MAX_REFUSALS} times");
            Self::Forced(calling([call(DISBAND, json!({ "result": "", "outcome": "failure", "reason": reason }))]))
        } else if !delegation.later.is_empty() {
            Self::Forced(delegating(job, &delegation.later, room))
        } else if delegates && !delegation.begun {
            match &outline.teammates[..] {
                [only] => Self::Forced(delegating(job, std::slice::from_ref(&only.role), room)),
                _ => Self::Open(Kind::Teammates),
            }
        } else if delegation.answered {
            Self::Open(Kind::Answer)
        } else {
            Self::own_work(job, outline, tools)
        }
    }

    fn own_work(job: &Job, outline: &Outline, tools: &[ToolDef]) -> Self {
        let offered = tools.iter().filter(|tool| !NOT_OFFERED.contains(&tool.name.as_str()));
        let actions: Vec<_> = offered.filter_map(|tool| Action::of(tool, job, outline)).collect();
        let only_reads = actions.iter().all(|action| READING.contains(&action.name.as_str()));
        if only_reads && !outline.files.is_empty() {
            match job.actions {
                0 if outline.files.len() > FILES_TO_READ => Self::Open(Kind::Files),
                0 => Self::Forced(reading(outline.files.iter().map(|file| file.path.as_str()))),
                _ => Self::Open(Kind::Answer),
            }
        } else if actions.is_empty() || job.actions >= MAX_ACTIONS {
            Self::Open(Kind::Answer)
        } else {
            Self::Open(Kind::Action(actions))
        }
    }
}

impl Action {
    /// None for a tool whose schema can't stand inside another, or that has nothing left to do.
    fn of(tool: &ToolDef, job: &Job, outline: &Outline) -> Option<Self> {
        let all_read = outline.files.iter().all(|file| job.files_read.contains(&file.path));
        if tool.parameters.get().contains("\"$ref\"") || (tool.name == READ && all_read && !outline.files.is_empty()) {
            return None;
        }
        let schema: Value = serde_json::from_str(tool.parameters.get()).ok()?;
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let arguments = required.map(|name| Some((name.to_owned(), schema["properties"].get(name)?.clone())));
        Some(Self {
            name: tool.name.clone(),
            description: tool.description.clone(),
            arguments: arguments.collect::<Option<_>>()?,
        })
    }
}
