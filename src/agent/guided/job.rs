//! Where a member stands, as its history shows it.

use std::sync::Arc;

use serde_json::Value;

use super::excerpt;
use crate::conversation::{
    Body, CREATOR, CallOutcome, Content, MailKind, Message, Outline, Reply, ToolCall, ToolResult,
    tool_names::{DISBAND, OPEN, READ, SEND, WAIT},
};

const MAX_SOURCE_BYTES: usize = 200;

/// What a member was asked, and all that has happened since.
#[derive(Default)]
pub struct Job {
    /// Empty when nothing is asked of the member.
    pub goal: String,
    findings: Vec<Finding>,
    /// Files that were read many at once, in case they bear on the goal.
    skimmed: Vec<Finding>,
    /// Senders whose messages have not been opened.
    pub sealed: Vec<String>,
    pub delegation: Delegation,
    /// A message of the creator's that came while a teammate worked, and has had no reply.
    pub aside: Option<String>,
    /// The work tools called in this attempt.
    pub actions: usize,
    pub files_read: Vec<String>,
    /// How often the result was refused. Each refusal starts a new attempt.
    pub refusals: usize,
}

/// How far a lead has got in handing its job out.
#[derive(Default)]
pub struct Delegation {
    pub begun: bool,
    /// The roles that were chosen and have not been asked yet.
    pub later: Vec<String>,
    pub waiting: bool,
    pub answered: bool,
}

struct Finding {
    source: String,
    text: String,
}

impl Job {
    pub fn read(messages: &[Arc<Message>], outline: &Outline) -> Self {
        let mut job = Self::default();
        let mut calls: &[ToolCall] = &[];
        for message in messages {
            match &**message {
                Message::User(mail) => job.receive(mail, outline),
                Message::Assistant(reply) => {
                    calls = &reply.calls;
                    job.replied(reply, outline);
                }
                Message::Tool(result) => {
                    if let Some(call) = calls.iter().find(|call| call.id == result.call_id) {
                        job.called(call, result, calls.len() > 1, outline);
                    }
                }
            }
        }
        job
    }

    /// What has been found, cut to the `room` bytes that bear most on the goal. Ends in a blank line, if it has any.
    pub fn material(&self, room: usize) -> String {
        let files: Vec<_> = self.skimmed.iter().map(|file| (file.source.as_str(), file.text.as_str())).collect();
        let files = excerpt::contenders(&files, &self.goal).into_iter().map(|at| &self.skimmed[at]);
        let findings: Vec<_> = files.chain(&self.findings).collect();
        let texts: Vec<_> = findings.iter().map(|finding| finding.text.as_str()).collect();
        let kept = findings.iter().zip(excerpt::passages(&texts, &self.goal, room));
        kept.filter_map(|(finding, text)| Some(format!("{}:\n{}\n\n", finding.source, text?.trim()))).collect()
    }

    /// Whether the goal is a question, to be answered from files that were skimmed.
    pub fn is_look_up(&self) -> bool {
        !self.skimmed.is_empty() && self.goal.trim_end().ends_with(['?', '？'])
    }

    fn receive(&mut self, mail: &Content, outline: &Outline) {
        for parcel in mail.parcels() {
            let (from, body) = (&parcel.from, parcel.text());
            match parcel.kind {
                _ if matches!(parcel.body, Body::Sealed(_)) => self.sealed.push(from.clone()),
                // Answers that were held back come along with it, so the lead may no longer be waiting.
                MailKind::Request if from == CREATOR && (self.delegation.waiting || self.is_out(outline)) => {
                    self.aside = Some(body.into());
                    self.find("A later message", body);
                }
                MailKind::Task | MailKind::Request => {
                    if self.goal.is_empty()
                        && parcel.kind == MailKind::Task
                        && outline.own.is_lead
                        && body != outline.task
                    {
                        self.find("The team's task", &outline.task);
                    }
                    self.goal.extend([if self.goal.is_empty() { "" } else { "\n" }, body]);
                }
                MailKind::Answer => {
                    (self.delegation.waiting, self.delegation.answered) = (false, true);
                    // Where the lead's answer doesn't end the team, that one reply serves both.
                    self.aside.take_if(|_| !ends_team(outline));
                    self.find(&format!("From {from}"), body);
                }
                MailKind::Note | MailKind::Copy => self.find(&format!("From {from}"), body),
                MailKind::Recap => self.find("Your notes", body),
                // A teammate has failed, or time is up. If an answer is still due, finishing is refused as too early.
                MailKind::Notice => self.delegation.waiting = false,
            }
        }
    }

    /// Whether the team's own task has been handed out.
    fn is_out(&self, outline: &Outline) -> bool {
        self.delegation.begun && ends_team(outline)
    }

    fn replied(&mut self, reply: &Reply, outline: &Outline) {
        if let Some(later) = reply.replay.as_ref().and_then(|later| serde_json::from_str(later.get()).ok()) {
            self.delegation.later = later;
        }
        if !reply.calls.is_empty() || self.aside.take().is_some() || ends_team(outline) || self.goal.is_empty() {
            return;
        }
        // The next request may well be about this answer.
        let goal = std::mem::take(self).goal;
        self.find("Earlier", &format!("{goal}\nYou answered: {}", reply.text));
    }

    fn called(&mut self, call: &ToolCall, result: &ToolResult, is_one_of_many: bool, outline: &Outline) {
        let arguments: Value = call.parse().unwrap_or_default();
        match call.name.as_str() {
            WAIT => {}
            SEND => (self.delegation.begun, self.delegation.waiting) = (true, result.outcome == CallOutcome::Done),
            OPEN => {
                self.receive(&result.content, outline);
                self.sealed.retain(|sender| arguments["from"] != *sender);
            }
            DISBAND if result.outcome == CallOutcome::TooEarly => {
                self.delegation.waiting = true;
            }
            DISBAND => {
                (self.delegation, self.actions) = (Delegation::default(), 0);
                self.files_read.clear();
                self.skimmed.clear();
                self.refusals += 1;
                self.find("The last attempt was refused", &result.content.render());
            }
            name => {
                self.actions += 1;
                match arguments["path"].as_str().filter(|_| name == READ) {
                    Some(path) => {
                        self.files_read.push(path.into());
                        let file = Finding { source: format!("File {path}"), text: result.content.render() };
                        if is_one_of_many { self.skimmed.push(file) } else { self.findings.push(file) }
                    }
                    None => {
                        let arguments = excerpt::start(&call.arguments, MAX_SOURCE_BYTES);
                        self.find(&format!("You ran {name} {arguments}, which gave"), &result.content.render());
                    }
                }
            }
        }
    }

    fn find(&mut self, source: &str, text: &str) {
        self.findings.push(Finding { source: source.into(), text: text.into() });
    }
}

/// Whether the member's answer is the team's result.
pub fn ends_team(outline: &Outline) -> bool {
    outline.own.is_lead && !outline.interactive
}
