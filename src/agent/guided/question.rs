//! One request to the model: a few lines that end by saying what to do, and how the reply is read.
//!
//! A small model copies the form of what it said before, so it is never shown its earlier replies. It also garbles
//! prose inside JSON, so a schema holds choices, and an answer is asked for as plain text.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{
    call, calling, delegating, excerpt,
    job::{Job, ends_team},
    reading,
    step::{Action, FILES_TO_READ, Kind},
};
use crate::{
    agent::ModelRequest,
    conversation::{
        FilePreview, Message, Outline, Prompt, Reply,
        tool_names::{DISBAND, READ},
    },
};

/// A small model can run on without end.
const MAX_OUTPUT_TOKENS: u64 = 1024;
const MAX_DESCRIPTION_BYTES: usize = 160;
/// The action that is not a tool. No tool's name has a space.
const ANSWER: &str = "final answer";

pub struct Question {
    kind: Kind,
    job: Job,
    outline: Arc<Outline>,
    /// The most bytes that each part of the request may take.
    room: usize,
}

impl Question {
    pub(super) fn new(kind: Kind, job: Job, outline: Arc<Outline>, room: usize) -> Self {
        Self { kind, job, outline, room }
    }

    pub fn request(&self) -> ModelRequest {
        let own = &self.outline.own;
        let system = format!("You are the {} in a team. {}", own.role, excerpt::start(&own.description, self.room / 4));
        let (text, format) = self.text_and_format();
        let messages = vec![Arc::new(Message::User(text.into()))];
        let prompt = Prompt { system: system.into(), tools: Arc::default(), messages };
        ModelRequest { prompt, format, max_output_tokens: Some(MAX_OUTPUT_TOKENS) }
    }

    fn text_and_format(&self) -> (String, Option<Value>) {
        let goal = excerpt::passages(&[&self.job.goal], last_line(&self.job.goal), self.room);
        let goal: String = goal.into_iter().flatten().collect();
        let material = || self.job.material(self.room);
        match &self.kind {
            Kind::Teammates => {
                let teammates = &self.outline.teammates;
                let lines: Vec<_> = teammates.iter().map(|mate| list_line(&mate.role, &mate.description)).collect();
                let shown = excerpt::most_relevant(&lines, &goal, self.room);
                let list: String = shown.iter().map(|at| lines[*at].as_str()).collect();
                let roles = one_of(shown.iter().map(|at| teammates[*at].role.as_str()));
                let text =
                    format!("Teammates:\n{list}\nTask: {goal}\n\nWhich teammates are needed for this task, in order?");
                (text, Some(object([("teammates", list_of(roles, shown.len()))])))
            }
            Kind::Files => {
                let (list, paths) = self.unread_files(&goal);
                let text = format!("Files:\n{list}\nWhich files are most likely to help with this?\n{goal}");
                (text, Some(object([("best", paths.clone()), ("second_best", paths)])))
            }
            Kind::Action(actions) => {
                let (files, paths) = self.unread_files(&goal);
                let paths = (!files.is_empty()).then_some(&paths);
                let files = if files.is_empty() { files.clone() } else { format!("Files:\n{files}\n") };
                let list: String = actions.iter().map(|action| list_line(&action.name, &action.description)).collect();
                let answer = list_line(ANSWER, "Say what you found or did, once the task is done.");
                let text =
                    format!("Actions:\n{list}{answer}\n{files}{}Task: {goal}\n\nPick the next action.", material());
                let answer = object([
                    ("name", one_of([ANSWER])),
                    ("text", self.answer_format().unwrap_or(json!({ "type": "string" }))),
                ]);
                let choices: Vec<_> =
                    actions.iter().map(|action| action_format(action, paths)).chain([answer]).collect();
                (text, Some(object([("action", json!({ "anyOf": choices }))])))
            }
            // Made to find the line first, a small model takes its figures from the text and not from habit.
            Kind::Answer if self.job.is_look_up() && self.answer_format().is_none() => {
                let material = self.job.material(self.room / 2);
                (
                    format!(
                        "{material}Question: {goal}\nQuote the line above that has the answer, then answer briefly."
                    ),
                    None,
                )
            }
            Kind::Answer => match material() {
                nothing if nothing.is_empty() => (goal, self.answer_format()),
                material => {
                    (format!("{material}Using only the text above, answer briefly:\n{goal}"), self.answer_format())
                }
            },
            Kind::Aside(message) => {
                let message = excerpt::start(message, self.room);
                (
                    format!(
                        "Your team is still working on this task: {goal}\n\nReply briefly to this message:\n{message}"
                    ),
                    None,
                )
            }
        }
    }

