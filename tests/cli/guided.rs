//! Guided mode: members whose models are sent no tools work under the same rules as any other.

use serde_json::Value;

use crate::harness::*;

/// Writes the spec with every one of `roles` in guided mode.
fn guide(world: &World, roles: &[&str], keys: &str) {
    let models: String = roles.iter().map(|role| format!("models.'test/{role}'.guided = true\n")).collect();
    world.spec(&format!("{keys}\n{models}"));
}

fn format_of(request: &Request) -> &Value {
    &request.body["response_format"]["json_schema"]["schema"]
}

fn choose(choice: Value) -> Reply {
    say(&choice.to_string())
}

/// Says back all that it was told, so that a result shows what reached whom.
fn parrot(request: &Request) -> Reply {
    say(&request.heard())
}

#[test]
fn a_researcher_sees_the_best_passages_and_the_lead_writes_the_result_in_one_request_each() {
    let world = World::new();
    let filler = "The mill wheel turns all day.\n\n".repeat(400);
    world.write("river.txt", format!("A survey of the river.\n\n{filler}We saw 11 otters.\n\n{filler}"));
    world.write("hill.txt", "A survey of the hill.");
    world.member("lead", |request| say(if request.heard().contains("From finder:\n11") { " Eleven. " } else { "?" }));
    world.member("finder", |request| say(if request.heard().contains("We saw 11 otters.") { "11" } else { "?" }));
    guide(&world, &["lead", "finder"], "models.'test/finder'.context_window = 4096");
    assert_eq!(world.run(&["run", "team.toml"]).exits(0).stdout, "Eleven.\n");

    let (finder, lead) = (world.models.requests("finder"), world.models.requests("lead"));
    assert_eq!((finder.len(), lead.len()), (1, 1));
    for request in finder.iter().chain(&lead) {
        assert!(request.tools().is_empty() && request.messages().len() == 2 && request.body["temperature"] == 0);
        assert!(request.heard().len() < 2500 && request.heard().trim_end().ends_with("Count the otters."));
        assert!(!request.heard().contains("hill"));
    }
}

#[test]
fn a_question_about_files_is_answered_from_a_quoted_line() {
    let world = World::new();
    world.write("river.txt", "We saw 11 otters.");
    world.write("hill.txt", "How many hares, who knows?");
    world.member("lead", parrot);
    guide(&world, &["lead"], "");
    let result = world.run(&["run", "team.toml", "--task", "How many otters?"]).exits(0).stdout.clone();
    assert!(result.starts_with("File river.txt:\nWe saw 11 otters.\n\nQuestion: How many otters?\nQuote"), "{result}");
}

#[test]
fn of_many_files_those_that_the_model_picks_are_read_and_those_whose_names_fit() {
    let world = World::new();
    (10..70).for_each(|number| world.write(&format!("{number}.txt"), "A survey."));
    world.write("68.txt", format!("{}\nWe saw 11 otters.", "A survey. ".repeat(20)));
    world.write("otters.txt", "And one more.");
    world.member("lead", |request| match format_of(request) {
        Value::Null => parrot(request),
        _ => choose(json!({ "best": "68.txt", "second_best": "10.txt" })),
    });
    guide(&world, &["lead"], "");
    let result = world.run(&["run", "team.toml"]).exits(0).stdout.clone();
    assert!(result.contains("We saw 11 otters.") && result.contains("And one more."), "{result}");
    let choosing = &world.models.requests("lead")[0];
    assert_eq!(format_of(choosing)["properties"]["best"]["enum"].as_array().unwrap().len(), 61);
    assert!(choosing.heard().contains("- 10.txt: A survey.\n"));
}

#[test]
fn the_chosen_teammates_work_in_order_and_a_failed_one_is_passed_over() {
    let world = World::new();
    world.member("lead", |request| match format_of(request) {
        Value::Null => parrot(request),
        _ => choose(json!({ "teammates": ["first", "broken", "first", "last"] })),
    });
    world.member("last", |request| say(if request.heard().contains("From first:\n11") { "checked" } else { "?" }));
    world.member("first", |_| say("11"));
    world.member("broken", |_| fail(400, "No."));
    world.member("spare", |_| say("?"));
    guide(&world, &["lead"], "");
    let result = world.run(&["run", "team.toml"]).exits(6).stdout.clone();
    assert!(result.starts_with("From first:\n11\n\nFrom last:\nchecked\n"), "{result}");
    assert_eq!(["first", "spare"].map(|role| world.models.requests(role).len()), [1, 0]);
}

#[test]
fn a_member_that_can_write_acts_one_step_at_a_time() {
    let world = World::new();
    world.member_with("lead", "tools = ['write']", |request| {
        choose(match request.heard().contains("You ran write_file") {
            false => json!({ "action": { "name": "write_file", "arguments": { "path": "n.txt", "content": "11" } } }),
            true => json!({ "action": { "name": "final answer", "text": "Written." } }),
        })
    });
    guide(&world, &["lead"], "");
    assert_eq!(world.run(&["run", "team.toml"]).exits(0).stdout, "Written.\n");
    assert_eq!(world.read("n.txt"), "11");
    let format = format_of(&world.models.requests("lead")[0]).clone();
    let offered = format["properties"]["action"]["anyOf"].as_array().unwrap().iter();
    let offered: Vec<_> = offered.map(|action| &action["properties"]["name"]["enum"][0]).collect();
    assert_eq!(offered, ["write_file", "edit_file", "final answer"]);
}

