//! What is sent and what is read when nothing goes wrong.

use std::time::Duration;

use serde_json::json;
use triggerfish_team::{
    conversation::{CallOutcome, Message, Reply, ToolCall, ToolResult},
    provider::Tokens,
    spec::Api,
};

use crate::{caller::*, server::*};

fn long_script() -> Vec<Answer> {
    let both = say("Both, \"then\".").and_call("count", json!({ "river": "Wye" })).and_call("weigh", "{}");
    [both, say("Eleven."), call("count", json!({ "river": "Usk" })), say("Twelve."), say("Done.")]
        .map(Answer::from)
        .into()
}

#[tokio::test]
async fn text_is_streamed_and_counted() {
    each_format(|api| async move {
        let server = Server::playing(api, [say("Eleven otters.").into()]).await;
        let caller = Caller::of(&server);
        let outcome = caller.call().await;
        let completion = outcome.result.unwrap();
        assert_eq!((completion.reply.text.as_str(), completion.prompt_tokens), ("Eleven otters.", Some(INPUT)));
        let cached = if api == Api::Ollama { 0 } else { CACHED };
        assert_eq!(outcome.tokens, Tokens { input: INPUT, cached, cache_written: 0, output: OUTPUT }, "{api:?}");
        assert_eq!(caller.told(), [Told::Attempt, Told::Text("Eleven ".into()), Told::Text("otters.".into())]);
        let history = &server.requests()[0].history;
        assert_eq!((history.system.as_str(), history.tools.join(" ")), (SYSTEM, "count weigh".into()));
        assert_eq!(history.items, [Item::User("Count them.".into())]);
    })
    .await;
}

