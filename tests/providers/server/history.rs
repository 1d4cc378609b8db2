//! Reads a request of any format into one form, and refuses what the real providers refuse.

use std::{
    collections::HashSet,
    hash::{DefaultHasher, Hash, Hasher},
};

use axum::http::{HeaderMap, Uri};
use serde_json::Value;
use triggerfish_team::spec::Api;

type Checked<T = ()> = Result<T, &'static str>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    User(String),
    /// The signature, the encrypted content, or where a format has neither, the text.
    Reasoning(String),
    Said(String),
    Call {
        id: String,
        name: String,
        arguments: String,
    },
    Result {
        id: String,
        text: String,
    },
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub system: String,
    pub tools: Vec<String>,
    pub items: Vec<Item>,
}

impl Item {
    fn is_the_models(&self) -> bool {
        !matches!(self, Self::User(_) | Self::Result { .. })
    }
}

impl History {
    pub(super) fn read(api: Api, uri: &Uri, headers: &HeaderMap, body: &Value) -> Checked<Self> {
        require(api == Api::Gemini || body["stream"] == true, "the reply is not asked for as a stream")?;
        require(body.get("tool_choice").is_none_or(|choice| choice["type"] == "auto"), "a tool choice is forced")?;
        let mut history = Self::default();
        match api {
            Api::OpenaiChat | Api::Ollama => history.read_chat(api, body)?,
            Api::OpenaiResponses => history.read_responses(body)?,
            Api::Anthropic => {
                require(headers.contains_key("anthropic-version"), "anthropic-version is required")?;
                history.read_anthropic(body)?;
            }
            Api::Gemini => {
                require(uri.query().is_some_and(|query| query.contains("alt=sse")), "events are not asked for")?;
                history.read_gemini(body)?;
            }
        }
        Ok(history)
    }

    /// What the reasoning that follows the first `items` is signed with. It covers all that came before.
    pub(super) fn seal(&self, items: usize) -> String {
        let mut hasher = DefaultHasher::new();
        (&self.system, &self.tools, &self.items[..items]).hash(&mut hasher);
        format!("{:016x}", hasher.finish())
    }

    /// How often the model has spoken.
    pub fn turns(&self) -> usize {
        self.items.chunk_by(|a, b| a.is_the_models() == b.is_the_models()).filter(|run| run[0].is_the_models()).count()
    }

    /// All that the model was told, apart from its system prompt.
    pub fn heard(&self) -> String {
        let text = |item: &Item| match item {
            Item::User(text) | Item::Result { text, .. } => format!("{text}\n"),
            _ => String::new(),
        };
        self.items.iter().map(text).collect()
    }

    pub(super) fn checked(self, reasons: bool) -> Checked<Self> {
        require(self.tools.iter().all(|name| is_tool_name(name)), "a tool's name is not allowed")?;
        require(matches!(self.items.first(), Some(Item::User(_))), "the first message is not the user's")?;
        require(self.items.last().is_some_and(|last| !last.is_the_models()), "there is nothing to answer")?;
        let (mut made, mut open) = (HashSet::new(), HashSet::new());
        for (at, item) in self.items.iter().enumerate() {
            let starts_turn = item.is_the_models() && !self.items[at - 1].is_the_models();
            let is_signed = starts_turn && reasons && *item == Item::Reasoning(self.seal(at));
            require(is_signed || !starts_turn || !reasons, "reasoning was dropped, or what it signs was changed")?;
            require(open.is_empty() || !(starts_turn || matches!(item, Item::User(_))), "a call has no result")?;
            match item {
                Item::Reasoning(_) => require(is_signed, "this model did not give that reasoning")?,
                Item::User(text) | Item::Said(text) => require(!text.trim().is_empty(), "a text is blank")?,
                Item::Call { id, name, arguments } => {
                    require(!id.is_empty() && made.insert(id) && open.insert(id), "an id is missing or repeated")?;
                    require(is_tool_name(name), "a called tool's name is not allowed")?;
                    let arguments = serde_json::from_str::<Value>(arguments);
                    require(arguments.is_ok_and(|it| it.is_object()), "arguments are not a JSON object")?;
                }
                Item::Result { id, text } => {
                    require(open.remove(id), "a result has no call")?;
                    require(!text.trim().is_empty(), "a result is empty")?;
                }
            }
        }
        require(open.is_empty(), "a call has no result")?;
        Ok(self)
    }

    fn read_chat(&mut self, api: Api, body: &Value) -> Checked {
        self.tools = list(&body["tools"]).map(|tool| text(&tool["function"]["name"])).collect();
        for message in list(&body["messages"]) {
            let content = &message["content"];
            match message["role"].as_str() {
                Some("system") => self.system = text(content),
                Some("user") => self.items.push(Item::User(text(content))),
                Some("tool") => {
                    self.items.push(Item::Result { id: text(&message["tool_call_id"]), text: text(content) })
                }
                Some("assistant") => {
                    let reasoning = message.get(if api == Api::Ollama { "thinking" } else { "reasoning_content" });
                    self.items.extend(reasoning.map(|reasoning| Item::Reasoning(text(reasoning))));
                    if !text(content).is_empty() || message.get("tool_calls").is_none() {
                        self.items.push(Item::Said(text(content)));
                    }
                    for call in list(&message["tool_calls"]) {
                        let arguments = &call["function"]["arguments"];
                        require(arguments.is_object() == (api == Api::Ollama), "arguments have the wrong type")?;
                        self.push_call(text(&call["id"]), &call["function"]["name"], arguments);
                    }
                }
                _ => return Err("an unknown role"),
            }
        }
        Ok(())
    }

