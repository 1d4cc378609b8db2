//! The ways in which servers and models bend their formats. Each test calls again, so the history must be valid too.

use serde_json::{Value, json};
use triggerfish_team::{conversation::Reply, spec::Api};

use crate::{caller::*, server::*};

/// The formats in which arguments are text, and so can be broken.
const ARGUMENTS_AS_TEXT: [Api; 3] = [Api::OpenaiChat, Api::OpenaiResponses, Api::Anthropic];

/// The reply that `answer` is read as, once it has been given twice and both have been sent back.
async fn read_as(api: Api, answer: Answer) -> Reply {
    let server = Server::playing(api, [answer.clone(), answer, say("Yes.").into()]).await;
    let mut caller = Caller::of(&server);
    let reply = caller.step().await;
    caller.step().await;
    assert_eq!(caller.step().await.text, "Yes.", "{api:?}");
    reply
}

fn events(api: Api, events: impl IntoIterator<Item = Value>, end: &str) -> Answer {
    let body: String = events.into_iter().map(|event| framed(api, &event)).collect();
    Answer::Stream(vec![Piece::Bytes((body + end).into())])
}

fn calls_of(reply: &Reply) -> Vec<String> {
    reply.calls.iter().map(|call| format!("{} {} {:?}", call.name, call.arguments, call.fault)).collect()
}

