//! Teams that are left alone, on real clocks. `runs` has the ends that an exit code shows.

use crate::{harness::*, teams::*};

const BRISK: &str = "idle_timeout_seconds = 0.1";
/// So that a member can't be idle before a slow lead has asked it anything.
const BUSY_AT_ONCE: &str = "initial_task = 'Count.'";

#[track_caller]
fn until_member(world: &World, seat: usize, status: &str) {
    until(&format!("member {seat} is {status}"), || world.status("crew")["members"][seat]["status"] == status);
}

#[track_caller]
fn last_request(world: &World, role: &str) -> Request {
    world.models.requests(role).pop().unwrap()
}

#[test]
fn an_idle_member_is_nudged_once_and_retired_and_comes_back_with_its_history() {
    let (world, gate) = (World::new(), Gate::default());
    world.member("lead", steps([wait(), ask("counter", "Again.").held_by(&gate), disband("Done.")]));
    world.member_with("counter", BUSY_AT_ONCE, |request| say(&format!("answer-{}", request.step())));
    world.create(BRISK);
    gate.until_reached(1);
    until_member(&world, 1, "completed");
    let nudge = last_request(&world, "counter");
    assert!(nudge.step() == 1 && nudge.news().contains("idle"), "{nudge:?}");
    world.run(&["message", "crew", "Hello?", "--role", "counter"]).exits(1).says("retired");

    gate.open();
    assert_eq!(world.run(&["wait", "crew"]).exits(0).stdout, "Done.\n");
    let heard = last_request(&world, "lead").heard();
    // The lead had brought it back before it could be told, so the news would have been false.
    assert!(!heard.contains("has retired"), "{heard}");
    assert!(world.events("crew", "reminder").iter().any(|text| text.contains("counter was idle and has retired")));
    // The reply to the nudge reached nobody.
    assert_eq!(numbered("answer-", &heard), [0, 2]);
}

#[test]
fn whoever_works_or_is_owed_an_answer_is_not_idle() {
    let (world, gate) = (World::new(), Gate::default());
    world.member("lead", steps([wait(), disband("Done.")]));
    world.member_with("counter", BUSY_AT_ONCE, steps([say("Eleven.").held_by(&gate)]));
    // Its retirement shows that twice the timeout has passed.
    world.member("bystander", |_| say("Idle."));
    world.create(BRISK);
    gate.until_reached(1);
    until_member(&world, 0, "idle");
    until_member(&world, 2, "completed");
    assert_eq!(world.status("crew")["members"][1]["status"], "active");
    gate.open();
    world.run(&["wait", "crew"]).exits(0);
    assert_eq!(["lead", "counter"].map(|role| world.models.requests(role).len()), [2, 1]);
}

#[test]
fn the_lead_is_woken_by_a_failure_and_resume_revives_the_member() {
    let world = listening();
    world.member_with("counter", BUSY_AT_ONCE, |_| fail(404, "no such model"));
    create_interactive(&world, "");
    assert!(last_request(&world, "lead").heard().contains("no such model"));
    let team = world.status("crew");
    assert_eq!([&team["status"], &team["members"][1]["status"]], ["running", "failed"]);

    world.models.play("counter", |_| say("Eleven."));
    world.run(&["resume", "crew"]).exits(0);
    assert_eq!(world.run(&["message", "crew", "Count.", "--role", "counter", "--wait"]).exits(0).stdout, "Eleven.\n");
}

#[test]
fn a_team_with_nobody_left_tells_its_creator_and_then_disbands() {
    let world = listening();
    world.create(BRISK);
    world.until_status("crew", "disbanded");
    let team = world.run(&["wait", "crew", "--json"]).exits(3).json();
    assert_eq!(team["reason_code"], "nobody_left");
    assert!(team["notices"].to_string().contains("resume the team with new instructions"), "{team}");
    // The task, the reminder and the nudge.
    assert_eq!(world.models.calls(), 3);
}

#[test]
fn a_stalled_team_waits_for_its_creator() {
    let world = listening();
    world.create("");
    world.run(&["wait", "crew", "--until", "idle"]).exits(0);
    let team = world.status("crew");
    assert!(team["status"] == "running" && team["notices"].to_string().contains("nobody is working"), "{team}");
    world.models.play("lead", |_| disband("Done."));
    world.run(&["message", "crew", "Finish."]).exits(0);
    assert_eq!(world.run(&["wait", "crew"]).exits(0).stdout, "Done.\n");
}

#[test]
fn a_warned_lead_may_finish_while_a_member_still_works() {
    let (world, _gate) = held();
    let finish = |request: &Request| match request.heard().contains("lifetime is over") {
        true => disband("About ten."),
        false => ask("counter", "Count them."),
    };
    world.models.play("lead", finish);
    world.spec("max_lifetime_seconds = 0.2");
    let outcome = world.run(&["run", "team.toml", "--json", "--allow-partial"]).exits(0).says("max_lifetime_seconds");
    assert_eq!([&outcome.json()["status"], &outcome.json()["result"]], ["completed", "About ten."]);
}

#[test]
fn an_interactive_team_is_not_reminded_nudged_or_retired() {
    let world = listening();
    create_interactive(&world, BRISK);
    // Its end shows that three timeouts have passed.
    world.create(&format!("name = 'clock'\n{BRISK}"));
    world.until_status("clock", "disbanded");
    let team = world.status("crew");
    assert_eq!(json!([team["members"][0]["status"], team["usage"]["model_calls"]]), json!(["idle", 1]));
    assert_eq!(answer(&world, "note-1"), "I have [1]\n");
}

#[test]
fn an_interactive_team_times_out_by_its_working_time() {
    let world = World::new();
    world.member("lead", |_| say("Thinking.").held_by(&Gate::default()));
    world.create("interactive = true\nmax_lifetime_seconds = 0.1\ngrace_seconds = 0.1");
    world.run(&["wait", "crew"]).exits(4).says("max_lifetime_seconds");
}
