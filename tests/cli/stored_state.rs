//! What each release stored opens whole. `states/format-N.sql` is a dump of what that release left on disk.

use std::{fmt::Write, fs};

use rusqlite::{Connection, types::Value};
use triggerfish_team::store::FORMAT;

use crate::harness::*;

const STATES: [&str; FORMAT as usize] = [include_str!("states/format-1.sql"), include_str!("states/format-2.sql")];

/// As many kinds of stored data as one spec can have.
const KEYS: &str = r#"
verify = "test -f AGENTS.md"
result_schema = "result.json"
classification.CONFIDENTIAL = ["finance/"]
budget.max_tokens = 900_000
sandbox.env = ["RUSTFLAGS"]
providers.test.api_key_env = "TEST_KEY"
mcp_servers.notes = { command = "sh", args = ["server.sh"], classification = "INTERNAL" }
[models."test/analyst"]
context_window = 200_000
usd_per_million_tokens = { input = 3.0, cached = 0.3, output = 15.0 }
params = { temperature = 0.2 }
"#;

/// The analyst answers sealed, and the counter's sub-agent is held at `gate`.
fn world(gate: &Gate) -> World {
    let world = World::new();
    world.write("finance/q3.txt", "Revenue was 42 clams.");
    world.write("AGENTS.md", "Count twice.");
    world.write("result.json", r#"{"type": "array"}"#);
    world.write("server.sh", include_str!("mcp_server.sh"));
    let assign = send("analyst", "What was the revenue?").and(send("counter", "How many otters?")).and(wait());
    let script = steps([assign, call("open_message", json!({ "from": "analyst" })), disband("[42, 11]")]);
    world.member("lead", script);
    let read = call("read_file", json!({ "path": "finance/q3.txt" }));
    world.member_with("analyst", "tools = ['read', 'notes']", steps([read, say("It was 42 clams.")]));
    world.member_with("counter", "tools = ['read', 'subagent']", counter(gate));
    world.write("raft.txt", "otter\n".repeat(11));
    world
}

fn counter(gate: &Gate) -> impl Fn(&Request) -> Reply + use<> {
    let gate = gate.clone();
    move |request| match (request.system().starts_with("You are a sub-agent"), request.step()) {
        (true, 0) => call("read_file", json!({ "path": "input:raft" })),
        (true, _) => say("Eleven.").held_by(&gate),
        (false, 0) => call("subagent", json!({ "task": "Count the raft." })),
        (false, _) => say("There are 11."),
    }
}

fn with_key(world: &World, args: &[&str]) -> Outcome {
    world.command(args).env("TEST_KEY", "not-to-be-stored").run()
}

/// What a dump holds in place of what differs from one world to the next.
fn places(world: &World) -> [(&'static str, String); 3] {
    let root = world.work.parent().unwrap().display().to_string();
    [("{PATH}", world.shell("printf %s \"$PATH\"").run().stdout), ("{ROOT}", root), ("{SERVER}", world.models.url())]
}

#[test]
fn every_released_format_opens_whole() {
    for dump in STATES {
        let gate = Gate::default();
        gate.open();
        let world = world(&gate);
        let dump = places(&world).iter().fold(dump.to_owned(), |dump, (mark, place)| dump.replace(mark, place));
        let database = Connection::open(world.home.join("state.db")).unwrap();
        database.execute_batch(&dump).unwrap();
        let texts = |row| {
            format!(
                "SELECT iif(json ->> '$.detail.is_subagent', '(sub-agent) ', '') || (json ->> '$.text.value') FROM events
                WHERE team = {row} AND json ->> '$.detail.is_minor' IS NOT TRUE ORDER BY seq"
            )
        };
        let stored = [("live", 1), ("ended", 2)].map(|(team, row)| (team, rows(&database, &texts(row)).concat()));
        drop(database);

        for (team, stored) in stored {
            let events = world.run(&["logs", team, "--json"]).exits(0).json_lines();
            let shown: Vec<_> = events.iter().map(|event| event["text"].as_str().unwrap().to_owned().into()).collect();
            assert!(stored.len() >= 10 && shown.starts_with(&stored), "{team} showed {shown:?}");
        }
        let ended = world.status("ended");
        assert_eq!((&ended["status"], &ended["result"]), (&json!("completed"), &json!("[42, 11]")));
        assert_eq!((&ended["aggregate_taint"], &ended["usage"]["model_calls"]), (&json!("CONFIDENTIAL"), &json!(9)));
        assert_eq!(world.status("live")["members"][1]["current_taint"], "CONFIDENTIAL");

        assert_eq!(with_key(&world, &["wait", "live"]).exits(0).stdout, "[42, 11]\n");
        // Only the calls that were not recorded are made, and each has the history of the earlier ones.
        let steps = |role| world.models.requests(role).iter().map(Request::step).collect::<Vec<_>>();
        assert_eq!([steps("lead"), steps("analyst"), steps("counter")], [vec![1, 2], vec![], vec![1, 1]]);
        assert!(world.models.requests("lead")[1].heard().contains("It was 42 clams."));
        assert!(world.models.requests("counter")[0].heard().contains("otter"));
    }
}

#[test]
#[ignore = "writes the dump of a new format"]
fn record_the_current_format() {
    let (open, held) = (Gate::default(), Gate::default());
    open.open();
    let (world, mut dump) = (world(&held), format!("PRAGMA user_version = {FORMAT};\n"));
    world.spec(&format!("name = 'live'\n{KEYS}"));
    with_key(&world, &["create", "team.toml", "--input", "raft=raft.txt", "--key", "nightly"]).exits(0);
    held.until_reached(1);
    until("the analyst has answered", || !world.events("live", "answer").is_empty());
    world.models.play("counter", counter(&open));
    world.spec(&format!("name = 'ended'\n{KEYS}"));
    with_key(&world, &["run", "team.toml", "--input", "raft=raft.txt"]).exits(0);
    world.kill_daemon();

    let database = Connection::open(world.home.join("state.db")).unwrap();
    for entry in rows(&database, "SELECT sql, type, name FROM sqlite_schema WHERE sql IS NOT NULL") {
        let [Value::Text(sql), Value::Text(kind), Value::Text(table)] = &entry[..] else { panic!("{entry:?}") };
        writeln!(dump, "{sql};").unwrap();
        for row in if kind == "table" { rows(&database, &format!("SELECT * FROM {table}")) } else { Vec::new() } {
            let quote = |value| database.query_one("SELECT quote(?)", [value], |row| row.get::<_, String>(0)).unwrap();
            let values: Vec<_> = row.iter().map(quote).collect();
            writeln!(dump, "INSERT INTO {table} VALUES ({});", values.join(", ")).unwrap();
        }
    }
    let dump = places(&world).iter().fold(dump, |dump, (mark, place)| dump.replace(place, mark));
    fs::write(format!("{}/tests/cli/states/format-{FORMAT}.sql", env!("CARGO_MANIFEST_DIR")), dump).unwrap();
}

fn rows(database: &Connection, sql: &str) -> Vec<Vec<Value>> {
    let mut statement = database.prepare(sql).unwrap();
    let columns = statement.column_count();
    statement.query_map([], |row| (0..columns).map(|at| row.get(at)).collect()).unwrap().map(Result::unwrap).collect()
}
