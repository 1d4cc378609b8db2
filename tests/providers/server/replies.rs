//! A model's turn, as the events of each format.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use triggerfish_team::spec::Api;

/// What every turn is reported to have used. Of the input, `CACHED` came from a cache.
pub const INPUT: u64 = 1000;
pub const CACHED: u64 = 600;
pub const OUTPUT: u64 = 70;
/// The text of the reasoning that has a signature of its own.
pub const THOUGHT: &str = "Let me \"think\".\n";

#[derive(Clone, Default)]
pub struct Turn {
    pub text: String,
    pub calls: Vec<Called>,
    pub cut_off: bool,
    pub uncounted: bool,
}

#[derive(Clone)]
pub struct Called {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

pub fn say(text: &str) -> Turn {
    Turn { text: text.into(), ..Turn::default() }
}

pub fn call(name: &str, arguments: impl ToString) -> Turn {
    Turn::default().and_call(name, arguments)
}

fn fresh(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Two parts, as a stream might bring them.
fn halves(text: &str) -> impl Iterator<Item = &str> {
    <[&str; 2]>::from(text.split_at(text.floor_char_boundary(text.len() / 2)))
        .into_iter()
        .filter(|half| !half.is_empty())
}

/// One event as it stands in a body.
pub fn framed(api: Api, event: &Value) -> String {
    match (api, event["type"].as_str()) {
        (Api::Ollama, _) => format!("{event}\n"),
        (_, Some(kind)) => format!("event: {kind}\ndata: {event}\n\n"),
        (_, None) => format!("data: {event}\n\n"),
    }
}

pub fn chat_chunk(delta: Value, finish: Option<&str>) -> Value {
    let choice = json!({ "index": 0, "delta": delta, "finish_reason": finish });
    json!({ "id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice] })
}

/// How each format says, after a 200, that it is overloaded.
pub fn overloaded(api: Api) -> String {
    let event = match api {
        Api::OpenaiChat => {
            let mut chunk = chat_chunk(json!({ "content": "" }), Some("error"));
            chunk["error"] = json!({ "code": 502, "message": "Overloaded" });
            chunk
        }
        Api::OpenaiResponses => {
            let error = json!({ "code": "server_error", "message": "Overloaded" });
            json!({ "type": "response.failed", "response": { "id": "r", "status": "failed", "error": error } })
        }
        Api::Anthropic => json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } }),
        Api::Gemini => json!({ "error": { "code": 503, "status": "UNAVAILABLE", "message": "Overloaded" } }),
        Api::Ollama => json!({ "error": "Overloaded" }),
    };
    framed(api, &event)
}

/// What each format may send that is no content.
pub fn keep_alive(api: Api) -> String {
    match api {
        Api::Anthropic => framed(api, &json!({ "type": "ping" })),
        Api::Ollama => "\n".into(),
        _ => ": keep-alive\n\n".into(),
    }
}

impl Turn {
    pub fn and_call(mut self, name: &str, arguments: impl ToString) -> Self {
        self.calls.push(Called { id: fresh("call"), name: name.into(), arguments: arguments.to_string() });
        self
    }

    /// The events before those that mark the end.
    pub fn unfinished(&self, api: Api) -> String {
        let events = self.events(api, None);
        let closing = match api {
            Api::OpenaiChat => 3,
            Api::Anthropic => 2,
            Api::OpenaiResponses | Api::Gemini | Api::Ollama => 1,
        };
        events[..events.len() - closing].concat()
    }

    /// With a `seal`, the turn starts with reasoning.
    pub fn events(&self, api: Api, seal: Option<&str>) -> Vec<String> {
        let events = match api {
            Api::OpenaiChat => self.chat(seal),
            Api::OpenaiResponses => self.responses(seal),
            Api::Anthropic => self.anthropic(seal),
            Api::Gemini => self.gemini(seal),
            Api::Ollama => self.ollama(seal),
        };
        let done = (api == Api::OpenaiChat).then(|| "data: [DONE]\n\n".to_owned());
        events.iter().map(|event| framed(api, event)).chain(done).collect()
    }

