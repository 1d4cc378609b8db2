//! Reads one reply from the chunks of a body.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures::{FutureExt, StreamExt};
use rig_core::{
    ProviderError,
    streaming::{CompletionStream, Item, StreamEvent},
};
use serde_json::Value;

use super::{Wire, answer::Answer, format::Inbox, frames::Frames};
use crate::{
    provider::errors::{AttemptError, Class, Mistake},
    spec::Api,
};

/// The bytes that each block or call counts for beyond its content, so that an endless run of empty ones hits the size
/// limit.
const PART_WEIGHT: usize = 512;
/// Anthropic's stop reason for a full context, which rig reads as the limit of output tokens.
const CONTEXT_STOP: &str = "model_context_window_exceeded";

pub struct Decoder {
    frames: Frames,
    inbox: Inbox,
    events: CompletionStream,
    content_bytes: usize,
    parts: usize,
    ended: bool,
}

impl Decoder {
    pub fn new(wire: &Wire, content_type: &str) -> Result<Self, AttemptError> {
        let frames = match wire.api {
            _ if content_type.starts_with("text/html") => {
                return Err(AttemptError::new(Class::Permanent(Mistake::Address), "the answer is a web page"));
            }
            Api::Ollama => Frames::lines(),
            // A server that can't stream sends the whole reply at once.
            _ if content_type.starts_with("application/json") => Frames::document(),
            _ => Frames::events(),
        };
        let inbox = Inbox::default();
        let events = wire.format.decode(inbox.clone()).map_err(error)?;
        Ok(Self { frames, inbox, events, content_bytes: 0, parts: 0, ended: false })
    }

    pub fn push(&mut self, chunk: &[u8], on_text: &dyn Fn(&str)) -> Result<(), AttemptError> {
        self.frames.push(chunk).into_iter().try_for_each(|frame| self.decode(Some(frame), on_text))
    }

    /// The body has ended.
    pub fn close(&mut self, on_text: &dyn Fn(&str)) -> Result<(), AttemptError> {
        self.frames.close().into_iter().map(Some).chain([None]).try_for_each(|frame| self.decode(frame, on_text))
    }

    /// Whether the provider has marked the end of its reply.
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// The bytes of text, reasoning and arguments so far.
    pub fn content_bytes(&self) -> usize {
        self.content_bytes
    }

    /// Grows with all that the model puts out, and not with keep-alives.
    pub fn weight(&self) -> usize {
        self.content_bytes + self.parts * PART_WEIGHT
    }

    pub fn finish(self) -> Result<Answer, AttemptError> {
        let response = poll_once(self.events.finish())?.unwrap_or(Err(ProviderError::Truncated));
        response.map(Answer).map_err(error)
    }

    fn decode(&mut self, frame: Option<String>, on_text: &dyn Fn(&str)) -> Result<(), AttemptError> {
        if self.ended {
            return Ok(());
        }
        if let Some(error) = frame.as_deref().and_then(error_in) {
            return Err(error);
        }
        self.inbox.put(frame);
        while let Some(item) = poll_once(self.events.next())? {
            match item.transpose().map_err(error)? {
                Some(Item::Event(StreamEvent::Text { text, .. })) => {
                    self.content_bytes += text.len();
                    on_text(&text);
                }
                Some(Item::Event(StreamEvent::Reasoning { text, .. } | StreamEvent::Arguments { json: text, .. })) => {
                    self.content_bytes += text.len();
                }
                Some(Item::Event(_)) => self.parts += 1,
                Some(Item::Unknown(_)) => {}
                None => {
                    self.ended = true;
                    break;
                }
            }
        }
        Ok(())
    }
}

/// Takes the events that rig has decoded. rig can panic on bad input, such as counts that overflow; that fails only
/// this attempt.
fn poll_once<T>(reading: impl Future<Output = T>) -> Result<Option<T>, AttemptError> {
    catch_unwind(AssertUnwindSafe(|| reading.now_or_never()))
        .map_err(|_| AttemptError::new(Class::Transient, "the reply could not be read"))
}

/// An error inside a stream. rig would miss one that comes with `choices`, and write the others to the log, key and all.
fn error_in(frame: &str) -> Option<AttemptError> {
    if !frame.contains("\"error\"") && !frame.contains(CONTEXT_STOP) {
        return None;
    }
    let frame: Value = serde_json::from_str(frame).ok()?;
    if frame["delta"]["stop_reason"] == CONTEXT_STOP || frame["stop_reason"] == CONTEXT_STOP {
        return Some(AttemptError::new(Class::ContextFull, "the reply reached the end of the context window"));
    }
    let error = &frame["error"];
    (error.is_object() || error.as_str().is_some_and(|words| !words.is_empty()))
        .then(|| AttemptError::of_error(None, &frame))
}

fn error(error: ProviderError) -> AttemptError {
    match error.provider_response() {
        Some(response) if response.refusal => AttemptError::new(Class::Permanent(Mistake::Other), &response.body),
        Some(response) => {
            let body = serde_json::from_str(&response.body).unwrap_or_else(|_| Value::from(response.body.as_str()));
            AttemptError::of_error(None, &body)
        }
        None if matches!(error, ProviderError::Truncated) => AttemptError::new(Class::Transient, "the reply broke off"),
        None => AttemptError::new(Class::Transient, format!("the reply could not be read: {error}")),
    }
}
