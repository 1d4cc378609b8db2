//! Four formats against a real Ollama, which serves them all. Run by hand: see docs/providers.md.

use std::time::Duration;

use serde_json::json;
use triggerfish_team::{
    conversation::{Message, ToolDef},
    provider::Failure,
    spec::{Api, ModelSpec},
};

use crate::caller::*;

const SERVED: [Api; 4] = [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic, Api::Ollama];

fn live(api: Api) -> ModelSpec {
    let setting = |name| std::env::var(name).unwrap_or_else(|_| panic!("set {name}"));
    let mut spec = spec_at(api, &format!("http://{}/v1", setting("LIVE_OLLAMA")), &setting("LIVE_MODEL"));
    spec.provider.silence_timeout = Duration::from_secs(300);
    spec.params.insert("temperature".into(), json!(0));
    if api == Api::Ollama {
        // What the other formats get, so that Ollama doesn't load the model again.
        spec.params.insert("num_ctx".into(), json!(4096));
    }
    spec
}

fn asking(spec: &ModelSpec, question: &str) -> Caller {
    let mut caller = Caller::new(spec);
    (caller.prompt.system, caller.prompt.tools) = ("You are a helpful assistant.".into(), [].into());
    caller.prompt.messages = vec![Message::User(question.into()).into()];
    caller
}

#[tokio::test]
#[ignore = "needs a real Ollama"]
async fn every_format_gives_the_same_text_and_count() {
    let mut counts = Vec::new();
    for api in SERVED {
        let caller = asking(&live(api), "What is the capital of France?");
        let outcome = caller.call().await;
        let completion = outcome.result.unwrap();
        let text = |told| if let Told::Text(text) = told { Some(text) } else { None };
        assert_eq!(caller.told().into_iter().filter_map(text).collect::<String>(), completion.reply.text, "{api:?}");
        assert!(completion.reply.text.contains("Paris") && !completion.reply.cut_off, "{api:?}: {completion:?}");
        counts.push((completion.reply.text, completion.prompt_tokens.unwrap(), outcome.tokens.output));
    }
    assert!(counts.iter().all(|count| *count == counts[0]), "{counts:?}");
}

#[tokio::test]
#[ignore = "needs a real Ollama"]
async fn a_cut_reply_is_marked() {
    for api in SERVED {
        let mut caller = asking(&live(api), "Write a long story about otters.");
        caller.max_output_tokens = Some(16);
        let outcome = caller.call().await;
        assert_eq!((outcome.result.unwrap().reply.cut_off, outcome.tokens.output), (true, 16), "{api:?}");
    }
}

#[tokio::test]
#[ignore = "needs a real Ollama"]
async fn a_call_is_read_and_its_result_taken() {
    for api in SERVED {
        let mut caller = asking(&live(api), "Count the otters in the river Wye.");
        let river = [("river", json!({ "type": "string" }))];
        caller.prompt.tools = [ToolDef::taking("count_otters", "Counts the otters in a river.", river, [])].into();
        let reply = caller.step().await;
        let [call] = &reply.calls[..] else { panic!("{api:?}: {reply:?}") };
        assert!(call.name == "count_otters" && call.arguments.contains("Wye"), "{api:?}: {call:?}");
        assert_has(&caller.step().await.text, &["11"]);
    }
}

#[tokio::test]
#[ignore = "needs a real Ollama"]
async fn a_wrong_model_is_named() {
    for api in SERVED {
        let spec = ModelSpec { name: "plian".into(), ..live(api) };
        let fix = if api == Api::Ollama { "`ollama pull plian`" } else { "`plian` is the provider's name" };
        assert_has(&asking(&spec, "Hello.").failure().await, &["404", fix]);
    }
}

#[tokio::test]
#[ignore = "needs a real Ollama"]
async fn a_long_prompt_is_refused_and_not_cut() {
    let result = asking(&live(Api::Ollama), &"otter ".repeat(9000)).call().await.result;
    assert!(matches!(result, Err(Failure::ContextFull(_))), "{result:?}");
}