    fn finish<'a>(&self, [stop, calls, length]: [&'a str; 3]) -> &'a str {
        match (self.cut_off, self.calls.is_empty()) {
            (true, _) => length,
            (false, true) => stop,
            (false, false) => calls,
        }
    }

    /// `event`, with the `counts` among its fields unless the turn is uncounted.
    fn counted(&self, mut event: Value, counts: Value) -> Value {
        if !self.uncounted {
            event.as_object_mut().unwrap().extend(counts.as_object().unwrap().clone());
        }
        event
    }

    fn chat(&self, seal: Option<&str>) -> Vec<Value> {
        let mut deltas = vec![json!({ "role": "assistant" })];
        deltas.extend(seal.into_iter().flat_map(halves).map(|half| json!({ "reasoning_content": half })));
        deltas.extend(halves(&self.text).map(|half| json!({ "content": half })));
        for (index, Called { id, name, arguments }) in self.calls.iter().enumerate() {
            let opening = json!({ "index": index, "id": id, "type": "function", "function": { "name": name } });
            let parts = halves(arguments).map(|half| json!({ "index": index, "function": { "arguments": half } }));
            deltas.extend([opening].into_iter().chain(parts).map(|call| json!({ "tool_calls": [call] })));
        }
        let details = json!({ "cached_tokens": CACHED });
        let usage = json!({ "prompt_tokens": INPUT, "completion_tokens": OUTPUT, "prompt_tokens_details": details });
        let closing = [
            chat_chunk(json!({}), Some(self.finish(["stop", "tool_calls", "length"]))),
            self.counted(json!({ "id": "c", "choices": [] }), json!({ "usage": usage })),
        ];
        deltas.into_iter().map(|delta| chat_chunk(delta, None)).chain(closing).collect()
    }

    fn responses(&self, seal: Option<&str>) -> Vec<Value> {
        // Each item as it is opened, what is streamed into it, and the fields that it has gained when it is done.
        let mut items = Vec::new();
        if let Some(seal) = seal {
            let item = json!({ "type": "reasoning", "id": fresh("rs"), "summary": [] });
            items.push((item, ("", ""), json!({ "encrypted_content": seal })));
        }
        if !self.text.is_empty() {
            let item = json!({ "type": "message", "id": fresh("msg"), "role": "assistant", "content": [] });
            let content = json!([{ "type": "output_text", "text": self.text, "annotations": [] }]);
            items.push((item, ("output_text", &self.text), json!({ "status": "completed", "content": content })));
        }
        for Called { id, name, arguments } in &self.calls {
            let item =
                json!({ "type": "function_call", "id": fresh("fc"), "call_id": id, "name": name, "arguments": "" });
            items.push((
                item,
                ("function_call_arguments", arguments),
                json!({ "status": "completed", "arguments": arguments }),
            ));
        }
        let mut events =
            vec![json!({ "type": "response.created", "response": { "id": "r", "status": "in_progress" } })];
        let mut output = Vec::new();
        for (index, (mut item, (kind, streamed), gained)) in items.into_iter().enumerate() {
            events.push(json!({ "type": "response.output_item.added", "output_index": index, "item": item }));
            events.extend(halves(streamed).map(|half| {
                let kind = format!("response.{kind}.delta");
                json!({ "type": kind, "output_index": index, "content_index": 0, "item_id": item["id"], "delta": half })
            }));
            item.as_object_mut().unwrap().extend(gained.as_object().unwrap().clone());
            events.push(json!({ "type": "response.output_item.done", "output_index": index, "item": item }));
            output.push(item);
        }
        let status = self.finish(["completed", "completed", "incomplete"]);
        let why = self.cut_off.then(|| json!({ "reason": "max_output_tokens" }));
        let details = json!({ "cached_tokens": CACHED });
        let usage = json!({ "input_tokens": INPUT, "output_tokens": OUTPUT, "input_tokens_details": details });
        let response = json!({ "id": "r", "status": status, "incomplete_details": why, "output": output });
        let response = self.counted(response, json!({ "usage": usage }));
        events.push(json!({ "type": format!("response.{status}"), "response": response }));
        events
    }

    fn anthropic(&self, seal: Option<&str>) -> Vec<Value> {
        let mut blocks = Vec::new();
        if let Some(seal) = seal {
            let thoughts = halves(THOUGHT).map(|half| json!({ "type": "thinking_delta", "thinking": half }));
            let deltas = thoughts.chain([json!({ "type": "signature_delta", "signature": seal })]);
            blocks.push((json!({ "type": "thinking", "thinking": "" }), Vec::from_iter(deltas)));
        }
        if !self.text.is_empty() {
            let deltas = halves(&self.text).map(|half| json!({ "type": "text_delta", "text": half }));
            blocks.push((json!({ "type": "text", "text": "" }), deltas.collect()));
        }
        for Called { id, name, arguments } in &self.calls {
            let deltas = halves(arguments).map(|half| json!({ "type": "input_json_delta", "partial_json": half }));
            blocks.push((json!({ "type": "tool_use", "id": id, "name": name, "input": {} }), deltas.collect()));
        }
        let usage = json!({ "input_tokens": INPUT - CACHED, "cache_read_input_tokens": CACHED, "output_tokens": 1 });
        let message = json!({ "id": "m", "type": "message", "role": "assistant", "model": "m", "content": [] });
        let mut events =
            vec![json!({ "type": "message_start", "message": self.counted(message, json!({ "usage": usage })) })];
        for (index, (block, deltas)) in blocks.into_iter().enumerate() {
            events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
            events.extend(
                deltas.iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
            );
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        let end = json!({ "type": "message_delta", "delta": { "stop_reason": self.finish(["end_turn", "tool_use", "max_tokens"]) } });
        events.extend([
            self.counted(end, json!({ "usage": { "output_tokens": OUTPUT } })),
            json!({ "type": "message_stop" }),
        ]);
        events
    }

    fn gemini(&self, seal: Option<&str>) -> Vec<Value> {
        let call = |call: &Called| json!({ "functionCall": { "name": call.name, "args": call.parsed() } });
        let texts = halves(&self.text).map(|half| json!({ "text": half }));
        let mut parts: Vec<_> = texts.chain(self.calls.iter().map(call)).collect();
        if let Some((seal, first)) = seal.zip(parts.first_mut()) {
            first["thoughtSignature"] = seal.into();
        }
        let chunk = |part: Value| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] });
        let mut end = chunk(json!({ "text": "" }));
        end["candidates"][0]["finishReason"] = self.finish(["STOP", "STOP", "MAX_TOKENS"]).into();
        let usage = json!({
            "promptTokenCount": INPUT,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": OUTPUT - 20,
            "thoughtsTokenCount": 20,
        });
        parts.into_iter().map(chunk).chain([self.counted(end, json!({ "usageMetadata": usage }))]).collect()
    }

    fn ollama(&self, seal: Option<&str>) -> Vec<Value> {
        let call = |call: &Called| {
            let function = json!({ "name": call.name, "arguments": call.parsed() });
            json!({ "role": "assistant", "content": "", "tool_calls": [{ "id": call.id, "function": function }] })
        };
        let thoughts = seal
            .into_iter()
            .flat_map(halves)
            .map(|half| json!({ "role": "assistant", "content": "", "thinking": half }));
        let texts = halves(&self.text).map(|half| json!({ "role": "assistant", "content": half }));
        let line = |message| json!({ "model": "m", "message": message, "done": false });
        let mut end = line(json!({ "role": "assistant", "content": "" }));
        (end["done"], end["done_reason"]) = (true.into(), self.finish(["stop", "stop", "length"]).into());
        let end = self.counted(end, json!({ "prompt_eval_count": INPUT, "eval_count": OUTPUT }));
        thoughts.chain(texts).chain(self.calls.iter().map(call)).map(line).chain([end]).collect()
    }
}

impl Called {
    fn parsed(&self) -> Value {
        serde_json::from_str(&self.arguments).unwrap()
    }
}
