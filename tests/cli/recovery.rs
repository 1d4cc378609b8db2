//! `kill -9`, and the keys that don't outlive it.

use std::fs;

use crate::{harness::*, teams::*};

const KEY: &str = "sk-otter-5f1d9c77b2";
const NEEDS_KEY: &str = "providers.test.api_key_env = 'LAB_KEY'";

#[test]
fn messages_spend_and_recorded_calls_survive() {
    let (world, gate) = held();
    world.models.play("lead", |request| {
        if request.news().contains("I count") { disband("Eleven.") } else { ask("counter", "Count them.") }
    });
    world.create(PRICES);
    gate.until_reached(1);
    until("the lead waits", || world.status("crew")["members"][0]["status"] == "idle");
    world.run(&["message", "crew", "--role", "counter", "Beavers too."]).exits(0);
    let before = world.status("crew");
    world.kill_daemon();
    world.models.forget_requests();
    assert_eq!(world.status("crew")["members"][0], before["members"][0]);
    gate.open();

    let team = world.run(&["wait", "crew", "--json"]).exits(0).json();
    let heard = world.models.requests("counter").last().unwrap().heard();
    assert_eq!(["Count them.", "Beavers too."].map(|message| heard.matches(message).count()), [1, 1], "{heard}");
    assert_eq!(world.models.requests("lead").iter().map(Request::step).collect::<Vec<_>>(), [1]);
    assert_eq!(team["usage"]["model_calls"], world.models.calls());
}

#[test]
fn run_restarts_the_daemon_and_shows_nothing_twice() {
    let (world, gate) = held();
    world.spec("");
    let run = world.spawn(&["run", "team.toml"]);
    for calls in 1..=3 {
        gate.until_reached(calls);
        world.kill_daemon();
    }
    gate.open();
    let outcome = run.finish().exits(0);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.matches("Count them.").count()), ("Eleven otters.\n", 1));
}

// macOS would not run the changed copy, whose signature no longer fits.
#[cfg(target_os = "linux")]
#[test]
fn another_build_replaces_the_daemon_and_no_team_is_lost() {
    let (world, gate) = held();
    let build = triggerfish_team::protocol::BUILD;
    let other = format!("{}x", &build[..build.len() - 1]);
    world.shell(&format!("LC_ALL=C sed 's/{build}/{other}/g' '{BINARY}' > other && chmod +x other")).run().exits(0);
    world.spec("");
    let run = world.spawn(&["run", "team.toml"]);
    until("run follows its team", || run.stderr().contains("Count them."));
    gate.until_reached(1);
    let pid = world.daemon_pid();

    let list = world.shell("./other list").spawn();
    let log = || fs::read_to_string(world.home.join("daemon.log")).unwrap();
    until("the daemon gives way", || log().contains("another build"));
    gate.open();
    assert!(list.finish().exits(0).stdout.contains("crew"));
    assert_eq!(run.finish().exits(0).stdout, "Eleven otters.\n");
    assert_ne!(world.daemon_pid(), pid);
    assert_eq!(world.models.calls(), 3);
}

#[test]
fn taint_survives() {
    let (world, gate) = held();
    world.write("finance/q3.txt", "4711 clams");
    let read = call("read_file", json!({ "path": "finance/q3.txt" }));
    world.models.play("counter", steps([read, say("4711 clams").held_by(&gate)]));
    world.create("classification.CONFIDENTIAL = ['finance/']");
    gate.until_reached(1);
    world.kill_daemon();
    gate.open();
    assert_eq!(world.run(&["wait", "crew", "--json"]).exits(0).json()["members"][1]["current_taint"], "CONFIDENTIAL");
    assert!(!world.models.requests("lead").last().unwrap().heard().contains("clams"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_command_that_was_cut_off_dies_with_the_daemon_and_is_not_run_again() {
    let world = World::new();
    world.member_with("lead", "tools = ['shell']", |request| match request.step() {
        0 => call("run_command", json!({ "command": "flock held sh -c 'echo once >> runs; sleep 600'" })),
        _ => disband(&request.news()),
    });
    world.write("runs", "");
    world.create("");
    until("the command runs", || !world.read("runs").is_empty());
    world.kill_daemon();
    until("the command has gone", || fs::File::open(world.work.join("held")).unwrap().try_lock().is_ok());
    assert!(world.run(&["wait", "crew"]).exits(0).stdout.contains("interrupted"));
    assert_eq!(world.read("runs"), "once\n");
}

#[test]
fn a_team_without_its_key_pauses_until_its_creator_brings_one() {
    let (world, gate) = held();
    world.spec(NEEDS_KEY);
    world.command(&["create", "team.toml"]).env("LAB_KEY", KEY).run().exits(0);
    gate.until_reached(1);
    world.kill_daemon();
    world.until_status("crew", "paused");
    world.run(&["wait", "crew"]).exits(5).says("LAB_KEY");
    world.command(&["list", "--session", "another-job"]).env("LAB_KEY", "sk-another").run().exits(0);
    assert_eq!(world.status("crew")["reason_code"], "missing_key");

    gate.open();
    world.command(&["list"]).env("LAB_KEY", KEY).run().exits(0);
    world.run(&["wait", "crew"]).exits(0);
    assert!(world.models.requests("counter").iter().all(|it| it.headers["authorization"] == format!("Bearer {KEY}")));
}

#[test]
fn a_waiting_run_brings_its_key_back() {
    let (world, gate) = held();
    world.spec(NEEDS_KEY);
    let run = world.command(&["run", "team.toml"]).env("LAB_KEY", KEY).spawn();
    gate.until_reached(1);
    world.kill_daemon();
    gate.open();
    assert_eq!(run.finish().exits(0).stdout, "Eleven otters.\n");
}

#[test]
fn a_key_comes_from_the_command_and_not_from_the_daemon() {
    let world = counting();
    world.spec(NEEDS_KEY);
    world.command(&["list"]).env("LAB_KEY", "sk-of-the-first-command").run().exits(0);
    world.run(&["run", "team.toml"]).exits(2).says("LAB_KEY");
    world.command(&["run", "team.toml"]).env("LAB_KEY", KEY).run().exits(0);
    assert_eq!(world.models.requests("lead")[0].headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn keys_are_never_stored_or_shown_and_the_log_holds_no_conversation() {
    let world = counting();
    world.models.play("counter", |_| fail(401, &format!("Incorrect API key provided: {KEY}")));
    world.spec(NEEDS_KEY);
    let run = world.command(&["run", "team.toml", "--json"]).env("LAB_KEY", KEY).run().exits(6);
    assert!(!run.says("Incorrect API key").to_string().contains(KEY));
    world.kill_daemon();

    let stored =
        |text: &str| world.program("grep", &["-rlF", "-D", "skip", text, world.home.to_str().unwrap()]).run().stdout;
    assert_eq!(stored(KEY), "");
    assert!(stored("otters.txt").contains("state.db"));
    assert!(!fs::read_to_string(world.home.join("daemon.log")).unwrap().contains("otters"));
}