    fn read_responses(&mut self, body: &Value) -> Checked {
        require(body["store"] == false, "the conversation would be kept by the provider")?;
        require(list(&body["tools"]).all(|tool| tool["strict"] == false), "strict tools can have no optional field")?;
        self.system = text(&body["instructions"]);
        self.tools = list(&body["tools"]).map(|tool| text(&tool["name"])).collect();
        let mut ids = HashSet::new();
        for item in list(&body["input"]) {
            require(item["id"].as_str().is_none_or(|id| ids.insert(id)), "two items have one id")?;
            match (item["type"].as_str(), item["role"].as_str()) {
                (_, Some("system")) => self.system = text(&item["content"]),
                (_, Some("user")) => self.items.push(Item::User(text(&item["content"]))),
                (_, Some("assistant")) => self.items.push(Item::Said(text(&item["content"]))),
                (Some("reasoning"), _) => self.items.push(Item::Reasoning(text(&item["encrypted_content"]))),
                (Some("function_call"), _) => self.push_call(text(&item["call_id"]), &item["name"], &item["arguments"]),
                (Some("function_call_output"), _) => {
                    self.items.push(Item::Result { id: text(&item["call_id"]), text: text(&item["output"]) });
                }
                _ => return Err("an unknown item"),
            }
        }
        Ok(())
    }

    fn read_anthropic(&mut self, body: &Value) -> Checked {
        require(body["max_tokens"].is_u64(), "max_tokens is required")?;
        require(body.to_string().matches("\"cache_control\":").count() <= 4, "more than four cache marks")?;
        self.system = text(&body["system"]);
        self.tools = list(&body["tools"]).map(|tool| text(&tool["name"])).collect();
        for message in list(&body["messages"]) {
            require(list(&message["content"]).next().is_some(), "a message is empty")?;
            for block in list(&message["content"]) {
                match block["type"].as_str() {
                    Some("text") if message["role"] == "user" => self.items.push(Item::User(text(&block["text"]))),
                    Some("text") => self.items.push(Item::Said(text(&block["text"]))),
                    Some("thinking") => {
                        require(block["thinking"] == super::THOUGHT, "a thinking block was changed")?;
                        self.items.push(Item::Reasoning(text(&block["signature"])));
                    }
                    Some("tool_use") => {
                        let id = text(&block["id"]);
                        require(is_tool_name(&format!("_{id}")), "an id has a character that is not allowed")?;
                        self.push_call(id, &block["name"], &block["input"]);
                    }
                    Some("tool_result") => {
                        self.items
                            .push(Item::Result { id: text(&block["tool_use_id"]), text: text(&block["content"]) });
                    }
                    _ => return Err("an unknown block"),
                }
            }
        }
        Ok(())
    }

    /// Gemini pairs calls and results by their order.
    fn read_gemini(&mut self, body: &Value) -> Checked {
        self.system = text(&body["systemInstruction"]["parts"]);
        self.tools = list(&body["tools"][0]["functionDeclarations"]).map(|tool| text(&tool["name"])).collect();
        let (mut called, mut answered) = (Vec::new(), 0);
        for content in list(&body["contents"]) {
            require(list(&content["parts"]).next().is_some(), "a message is empty")?;
            for part in list(&content["parts"]) {
                self.items.extend(part.get("thoughtSignature").map(|seal| Item::Reasoning(text(seal))));
                if let Some(call) = part.get("functionCall") {
                    self.push_call(called.len().to_string(), &call["name"], &call["args"]);
                    called.push(&call["name"]);
                } else if let Some(result) = part.get("functionResponse") {
                    require(called.get(answered) == Some(&&result["name"]), "a result is out of order")?;
                    let response = result["response"].as_object().ok_or("a response is not an object")?;
                    self.items
                        .push(Item::Result { id: answered.to_string(), text: response.values().map(text).collect() });
                    answered += 1;
                } else {
                    let item = if content["role"] == "user" { Item::User } else { Item::Said };
                    self.items.push(item(text(&part["text"])));
                }
            }
        }
        Ok(())
    }

    fn push_call(&mut self, id: String, name: &Value, arguments: &Value) {
        let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), String::from);
        self.items.push(Item::Call { id, name: text(name), arguments });
    }
}

fn require(holds: bool, fault: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(fault) }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A string, or the text of a list of parts.
fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| list(value).map(|part| text(&part["text"])).collect(), String::from)
}

fn is_tool_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}
