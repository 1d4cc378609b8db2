//! Budgets hold, whoever calls and whatever the server reports.

use crate::{harness::*, teams::*};

/// A lead and a counter that never finish.
fn endless(finish: fn(Reply) -> Reply) -> World {
    let world = World::new();
    world.member("lead", move |request| finish(ask("counter", &format!("Count again ({}).", request.step()))));
    world.member("counter", move |request| finish(say(&format!("{} otters.", request.step()))));
    world
}

#[test]
fn members_that_call_at_once_share_the_last_calls() {
    let (world, gate) = (World::new(), Gate::default());
    world.member("lead", steps([wait(), disband("Done.")]));
    for number in 0..8 {
        world.member_with(&format!("counter {number}"), "initial_task = 'Count.'", steps([say("11").held_by(&gate)]));
    }
    world.create("budget.max_model_calls = 5");
    world.run(&["wait", "crew"]).exits(5).says("max_model_calls").says("--max-model-calls 10");
    gate.open();
    until("the calls are stored", || world.status("crew")["usage"]["output_tokens"] == 500);
    assert_eq!(world.models.calls(), 5);

    world.run(&["resume", "crew"]).exits(1).says("--max-model-calls");
    world.run(&["resume", "crew", "--max-model-calls", "10"]).exits(0);
    assert_eq!(world.run(&["wait", "crew", "--json"]).exits(0).json()["usage"]["model_calls"], 10);
    assert_eq!(world.models.calls(), 10);
}

#[test]
fn a_token_budget_holds_when_no_usage_is_reported() {
    let world = endless(Reply::without_usage);
    world.spec("budget.max_tokens = 10_000");
    let team = world.run(&["run", "team.toml", "--json"]).exits(5).says("max_tokens").json();
    let requests = ["lead", "counter"].map(|model| world.models.requests(model)).concat();
    let bytes_sent: usize = requests.iter().map(|request| request.body.to_string().len()).sum();
    assert!((2 * 10_000..6 * 10_000).contains(&bytes_sent), "{bytes_sent} bytes were taken for 10,000 tokens");
    assert!(team["usage"]["input_tokens"].as_u64().unwrap() <= 10_000, "{team}");
}

#[test]
fn a_cost_budget_holds_and_can_be_raised() {
    let world = endless(|reply| reply);
    world.spec(&format!("budget.max_cost_usd = 0.02\n{PRICES}"));
    world.run(&["run", "team.toml", "--quiet"]).exits(5).snapshot("run_over_budget");
    assert_eq!(world.models.calls(), 4);
    world.run(&["resume", "crew", "--max-cost-usd", "0.037"]).exits(0);
    world.run(&["wait", "crew"]).exits(5);
    assert_eq!(world.models.calls(), 8);
}

#[test]
fn a_call_that_a_crash_cut_off_still_counts() {
    let (world, gate) = held();
    world.create("budget.max_model_calls = 3");
    for calls in 1..=2 {
        gate.until_reached(calls);
        world.kill_daemon();
        world.status("crew");
    }
    world.run(&["wait", "crew"]).exits(5).says("max_model_calls");
    assert_eq!(world.models.calls(), 3);
}

#[test]
fn the_command_that_goes_on_raises_only_the_budget_that_is_in_the_way() {
    let world = counting();
    world.spec("budget.max_tokens = 100");
    let paused = world.run(&["run", "team.toml"]).exits(5).says("--max-tokens 200 &&");
    assert!(!paused.stderr.contains("--max-model-calls") && !paused.stderr.contains("--max-cost-usd"));
}

#[test]
fn a_member_is_shown_to_wait_for_the_budget_only_while_it_does() {
    let (world, gate) = (World::new(), Gate::default());
    world.member("lead", steps([wait().held_by(&gate), disband("Done.")]));
    world.member_with("counter", "initial_task = 'Count.'", steps([say("11").held_by(&gate)]));
    let held_back = |team: serde_json::Value| team.to_string().matches("room in the budget").count();
    world.create("budget.max_tokens = 4500");
    gate.until_reached(1);
    assert_eq!(held_back(world.status("crew")), 1);
    world.run(&["disband", "crew"]).exits(0);

    world.create("");
    gate.until_reached(3);
    world.kill_daemon();
    assert_eq!(held_back(world.status("crew")), 0);
}
