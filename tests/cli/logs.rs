//! `logs`, in each of its formats.

use crate::{harness::*, teams::*};

#[test]
fn logs_read_as_a_conversation_or_a_report() {
    let world = counting();
    world.spec(PRICES);
    world.run(&["run", "team.toml"]).exits(0);
    world.run(&["logs", "crew"]).snapshot("logs");
    world.run(&["logs", "crew", "--format", "markdown"]).snapshot("logs_markdown");

    let events = world.run(&["logs", "crew", "--json"]).json_lines();
    let all = world.run(&["logs", "crew", "--json", "--full"]).json_lines();
    assert!(all.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
    assert!(events.is_sorted_by_key(|event| event["seq"].as_u64()) && events.iter().all(|event| all.contains(event)));
    let counters = events.into_iter().filter(|event| event["role"] == "counter" || event["to"] == "counter");
    assert_eq!(world.run(&["logs", "crew", "--json", "--role", "Counter"]).json_lines(), counters.collect::<Vec<_>>());
    world.run(&["logs", "crew", "--role", "cook"]).exits(1).says("counter");
}

#[test]
fn follow_prints_each_event_as_it_comes_and_once_across_a_restart() {
    let (world, gate) = held();
    world.create("");
    let follow = world.spawn(&["logs", "crew", "--follow"]);
    until("the request shows", || follow.stdout().contains("Count them."));
    world.kill_daemon();
    gate.open();
    assert_eq!(follow.finish().exits(0).stdout, world.run(&["logs", "crew"]).stdout);
}

#[test]
fn follow_ends_when_its_reader_does() {
    let world = listening();
    create_interactive(&world, "");
    let first = world.shell("triggerfish-team logs crew --follow --json | head -n 1").run().exits(0);
    assert_eq!(first.json()["kind"], "created");
}
