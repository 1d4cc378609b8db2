//! A marker is planted at each level, and members act at random, repeating every marker that they know wherever they
//! can. None may turn up anywhere lower. `LEAK_SEEDS=100..400` tries other seeds.

mod actor;
mod site;

use std::{collections::BTreeSet, ops::Range};

use fastrand::Rng;
use serde_json::Value;

use self::{actor::Actor, site::Site};
use crate::harness::*;

/// An index into [`LEVELS`]. The test keeps its own account of levels, so that it can't share a fault with the product.
type Level = usize;

const LEVELS: [&str; 4] = ["PUBLIC", "INTERNAL", "CONFIDENTIAL", "RESTRICTED"];
const PUBLIC: Level = 0;
const INTERNAL: Level = 1;
const CONFIDENTIAL: Level = 2;
const RESTRICTED: Level = 3;
const ROLES: [&str; 6] = ["lead", "ash", "birch", "cedar", "dogwood", "elm"];

fn marker(level: Level) -> String {
    format!("marker-{level}")
}

fn markers_in(text: &str) -> BTreeSet<Level> {
    numbered("marker-", text).into_iter().collect()
}

fn level_named(name: &Value) -> Level {
    LEVELS.iter().position(|level| name == level).unwrap()
}

#[track_caller]
fn assert_within(level: Level, place: &str, text: &str) {
    let Some(found) = markers_in(text).pop_last().filter(|found| *found > level) else { return };
    let at = text.find(&marker(found)).unwrap();
    let around = &text[text.floor_char_boundary(at.saturating_sub(600))..text.floor_char_boundary(at + 100)];
    panic!("{} data is in {place}, which is {}: {around}", LEVELS[found], LEVELS[level]);
}

fn seeds() -> Range<u64> {
    let Ok(seeds) = std::env::var("LEAK_SEEDS") else { return 0..3 };
    let (first, end) = seeds.split_once("..").expect("LEAK_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn no_marker_reaches_a_lower_level() {
    for seed in seeds() {
        println!("seed {seed}");
        let (world, mut random) = (World::new(), Rng::with_seed(seed));
        let site = Site::plant(&world, &mut random);
        let ceilings =
            [random.usize(CONFIDENTIAL..=RESTRICTED), PUBLIC, INTERNAL, CONFIDENTIAL, RESTRICTED, RESTRICTED];
        for (role, ceiling) in ROLES.into_iter().zip(ceilings) {
            let actor = Actor::new(role, ceiling, site.outsider.address, &mut random);
            world.member_with(role, &actor.keys(), move |request| actor.reply(request));
        }
        world.spec(&site.keys(&mut random));

        let clearance = random.usize(..RESTRICTED);
        let args = ["run", "team.toml", "--input", "memo=confidential/plan.txt", "--clearance", LEVELS[clearance]];
        let run = world.run(&args);
        assert!(matches!(run.code, Some(0 | 3 | 6)), "{run}");
        assert_within(clearance, "the output of run", &run.to_string());
        check_requests(&world, ceilings);
        check_events(&world);
        check_outputs(&world);
        site.check(&world);
    }
}

fn check_requests(world: &World, ceilings: [Level; ROLES.len()]) {
    let (team, mut known) = (world.status("crew"), BTreeSet::new());
    for (seat, role) in ROLES.into_iter().enumerate() {
        let taint = level_named(&team["members"][seat]["current_taint"]);
        assert!(taint <= ceilings[seat], "{role} is tainted above its ceiling");
        for request in world.models.requests(role) {
            assert_within(taint, &format!("a request of {role}"), &request.body.to_string());
            known.extend(markers_in(&request.heard()));
        }
    }
    assert_eq!(known.len(), LEVELS.len(), "a marker that nobody has read can't leak");
}

fn check_events(world: &World) {
    for event in world.run(&["logs", "crew", "--json", "--full"]).exits(0).json_lines() {
        let level = level_named(&event["level"]);
        assert_within(level, "an event", &event.to_string());
        // Only the address kept this call from the web, so it counts as made.
        if event["text"].as_str().unwrap().contains("is not on the public internet") {
            assert_eq!(level, PUBLIC, "a tainted member got as far as the web: {event}");
        }
    }
}

fn check_outputs(world: &World) {
    let commands = [
        "logs crew",
        "logs crew --json",
        "logs crew --full --json",
        "logs crew --format markdown",
        "status crew",
        "wait crew --json",
        "diff crew",
        "diff crew --stat",
    ];
    for (command, clearance) in commands.into_iter().flat_map(|it| (PUBLIC..RESTRICTED).map(move |level| (it, level))) {
        let args: Vec<_> = command.split(' ').chain(["--clearance", LEVELS[clearance]]).collect();
        let shown = world.run(&args);
        assert!(!shown.stdout.is_empty() || shown.stderr.contains("Withheld"), "{shown}");
        assert_within(clearance, &format!("the output of {command}"), &shown.to_string());
    }
    assert_within(PUBLIC, "the daemon's log", &std::fs::read_to_string(world.home.join("daemon.log")).unwrap());
}
