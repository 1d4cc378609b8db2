//! Guided mode: a way of talking to a model that is too small for tool calls, or has none.
//!
//! An ordinary prompt goes in and an ordinary reply comes out, so the member lives under the same rules as any other.
//! In between, `job` reads from the history where the member stands, `step` picks the one thing to do next, and
//! `question` asks the model that and no more. Nothing is remembered outside the history.

mod excerpt;
mod job;
mod question;
mod step;

use std::sync::Arc;

use serde_json::{Value, json};

pub use self::question::Question;
use self::{job::Job, step::Step};
use crate::{
    conversation::{
        Outline, Prompt, Reply, ToolCall, mint_call_id,
        tool_names::{READ, SEND, WAIT},
    },
    provider::ModelInfo,
};

/// Taken for a model whose context window is not known.
const SMALL_CONTEXT: u64 = 8_192;

pub enum Move {
    /// There is only one thing to do, so the model is not asked.
    Made(Reply),
    Ask(Question),
}

pub fn next_move(prompt: &Prompt, outline: &Arc<Outline>, info: &ModelInfo) -> Move {
    // About an eighth of the context: a small model reads slowly, and loses a fact in a long text.
    let room = usize::try_from(info.context_window.unwrap_or(SMALL_CONTEXT) / 2).unwrap_or(usize::MAX);
    let job = Job::read(&prompt.messages, outline);
    match Step::next(&job, outline, &prompt.tools, room) {
        Step::Forced(reply) => Move::Made(reply),
        Step::Open(kind) => Move::Ask(Question::new(kind, job, outline.clone(), room)),
    }
}

fn call(name: &str, arguments: Value) -> ToolCall {
    ToolCall { id: mint_call_id(), name: name.into(), arguments: arguments.to_string(), fault: None }
}

fn calling(calls: impl IntoIterator<Item = ToolCall>) -> Reply {
    Reply { calls: calls.into_iter().collect(), ..Reply::default() }
}

fn wait() -> ToolCall {
    call(WAIT, json!({ "for": "all" }))
}

fn reading<'a>(paths: impl IntoIterator<Item = &'a str>) -> Reply {
    calling(paths.into_iter().map(|path| call(READ, json!({ "path": path }))))
}

/// Hands the job, with what has come of it so far, to the first of `roles`. The others are noted for later.
fn delegating(job: &Job, roles: &[String], room: usize) -> Reply {
    let content = format!("{}{}", job.material(room), job.goal);
    let send = call(SEND, json!({ "to": roles.first(), "content": content }));
    let replay = roles.get(1..).and_then(|later| serde_json::value::to_raw_value(later).ok());
    Reply { replay, ..calling([send, wait()]) }
}