#[test]
fn a_member_that_never_stops_acting_is_made_to_answer() {
    let world = World::new();
    world.member("lead", |request| match format_of(request) {
        Value::Null => say("None found."),
        _ => {
            let pattern = request.heard().len().to_string();
            choose(json!({ "action": { "name": "search_files", "arguments": { "pattern": pattern } } }))
        }
    });
    guide(&world, &["lead"], "");
    assert_eq!(world.run(&["run", "team.toml"]).exits(0).stdout, "None found.\n");
    assert_eq!(world.models.requests("lead").len(), 9);
}

#[test]
fn the_result_is_held_to_its_schema_and_three_refusals_end_the_team_as_a_failure() {
    let world = World::new();
    let count = json!({ "count": { "type": "integer" } });
    world.write("result.json", json!({ "type": "object", "properties": count, "required": ["count"] }).to_string());
    world.member_with("lead", "tools = []", |_| say("Eleven."));
    guide(&world, &["lead"], "result_schema = 'result.json'");
    world.run(&["run", "team.toml"]).exits(3);
    let requests = world.models.requests("lead");
    assert_eq!((requests.len(), &format_of(&requests[0])["properties"]), (3, &count));
    assert!(requests[1].heard().contains("It is not JSON"));
}

#[test]
fn a_sealed_answer_is_opened() {
    let world = World::new();
    world.write("secret/count.txt", "11 otters");
    world.member("lead", parrot);
    let read = call("read_file", json!({ "path": "secret/count.txt" }));
    world.member("finder", steps([read, say("eleven, in confidence")]));
    guide(&world, &["lead"], "classification.CONFIDENTIAL = ['secret/']");
    let team = world.run(&["run", "team.toml", "--json"]).exits(0).json();
    assert!(team["result"].as_str().unwrap().contains("eleven, in confidence"), "{team}");
    assert_eq!(team["members"][0]["current_taint"], "CONFIDENTIAL");
}

#[test]
fn the_lead_waits_for_work_that_is_still_out_and_answers_its_creator_meanwhile() {
    let (world, gate) = (World::new(), Gate::default());
    let held = gate.clone();
    world.member("lead", |request| match format_of(request) {
        Value::Null if request.heard().contains("still working") => say("Soon."),
        Value::Null => parrot(request),
        _ => choose(json!({ "teammates": ["quick"] })),
    });
    world.member("quick", |_| say("ten"));
    world.member_with("slow", "initial_task = 'Look again.'", move |_| say("one more").held_by(&held));
    guide(&world, &["lead"], "");
    let team = world.run(&["create", "team.toml"]).exits(0).stdout.trim().to_owned();
    until("the quick answer is in", || !world.events(&team, "answer").is_empty());
    assert_eq!(world.run(&["message", &team, "How goes it?", "--wait"]).exits(0).stdout, "Soon.\n");
    gate.open();
    let result = world.run(&["wait", &team]).exits(0).stdout.clone();
    assert!(result.contains("ten") && result.contains("one more"), "{result}");
}

#[test]
fn a_lead_that_finishes_too_early_waits_and_finishes_again() {
    let (world, gate) = (World::new(), Gate::default());
    let held = gate.clone();
    world.member_with("lead", "tools = []", |request| match format_of(request) {
        Value::Null => parrot(request),
        _ => choose(json!({ "teammates": ["broken"] })),
    });
    world.member("broken", |_| fail(400, "No."));
    world.member_with("slow", "initial_task = 'Look again.'", move |_| say("one more").held_by(&held));
    guide(&world, &["lead"], "");
    let team = world.run(&["create", "team.toml"]).exits(0).stdout.trim().to_owned();
    until("finishing is refused", || world.run(&["logs", &team]).stdout.contains("Not finished"));
    gate.open();
    let result = world.run(&["wait", &team]).exits(6).stdout.clone();
    assert!(result.contains("From slow:\none more"), "{result}");
}

#[test]
fn an_interactive_lead_answers_each_message_and_remembers_the_last() {
    let world = World::new();
    world.member_with("lead", "tools = []", |request| match request.heard().trim_end() {
        "Count the otters." => say("Eleven."),
        _ => parrot(request),
    });
    guide(&world, &["lead"], "interactive = true");
    let team = world.run(&["create", "team.toml"]).exits(0).stdout.trim().to_owned();
    world.run(&["wait", &team, "--until", "idle"]).exits(0);
    let answer = world.run(&["message", &team, "And their cubs?", "--wait"]).exits(0).stdout.clone();
    assert!(answer.contains("You answered: Eleven.") && answer.ends_with("And their cubs?\n"), "{answer}");
}

#[test]
fn a_server_that_ignores_the_schema_is_named_as_the_cause() {
    let world = World::new();
    world.member("lead", |_| say("Happy to help!"));
    guide(&world, &["lead"], "");
    let team = world.run(&["run", "team.toml", "--json"]).exits(5).json();
    assert!(team["reason"].as_str().unwrap().contains("needs a server that enforces"), "{team}");
}

#[test]
fn an_answer_that_starts_like_a_sealed_one_is_read() {
    let world = World::new();
    world.member("lead", parrot);
    world.member("finder", |_| say("[Sealed: the bids] are 11."));
    guide(&world, &["lead"], "");
    let result = world.run(&["run", "team.toml"]).exits(0).stdout.clone();
    assert!(result.starts_with("From finder:\n[Sealed: the bids] are 11."), "{result}");
}
