//! Writes requests in time that grows with what is new in them, not with the conversation.
//!
//! A body is its other fields, then the history. rig writes the fields once, and each **exchange** once: a reply with
//! the results and messages that follow it. The bytes are kept, so each request extends the last.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
};

use http::HeaderMap;
use serde_json::{Value, value::RawValue};
use url::Url;

use super::{Error, Wire, history, history_field};
use crate::{
    conversation::{Message, ToolDef},
    provider::Call,
    spec::Api,
};

/// How one of Anthropic's messages ends: its last block, its blocks, itself.
const MESSAGE_END: &str = "}]}";
const CACHE_MARK: &str = r#","cache_control":{"type":"ephemeral"}"#;

pub struct Request {
    pub url: Url,
    pub headers: HeaderMap,
    pub body: String,
}

/// Caches the encoding of the last conversation. A different conversation is encoded from the start.
#[derive(Default)]
pub struct Encoder(Option<Box<Written>>);

impl Encoder {
    pub fn encode(&mut self, wire: &Wire, call: &Call) -> Result<Request, Error> {
        let mut written = match self.0.take() {
            Some(written) if written.is_start_of(call) => written,
            _ => Box::new(Written::start(wire, call)?),
        };
        written.extend(wire, call)?;
        Ok(self.0.insert(written).request(wire))
    }
}

struct Written {
    system: Arc<str>,
    tools: Arc<[ToolDef]>,
    format: Option<Value>,
    max_output_tokens: Option<u64>,
    url: Url,
    headers: HeaderMap,
    /// The body, with its history still open.
    body: String,
    /// Weak, so that a conversation's text is freed with it, while no other message can take the same address.
    messages: Vec<Weak<Message>>,
    /// Where the last exchange starts, in `messages` and in `body`.
    last_exchange: (usize, usize),
}

impl Written {
    fn start(wire: &Wire, call: &Call) -> Result<Self, Error> {
        let stand_in = [Arc::new(Message::User(".".into()))];
        let (head, whole) = wire.format.encode(history::request(wire, call, &stand_in)?)?.into_parts();
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(&whole)?;
        let field = history_field(wire.api);
        // What comes before the stand-in is the system prompt, in the formats that make a message of it.
        let mut items: Vec<&RawValue> = serde_json::from_str(fields.remove(field).ok_or("no history")?.get())?;
        items.pop();
        let mut body = serde_json::to_string(&fields)?;
        body.pop();
        body.push_str(&format!(",\"{field}\":["));
        items.iter().for_each(|item| append(&mut body, item.get()));
        let mut url = Url::parse(&head.uri.to_string())?;
        // rig leaves a place for Gemini's key in the query.
        url.set_query((wire.api == Api::Gemini).then_some("alt=sse"));
        Ok(Self {
            system: call.prompt.system.clone(),
            tools: call.prompt.tools.clone(),
            format: call.format.clone(),
            max_output_tokens: call.max_output_tokens,
            url,
            headers: head.headers,
            last_exchange: (0, body.len()),
            body,
            messages: Vec::new(),
        })
    }

    fn is_start_of(&self, call: &Call) -> bool {
        let prompt = &call.prompt;
        self.system == prompt.system
            && Arc::ptr_eq(&self.tools, &prompt.tools)
            && (&self.format, self.max_output_tokens) == (&call.format, call.max_output_tokens)
            && self.messages.len() <= prompt.messages.len()
            && self.messages.iter().zip(&prompt.messages).all(|(old, new)| old.as_ptr() == Arc::as_ptr(new))
    }

    fn extend(&mut self, wire: &Wire, call: &Call) -> Result<(), Error> {
        let messages = &call.prompt.messages;
        // The last exchange has grown, and rig joins messages that follow each other.
        if messages.get(self.messages.len()).is_some_and(|next| !is_reply(next)) {
            self.messages.truncate(self.last_exchange.0);
            self.body.truncate(self.last_exchange.1);
        }
        for exchange in messages[self.messages.len()..].chunk_by(|_, next| !is_reply(next)) {
            self.last_exchange = (self.messages.len(), self.body.len());
            let encoded = wire.format.encode(history::messages_only(wire, call, exchange)?)?.into_body();
            let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(&encoded)?;
            let list = fields.get(history_field(wire.api)).map(|list| list.get());
            let items = list.and_then(|list| list.strip_prefix('[')?.strip_suffix(']')).ok_or("no history")?;
            if wire.api == Api::OpenaiResponses {
                // rig names a message by its place in the request, which would be the same in every exchange.
                let unique = format!(r#""id":"msg_{}_"#, self.messages.len());
                append(&mut self.body, &items.replace(r#""id":"msg_rig_"#, &unique));
            } else {
                append(&mut self.body, items);
            }
            self.messages.extend(exchange.iter().map(Arc::downgrade));
        }
        Ok(())
    }

    fn request(&self, wire: &Wire) -> Request {
        let mut body = String::with_capacity(self.body.len() + 2 * CACHE_MARK.len() + 2);
        // The end of the last request is marked too: Anthropic looks for a cache only 20 blocks back from a mark.
        let (earlier, last) = self.body.split_at(self.last_exchange.1);
        for stretch in [earlier, last] {
            match stretch.strip_suffix(MESSAGE_END).filter(|_| wire.marks_cache) {
                Some(open) => body.extend([open, CACHE_MARK, MESSAGE_END]),
                None => body.push_str(stretch),
            }
        }
        body.push_str("]}");
        Request { url: self.url.clone(), headers: self.headers.clone(), body }
    }
}

fn is_reply(message: &Message) -> bool {
    matches!(message, Message::Assistant(_))
}

fn append(body: &mut String, items: &str) {
    if !body.ends_with('[') && !items.is_empty() {
        body.push(',');
    }
    body.push_str(items);
}
