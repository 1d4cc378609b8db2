//! Whole runs: what `run` prints, its exit codes, and its signals.

use crate::{harness::*, teams::*};

#[test]
fn progress_goes_to_stderr_and_the_result_alone_to_stdout() {
    let world = counting();
    world.spec(PRICES);
    world.run(&["team", "validate", "team.toml"]).exits(0);
    world.run(&["run", "team.toml"]).snapshot("run");
    world.run(&["team", "run", "team.toml", "--quiet"]).snapshot("run_quiet");
    assert!(world.models.requests("counter")[1].news().contains("Four in the water."));
}

#[test]
fn json_is_the_team_object() {
    let world = counting();
    world.spec(PRICES);
    let mut outcome = world.run(&["run", "team.toml", "--json"]);
    (outcome.stdout, outcome.stderr) = (format!("{:#}\n", outcome.json()), String::new());
    outcome.snapshot("run_json");
}

#[test]
fn the_spec_and_inputs_may_come_from_stdin() {
    let world = World::new();
    world.member("lead", |request| match request.step() {
        0 => call("read_file", json!({ "path": "input:diff" })),
        _ => disband(&request.heard()),
    });
    world.spec("");
    let outcome = world.command(&["run", "team.toml", "--input", "diff=-"]).stdin("+one otter").run().exits(0);
    assert!(outcome.stdout.contains("+one otter"), "{outcome}");

    world.write("change.diff", "+two otters");
    let command = world.command(&["run", "-", "--input", "diff=change.diff", "--task", "Review it."]);
    let outcome = command.stdin(world.read("team.toml")).run().exits(0);
    assert!(outcome.stdout.contains("+two otters"), "{outcome}");
    assert_eq!(world.events("crew", "created"), ["Review it."]);
}

#[test]
fn members_work_at_once() {
    let (world, gate) = (World::new(), Gate::default());
    world.member("lead", |request| match request.step() {
        0 => send("north", "Count.").and(ask("south", "Count.")),
        _ => disband(&numbered("otters: ", &request.news()).iter().sum::<usize>().to_string()),
    });
    world.member("north", steps([say("otters: 7").held_by(&gate)]));
    world.member("south", steps([say("otters: 4").held_by(&gate)]));
    world.spec("");
    let run = world.spawn(&["run", "team.toml"]);
    gate.until_reached(2);
    gate.open();
    assert_eq!(run.finish().exits(0).stdout, "11\n");
    assert_eq!(world.models.calls(), 4);
}

#[test]
fn a_lead_that_gives_up_exits_3() {
    let world = World::new();
    let arguments = json!({ "result": "No otters.", "outcome": "failure", "reason": "The river is dry." });
    world.member("lead", steps([call("team_disband", arguments)]));
    world.spec("");
    world.run(&["run", "team.toml"]).exits(3).snapshot("run_gave_up");
}

#[test]
fn a_success_without_a_result_is_warned_of() {
    let world = World::new();
    world.member("lead", steps([call("team_disband", json!({ "reason": "There are eleven." }))]));
    world.spec("");
    let run = world.run(&["run", "team.toml"]).exits(0).says("gave no result").says("There are eleven.");
    assert_eq!(run.stdout, "");
}

#[test]
fn a_stalled_run_exits_3_after_one_reminder() {
    let world = World::new();
    world.member("lead", |_| say("Hm."));
    world.spec("");
    assert_eq!(world.run(&["run", "team.toml"]).exits(3).says("stalled").stdout, "Hm.\n");
    assert_eq!(world.models.calls(), 2);
}

#[test]
fn a_team_past_its_lifetime_exits_4() {
    let (world, _gate) = held();
    world.models.play("lead", steps([ask("counter", "Count them.")]));
    world.spec("max_lifetime_seconds = 0.2\ngrace_seconds = 0.2");
    world.run(&["run", "team.toml"]).exits(4).says("max_lifetime_seconds");
}

#[test]
fn a_failed_lead_exits_5_and_says_how_to_go_on() {
    let world = World::new();
    world.member("lead", |_| fail(401, "Incorrect API key provided"));
    world.spec("");
    world.run(&["run", "team.toml"]).exits(5).snapshot("run_lead_failed");
    world.models.play("lead", |_| disband("Mended."));
    world.run(&["resume", "crew"]).exits(0);
    assert_eq!(world.run(&["wait", "crew"]).exits(0).stdout, "Mended.\n");
}

