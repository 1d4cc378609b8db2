//! One policy for every kind of trouble.

use std::time::{Duration, SystemTime};

use futures::future::join_all;
use serde_json::{Value, json};
use triggerfish_team::{
    environment::Environment,
    provider::{Failure, Providers},
    spec::Api,
};

use crate::{caller::*, server::*};

const BRIEF: Duration = Duration::from_millis(20);

fn bytes(text: impl Into<String>) -> Piece {
    Piece::Bytes(text.into().into())
}

fn half_a_reply(api: Api) -> Piece {
    bytes(say("Void.").and_call("weigh", "{}").unfinished(api))
}

/// `fault` costs one retry with the same request, and leaves no trace in the reply. Gives the cause that was shown.
async fn retried(api: Api, fault: Answer, silence: Option<Duration>) -> String {
    let server = Server::playing(api, [fault, say("Whole.").into()]).await;
    let mut spec = spec(&server, "plain");
    spec.provider.silence_timeout = silence.unwrap_or(spec.provider.silence_timeout);
    let mut caller = Caller::new(&spec);
    let reply = caller.step().await;
    assert_eq!((reply.text.as_str(), reply.calls.len()), ("Whole.", 0), "{api:?}");
    let requests = server.requests();
    assert_eq!(requests[0].raw, requests[1].raw);
    let cause = |told| if let Told::Retrying { attempt: 1, cause, .. } = told { Some(cause) } else { None };
    caller.told().into_iter().find_map(cause).unwrap()
}

#[tokio::test]
async fn passing_statuses_are_retried() {
    let statuses = [408, 409, 500, 502, 503, 529].map(|status| {
        each_format(move |api| async move {
            assert_eq!(retried(api, error(status, "Try later."), None).await, format!("lab: {status} Try later."));
        })
    });
    join_all(statuses).await;
}

#[tokio::test]
async fn an_error_inside_a_stream_is_retried() {
    each_format(|api| async move {
        let fault = Answer::Stream(vec![half_a_reply(api), bytes(overloaded(api))]);
        assert_eq!(retried(api, fault, None).await, "lab: Overloaded");
    })
    .await;
}

#[tokio::test]
async fn a_stream_that_closes_or_is_reset_before_its_end_is_retried() {
    each_format(|api| async move {
        for pieces in [vec![], vec![half_a_reply(api)], vec![half_a_reply(api), Piece::Pause(BRIEF), Piece::Reset]] {
            assert_has(&retried(api, Answer::Stream(pieces), None).await, &["broke off"]);
        }
    })
    .await;
}

#[tokio::test]
async fn silence_is_retried_and_keep_alives_do_not_count() {
    each_format(|api| async move {
        let idling = Answer::Stream(vec![half_a_reply(api), Piece::Endless(keep_alive(api).into(), BRIEF)]);
        for fault in [Answer::Silence, idling] {
            assert_eq!(retried(api, fault, Some(Duration::from_secs(2))).await, "lab: silent for 2 s");
        }
    })
    .await;
}

#[tokio::test]
async fn a_slow_but_steady_reply_is_not_silence() {
    let api = Api::OpenaiChat;
    let word = bytes(framed(api, &chat_chunk(json!({ "content": "a" }), None)));
    let steady = (0..30).flat_map(|_| [word.clone(), Piece::Pause(Duration::from_millis(100))]);
    let server = Server::playing(api, [Answer::Stream(steady.chain([bytes("data: [DONE]\n\n")]).collect())]).await;
    let mut spec = spec(&server, "plain");
    spec.provider.silence_timeout = Duration::from_secs(2);
    assert_eq!(Caller::new(&spec).step().await.text, "a".repeat(30));
}

#[tokio::test]
async fn an_attempt_that_broke_off_is_paid_for() {
    let api = Api::OpenaiChat;
    let server = Server::playing(api, [Answer::Stream(vec![half_a_reply(api)]), say("Whole.").into()]).await;
    let caller = Caller::of(&server);
    assert_eq!(caller.call().await.tokens.input, INPUT + caller.prompt.size().div_ceil(4) as u64);
}

#[tokio::test]
async fn a_rate_limit_in_the_middle_of_a_paid_reply_uses_up_a_retry() {
    let api = Api::OpenaiChat;
    let limited = bytes(framed(api, &json!({ "error": { "code": 429, "message": "Slow down." } })));
    let fault = Answer::Stream(vec![half_a_reply(api), limited]);
    assert_eq!(retried(api, fault, None).await, "lab: Slow down.");
}