/// Two calls in two fragments each. `fields` has what else each fragment holds.
async fn two_calls_are_read(fields: [Value; 4], on_every_chunk: Option<&str>, finish: Option<&str>) {
    let functions = [
        json!({ "name": "count", "arguments": "{\"river\":" }),
        json!({ "arguments": "\"Wye\"}" }),
        json!({ "name": "weigh", "arguments": "{\"river\":" }),
        json!({ "arguments": "\"Usk\"}" }),
    ];
    let chunks = fields.into_iter().zip(functions).map(|(mut call, function)| {
        call["function"] = function;
        chat_chunk(json!({ "tool_calls": [call] }), on_every_chunk)
    });
    let answer = events(Api::OpenaiChat, chunks.chain([chat_chunk(json!({}), finish)]), "data: [DONE]\n\n");
    let reply = read_as(Api::OpenaiChat, answer).await;
    assert_eq!(calls_of(&reply), [r#"count {"river":"Wye"} None"#, r#"weigh {"river":"Usk"} None"#]);
}

fn indexed([first, second]: [u32; 2], [a, b]: [&str; 2]) -> [Value; 4] {
    [
        json!({ "index": first, "id": a }),
        json!({ "index": first }),
        json!({ "index": second, "id": b }),
        json!({ "index": second }),
    ]
}

#[tokio::test]
async fn no_index() {
    let fields = [json!({ "id": "a" }), json!({ "id": "a" }), json!({ "id": "b" }), json!({})];
    two_calls_are_read(fields, None, Some("tool_calls")).await;
}

#[tokio::test]
async fn every_call_at_index_zero() {
    two_calls_are_read(indexed([0, 0], ["a", "b"]), None, Some("tool_calls")).await;
}

#[tokio::test]
async fn a_first_index_of_one() {
    two_calls_are_read(indexed([1, 2], ["a", "b"]), None, Some("tool_calls")).await;
}

#[tokio::test]
async fn ids_that_are_missing_empty_or_the_same() {
    two_calls_are_read([0, 0, 1, 1].map(|index| json!({ "index": index })), None, Some("tool_calls")).await;
    two_calls_are_read(indexed([0, 1], ["", ""]), None, Some("tool_calls")).await;
    two_calls_are_read(indexed([0, 1], ["a", "a"]), None, Some("tool_calls")).await;
}

#[tokio::test]
async fn the_calls_decide_and_not_the_finish_reason() {
    for (on_every_chunk, finish) in [(None, Some("stop")), (Some("tool_calls"), Some("stop")), (None, None)] {
        two_calls_are_read(indexed([0, 1], ["a", "b"]), on_every_chunk, finish).await;
    }
}

#[tokio::test]
async fn an_id_from_an_earlier_turn_is_replaced() {
    each_format(|api| async move {
        assert_eq!(calls_of(&read_as(api, call("count", "{}").into()).await), ["count {} None"]);
    })
    .await;
}

#[tokio::test]
async fn empty_arguments_are_an_empty_object() {
    for api in ARGUMENTS_AS_TEXT {
        assert_eq!(calls_of(&read_as(api, call("count", "").into()).await), ["count {} None"], "{api:?}");
    }
}

#[tokio::test]
async fn a_call_with_broken_arguments_is_marked_and_its_neighbour_kept() {
    for api in ARGUMENTS_AS_TEXT {
        for broken in ["{river: Wye}", "[1]", r#"{"river": "Wye"#] {
            let reply = read_as(api, call("count", broken).and_call("weigh", "{}").into()).await;
            assert_has(&calls_of(&reply)[0], &["count {}", "not a valid JSON object"]);
            assert_eq!(calls_of(&reply)[1], "weigh {} None");
        }
    }
}

#[tokio::test]
async fn a_call_that_the_token_limit_cut_is_marked() {
    for api in ARGUMENTS_AS_TEXT {
        let turn = Turn { cut_off: true, ..call("weigh", "{}").and_call("count", r#"{"river": "W"#) };
        let calls = calls_of(&read_as(api, turn.into()).await);
        assert_eq!(calls[0], "weigh {} None");
        assert_has(&calls[1], &["count {}", "token limit cut off"]);
    }
}

#[tokio::test]
async fn a_name_that_no_provider_takes_is_not_sent_back() {
    each_format(|api| async move {
        let reply = read_as(api, call("functions.count<|x|>", "{}").into()).await;
        assert_has(&calls_of(&reply)[0], &["functions_count", "There is no tool named"]);
    })
    .await;
}

#[tokio::test]
async fn a_faulty_call_keeps_the_reasoning_before_it() {
    each_format(|api| async move {
        let server = Server::playing(api, [call("no such", "{}").into(), say("Yes.").into()]).await;
        let mut caller = Caller::new(&spec(&server, THINKER));
        assert!(caller.step().await.calls[0].fault.is_some());
        assert_eq!(caller.step().await.text, "Yes.");
    })
    .await;
}

#[tokio::test]
async fn a_server_that_cannot_stream() {
    let choice =
        json!({ "index": 0, "message": { "role": "assistant", "content": "Whole." }, "finish_reason": "stop" });
    let whole = json!({ "id": "c", "object": "chat.completion", "model": "m", "choices": [choice] });
    assert_eq!(read_as(Api::OpenaiChat, refuse(200, whole)).await.text, "Whole.");
}

#[tokio::test]
async fn a_tool_use_block_that_starts_without_input() {
    let body = call("count", r#"{"river":"Wye"}"#).events(Api::Anthropic, None).concat().replace(r#","input":{}"#, "");
    let reply = read_as(Api::Anthropic, events(Api::Anthropic, [], &body)).await;
    assert_eq!(calls_of(&reply), [r#"count {"river":"Wye"} None"#]);
}

#[tokio::test]
async fn responses_events_without_an_index_or_ids() {
    let opened = json!({ "type": "function_call", "call_id": "a", "name": "count", "arguments": "" });
    let done = json!({ "type": "function_call", "call_id": "a", "name": "count", "arguments": "{\"river\":\"Wye\"}" });
    let stream = [
        json!({ "type": "response.output_item.added", "item": opened }),
        json!({ "type": "response.function_call_arguments.delta", "delta": done["arguments"] }),
        json!({ "type": "response.output_item.done", "item": done }),
        json!({ "type": "response.completed", "response": { "status": "completed", "output": [done] } }),
    ];
    let reply = read_as(Api::OpenaiResponses, events(Api::OpenaiResponses, stream, "")).await;
    assert_eq!(calls_of(&reply), [r#"count {"river":"Wye"} None"#]);
}

#[tokio::test]
async fn a_reply_called_complete_that_has_used_up_its_limit_is_cut_off() {
    let server = Server::playing(Api::OpenaiResponses, [say("Elev").into()]).await;
    assert!(Caller { max_output_tokens: Some(OUTPUT), ..Caller::of(&server) }.step().await.cut_off);
}

#[tokio::test]
async fn mistral_gets_a_reply_between_results_and_mail() {
    let server = Server::playing(Api::OpenaiChat, [call("count", "{}").into(), say("Yes.").into()]).await;
    let mut caller = Caller::new(&spec(&server, "devstral-small"));
    caller.step().await;
    caller.push(triggerfish_team::conversation::Message::User("Mail.".into()));
    caller.step().await;
    let items = &server.requests()[1].history.items;
    assert!(matches!(items[2..], [Item::Result { .. }, Item::Said(_), Item::User(_)]), "{items:?}");
}