#[tokio::test]
async fn parallel_calls_come_in_order_and_their_results_go_back_before_any_mail() {
    each_format(|api| async move {
        let server = Server::playing(api, long_script()).await;
        let mut caller = Caller::of(&server);
        let reply = caller.step().await;
        let calls: Vec<_> = reply.calls.iter().map(|call| (&*call.name, &*call.arguments, &call.fault)).collect();
        assert_eq!(calls, [("count", r#"{"river":"Wye"}"#, &None), ("weigh", "{}", &None)], "{api:?}");
        caller.push(Message::User("Mail.".into()));
        caller.step().await;
        let history = &server.requests()[1].history;
        assert_eq!(history.items[1], Item::Said("Both, \"then\".".into()));
        assert_eq!(history.heard(), "Count them.\ncount gave 11\nweigh gave 11\nMail.\n", "{api:?}");
    })
    .await;
}

#[tokio::test]
async fn reasoning_goes_back_unchanged_also_after_a_restart() {
    each_format(|api| async move {
        let server = Server::playing(api, long_script()).await;
        let spec = spec(&server, THINKER);
        let mut caller = Caller::new(&spec);
        for _ in 0..3 {
            caller.step().await;
        }
        let mut caller = caller.restarted(&spec);
        assert_eq!(caller.step().await.text, "Twelve.");
        caller.step().await;
        let items = &server.requests()[4].history.items;
        assert_eq!(items.iter().filter(|item| matches!(item, Item::Reasoning(_))).count(), 4, "{api:?}");
    })
    .await;
}

#[tokio::test]
async fn reasoning_goes_to_no_other_model_or_format() {
    each_format(|api| async move {
        let server = Server::playing(api, long_script()).await;
        let mut caller = Caller::new(&spec(&server, THINKER));
        caller.step().await;
        caller.step().await;
        for other in FORMATS {
            let server = Server::playing(other, [say("Fine.").into()]).await;
            caller.restarted(&spec(&server, "plain")).step().await;
            assert_eq!(server.requests()[0].history.turns(), 2);
            assert!(!server.requests()[0].raw.contains("think"), "{api:?} to {other:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn each_request_extends_the_last_byte_for_byte_also_after_a_restart() {
    for model in ["plain", THINKER] {
        each_format(|api| async move {
            let server = Server::playing(api, long_script()).await;
            let spec = spec(&server, model);
            let mut caller = Caller::new(&spec);
            for step in 0..5 {
                caller = if step == 3 { caller.restarted(&spec) } else { caller };
                caller.step().await;
            }
            // Anthropic's marks move on with the conversation, and are no part of what it caches.
            let unmarked = |request: &Request| request.raw.replace(r#","cache_control":{"type":"ephemeral"}"#, "");
            for pair in server.requests().windows(2) {
                let (last, next) = (unmarked(&pair[0]), unmarked(&pair[1]));
                assert!(next.starts_with(last.strip_suffix("]}").unwrap()), "{last}\n{next}");
            }
        })
        .await;
    }
}

#[tokio::test]
async fn one_handle_serves_a_changed_conversation() {
    each_format(|api| async move {
        let server = Server::start(api, |_| say("Yes.").into()).await;
        let mut caller = Caller::of(&server);
        caller.step().await;
        caller.call().await.result.unwrap();
        caller.push(Message::User("More.".into()));
        caller.call().await.result.unwrap();
        caller.prompt.messages.clear();
        caller.push(Message::User("Afresh.".into()));
        caller.call().await.result.unwrap();
        let heard: Vec<_> = server.requests().iter().map(|request| request.history.heard().replace('\n', "")).collect();
        assert_eq!(heard, ["Count them.", "Count them.Go on.", "Count them.Go on.More.", "Afresh."], "{api:?}");
    })
    .await;
}

#[tokio::test]
async fn anthropic_is_told_to_cache_up_to_this_request_and_the_last() {
    let server = Server::playing(Api::Anthropic, long_script()).await;
    let mut caller = Caller::of(&server);
    for _ in 0..3 {
        caller.step().await;
    }
    let body = &server.requests()[2].body;
    for marked in ["/system/0", "/tools/1", "/messages/2/content/1", "/messages/4/content/0"] {
        assert_eq!(body.pointer(marked).unwrap()["cache_control"]["type"], "ephemeral", "{marked} in {body}");
    }
}

#[tokio::test]
async fn a_reply_can_be_held_to_a_schema_and_a_length() {
    each_format(|api| async move {
        let server = Server::playing(api, [say(r#"{"pick":"a"}"#).into()]).await;
        let pick = json!({ "type": "string", "enum": ["a", "b"] });
        let format = json!({ "type": "object", "properties": { "pick": pick }, "required": ["pick"] });
        let mut caller = Caller { format: Some(format), max_output_tokens: Some(99), ..Caller::of(&server) };
        assert_eq!(caller.step().await.text, r#"{"pick":"a"}"#);
        let (schema, limit) = match api {
            Api::OpenaiChat => ("/response_format/json_schema/schema", "/max_tokens"),
            Api::OpenaiResponses => ("/text/format/schema", "/max_output_tokens"),
            Api::Anthropic => ("/output_config/format/schema", "/max_tokens"),
            Api::Gemini => ("/generationConfig/responseJsonSchema", "/generationConfig/maxOutputTokens"),
            Api::Ollama => ("/format", "/options/num_predict"),
        };
        let body = &server.requests()[0].body;
        assert_eq!(body.pointer(&format!("{schema}/properties/pick")), Some(&pick), "{body}");
        assert_eq!(body.pointer(limit), Some(&json!(99)), "{body}");
    })
    .await;
}

#[tokio::test]
async fn openais_reasoning_models_get_their_own_name_for_the_limit() {
    let server = Server::playing(Api::OpenaiChat, [say("Yes.").into()]).await;
    Caller { max_output_tokens: Some(99), ..Caller::new(&spec(&server, "gpt-5")) }.step().await;
    let body = &server.requests()[0].body;
    assert_eq!((body.get("max_tokens"), &body["max_completion_tokens"]), (None, &json!(99)));
}

#[tokio::test]
async fn params_land_where_each_format_takes_them() {
    each_format(|api| async move {
        let server = Server::playing(api, [say("Yes.").into()]).await;
        let mut spec = spec(&server, "plain");
        spec.params.insert("temperature".into(), json!(0.25));
        Caller::new(&spec).step().await;
        let place = match api {
            Api::Gemini => "/generationConfig/temperature",
            Api::Ollama => "/options/temperature",
            _ => "/temperature",
        };
        assert_eq!(server.requests()[0].body.pointer(place), Some(&json!(0.25)), "{api:?}");
    })
    .await;
}

#[tokio::test]
async fn a_reply_at_the_token_limit_is_marked() {
    each_format(|api| async move {
        let server = Server::playing(api, [Turn { cut_off: true, ..say("Elev") }.into()]).await;
        let reply = Caller::of(&server).step().await;
        assert_eq!((reply.text.as_str(), reply.cut_off), ("Elev", true), "{api:?}");
    })
    .await;
}

#[tokio::test]
async fn an_empty_reply_is_a_reply() {
    each_format(|api| async move {
        let server = Server::playing(api, [say("").into()]).await;
        let reply = Caller::of(&server).call().await.result.unwrap().reply;
        assert!(reply.text.is_empty() && reply.calls.is_empty(), "{api:?}");
    })
    .await;
}

#[tokio::test]
async fn blank_text_beside_a_call_is_not_sent_back() {
    each_format(|api| async move {
        let server = Server::playing(api, [say("\n\n").and_call("count", "{}").into(), say("Yes.").into()]).await;
        let mut caller = Caller::of(&server);
        caller.step().await;
        assert_eq!(caller.step().await.text, "Yes.");
    })
    .await;
}

#[tokio::test]
async fn tokens_that_are_not_counted_are_estimated() {
    each_format(|api| async move {
        let server = Server::playing(api, [Turn { uncounted: true, ..say(&"word".repeat(50)) }.into()]).await;
        let caller = Caller::of(&server);
        let outcome = caller.call().await;
        let input = caller.prompt.size().div_ceil(4) as u64;
        assert_eq!(outcome.tokens, Tokens { input, output: 50, ..Tokens::default() }, "{api:?}");
        assert_eq!(outcome.result.unwrap().prompt_tokens, None);
    })
    .await;
}

#[tokio::test]
async fn chunks_may_end_inside_a_character_and_lines_in_crlf() {
    each_format(|api| async move {
        let body = keep_alive(api) + &say("カワウソ 🦦").events(api, None).concat().replace('\n', "\r\n");
        let chunks = body.as_bytes().split_inclusive(|byte| !byte.is_ascii() || *byte == b'\r');
        let pieces = chunks.flat_map(|chunk| [Piece::Bytes(chunk.into()), Piece::Pause(Duration::from_millis(1))]);
        let server = Server::playing(api, [Answer::Stream(pieces.collect())]).await;
        assert_eq!(Caller::of(&server).step().await.text, "カワウソ 🦦");
    })
    .await;
}

/// The other tests mean something only if the servers refuse what they should.
#[tokio::test]
async fn the_servers_refuse_a_history_that_has_lost_or_changed_its_reasoning() {
    each_format(|api| async move {
        let server = Server::playing(api, long_script()).await;
        let spec = spec(&server, THINKER);
        let mut caller = Caller::new(&spec);
        let reply = caller.step().await;
        let mut changed = caller.restarted(&spec);
        changed.prompt.system = "It is noon.".into();
        caller.prompt.messages[1] = Message::Assistant(Reply { replay: None, ..reply }).into();
        for broken in [caller, changed] {
            assert_has(&broken.failure().await, &["reasoning was dropped, or what it signs was changed"]);
        }
        assert_eq!(server.take_faults().len(), 2);
    })
    .await;
}

#[tokio::test]
async fn the_servers_refuse_an_id_that_is_used_twice() {
    let server = Server::playing(Api::OpenaiChat, []).await;
    let mut caller = Caller::of(&server);
    for _ in 0..2 {
        let call = ToolCall { id: "a".into(), name: "count".into(), arguments: "{}".into(), fault: None };
        caller.push(Message::Assistant(Reply { calls: vec![call], ..Reply::default() }));
        caller.push(Message::Tool(ToolResult {
            call_id: "a".into(),
            name: "count".into(),
            content: "11".into(),
            outcome: CallOutcome::Done,
        }));
    }
    assert_has(&caller.failure().await, &["an id is missing or repeated"]);
    assert_eq!(server.take_faults().len(), 1);
}
