//! Looking at teams and steering them.

use crate::{harness::*, teams::*};

#[test]
fn create_prints_the_id_alone_and_status_shows_who_waits() {
    let (world, gate) = held();
    world.spec(PRICES);
    world.run(&["team", "create", "team.toml"]).snapshot("create");
    gate.until_reached(1);
    until("the lead waits", || world.status("crew")["members"][0]["status"] == "idle");
    world.run(&["status", "crew"]).snapshot("status_running");
    world.run(&["list"]).snapshot("list");
    assert_eq!(world.run(&["status", "--json"]).json(), json!([world.status("crew")]));
    assert_eq!(world.run(&["status", "crew", "-q"]).stdout, "running\n");
    gate.open();
    world.run(&["wait", "crew"]).snapshot("wait");
    world.run(&["status", "crew"]).snapshot("status_completed");
}

#[test]
fn every_team_command_takes_the_prefix() {
    let world = listening();
    let team = create_interactive(&world, "");
    let commands: [&[&str]; 9] = [
        &["status", &team],
        &["list"],
        &["message", &team, "Hello.", "--wait"],
        &["wait", &team, "--until", "idle"],
        &["pause", &team],
        &["resume", &team],
        &["disband", &team],
        &["logs", &team],
        &["prune"],
    ];
    for command in commands {
        let outcome = world.run(&[&["team"], command, &["--json"]].concat()).exits(0);
        assert!(outcome.stdout.contains(&team) || outcome.json_lines()[0]["seq"] == 1, "{command:?}\n{outcome}");
    }
}

#[test]
fn a_team_is_named_by_id_prefix_or_name() {
    let world = listening();
    let [first, second] = [(); 2].map(|()| create_interactive(&world, ""));
    assert_eq!(world.status(&first[..8])["team_id"], first);
    world.run(&["status", "crew"]).exits(1).says(&first[..8]).says(&second[..8]);
    world.run(&["disband", &second]).exits(0);
    assert_eq!(world.status("crew")["team_id"], first, "the live one");
    world.run(&["disband", &first]).exits(0);
    assert_eq!(world.status("crew")["team_id"], second, "the newest");
    world.run(&["status", "nobody"]).snapshot("status_unknown");
}

#[test]
fn bad_usage_exits_2_and_starts_no_daemon() {
    let world = World::new();
    let mistakes: [&[&str]; 6] = [
        &[],
        &["stauts"],
        &["disband", " "],
        &["wait", "crew", "--timeout", "soon"],
        &["resume", "crew", "--max-cost-usd", "nan"],
        &["run", "missing.toml"],
    ];
    for args in mistakes {
        assert_eq!(world.run(args).exits(2).stdout, "");
    }
    assert_eq!(world.run(&["daemon", "status", "--json"]).exits(0).json(), json!({ "running": false }));
}

#[test]
fn message_waits_for_the_answer() {
    let world = listening();
    create_interactive(&world, "");
    assert_eq!(world.run(&["message", "crew", "note-1", "--wait"]).exits(0).stdout, "I have [1]\n");
    let piped =
        world.command(&["message", "crew", "-", "--role", "LEAD", "--wait", "--json"]).stdin("\u{feff}note-2\r\n");
    assert_eq!(piped.run().exits(0).json()["answer"], "I have [1, 2]");
}

#[test]
fn a_bad_message_is_refused_with_its_cause() {
    let world = listening();
    create_interactive(&world, "");
    let piped = |bytes: &[u8]| world.command(&["message", "crew", "-"]).stdin(bytes).run();
    piped(&vec![b'a'; (1 << 20) + 1]).exits(2).says("1 MiB");
    piped(b"caf\xe9").exits(2).says("UTF-8");
    piped(b" \n").exits(1).says("empty");
    world.run(&["message", "crew", "Hello.", "--role", "cook"]).exits(1).says("cook").says("lead");
    assert_eq!(world.events("crew", "message"), [""; 0]);
}

#[test]
fn message_fails_when_no_answer_can_come() {
    let (world, gate) = held();
    world.create("");
    gate.until_reached(1);
    world.run(&["message", "crew", "Well?", "--role", "counter", "--wait", "--timeout", "0.1"]).exits(124);
    let waiting = world.spawn(&["message", "crew", "And now?", "--role", "counter", "--wait"]);
    until("the message is in", || world.events("crew", "message").contains(&"And now?".into()));
    world.run(&["disband", "crew"]).exits(0);
    assert_eq!(waiting.finish().exits(1).stdout, "");
}

#[test]
fn only_the_creator_disbands_and_only_once() {
    let (world, gate) = held();
    world.create("");
    gate.until_reached(1);
    world.run(&["disband", "crew", "--session", "another-job"]).exits(1).says("tester");
    world.run(&["disband", "crew", "--reason", "Plans changed."]).snapshot("disband");
    world.run(&["disband", "crew"]).exits(1).says("ended");
    world.run(&["message", "crew", "Hello?"]).exits(1).says("ended");
    world.run(&["wait", "crew"]).exits(3).says("Plans changed.");
}

