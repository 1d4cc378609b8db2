//! Streams that are split and damaged at random. `FUZZ_ROUNDS` asks for more rounds.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use serde_json::{Value, json};
use triggerfish_team::{conversation::Reply, spec::Api};

use crate::{caller::*, server::*};

const TEXT: &str = "Elf Otter, 十一匹 🦦\ndata: [DONE]";

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("FUZZ_ROUNDS").map_or(100, |rounds| rounds.parse().unwrap())
}

fn whole_events(api: Api) -> Vec<String> {
    say(TEXT).and_call("count", json!({ "river": "Wye" })).and_call("weigh", "{}").events(api, None)
}

fn split(mut body: &[u8], random: &mut Rng) -> Answer {
    let mut pieces = Vec::new();
    while !body.is_empty() {
        let (piece, rest) = body.split_at(random.usize(1..200).min(body.len()));
        pieces.push(Piece::Bytes(piece.into()));
        body = rest;
    }
    Answer::Stream(pieces)
}

/// Replaces or removes one value, at any depth.
fn bend(value: &mut Value, random: &mut Rng) {
    match value {
        Value::Object(fields) if !fields.is_empty() && random.u8(..8) > 0 => {
            let name = random.choice(fields.keys()).unwrap().clone();
            if random.u8(..6) == 0 { drop(fields.remove(&name)) } else { bend(&mut fields[&name], random) }
        }
        Value::Array(items) if !items.is_empty() && random.u8(..8) > 0 => {
            bend(random.choice(items.iter_mut()).unwrap(), random);
        }
        _ => {
            let odd = json!([null, true, 0, 1, -1, 0.5, u64::MAX, "", " ", "é b", "x".repeat(99), [], [null], {}]);
            *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
        }
    }
}

fn damaged(api: Api, random: &mut Rng) -> Vec<u8> {
    let mut events = whole_events(api);
    for _ in 0..random.usize(1..4) {
        let (at, other) = (random.usize(..events.len()), random.usize(..events.len()));
        match (random.u8(..6), events[at].find('{')) {
            (0, _) => drop(events.remove(at)),
            (1, _) => events.insert(other, events[at].clone()),
            (2, _) | (_, None) => events.swap(at, other),
            (_, Some(start)) => {
                let Ok(mut event) = serde_json::from_str(&events[at][start..]) else { continue };
                bend(&mut event, random);
                events[at] = framed(api, &event);
            }
        }
    }
    let mut body = events.concat().into_bytes();
    let at = random.usize(..body.len());
    match random.u8(..8) {
        0 => body.truncate(at),
        1 => body[at] = random.u8(..),
        _ => {}
    }
    body
}

/// A server that gives the answer left for it, and else a plain reply.
async fn server_and_next_answer(api: Api) -> (Server, Arc<Mutex<Option<Answer>>>) {
    let next = Arc::new(Mutex::new(None));
    let left = next.clone();
    (Server::start(api, move |_| left.lock().unwrap().take().unwrap_or(say("Yes.").into())).await, next)
}

fn without_retries(server: &Server) -> Caller {
    let mut spec = spec(server, "plain");
    spec.provider.max_retries = 0;
    Caller::new(&spec)
}

#[tokio::test]
async fn a_split_stream_is_read_whole_and_a_shortened_one_whole_or_not_at_all() {
    each_format(|api| async move {
        let (server, next) = server_and_next_answer(api).await;
        let caller = without_retries(&server);
        for seed in seeds() {
            let (body, mut random) = (whole_events(api).concat().into_bytes(), Rng::with_seed(seed));
            let length = if random.bool() { body.len() } else { random.usize(..body.len()) };
            *next.lock().unwrap() = Some(split(&body[..length], &mut random));
            let reply = match caller.call().await.result {
                Err(_) if length < body.len() => continue,
                result => result.unwrap().reply,
            };
            let arguments: Vec<_> = reply.calls.iter().map(|call| call.arguments.as_str()).collect();
            assert_eq!((&*reply.text, arguments), (TEXT, vec![r#"{"river":"Wye"}"#, "{}"]), "{api:?}, seed {seed}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_damaged_stream_fails_or_leaves_a_history_that_the_provider_takes() {
    each_format(|api| async move {
        let (server, next) = server_and_next_answer(api).await;
        let (mut caller, mut replies) = (without_retries(&server), 0);
        for seed in seeds() {
            let mut random = Rng::with_seed(seed);
            let body = damaged(api, &mut random);
            *next.lock().unwrap() = Some(split(&body, &mut random));
            caller.prompt.messages.truncate(1);
            let Ok(completion) = caller.call().await.result else { continue };
            if completion.reply.calls.is_empty() && completion.reply.text.trim().is_empty() {
                continue;
            }
            // The provider's own items go back as they came, so only what we write ourselves can be held to this.
            caller.record(Reply { replay: None, ..completion.reply });
            let again = caller.call().await.result;
            assert!(again.is_ok(), "{api:?}, seed {seed}: {again:?}\n{:?}", server.take_faults());
            replies += 1;
        }
        assert!(replies > seeds().end / 10, "{api:?}: only {replies} damaged streams were read");
    })
    .await;
}

#[tokio::test]
async fn counts_too_large_to_add_up_do_not_panic() {
    each_format(|api| async move {
        let huge = |body: String, count: u64| body.replace(&format!(":{count}"), &format!(":{}", u64::MAX));
        let body = [INPUT, CACHED, OUTPUT].into_iter().fold(say("Yes.").events(api, None).concat(), huge);
        let answers = [Answer::Stream(vec![Piece::Bytes(body.into())]), say("Yes.").into()];
        assert_eq!(Caller::of(&Server::playing(api, answers).await).step().await.text, "Yes.");
    })
    .await;
}
