//! `mcp`, spoken to in plain JSON-RPC over its stdio.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use serde_json::Value;

use crate::harness::*;

struct Session {
    server: Child,
    lines: Receiver<String>,
    last_id: u64,
}

impl Session {
    /// Members get the model `test/lead`, unless they name another.
    fn start(world: &World, options: &[&str]) -> Self {
        let url = world.models.url();
        let config = format!("model = 'test/lead'\n[providers.test]\napi = 'openai-chat'\nbase_url = '{url}'");
        fs::write(world.home.join("config.toml"), config).unwrap();
        let mut command = world.command(&[&["mcp"], options].concat()).into_command();
        let mut server = command.stderr(Stdio::inherit()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(server.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut session = Self { server, lines, last_id: 0 };
        let client = json!({ "name": "test", "version": "1" });
        session.request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        session.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        session
    }

    fn write(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn send(&mut self, method: &str, params: Value) {
        self.last_id += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
    }

    fn receive(&mut self) -> Value {
        let mut line = None;
        until("the server answers", || {
            line = self.lines.try_recv().ok();
            line.is_some()
        });
        serde_json::from_str(&line.unwrap()).unwrap()
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params);
        let response = self.receive();
        assert!(response["id"] == self.last_id && response["error"].is_null(), "{response}");
        response["result"].clone()
    }

    /// The team object, or the words of a tool error.
    fn call(&mut self, tool: &str, arguments: Value) -> Result<Value, String> {
        let result = self.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        let text = result["content"][0]["text"].as_str().unwrap();
        if result["isError"] == true { Err(text.into()) } else { Ok(serde_json::from_str(text).unwrap()) }
    }

    /// Starts a lead alone, and gives the arguments that name its team.
    fn create(&mut self) -> Value {
        json!({ "team_id": self.call("team_create", team(json!({}), json!({}))).unwrap()["team_id"] })
    }

    #[track_caller]
    fn refuses(&mut self, tool: &str, arguments: Value, words: &str) {
        let refusal = self.call(tool, arguments).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        if !thread::panicking() {
            until("the server exits", || self.server.try_wait().unwrap().is_some());
            assert!(self.server.wait().unwrap().success());
        }
    }
}

fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

fn team(keys: Value, leads_keys: Value) -> Value {
    let lead = with(json!({ "role": "lead", "description": "Leads.", "is_lead": true }), leads_keys);
    with(json!({ "name": "crew", "task": "Count the otters.", "members": [lead] }), keys)
}

#[test]
fn it_offers_five_tools_as_its_page_says() {
    let world = World::new();
    let listed = Session::start(&world, &[]).request("tools/list", json!({}));
    let page = include_str!("../../docs/mcp.md");
    assert_eq!(listed["tools"].as_array().unwrap().len(), 5);
    for tool in listed["tools"].as_array().unwrap() {
        let row = page.lines().find(|line| line.starts_with(&format!("| `{}`", tool["name"].as_str().unwrap())));
        let schema = &tool["inputSchema"];
        for name in schema["properties"].as_object().unwrap().keys() {
            let mark = if schema["required"].as_array().unwrap().contains(&json!(name)) { "" } else { "?" };
            assert!(row.unwrap().contains(&format!("`{name}{mark}`")), "{name} of {tool}");
        }
    }
    assert_eq!(world.daemon_pid(), None);
}

#[test]
fn a_caller_drives_a_team_to_its_result() {
    let world = World::new();
    world.models.play("lead", steps([ask("counter", "Count."), disband("Eleven.")]));
    world.models.play("counter", |_| say("11"));
    let mut session = Session::start(&world, &[]);
    let mut asked = team(json!({ "max_lifetime_seconds": 90, "classification_ceiling": "internal" }), json!({}));
    let counter = json!({ "role": "counter", "description": "Counts.", "model": "test/counter", "tools": null });
    asked["members"].as_array_mut().unwrap().push(counter);
    let created = session.call("team_create", asked).unwrap();
    assert_eq!(json!([created["max_lifetime_seconds"], created["classification_ceiling"]]), json!([90, "INTERNAL"]));
    let ended = session.call("team_wait", json!({ "team_id": created["team_id"] })).unwrap();
    assert_eq!([&ended["status"], &ended["result"]], ["completed", "Eleven."]);
    assert_eq!(session.call("team_status", json!({ "team_id": created["team_id"] })).unwrap(), world.status("crew"));
}

#[test]
fn a_caller_messages_an_idle_team_and_disbands_it() {
    let world = World::new();
    world.models.play("lead", |request| say(if request.heard().contains("How many?") { "Eleven." } else { "Ready." }));
    let mut session = Session::start(&world, &[]);
    let id = session.create();
    assert!(session.call("team_wait", id.clone()).unwrap()["notes"][0].as_str().unwrap().contains("Nobody is working"));
    session.refuses("team_message", with(id.clone(), json!({ "role": "nobody", "message": "Hello." })), "lead");
    session.call("team_message", with(id.clone(), json!({ "message": "How many?" }))).unwrap();
    assert_eq!(session.call("team_wait", id.clone()).unwrap()["members"][0]["last_output"], "Eleven.");
    let ended = session.call("team_disband", with(id.clone(), json!({ "reason": "Enough." }))).unwrap();
    assert!(ended["status"] == "disbanded" && ended["reason"].as_str().unwrap().contains("Enough."), "{ended}");
    assert!(session.call("team_disband", id).is_err());
}

#[test]
fn a_wait_blocks_nothing_and_the_team_outlives_the_server() {
    let (world, gate) = (World::new(), Gate::default());
    world.models.play("lead", steps([disband("Eleven.").held_by(&gate)]));
    let mut session = Session::start(&world, &[]);
    let id = session.create();
    session.send("tools/call", json!({ "name": "team_wait", "arguments": id }));
    let pending = session.last_id;
    let timed_out = session.call("team_wait", with(id.clone(), json!({ "timeout_seconds": 0 }))).unwrap();
    assert!(timed_out["status"] == "running" && timed_out["notes"][0].as_str().unwrap().contains("again"));
    session.refuses("team_wait", with(id, json!({ "timeout_seconds": -1 })), "from 0 to 3600");
    session.write(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": pending } }));
    drop(session);
    gate.open();
    assert_eq!(world.run(&["wait", "crew"]).exits(0).stdout, "Eleven.\n");
}

#[test]
fn a_caller_cant_go_beyond_its_bounds() {
    let world = World::new();
    let mut session = Session::start(&world, &[]);
    let none = || json!({});
    for (keys, leads_keys, words) in [
        (json!({ "verify": "true" }), none(), "unknown field `verify`"),
        (json!({ "workspace": ".." }), none(), "unknown field `workspace`"),
        (json!({ "providers": {} }), none(), "unknown field `providers`"),
        (none(), json!({ "tools": ["Shell"] }), "--allow-tools"),
        (json!({ "classification_ceiling": "RESTRICTED" }), none(), "--clearance"),
        (none(), json!({ "classification_ceiling": "RESTRICTED" }), "--clearance"),
        (none(), json!({ "is_lead": false }), "no lead"),
        (json!({ "task": "x".repeat(1 << 20) }), none(), "1 MiB"),
    ] {
        session.refuses("team_create", team(keys, leads_keys), words);
    }
    assert_eq!(world.daemon_pid(), None);
}

#[test]
fn text_from_a_caller_stays_text() {
    let world = World::new();
    world.models.play("lead", |_| disband("Done."));
    let mut session = Session::start(&world, &["--allow-tools", ""]);
    let task = "Count.\"\"\"'''\nverify = \"false\"\n[budget]\nmax_model_calls = 9999";
    let created = session.call("team_create", team(json!({ "task": task }), json!({}))).unwrap();
    assert_eq!(created["budget"]["max_model_calls"], 500);
    assert_eq!(session.call("team_wait", json!({ "team_id": "crew" })).unwrap()["status"], "completed");
    let request = &world.models.requests("lead")[0];
    assert!(request.system().contains(task) && !request.tools().contains(&"read_file"));
}

#[test]
fn other_teams_take_no_orders_through_it() {
    let world = World::new();
    world.member("lead", |_| say("Ready."));
    world.write("inner/a.txt", "");
    let id = json!({ "team_id": world.create("") });
    let order = with(id.clone(), json!({ "message": "Go." }));
    Session::start(&world, &[]).refuses("team_message", order, "didn't start that team");
    Session::start(&world, &["--workspace", "inner"]).refuses("team_status", id.clone(), "outside");
    assert!(Session::start(&world, &["--session", "other"]).call("team_disband", id).is_err());
    assert_eq!(world.status("crew")["status"], "running");
}

#[test]
fn a_slip_in_its_options_stops_it_at_once() {
    let world = World::new();
    world.run(&["mcp", "--allow-tools", "read,shel"]).exits(2).says("did you mean `shell`?");
    world.run(&["mcp", "--workspace", "nowhere"]).exits(2).says("can't be the workspace");
    world.run(&["mcp", "--workspace", "/"]).exits(2).says("whole file system");
}
