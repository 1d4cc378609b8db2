//! An event as a line of a conversation.

use serde_json::{Map, Value};

use super::{Tone, figures};
use crate::{
    classification::Level,
    cli::{output::Stream, text},
    protocol::{DetailView, EventKind, EventView},
};

/// Who did what to whom. The event's text follows it.
pub fn heading(event: &EventView) -> String {
    let [who, whom] = [&event.role, &event.to].map(|role| role.as_deref().unwrap_or("creator"));
    let about = event.role.as_ref().or(event.to.as_ref()).map_or("the team", String::as_str);
    let heading = match event.kind {
        EventKind::Created => "task".into(),
        EventKind::Message => format!("{who} → {whom}"),
        EventKind::Answer => format!("{who} answers {whom}"),
        EventKind::Unanswered => format!("{who} can't answer {whom}"),
        EventKind::Said => format!("{who} says"),
        EventKind::ToolCall => format!("{who} calls"),
        EventKind::ToolResult => format!("{who} gets"),
        EventKind::Prompt => format!("{who} is prompted"),
        EventKind::Delivered => format!("{who} reads mail from"),
        EventKind::ModelCall => format!("{who} is answered by its model{}", cost_of(&event.detail).unwrap_or_default()),
        EventKind::TaintRaised => return text::line(&format!("{who} is now {}", event.level)),
        EventKind::Refused => format!("{who} is refused"),
        EventKind::Reminder => format!("{about} is reminded"),
        EventKind::Retry => format!("{about} will retry"),
        EventKind::Compacted => format!("{about} is compacted"),
        EventKind::Retired => format!("{about} retires"),
        EventKind::Failed => format!("{about} failed"),
        EventKind::Notice => "notice".into(),
        EventKind::Paused => "paused".into(),
        EventKind::Resumed => "resumed".into(),
        EventKind::Ended => "ended".into(),
    };
    text::line(&if event.level == Level::Public { heading } else { format!("{heading} [{}]", event.level) })
}

fn cost_of(call: &DetailView) -> Option<String> {
    let (model, usage, seconds) = (call.model.as_ref()?, call.usage?, call.duration_ms? as f64 / 1000.0);
    let [input, cached, output] = [usage.input_tokens, usage.cached_tokens, usage.output_tokens].map(figures::compact);
    let attempts = call.attempts.filter(|it| *it > 1).map(|it| format!(", {it} attempts")).unwrap_or_default();
    let cost = usage.cost_usd.map_or("cost unknown".into(), figures::dollars);
    Some(format!(" ({model}: {input} in, {cached} cached, {output} out, {cost}, {seconds:.1} s{attempts})"))
}

/// The event's text for a live view: a tool call without its JSON. It is not yet safe to print.
pub fn gist(event: &EventView) -> String {
    let call = event.text.split_once(' ').filter(|_| event.kind == EventKind::ToolCall);
    let parsed = call.and_then(|(tool, json)| Some((tool, serde_json::from_str::<Map<String, Value>>(json).ok()?)));
    let Some((tool, arguments)) = parsed else { return event.text.clone() };
    let (mut texts, mut options) = (Vec::new(), Vec::new());
    for (name, value) in arguments {
        match value {
            // First, where a cut leaves it.
            Value::String(path) if name == "path" => texts.insert(0, path),
            Value::String(text) => texts.push(text),
            other => options.push(format!("{name}={other}")),
        }
    }
    texts.extend(options);
    format!("{tool} {}", texts.join(" · ")).trim_end().into()
}

pub fn tone(kind: EventKind) -> Tone {
    use EventKind::*;
    match kind {
        Created | Message | Resumed | Ended => Tone::Busy,
        Answer => Tone::Good,
        Said => Tone::Plain,
        ToolCall | ToolResult | Prompt | Delivered | ModelCall | Reminder | Compacted | Retired => Tone::Faint,
        TaintRaised | Refused | Retry | Notice | Paused | Unanswered => Tone::Warning,
        Failed => Tone::Bad,
    }
}

/// `time` and `body` are safe already.
pub fn line(stream: Stream, time: &str, event: &EventView, body: &str) -> String {
    let time = stream.paint(Tone::Faint.style(), time);
    let heading = stream.paint(tone(event.kind).style(), &heading(event));
    if body.is_empty() { format!("{time} {heading}") } else { format!("{time} {heading}: {body}") }
}