#[tokio::test]
async fn retries_are_used_up() {
    let server = Server::start(Api::OpenaiChat, |_| error(503, "Down.")).await;
    let mut spec = spec(&server, "plain");
    spec.provider.max_retries = 1;
    assert_eq!(Caller::new(&spec).failure().await, "lab: 503 Down. (tried 2 times)");
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn a_reply_without_end_is_given_up() {
    each_format(|api| async move {
        let events = say(&"otter ".repeat(20_000)).events(api, None);
        let at = events.iter().position(|event| event.contains("otter")).unwrap();
        let endless = vec![bytes(events[..at].concat()), Piece::Endless(events[at].clone().into(), Duration::ZERO)];
        let server = Server::playing(api, [Answer::Stream(endless)]).await;
        let outcome = Caller::of(&server).call().await;
        assert!(matches!(outcome.result, Err(Failure::Final(words)) if words.contains("no end")), "{api:?}");
        assert!(outcome.tokens.output > 1_000_000);
    })
    .await;
}

#[tokio::test]
async fn a_line_without_end_is_given_up() {
    for api in [Api::OpenaiChat, Api::Ollama] {
        let endless = Answer::Stream(vec![bytes("data: "), Piece::Endless(vec![b'x'; 1 << 20], Duration::ZERO)]);
        let server = Server::playing(api, [endless]).await;
        assert_has(&Caller::of(&server).failure().await, &["no end"]);
    }
}

fn gemini_quota(id: &str) -> Value {
    let details = json!([
        { "@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{ "quotaId": id }] },
        { "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s" },
    ]);
    let message = "You exceeded your current quota, please check your plan and billing details.";
    json!({ "error": { "code": 429, "status": "RESOURCE_EXHAUSTED", "message": message, "details": details } })
}

#[tokio::test]
async fn an_empty_account_is_not_retried() {
    let capped = json!({ "error_code": "enforced_spend_limit_reached" });
    let answers = [
        (Api::OpenaiChat, error(402, "Insufficient credits.")),
        (Api::OpenaiChat, refuse(429, json!({ "error": { "code": "insufficient_quota", "message": "Over quota." } }))),
        (Api::OpenaiResponses, refuse(429, json!({ "error": { "code": "project_spend_limit_exceeded" } }))),
        (Api::Anthropic, refuse(429, json!({ "error": { "type": "rate_limit_error", "details": capped } }))),
        (Api::Anthropic, error(400, "You have reached your specified workspace API usage limits.")),
        (Api::Gemini, refuse(429, gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"))),
    ];
    for (api, answer) in answers {
        let server = Server::playing(api, [answer]).await;
        assert_has(&Caller::of(&server).failure().await, &["Add credit"]);
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_full_context_is_told_apart() {
    let llama = json!({ "error": { "type": "exceed_context_size_error", "message": "Try increasing it." } });
    let stopped =
        say("Elev").events(Api::Anthropic, None).concat().replace("end_turn", "model_context_window_exceeded");
    let failed = overloaded(Api::OpenaiResponses).replace("server_error", "context_length_exceeded");
    let answers = [
        (Api::OpenaiChat, refuse(400, json!({ "error": { "code": "context_length_exceeded", "message": "Long." } }))),
        (Api::OpenaiChat, error(400, "This model's maximum context length is 8192 tokens.")),
        (Api::OpenaiChat, refuse(400, llama.clone())),
        (Api::OpenaiChat, refuse(500, llama)),
        (Api::OpenaiResponses, Answer::Stream(vec![bytes(failed)])),
        (Api::Anthropic, error(400, "prompt is too long: 210000 tokens > 200000 maximum")),
        (Api::Anthropic, Answer::Stream(vec![bytes(stopped)])),
        (Api::Gemini, error(400, "The input token count (9) exceeds the maximum number of tokens allowed (8).")),
        (Api::Ollama, refuse(400, json!({ "error": "the input length exceeds the context length" }))),
    ];
    for (api, answer) in answers {
        let server = Server::playing(api, [answer]).await;
        let result = Caller::of(&server).call().await.result;
        assert!(matches!(result, Err(Failure::ContextFull(_))), "{api:?}: {result:?}");
    }
}

#[tokio::test]
async fn a_permanent_error_ends_the_call_in_the_providers_words() {
    for status in [400, 401, 403, 404] {
        each_format(|api| async move {
            let server = Server::playing(api, [error(status, "Not\u{1b} so.\n")]).await;
            assert_has(&Caller::of(&server).failure().await, &[&format!("lab: {status} Not so.")]);
            assert_eq!(server.requests().len(), 1);
        })
        .await;
    }
}

#[tokio::test]
async fn a_refusal_inside_a_stream_is_not_retried() {
    let codes = [
        (Api::OpenaiResponses, "server_error", "invalid_prompt"),
        (Api::OpenaiResponses, "server_error", "bio_policy"),
        (Api::Anthropic, "overloaded_error", "invalid_request_error"),
    ];
    for (api, passing, refusal) in codes {
        let server =
            Server::playing(api, [Answer::Stream(vec![bytes(overloaded(api).replace(passing, refusal))])]).await;
        Caller::of(&server).failure().await;
        assert_eq!(server.requests().len(), 1, "{refusal}");
    }
}

#[tokio::test]
async fn a_finish_reason_that_names_a_failure_is_retried() {
    let reasons = [
        (Api::Anthropic, "end_turn", "schema_enforcement_failed"),
        (Api::Gemini, "STOP", "MALFORMED_FUNCTION_CALL"),
        (Api::Gemini, "STOP", "TOO_MANY_TOOL_CALLS"),
    ];
    for (api, fine, failed) in reasons {
        let fault = Answer::Stream(vec![bytes(say("Void.").events(api, None).concat().replace(fine, failed))]);
        assert_has(&retried(api, fault, None).await, &[failed]);
    }
}

/// The wait that `caller` is told of. Its call is then withdrawn.
async fn pause_of(caller: &Caller) -> Duration {
    let wait =
        || caller.told().iter().find_map(|told| if let Told::RateLimited(wait) = told { Some(*wait) } else { None });
    let withdrawing = async {
        until(|| wait().is_some()).await;
        caller.withdraw.cancel();
    };
    let (outcome, ()) = tokio::join!(caller.call(), withdrawing);
    assert_eq!(outcome.result.unwrap_err(), Failure::Withdrawn);
    wait().unwrap()
}

#[tokio::test]
async fn the_wait_of_a_rate_limit_is_read_in_every_form() {
    let limited = || error(429, "Slow down.");
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(600));
    let answers = [
        (limited().with_header("retry-after", date), 540.0..600.0),
        (limited().with_header("retry-after", "37"), 30.0..37.1),
        (limited().with_header("retry-after", "37.5"), 30.0..37.6),
        (limited().with_header("retry-after", "900").with_header("retry-after-ms", "37000"), 30.0..37.1),
        (refuse(429, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel")), 30.0..37.1),
        (limited().with_header("retry-after", "1e15"), 3590.0..3600.1),
    ];
    for (answer, seconds) in answers {
        let server = Server::playing(Api::Gemini, [answer]).await;
        let wait = pause_of(&Caller::of(&server)).await.as_secs_f64();
        assert!(seconds.contains(&wait), "{wait} is not in {seconds:?}");
    }
}

#[tokio::test]
async fn a_rate_limit_is_waited_out_and_uses_up_no_retries() {
    each_format(|api| async move {
        let limited = error(429, "Slow down.");
        let answers = [limited.clone().with_header("retry-after", "0.3"), limited, say("Whole.").into()];
        let server = Server::playing(api, answers).await;
        let mut spec = spec(&server, "plain");
        spec.provider.max_retries = 0;
        assert_eq!(Caller::new(&spec).step().await.text, "Whole.");
        assert!(server.requests()[1].at - server.requests()[0].at >= Duration::from_millis(300));
    })
    .await;
}

#[tokio::test]
async fn a_rate_limit_parks_everyone_on_that_endpoint_and_key_and_nobody_else() {
    let server = Server::playing(Api::OpenaiChat, [error(429, "Slow down.").with_header("retry-after", "600")]).await;
    let elsewhere = Server::playing(Api::OpenaiChat, [say("Whole.").into()]).await;
    let providers = Providers::default();
    let caller = |server, model| Caller::among(&providers, &spec(server, model), &environment());
    pause_of(&caller(&server, "first")).await;
    assert!(pause_of(&caller(&server, "second")).await > Duration::from_secs(500));
    assert_eq!(server.requests().len(), 1);
    assert_eq!(caller(&elsewhere, "first").step().await.text, "Whole.");
    let other_key = Environment::from_iter([("LAB_KEY", "sk-another")]);
    assert_has(&Caller::among(&providers, &spec(&server, "first"), &other_key).failure().await, &["401"]);
}

#[tokio::test]
async fn a_call_beyond_max_concurrency_is_queued_until_a_slot_is_free() {
    let server = Server::playing(Api::OpenaiChat, [Answer::Silence, say("Whole.").into()]).await;
    let (providers, mut spec) = (Providers::default(), spec(&server, "plain"));
    spec.provider.max_concurrency = 1;
    let [first, second] = [(); 2].map(|()| Caller::among(&providers, &spec, &environment()));
    let hogging = async {
        tokio::select! {
            biased;
            _ = first.call() => unreachable!(),
            () = until(|| second.told() == [Told::Queued] && server.requests().len() == 1) => {}
        }
    };
    let ((), outcome) = futures::join!(hogging, second.call());
    assert_eq!(outcome.result.unwrap().reply.text, "Whole.");
}