#[test]
fn a_pause_stores_the_call_in_flight_and_starts_no_other() {
    let (world, gate) = held();
    world.create("");
    gate.until_reached(1);
    world.run(&["pause", "crew"]).snapshot("pause");
    gate.open();
    until("the call is stored", || world.status("crew")["members"][1]["usage"]["output_tokens"] == 100);
    world.run(&["wait", "crew"]).exits(5);
    world.run(&["message", "crew", "Hello?"]).exits(1).says("resume");
    world.kill_daemon();
    assert_eq!((world.status("crew")["reason_code"].as_str(), world.models.calls()), (Some("by_creator"), 2));

    world.run(&["resume", "crew", "--message", "Finish up."]).exits(0);
    world.run(&["wait", "crew"]).exits(0);
    assert_eq!(world.models.requests("counter").len(), 1);
    assert!(world.models.requests("lead").last().unwrap().heard().contains("Finish up."));
}

#[test]
fn wait_prints_each_team_in_order_and_exits_with_the_worst() {
    let (world, _gate) = held();
    let [paused, disbanded, running] = [(); 3].map(|()| world.create(""));
    world.run(&["pause", &paused]).exits(0);
    world.run(&["disband", &disbanded]).exits(0);
    let teams = world.run(&["wait", &paused, &disbanded, "--json"]).exits(5).json_lines();
    assert_eq!([&teams[0]["status"], &teams[1]["status"]], ["paused", "disbanded"]);
    world.run(&["wait", &running, &disbanded, "--timeout", "0.1"]).exits(124);
    world.run(&["wait", &running, "nobody"]).exits(1).says("nobody");
    assert_eq!(world.status(&running)["status"], "running");
}

#[test]
fn list_has_the_20_newest_ended_teams_and_prune_spares_the_live() {
    let world = listening();
    let live = create_interactive(&world, "");
    world.models.play("lead", |_| disband("Done."));
    world.spec("");
    (0..21).for_each(|_| drop(world.run(&["run", "team.toml"]).exits(0)));
    let count = |args: &[&str]| world.run(&[args, &["--json"]].concat()).exits(0).json().as_array().unwrap().len();
    assert_eq!([count(&["list"]), count(&["list", "--all"])], [21, 22]);
    assert_eq!([count(&["prune", "--older-than", "1h"]), count(&["prune"])], [0, 21]);
    assert_eq!(world.run(&["list", "--all", "--json"]).json(), json!([world.status(&live)]));
}

#[test]
fn daemon_stop_pauses_running_teams() {
    let (world, gate) = held();
    world.spec("");
    let run = world.spawn(&["run", "team.toml"]);
    until("run follows its team", || run.stderr().contains("Count them."));
    gate.until_reached(1);
    assert!(world.run(&["daemon", "status"]).exits(0).stdout.contains("1 live team"));
    let stop = world.spawn(&["daemon", "stop"]);
    run.finish().exits(5).says("daemon");
    gate.open();
    stop.finish().exits(0);
    assert_eq!(world.daemon_pid(), None);
    assert_eq!(world.status("crew")["reason_code"], "daemon_stopped");
    world.run(&["resume", "crew"]).exits(0);
    assert_eq!(world.run(&["wait", "crew"]).exits(0).stdout, "Eleven otters.\n");
}

#[test]
fn completions_offer_live_teams_and_start_no_daemon() {
    let world = listening();
    let complete = || {
        let callback = world.command(&["--", "triggerfish-team", "status", "cr"]);
        callback.env("TRIGGERFISH_TEAM_COMPLETE", "fish").run().exits(0).stdout
    };
    assert_eq!((complete().as_str(), world.daemon_pid()), ("", None));
    create_interactive(&world, "");
    world.run(&["disband", &create_interactive(&world, "name = 'crab'")]).exits(0);
    assert_eq!(complete(), "crew\n");
}

#[test]
fn a_team_that_waits_for_its_creator_says_so() {
    let world = listening();
    world.spec("interactive = true");
    world.run(&["create", "team.toml"]).exits(0).says("Talk to it with");
    let wait = world.spawn(&["wait", "crew"]);
    until("`wait` says why it waits", || wait.stderr().contains("Nobody in crew is working"));
    world.run(&["disband", "crew"]).exits(0);
    wait.finish().exits(3);
}

#[test]
fn stopping_the_daemon_says_what_it_waits_for() {
    let (world, gate) = held();
    world.create("");
    gate.until_reached(1);
    let stop = world.spawn(&["daemon", "stop"]);
    until("`daemon stop` says why it waits", || stop.stderr().contains("calls in flight"));
    gate.open();
    stop.finish().exits(0).says("has stopped");
}

#[test]
fn prune_leaves_nothing_of_a_team_in_the_state_folder() {
    let world = World::new();
    world.write("notes.txt", "The otters are at Kelp Point.\n".repeat(1000));
    world.member("lead", steps([call("read_file", json!({ "path": "notes.txt" })), disband("Kelp Point.")]));
    world.spec("");
    world.run(&["run", "team.toml"]).exits(0);
    let search = || world.shell(r#"grep -rl "Kelp Point" "$TRIGGERFISH_TEAM_HOME""#).run().stdout;
    assert_ne!(search(), "");
    world.run(&["prune"]).exits(0);
    assert_eq!(search(), "");
}