#[test]
fn a_failed_member_exits_6_with_the_result() {
    let world = counting();
    world.models.play("counter", |_| fail(404, "no such model"));
    world.spec("");
    world.run(&["run", "team.toml"]).exits(6).snapshot("run_partial");
    assert_eq!(world.run(&["wait", "crew", "--allow-partial"]).exits(0).stdout, "Eleven otters.\n");
}

#[test]
fn a_timeout_exits_124_and_pauses_the_team() {
    let (world, gate) = held();
    world.spec("");
    world.run(&["run", "team.toml", "--timeout", "0.2"]).exits(124).says("resume");
    let team = world.status("crew");
    assert_eq!([&team["status"], &team["reason_code"]], ["paused", "interrupted"]);
    gate.open();
}

#[test]
fn a_signal_disbands_the_team() {
    let (world, gate) = held();
    world.spec("");
    for (before, signal) in [Signal::INT, Signal::TERM].into_iter().enumerate() {
        let run = world.spawn(&["run", "team.toml", "--json"]);
        gate.until_reached(before + 1);
        run.signal(signal);
        assert_eq!(run.finish().exits(3).json()["reason_code"], "interrupted");
    }
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let (world, gate) = held();
    world.spec("");
    let run = world.program("nohup", &[BINARY, "run", "team.toml"]).spawn();
    gate.until_reached(1);
    run.signal(Signal::HUP);
    assert_eq!(world.status("crew")["status"], "running");
    gate.open();
    run.finish().exits(0);
}

#[test]
fn a_killed_run_pauses_its_team() {
    let (world, gate) = held();
    world.spec("");
    let run = world.spawn(&["run", "team.toml"]);
    until("run follows its team", || run.stderr().contains("Count them."));
    run.signal(Signal::KILL);
    world.until_status("crew", "paused");
    assert_eq!(world.status("crew")["reason_code"], "run_lost");
    gate.open();
    world.run(&["resume", "crew"]).exits(0);
    world.run(&["wait", "crew"]).exits(0);
    assert_eq!(world.models.calls(), 3);
}

#[test]
fn a_retried_job_with_a_key_pays_for_nothing_twice() {
    const JOB: [&str; 4] = ["run", "team.toml", "--key", "job-7"];
    for signal in [Signal::TERM, Signal::KILL] {
        let (world, gate) = held();
        world.spec("");
        let run = world.spawn(&JOB);
        until("run follows its team", || run.stderr().contains("Count them."));
        gate.until_reached(1);
        run.signal(signal);
        assert_eq!(run.finish().code, (signal == Signal::TERM).then_some(5));
        world.until_status("crew", "paused");
        gate.open();
        for _ in 0..2 {
            assert_eq!(world.run(&JOB).exits(0).says("Took up").stdout, "Eleven otters.\n");
        }
        assert_eq!(world.models.calls(), 3);
    }
}

#[test]
fn a_key_takes_up_a_team_whose_run_timed_out() {
    let (world, gate) = held();
    world.spec("");
    world.run(&["run", "team.toml", "--key", "job-7", "--timeout", "0.2"]).exits(124);
    gate.open();
    assert_eq!(world.run(&["run", "team.toml", "--key", "job-7"]).exits(0).stdout, "Eleven otters.\n");
}

#[test]
fn a_key_gives_one_team_however_many_ask_at_once() {
    let (world, _gate) = held();
    world.spec("");
    let creates = [(); 6].map(|()| world.spawn(&["create", "team.toml", "--key", "job-7"]));
    let ids = creates.map(|create| create.finish().exits(0).stdout);
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    assert_eq!(world.run(&["list", "--json"]).json().as_array().unwrap().len(), 1);
}

#[test]
fn a_key_is_refused_for_a_changed_spec_or_input() {
    let (world, _gate) = held();
    world.spec("");
    let create = |input: &str, more: &[&str]| {
        world
            .command(&[&["create", "team.toml", "--key", "job-7", "--input", "diff=-"], more].concat())
            .stdin(input)
            .run()
    };
    create("one", &[]).exits(0);
    create("one", &[]).exits(0);
    create("two", &[]).exits(2).says("use another key");
    create("one", &["--task", "Count the beavers."]).exits(2).says("use another key");
}
