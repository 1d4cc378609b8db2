//! What no command would send. `FUZZ_ROUNDS=100000 cargo test --test cli socket::` goes on for longer.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::unix::net::UnixListener,
};

use fastrand::Rng;
use serde_json::Value;
use uuid::Uuid;

use crate::{harness::*, teams::*};

/// None names `crew`, which looks on.
const COMMANDS: &[&[&str]] = &[
    &["create", "target.toml"],
    &["create", "target.toml", "--key", "k", "--input", "notes=target.toml"],
    &["run", "target.toml"],
    &["status", "target"],
    &["list", "--all"],
    &["message", "target", "Hello.", "--role", "lead"],
    &["pause", "target"],
    &["resume", "target", "--message", "Go on.", "--max-model-calls", "20", "--max-tokens", "90000"],
    &["disband", "target", "--reason", "Enough."],
    &["logs", "target", "--role", "lead"],
    &["wait", "target", "--until", "idle"],
    &["prune", "--older-than", "1"],
];
/// Left as they are: these would send the daemon outside this test's folder and model server, or make it leave.
const FIXED: &[&str] = &["base_url", "workspace", "build"];
#[rustfmt::skip]
const VALUES: &[&str] = &[
    "null", "true", "false", "0", "1", "-1", "0.5", "1e308", "4294967295", "9223372036854775808", "18446744073709551615",
    "[]", "[[]]", "[null]", r#"[""]"#, "{}", r##"{"$ref":"#"}"##, r#""""#, r#"" ""#, r#""%""#, r#""lead""#, r#""LEAD""#,
    r#""RESTRICTED""#, r#""\u001b[2J\u202e\u0000""#, r#""ǅİß\n獺🦦""#, r#"{"secs":0,"nanos":1}"#,
    r#"{"secs":18446744073709551615,"nanos":999999999}"#,
];

/// The first request of each command, as a stand-in for the daemon gets it.
fn real_requests(world: &World) -> Vec<Value> {
    let home = tempfile::tempdir_in("/tmp").unwrap();
    let listener = UnixListener::bind(home.path().join("daemon.sock")).unwrap();
    let request_of = |args: &&[&str]| {
        let command = world.command(args).env("TRIGGERFISH_TEAM_HOME", home.path()).spawn();
        let (connection, mut line) = (listener.accept().unwrap().0, String::new());
        BufReader::new(&connection).read_line(&mut line).unwrap();
        // While the connection is open, so that the command doesn't ask again.
        drop(command);
        serde_json::from_str(&line).unwrap()
    };
    COMMANDS.iter().map(request_of).collect()
}

/// The pointer to each part of the value that may be changed.
fn places(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => (fields.iter().filter(|(key, _)| !FIXED.contains(&key.as_str())))
            .for_each(|(key, field)| places(field, format!("{at}/{}", key.replace('/', "~1")), all)),
        Value::Array(items) => items.iter().enumerate().for_each(|(n, item)| places(item, format!("{at}/{n}"), all)),
        _ => {}
    }
    all.push(at);
}

fn mangled(mut request: Value, rng: &mut Rng) -> Value {
    for kind in ["Create", "Command"] {
        if let Some(id) = request.pointer_mut(&format!("/body/request/{kind}/id")) {
            *id = json!(Uuid::from_u128(rng.u128(..)));
        }
    }
    for _ in 0..rng.usize(..3) {
        let mut all = Vec::new();
        places(&request, String::new(), &mut all);
        let place = request.pointer_mut(&rng.choice(all).unwrap()).unwrap();
        let mut values: Vec<Value> = VALUES.iter().map(|value| serde_json::from_str(value).unwrap()).collect();
        // A value of the same type gets past the parser, to the code behind it.
        if rng.u8(..4) > 0 && !place.is_null() {
            values.retain(|value| std::mem::discriminant(value) == std::mem::discriminant(place));
        }
        match place {
            Value::Array(items) if !items.is_empty() && rng.bool() => {
                items.push(items[rng.usize(..items.len())].clone())
            }
            _ => *place = rng.choice(values).unwrap(),
        }
    }
    request
}

/// Whether the request was served, rather than refused. Either way it must get an answer.
fn is_served(world: &World, request: &Value) -> bool {
    let (mut socket, mut line) = (world.connect(), String::new());
    socket.write_all(format!("{request}\n").as_bytes()).unwrap();
    BufReader::new(socket).read_line(&mut line).unwrap();
    let frame: Value = serde_json::from_str(&line).unwrap_or_else(|_| panic!("no answer to {request}"));
    frame.get("Error").is_none()
}

/// Gives the next requests one team to name.
fn renew_target(world: &World) {
    let teams = world.run(&["list", "--json"]).exits(0).json();
    for team in teams.as_array().unwrap().iter().filter(|team| team["name"] != "crew" && team["ended_at"].is_null()) {
        let [id, creator] = ["team_id", "created_by"].map(|key| team[key].as_str().unwrap());
        // It may end by itself first, and no argument can hold a NUL.
        world.run(&["disband", id, &format!("--session={}", creator.replace('\0', ""))]);
    }
    world.run(&["create", "target.toml"]).exits(0);
}

#[test]
fn any_request_is_answered_and_harms_nobody() {
    let rounds: u64 = std::env::var("FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let world = listening();
    world.member("helper", |_| say("Ready."));
    world.spec("name = 'target'\nbudget.max_model_calls = 10");
    world.write("target.toml", world.read("team.toml"));
    let requests = real_requests(&world);
    create_interactive(&world, "");
    let (pid, mut served) = (world.daemon_pid(), 0);
    for seed in 0..rounds {
        if seed.is_multiple_of(30) {
            renew_target(&world);
            world.models.forget_requests();
        }
        let mut rng = Rng::with_seed(seed);
        let request = mangled(rng.choice(&requests).unwrap().clone(), &mut rng);
        served += u64::from(is_served(&world, &request));
        let log = fs::read_to_string(world.home.join("daemon.log")).unwrap();
        assert!(!log.contains("ERROR"), "by seed {seed}: {}", request["body"]["request"]);
    }
    assert!((rounds / 5..rounds * 4 / 5).contains(&served), "{served} were served, so one side is hardly tried");
    assert_eq!((answer(&world, "note-1").as_str(), world.daemon_pid()), ("I have [1]\n", pid));
    // A mangled spec may name a model that has no script.
    world.run(&["daemon", "stop"]).exits(0);
    world.models.forget_faults();
}

#[test]
fn garbage_on_the_socket_harms_nobody() {
    let world = listening();
    create_interactive(&world, "");
    let (pid, _silent) = (world.daemon_pid(), world.connect());
    let nested = "[".repeat(100_000) + "\n";
    for garbage in [&b"\xff\x00\n"[..], b"GET / HTTP/1.1\r\n\r\n", b"{}\n", b"{\"build\":", b"", nested.as_bytes()] {
        let mut socket = world.connect();
        // The daemon may hang up at any point.
        let _ = socket.write_all(garbage).and_then(|()| socket.shutdown(Shutdown::Write));
        let _ = socket.read_to_end(&mut Vec::new());
    }
    assert_eq!((answer(&world, "note-1").as_str(), world.daemon_pid()), ("I have [1]\n", pid));
}
