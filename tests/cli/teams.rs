//! Teams that many tests start from.

use crate::harness::*;

/// Makes each call cost $0.0045.
pub const PRICES: &str = r#"
models."test/lead".usd_per_million_tokens = { input = 3.0, output = 15.0 }
models."test/counter".usd_per_million_tokens = { input = 3.0, output = 15.0 }
"#;

/// The lead asks the counter, who reads a file and answers, and the lead finishes: four calls.
pub fn counting() -> World {
    let world = World::new();
    world.write("otters.txt", "Seven on the bank.\nFour in the water.\n");
    world.member("lead", steps([ask("counter", "Count the otters in otters.txt."), disband("Eleven otters.")]));
    world.member(
        "counter",
        steps([call("read_file", json!({ "path": "otters.txt" })), say("Seven and four.\nThat is 11.")]),
    );
    world
}

/// The lead asks the counter, whose answer is in flight until the gate opens, and then finishes: three calls.
pub fn held() -> (World, Gate) {
    let (world, gate) = (World::new(), Gate::default());
    world.member("lead", steps([ask("counter", "Count them."), disband("Eleven otters.")]));
    world.member("counter", steps([say("I count 11.").held_by(&gate)]));
    (world, gate)
}

/// A lead that answers each message with the numbers of the notes (`note-1`) that it has heard.
pub fn listening() -> World {
    let world = World::new();
    world.member("lead", |request| say(&format!("I have {:?}", numbered("note-", &request.heard()))));
    world
}

/// Creates a team to talk with, and waits until its lead has had its first turn.
#[track_caller]
pub fn create_interactive(world: &World, keys: &str) -> String {
    let team = world.create(&format!("interactive = true\n{keys}"));
    world.run(&["wait", &team, "--until", "idle"]).exits(0);
    team
}

/// What the lead of `crew` says to a message.
#[track_caller]
pub fn answer(world: &World, message: &str) -> String {
    world.run(&["message", "crew", message, "--wait"]).exits(0).stdout
}
