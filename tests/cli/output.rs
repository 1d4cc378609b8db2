//! What reaches stdout and stderr, whatever a model says and wherever they lead.

use unicode_width::UnicodeWidthStr;

use crate::{harness::*, teams::*};

const UNRULY: &str = "\x1b[2J\x1b]0;title\x07\u{9b}31m\u{202e}\rone\n::error::two\n##[group]three";

fn assert_only_text(shown: &str) {
    assert!(!shown.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{shown:?}");
    assert!(!shown.contains("##[") && !shown.lines().any(|line| line.trim_start().starts_with("::")), "{shown}");
}

#[test]
fn a_models_text_stays_text() {
    let world = World::new();
    world.member("lead", steps([say(UNRULY).and(ask("counter", UNRULY)), disband(UNRULY)]));
    world.member("counter", steps([call(UNRULY, json!({ UNRULY: UNRULY })), fail(400, UNRULY)]));
    world.spec("");
    let run = world.run(&["run", "team.toml"]).exits(6);
    assert_eq!(run.stdout, format!("{UNRULY}\n"), "a pipe gets the result exactly");
    assert_only_text(&run.stderr);
    assert_eq!(world.status("crew")["result"], UNRULY);

    let commands: [&[&str]; 7] = [
        &["wait", "crew"],
        &["status", "crew"],
        &["status", "crew", "--json"],
        &["logs", "crew"],
        &["logs", "crew", "--json"],
        &["logs", "crew", "--format", "markdown"],
        &["status", UNRULY],
    ];
    for args in commands {
        assert_only_text(&world.command(args).env("CI", "true").run().to_string());
    }
}

#[test]
fn tables_fit_80_columns() {
    let world = World::new();
    world.member("lead", steps([disband(&"水獺".repeat(500))]));
    world.member("a very long role ".repeat(3).trim(), |_| say("Hm."));
    world.member("水獺を数える係の人", |_| say("Hm."));
    let team = world.create(&format!("name = '{}'", "unbroken".repeat(12)));
    world.run(&["wait", &team]).exits(0);
    for args in [&["status", &team][..], &["list"]] {
        let table = world.run(args).exits(0).stdout;
        assert!(table.lines().all(|line| line.width() <= 80), "{table}");
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    let world = counting();
    world.models.play("counter", |_| fail(404, "no such model"));
    world.spec("");
    let commands: [(&[&str], _); 5] =
        [(&["run", "team.toml"], 6), (&["logs", "crew"], 0), (&["list"], 0), (&["man"], 0), (&["--help"], 0)];
    for (args, code) in commands {
        let (_, closed) = std::io::pipe().unwrap();
        let outcome = world.command(args).stdout(closed).run().exits(code);
        assert!(!outcome.stderr.contains("pipe"), "{outcome}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_result_that_cannot_be_written_is_a_failure() {
    let world = counting();
    world.spec("");
    world.shell("triggerfish-team run team.toml > /dev/full").run().exits(1).says("No space left");
}

#[test]
fn clearance_withholds_what_is_above_it() {
    let world = World::new();
    world.write("finance/q3.txt", "Takings: 4711 clams");
    world.member("lead", |request| match request.step() {
        0 => call("read_file", json!({ "path": "finance/q3.txt" })),
        _ => say(&request.news())
            .and(call("team_disband", json!({ "result": request.news(), "reason": request.news() }))),
    });
    world.spec("classification.CONFIDENTIAL = ['finance/']");
    let commands: [&[&str]; 6] = [
        &["run", "team.toml"],
        &["wait", "crew", "--json"],
        &["status", "crew"],
        &["list", "--json"],
        &["logs", "crew"],
        &["logs", "crew", "--format", "markdown"],
    ];
    for args in commands {
        let shown = world.run(&[args, &["--clearance", "public"]].concat()).exits(0).to_string();
        assert!(shown.contains("withheld") && !shown.contains("clams"), "{shown}");
    }
    assert!(world.run(&["wait", "crew"]).stdout.contains("4711 clams"));
}
