//! `verify` and `result_schema`: what stands between the lead and a false success.

use crate::harness::*;

fn last_news(world: &World) -> String {
    world.models.requests("lead").pop().unwrap().news()
}

fn give_up() -> Reply {
    call("team_disband", json!({ "result": "No luck.", "outcome": "failure" }))
}

#[test]
fn the_lead_sees_why_verify_fails_and_completes_once_it_passes() {
    let world = World::new();
    let write = call("write_file", json!({ "path": "count.txt", "content": "11" }));
    world.member_with("lead", "tools = ['read', 'write']", steps([disband("Early."), write, disband("Eleven.")]));
    world.spec("verify = 'grep -q 11 count.txt || { echo the count is missing; exit 4; }'");
    assert_eq!(world.run(&["run", "team.toml"]).exits(0).stdout, "Eleven.\n");
    let told = world.models.requests("lead")[1].news();
    assert!(told.contains("the count is missing") && told.contains("Exit code 4"), "{told}");
}

#[test]
fn verify_does_not_vouch_for_what_changed_while_it_ran() {
    let world = World::new();
    world.member("lead", steps([disband("Done."), disband("Done."), give_up()]));
    let write = call("write_file", json!({ "path": "broken", "content": "x" }));
    world.member_with("coder", "tools = ['write']", steps([write, say("Written.")]));
    let team = world.create("verify = 'test ! -f broken && touch checked && until test -f go; do sleep 0.02; done'");
    until("verify has looked", || world.work.join("checked").exists());
    world.run(&["message", &team, "--role", "coder", "--wait", "One more change."]).exits(0);
    world.write("go", "");
    world.run(&["wait", &team]).exits(3);
    assert!(world.models.requests("lead")[1].news().contains("changed files while verify ran"));
}

#[test]
fn abandon_does_not_skip_verify_and_a_verify_that_hangs_fails() {
    let world = World::new();
    world.member("lead", steps([call("team_disband", json!({ "result": "Done.", "abandon": true })), give_up()]));
    world.spec("verify = { command = 'sleep 600', timeout_seconds = 0.2 }");
    world.run(&["run", "team.toml"]).exits(3);
    assert!(last_news(&world).contains("Timed out after 0.2 s"), "{}", last_news(&world));
}

#[test]
fn the_output_of_verify_taints_the_lead_or_is_withheld_from_it() {
    for (ceiling, told, taint) in [("CONFIDENTIAL", "4711 clams", "CONFIDENTIAL"), ("INTERNAL", "withheld", "PUBLIC")] {
        let world = World::new();
        world.write("finance/q3.txt", "4711 clams");
        world.member_with(
            "lead",
            &format!("classification_ceiling = '{ceiling}'"),
            steps([disband("Done."), give_up()]),
        );
        world.spec(
            "classification.CONFIDENTIAL = ['finance/']
            verify = { command = 'cat finance/q3.txt; false', classification = 'CONFIDENTIAL' }",
        );
        assert_eq!(world.run(&["run", "team.toml", "--json"]).exits(3).json()["aggregate_taint"], taint);
        assert!(last_news(&world).contains(told), "{}", last_news(&world));
    }
}

#[test]
fn only_a_result_that_fits_the_schema_completes_the_team() {
    let world = World::new();
    let schema = json!({ "type": "object", "required": ["otters"], "properties": { "otters": { "type": "integer" } } });
    world.write("result.json", schema.to_string());
    let bare = call("team_disband", json!({ "result": { "otters": 11 } }));
    world.member("lead", steps([disband("Eleven."), disband(r#"{"otters": "11"}"#), bare]));
    world.spec("result_schema = 'result.json'");
    assert_eq!(world.run(&["run", "team.toml"]).exits(0).json(), json!({ "otters": 11 }));
    let requests = world.models.requests("lead");
    assert!(requests[0].system().contains(r#""required":["otters"]"#), "{}", requests[0].system());
    assert!(requests[1].news().contains("It is not JSON"), "{}", requests[1].news());
    assert!(requests[2].news().contains(r#"At "/otters""#), "{}", requests[2].news());
}
