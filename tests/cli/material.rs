//! What a team is handed, at its level: `--input` and `instructions`.

use crate::harness::*;

const FINANCE: &str = "classification.CONFIDENTIAL = ['finance/']";

#[test]
fn an_input_keeps_the_level_of_its_file() {
    let world = World::new();
    world.write("finance/q3.txt", "4711 clams");
    world.write(".env", "KEY=1");
    let read = || call("read_file", json!({ "path": "input:books" }));
    world.member("lead", steps([ask("clerk", "Read it."), read(), disband("Done.")]));
    world.member_with("clerk", "classification_ceiling = 'INTERNAL'", steps([read()]));
    world.spec(FINANCE);
    world.run(&["run", "team.toml", "--input", "keys=.env"]).exits(2).says("RESTRICTED");
    let team = world.run(&["run", "team.toml", "--input", "books=finance/q3.txt", "--json"]).exits(0).json();
    assert_eq!([0, 1].map(|seat| team["members"][seat]["current_taint"].clone()), ["CONFIDENTIAL", "PUBLIC"]);
    assert!(world.models.requests("lead")[2].news().contains("4711 clams"));
    assert!(world.models.requests("clerk")[1].news().contains("above your ceiling"));
}

#[test]
fn instructions_reach_every_member_and_subagent_and_none_can_rewrite_the_spec() {
    let world = World::new();
    world.write("AGENTS.md", "Count twice.");
    world.write("docs/style.md", "Spell numbers out.");
    let rewrite = call("edit_file", json!({ "path": "team.toml", "old_text": "crew", "new_text": "gang" }));
    world.member_with("lead", "tools = ['write']", steps([ask("counter", "Count."), rewrite, disband("Done.")]));
    world.member_with("counter", "tools = ['subagent']", |request| match request.step() {
        0 if request.tools().contains(&"subagent") => call("subagent", json!({ "task": "Count." })),
        _ => say("Eleven."),
    });
    world.spec("instructions = ['docs/style.md']");
    world.run(&["run", "team.toml"]).exits(0);
    assert_eq!(world.models.requests("counter").len(), 3);
    for prompt in ["lead", "counter"].iter().flat_map(|role| world.models.requests(role)).map(|it| it.system()) {
        assert!(prompt.contains("Spell numbers out.") && !prompt.contains("Count twice."), "{prompt}");
    }
    assert!(world.events("crew", "refused")[0].contains("this team's definition"));
}

#[test]
fn labelled_instructions_join_no_prompt() {
    let world = World::new();
    world.write("AGENTS.md", "4711 clams");
    world.member("lead", steps([disband("Done.")]));
    world.spec("classification.INTERNAL = ['AGENTS.md']\ninstructions = ['AGENTS.md']");
    world.run(&["run", "team.toml"]).exits(2).says("INTERNAL");
    world.spec("classification.INTERNAL = ['AGENTS.md']");
    world.run(&["run", "team.toml"]).exits(0).says("AGENTS.md");
    assert!(!world.models.requests("lead")[0].body.to_string().contains("clams"));
}

#[test]
fn an_input_needs_a_member_that_can_read_it() {
    let world = World::new();
    world.write("notes.txt", "Eleven.");
    world.write("finance/q3.txt", "4711 clams");
    world.member_with("lead", "tools = ['web']", steps([disband("Done.")]));
    world.spec(FINANCE);
    world.run(&["run", "team.toml", "--input", "notes=notes.txt"]).exits(2).says("add \"read\"");
    world.member_with("clerk", "classification_ceiling = 'INTERNAL'", steps([say("Idle.")]));
    world.spec(FINANCE);
    world.run(&["run", "team.toml", "--input", "books=finance/q3.txt"]).exits(2).says("CONFIDENTIAL");
    assert_eq!(world.models.calls(), 0);
}

#[test]
fn an_input_that_the_task_names_and_nobody_gave_is_warned_of() {
    let world = World::new();
    world.write("notes.txt", "Eleven.");
    world.member("lead", steps([disband("Done.")]));
    world.spec("");
    let task = "The input: check `input:diff` against input:notes.";
    let run = world.run(&["run", "team.toml", "--task", task, "--input", "notes=notes.txt"]);
    assert_eq!(run.exits(0).says("--input diff=FILE").stderr.matches("warning").count(), 1);
}
