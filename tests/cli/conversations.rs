//! Full contexts, and sub-agents.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::{harness::*, teams::*};

const PAGES: usize = 12;
/// The most that the counter's model takes, in bytes.
const WINDOW: usize = 40_000;

fn read(path: &str) -> Reply {
    call("read_file", json!({ "path": path }))
}

fn subagent(task: &str) -> Reply {
    call("subagent", json!({ "task": task }))
}

/// A counter that reads more than its context holds, and then answers.
fn overflowing() -> World {
    let world = World::new();
    (0..PAGES).for_each(|page| {
        world.write(&format!("pages/{page}.txt"), format!("An otter swims by on page {page}.\n").repeat(200))
    });
    world.member("lead", |request| match request.step() {
        0 => ask("counter", "Read every page."),
        _ => disband(&request.news()),
    });
    let pages = AtomicUsize::new(0);
    world.member("counter", move |request| {
        if request.body.to_string().len() > WINDOW {
            return fail(400, "This model's maximum context length is 10000 tokens.");
        }
        if request.tools().is_empty() {
            return say("So far, only otters.");
        }
        match pages.fetch_add(1, Ordering::SeqCst) {
            page @ ..PAGES => read(&format!("pages/{page}.txt")),
            _ => say("All read."),
        }
    });
    world
}

#[test]
fn a_full_context_is_compacted_and_keeps_the_task_the_roster_and_what_is_owed() {
    let world = overflowing();
    world.spec("");
    let team = world.run(&["run", "team.toml", "--json"]).exits(0).says("compacted").json();
    assert!(team["result"].as_str().unwrap().contains("All read."), "{team}");
    assert_eq!(team["usage"]["model_calls"], world.models.calls());
    let last = world.models.requests("counter").pop().unwrap();
    let known = last.system() + &last.heard();
    assert!(!known.contains("on page 0."));
    for kept in ["Count the otters.", "Does the lead job.", "Read every page.", "So far, only otters."] {
        assert!(known.contains(kept), "{kept:?} is not in {known}");
    }
}

#[test]
fn compaction_keeps_the_taint() {
    let world = overflowing();
    world.spec("classification.INTERNAL = ['pages/0.txt']");
    let team = world.run(&["run", "team.toml", "--json"]).exits(0).says("compacted").json();
    assert_eq!(team["members"][1]["current_taint"], "INTERNAL");
    assert!(!team["result"].as_str().unwrap().contains("All read."), "{team}");
}

#[test]
fn a_message_too_long_for_the_context_is_cut_saying_so() {
    let world = listening();
    create_interactive(&world, "models.'test/lead'.context_window = 8000");
    let message = format!("note-1 {}", "otter ".repeat(50_000));
    assert_eq!(world.command(&["message", "crew", "-", "--wait"]).stdin(message).run().exits(0).stdout, "I have [1]\n");
    let heard = world.models.requests("lead").pop().unwrap().heard();
    assert!(heard.len() < 4 * 8000 && heard.contains("[Cut to fit. For the other"), "{}", heard.len());
}

/// A lead that hands one task to a sub-agent, which plays this script, and finishes with what it is told.
fn delegating(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> World {
    let world = World::new();
    world.member_with("lead", "tools = ['read', 'write', 'subagent']", move |request| {
        match (request.tools().contains(&"team_disband"), request.step()) {
            (true, 0) => say("A thought of my own.").and(subagent("Look in the river.")),
            (true, _) => disband(&request.news()),
            (false, _) => script(request),
        }
    });
    world
}

#[test]
fn a_subagent_starts_fresh_and_read_only_and_its_result_taints_its_parent() {
    let world = delegating(steps([say("Wading in.").and(read("river.txt")), say("Eleven in the river.")]));
    world.write("river.txt", "11");
    world.spec("classification.INTERNAL = ['river.txt']");
    let team = world.run(&["run", "team.toml", "--json"]).exits(0).json();
    assert!(team["result"].as_str().unwrap().contains("Eleven in the river."), "{team}");
    assert_eq!((team["aggregate_taint"].as_str(), team["usage"]["model_calls"].as_u64()), (Some("INTERNAL"), Some(4)));
    assert_eq!(team["members"][0]["last_output"], "A thought of my own.");
    let first = &world.models.requests("lead")[1];
    assert_eq!((first.step(), first.tools()), (0, vec!["read_file", "list_directory", "search_files", "team_diff"]));
    assert!(first.heard().contains("Look in the river."));
}

#[test]
fn a_subagent_spends_its_teams_budget_and_goes_on_when_that_is_raised() {
    let world = delegating(steps([read("a"), read("b"), read("c"), say("Nothing there.")]));
    world.spec("budget.max_model_calls = 3");
    world.run(&["run", "team.toml"]).exits(5).says("max_model_calls");
    assert_eq!(world.models.calls(), 3);
    world.kill_daemon();
    world.run(&["resume", "crew", "--max-model-calls", "6"]).exits(0);
    assert!(world.run(&["wait", "crew"]).exits(0).stdout.contains("Nothing there."));
}

#[test]
fn a_failed_subagent_is_an_error_that_its_parent_reads() {
    let world = delegating(|_| fail(400, "the river is closed"));
    world.spec("");
    assert!(world.run(&["run", "team.toml"]).exits(0).stdout.contains("the river is closed"));
}
