//! What a team keeps of its conversations, and what reads them: `logs --full`, `continue` and another model.

use crate::harness::*;

/// The lead has read a long file with a word in its middle, and finished.
fn ended(keys: &str) -> World {
    let world = World::new();
    let filler = "otter\n".repeat(500);
    world.write("raft.txt", format!("{filler}walrus\n{filler}"));
    world.member_with("lead", "tools = ['read']", script());
    world.spec(keys);
    world.run(&["run", "team.toml"]).exits(0);
    world
}

fn script() -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    steps([call("read_file", json!({ "path": "raft.txt" })), disband("First."), disband("Second.")])
}

fn logs_show_the_word(world: &World, flags: &[&str]) -> bool {
    world.run(&[&["logs", "crew"], flags].concat()).exits(0).stdout.contains("walrus")
}

#[test]
fn only_the_full_log_shows_a_whole_result() {
    let world = ended("");
    assert_eq!((logs_show_the_word(&world, &[]), logs_show_the_word(&world, &["--full"])), (false, true));
}

#[test]
fn the_full_log_needs_the_clearance() {
    let world = ended("classification.CONFIDENTIAL = ['raft.txt']");
    assert!(logs_show_the_word(&world, &["--full"]));
    assert!(!logs_show_the_word(&world, &["--full", "--clearance", "PUBLIC"]));
}

#[test]
fn a_continued_team_has_its_conversation_and_its_taint() {
    let world = ended("classification.INTERNAL = ['raft.txt']");
    world.kill_daemon();
    let team = world.run(&["continue", "crew", "Count again.", "--json"]).exits(0).json();
    assert_eq!((&team["result"], &team["members"][0]["current_taint"]), (&json!("Second."), &json!("INTERNAL")));
    let requests = world.models.requests("lead");
    assert!(requests[2].messages().starts_with(requests[1].messages()));
    assert!(requests[2].news().contains("Count again."));
}

#[test]
fn another_model_takes_over_the_conversation() {
    let world = ended("");
    world.models.play("spare", script());
    world.run(&["continue", "crew", "Count again.", "--model", "lead=test/spare"]).exits(0);
    assert!(world.models.requests("spare")[0].heard().contains("walrus"));
    assert_eq!(world.models.requests("lead").len(), 2);
}

#[test]
fn dropped_conversations_are_gone_and_cannot_be_continued() {
    let world = ended("keep_conversations = false");
    world.run(&["continue", "crew", "Count again."]).exits(1).says("keep_conversations");
    assert!(!logs_show_the_word(&world, &["--full"]));
}

#[test]
fn recall_finds_what_a_compaction_took_away_even_after_a_restart() {
    let (world, gate) = (World::new(), Gate::default());
    let held = gate.clone();
    world.write("raft.txt", "A walrus is among the otters.\n");
    world.member_with("lead", "tools = ['read']", move |request| {
        match (request.tools().is_empty(), request.tools().contains(&"recall"), request.step()) {
            (true, ..) => say("Nothing of note."),
            (_, false, 0) => call("read_file", json!({ "path": "raft.txt" })),
            (_, false, 1) => say(&"Thinking. ".repeat(2000)).and(call("list_directory", json!({ "path": "." }))),
            (_, false, _) => fail(400, "This model's maximum context length is 10000 tokens."),
            (_, true, 0) => call("recall", json!({ "query": "WALRUS" })).held_by(&held),
            (_, true, _) => disband(&request.news()),
        }
    });
    world.create("");
    gate.until_reached(1);
    let compacted = world.models.requests("lead").pop().unwrap();
    assert!(!compacted.heard().contains("walrus"), "{compacted:?}");
    world.kill_daemon();
    gate.open();
    assert!(world.run(&["wait", "crew"]).exits(0).stdout.contains("A walrus is among the otters."));
    let requests = world.models.requests("lead");
    assert_eq!(requests[requests.len() - 2].body, compacted.body, "the restart changed the request");
}

#[test]
fn an_earlier_answer_is_not_the_result_of_a_new_request() {
    let world = World::new();
    world.member("lead", steps([say("Eleven.").and(disband("")), disband("")]));
    world.spec("");
    assert_eq!(world.run(&["run", "team.toml"]).exits(0).stdout, "Eleven.\n");
    let second = world.run(&["continue", "crew", "And the seals?"]).says("no result");
    assert_eq!(second.stdout.trim(), "");
}

#[test]
fn a_model_without_a_price_is_refused_under_a_limit_on_cost() {
    let world = World::new();
    world.member("lead", steps([call("team_status", json!({})), disband("First.")]));
    world.models.play("spare", script());
    world.spec("budget.max_model_calls = 1\nmodels.'test/lead'.usd_per_million_tokens = { input = 1, output = 1 }");
    world.run(&["run", "team.toml"]).exits(5);
    let resume = ["resume", "crew", "--max-model-calls", "9", "--max-cost-usd", "2"];
    world.run(&[&resume[..], &["--model", "lead=test/spare"]].concat()).exits(1).says("price of test/spare");
    world.run(&resume).exits(0);
    world.run(&["wait", "crew"]).exits(0);
    world.run(&["continue", "crew", "Again.", "--model", "lead=test/spare"]).exits(1).says("price of test/spare");
}

#[test]
fn another_shell_does_not_move_a_conversation_to_its_address() {
    let (world, elsewhere) = (World::new(), World::new());
    world.models.play("lead", steps([disband("First."), disband("Second.")]));
    world.write("team.toml", "name = 'crew'\ntask = 'Count.'\nmodel = 'openrouter/lead'\n[[members]]\nrole = 'lead'\ndescription = 'Counts.'\nis_lead = true\n");
    let at = |server: &World, args: &[&str]| {
        world.command(args).env("OPENROUTER_API_KEY", "k").env("OPENROUTER_BASE_URL", server.models.url()).run()
    };
    at(&world, &["run", "team.toml"]).exits(0);
    std::fs::write(world.home.join("config.toml"), "models.'openai/other'.context_window = 9000").unwrap();
    assert_eq!(at(&elsewhere, &["continue", "crew", "Again."]).exits(0).stdout, "Second.\n");
    assert_eq!(elsewhere.models.calls(), 0);
}
