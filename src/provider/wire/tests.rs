//! What hosted vendors are sent. These requests are written and never made.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::{Decoder, Encoder, Request, Wire};
use crate::{
    conversation::{Message, Prompt},
    provider::{Call, catalogue},
    spec::{Api, ModelSpec, ProviderSpec},
};

fn hosted(api: Api, url: &str, model: &str, params: Value) -> Wire {
    let provider = ProviderSpec {
        name: "hosted".into(),
        api,
        base_url: url.parse().unwrap(),
        api_key_env: None,
        max_concurrency: 1,
        max_retries: 0,
        silence_timeout: Duration::ZERO,
    };
    let params = serde_json::from_value(params).unwrap();
    let spec = ModelSpec { provider, name: model.into(), context_window: None, price: None, params, guided: None };
    let info = catalogue::info(&spec);
    assert!(info.price.is_some() && info.context_window.is_some(), "{model} is not in the catalogue");
    Wire::new(&spec, &info).unwrap()
}

fn first_call() -> Call {
    let messages = vec![Arc::new(Message::User("Hello.".into()))];
    let prompt = Prompt { system: "Be brief.".into(), tools: Arc::default(), messages };
    Call { prompt, format: None, max_output_tokens: None, withdraw: Default::default(), observe: Box::new(|_| {}) }
}

fn written(wire: &Wire, call: &Call) -> (String, Value) {
    let Request { url, body, .. } = Encoder::default().encode(wire, call).unwrap();
    (url.into(), serde_json::from_str(&body).unwrap())
}

#[test]
fn openai_keeps_nothing_returns_its_reasoning_and_is_given_a_cache_key() {
    let wire = hosted(Api::OpenaiResponses, "https://api.openai.com/v1", "gpt-6.1-sol", json!({}));
    let (url, body) = written(&wire, &first_call());
    assert_eq!(url, "https://api.openai.com/v1/responses");
    assert_eq!(json!([body["store"], body["include"]]), json!([false, ["reasoning.encrypted_content"]]));
    assert_eq!(body["prompt_cache_key"].as_str().map(str::len), Some(32));
}

#[test]
fn openrouter_is_told_to_cache_claude() {
    let wire = hosted(Api::OpenaiChat, "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-5.5", json!({}));
    let (url, body) = written(&wire, &first_call());
    assert_eq!(url, "https://openrouter.ai/api/v1/chat/completions");
    assert_eq!(body["cache_control"], json!({ "type": "ephemeral" }));
}

#[test]
fn geminis_address_has_the_model_and_no_key() {
    let host = "https://generativelanguage.googleapis.com";
    let (url, _) = written(&hosted(Api::Gemini, host, "models/gemini-3.8-flash", json!({})), &first_call());
    assert_eq!(url, format!("{host}/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse"));
}

#[test]
fn claude_gets_its_signed_and_redacted_thinking_back_whatever_the_thinking_mode() {
    let content = json!([
        { "type": "thinking", "thinking": "", "signature": "signed" },
        { "type": "redacted_thinking", "data": "hidden" },
        { "type": "text", "text": "Hello." },
    ]);
    let message = json!({ "type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn" });
    for params in [json!({}), json!({ "thinking": { "type": "between_tools" } })] {
        let wire = hosted(Api::Anthropic, "https://api.anthropic.com", "claude-sonnet-5-5", params);
        let (mut call, mut decoder) = (first_call(), Decoder::new(&wire, "application/json").unwrap());
        decoder.push(message.to_string().as_bytes(), &|_| {}).unwrap();
        decoder.close(&|_| {}).unwrap();
        let reply = decoder.finish().unwrap().into_completion(&wire, &call).unwrap().reply;
        call.prompt.messages.extend([Message::Assistant(reply), Message::User("Go on.".into())].map(Arc::new));
        let (url, body) = written(&wire, &call);
        assert_eq!(url, "https://api.anthropic.com/v1/messages");
        assert_eq!((&body["messages"][1]["content"], &body["max_tokens"]), (&content, &json!(32_000)));
    }
}
