//! What is known of a model before it is called: from the catalogue, or from Ollama.

use serde_json::{Value, json};
use triggerfish_team::{
    provider::{ModelInfo, Providers, Tokens, find_ollama_model},
    spec::{Api, ModelSpec, Price},
};

use crate::{caller::*, server::*};

async fn info(spec: &ModelSpec) -> Result<ModelInfo, String> {
    Providers::default().inspect(spec, &environment()).await
}

async fn named(provider: &str, api: Api, model: &str) -> ModelSpec {
    let mut spec = spec(&Server::playing(api, []).await, model);
    spec.provider.name = provider.into();
    spec
}

#[tokio::test]
async fn the_catalogue_prices_a_vendors_models_and_the_spec_overrides_it() {
    let mut spec = named("anthropic", Api::Anthropic, "claude-haiku-4-5-20251001").await;
    let listed = Some(Price { input: 1.0, cached: 0.1, output: 5.0 });
    assert_eq!(info(&spec).await, Ok(ModelInfo { context_window: Some(200_000), price: listed, guided: false }));
    let price = Some(Price { input: 7.0, cached: 7.0, output: 9.0 });
    (spec.context_window, spec.price, spec.guided) = (Some(9000), price, Some(true));
    assert_eq!(info(&spec).await, Ok(ModelInfo { context_window: Some(9000), price, guided: true }));
}

#[tokio::test]
async fn an_unknown_price_is_unknown() {
    for (provider, model) in [("openai", "gpt-unheard-of"), ("lab", "gpt-5"), ("openrouter", "openrouter/auto")] {
        assert_eq!(info(&named(provider, Api::OpenaiChat, model).await).await.unwrap().price, None, "{model}");
    }
}

#[test]
fn cached_input_costs_less_and_writing_the_cache_more() {
    let tokens = Tokens { input: 4_000_000, cached: 2_000_000, cache_written: 1_000_000, output: 1_000_000 };
    assert_eq!(tokens.cost_usd(Price { input: 4.0, cached: 0.5, output: 20.0 }), 4.0 + 5.0 + 1.0 + 20.0);
}

fn library(what: &str, body: &Value) -> Answer {
    let shown = |capabilities: &[&str], context: u64, parameters: &str| {
        let info = json!({ "general.architecture": "llama", "llama.context_length": context });
        refuse(200, json!({ "capabilities": capabilities, "model_info": info, "parameters": parameters }))
    };
    match (what, body["model"].as_str().unwrap_or_default()) {
        ("tags", _) => {
            let sizes =
                [("smol", 2), ("able", 1), ("embedder", 3)].map(|(name, size)| json!({ "name": name, "size": size }));
            let cloud = json!({ "name": "tuned", "size": 9, "remote_host": "a cloud" });
            refuse(200, json!({ "models": [cloud, sizes[0], sizes[1], sizes[2]] }))
        }
        (_, "smol") => shown(&["completion"], 8192, ""),
        (_, "able") => shown(&["completion", "tools"], 131_072, ""),
        (_, "tuned") => shown(&["completion", "tools"], 131_072, "stop \"x\"\nnum_ctx    65536"),
        (_, "embedder") => shown(&["embedding"], 512, ""),
        (_, name) => refuse(404, json!({ "error": format!("model '{name}' not found") })),
    }
}

async fn ollama() -> Server {
    let server = Server::start(Api::Ollama, |_| say("Yes.").into()).await;
    server.describe_models(library);
    server
}

#[tokio::test]
async fn ollama_says_how_large_a_context_to_ask_for_and_who_needs_guiding() {
    let server = ollama().await;
    for (model, context, guided) in [("smol", 8192, true), ("able", 16_384, false), ("tuned", 65_536, false)] {
        assert_eq!(
            info(&spec(&server, model)).await,
            Ok(ModelInfo { context_window: Some(context), price: None, guided })
        );
    }
    assert_has(&info(&spec(&server, "embedder")).await.unwrap_err(), &["can't write text"]);
    assert_has(&info(&spec(&server, "absent")).await.unwrap_err(), &["`ollama pull absent`"]);
}

#[tokio::test]
async fn ollama_is_told_the_context_and_not_to_cut_the_prompt() {
    let server = ollama().await;
    let spec = spec(&server, "tuned");
    let model = Providers::default().model(&spec, &info(&spec).await.unwrap(), &environment()).unwrap();
    Caller { model, ..Caller::new(&spec) }.step().await;
    let body = &server.requests()[0].body;
    assert_eq!(json!([body["options"]["num_ctx"], body["truncate"], body["shift"]]), json!([65_536, false, false]));
}

#[tokio::test]
async fn the_model_found_in_ollama_is_local_and_calls_tools() {
    let server = ollama().await;
    assert_eq!(find_ollama_model(&spec(&server, "").provider, &environment()).await.as_deref(), Some("able"));
}