    /// The files that bear most on `goal`, as a list and as a choice.
    fn unread_files(&self, goal: &str) -> (String, Value) {
        let is_unread = |file: &&FilePreview| !self.job.files_read.contains(&file.path);
        let files: Vec<_> = self.outline.files.iter().filter(is_unread).collect();
        let lines: Vec<_> = files.iter().map(|file| file_line(file)).collect();
        let shown = excerpt::most_relevant(&lines, goal, self.room / 2);
        (shown.iter().map(|at| lines[*at].as_str()).collect(), one_of(shown.iter().map(|at| files[*at].path.as_str())))
    }

    fn answer_format(&self) -> Option<Value> {
        self.outline.result_schema.clone().filter(|_| ends_team(&self.outline))
    }

    /// What the member does, given what the model `said`. None if that does not fit the schema.
    pub fn interpret(&self, said: Reply) -> Option<Reply> {
        let choice = || serde_json::from_str::<Value>(&said.text).ok();
        match &self.kind {
            Kind::Answer | Kind::Aside(_) if said.cut_off => Some(Reply { cut_off: true, ..saying(&said.text) }),
            _ if said.cut_off => Some(Reply { cut_off: true, ..Reply::default() }),
            Kind::Teammates => {
                let roles = self.outline.teammates.iter().map(|mate| mate.role.as_str());
                let roles: Vec<_> =
                    picked(choice()?["teammates"].as_array()?, roles)?.into_iter().map(String::from).collect();
                Some(delegating(&self.job, &roles, self.room))
            }
            Kind::Files => {
                let paths = self.outline.files.iter().map(|file| file.path.as_str());
                let chosen = picked(choice()?.as_object()?.values(), paths)?;
                let others = self.outline.files.iter().filter(|file| !chosen.contains(&file.path.as_str()));
                let (paths, lines): (Vec<_>, Vec<_>) = others.map(|file| (file.path.as_str(), file_line(file))).unzip();
                let likely = excerpt::ranked(&lines, &self.job.goal).into_iter().map(|at| paths[at]);
                Some(reading(chosen.into_iter().chain(likely).take(FILES_TO_READ)))
            }
            Kind::Action(actions) => {
                let action = choice()?.get_mut("action")?.take();
                if action["name"] == ANSWER {
                    let text = action.get("text")?;
                    let prose = text.as_str().filter(|_| self.answer_format().is_none());
                    return Some(self.answering(&prose.map_or_else(|| text.to_string(), String::from)));
                }
                let tool = actions.iter().find(|tool| action["name"] == tool.name)?;
                Some(calling([call(&tool.name, action.get("arguments").filter(|given| given.is_object())?.clone())]))
            }
            Kind::Answer => Some(self.answering(&said.text)),
            Kind::Aside(_) => Some(saying(&said.text)),
        }
    }

    fn answering(&self, text: &str) -> Reply {
        match text.trim() {
            result if ends_team(&self.outline) && !result.is_empty() => {
                calling([call(DISBAND, json!({ "result": result }))])
            }
            text => saying(text),
        }
    }
}

fn saying(text: &str) -> Reply {
    Reply { text: text.trim().into(), ..Reply::default() }
}

/// The `options` that were `named`, each once and in the order of naming. None if there is none.
fn picked<'a, 'b>(
    named: impl IntoIterator<Item = &'b Value>,
    options: impl Iterator<Item = &'a str> + Clone,
) -> Option<Vec<&'a str>> {
    let mut picked = Vec::new();
    for option in named.into_iter().filter_map(|name| options.clone().find(|option| name == option)) {
        if !picked.contains(&option) {
            picked.push(option);
        }
    }
    (!picked.is_empty()).then_some(picked)
}

/// Where a long request usually says what it wants.
fn last_line(text: &str) -> &str {
    text.trim_end().lines().next_back().unwrap_or_default()
}

fn list_line(name: &str, about: &str) -> String {
    format!("- {name}: {}\n", excerpt::start(about, MAX_DESCRIPTION_BYTES).replace('\n', " "))
}

fn file_line(file: &FilePreview) -> String {
    list_line(&file.path, &file.first_words)
}

fn action_format(action: &Action, paths: Option<&Value>) -> Value {
    let mut arguments = action.arguments.clone();
    if let Some(paths) = paths.filter(|_| action.name == READ) {
        arguments.insert("path".into(), paths.clone());
    }
    object([("name", one_of([action.name.as_str()])), ("arguments", object(arguments))])
}

fn one_of<'a>(options: impl IntoIterator<Item = &'a str>) -> Value {
    json!({ "type": "string", "enum": Vec::from_iter(options) })
}

fn list_of(item: Value, most: usize) -> Value {
    json!({ "type": "array", "items": item, "minItems": 1, "maxItems": most })
}

fn object(fields: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Value {
    let fields: Map<_, _> = fields.into_iter().map(|(name, schema)| (name.into(), schema)).collect();
    let required: Vec<_> = fields.keys().collect();
    json!({ "type": "object", "properties": fields, "required": required, "additionalProperties": false })
}
