//! Runs 20 teams through 500 `kill -9`s of the daemon at random moments, while their creator sends them messages.
//!
//! `cargo bench --bench soak`. It fails if anything acknowledged is lost, anything is delivered twice, a recorded call
//! is made again or a call goes uncounted. `SOAK_KILLS` and `SOAK_SEED` change the run.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports, reason = "the soak needs only a part of it")]
#[path = "../tests/cli/harness/mod.rs"]
mod harness;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use harness::*;

const TEAMS: usize = 20;
const ROLES: [&str; 3] = ["lead", "north", "south"];
/// So that no limit ends a team, and no compaction takes away the history that is checked.
const ROOMY: &str = "
max_lifetime_seconds = 86400
idle_timeout_seconds = 86400
budget.max_model_calls = 1_000_000
providers.test.max_concurrency = 64
models.'test/lead'.context_window = 10_000_000
models.'test/north'.context_window = 10_000_000
models.'test/south'.context_window = 10_000_000
";

/// What the model server has seen.
struct Ledger {
    teams: [Seen; TEAMS],
    random: Rng,
}

#[derive(Default)]
struct Seen {
    calls: usize,
    /// For each role, the furthest step. A request for a step shows that all before it were recorded.
    steps: [usize; ROLES.len()],
}

/// What became of the creator's messages to one team.
#[derive(Clone, Default)]
struct Notes {
    acknowledged: Vec<usize>,
    failed: Vec<usize>,
}

fn main() {
    let setting = |name, default| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (kills, seed) = (setting("SOAK_KILLS", 500), setting("SOAK_SEED", 1));
    let (world, started, mut random) = (World::new(), Instant::now(), Rng::with_seed(seed));
    let ledger = Arc::new(Mutex::new(Ledger { teams: Default::default(), random: random.fork() }));
    let finishing = Arc::new(AtomicBool::new(false));
    cast(&world, &ledger, &finishing);
    let waiters: Vec<_> = (0..TEAMS).map(|team| start(&world, team)).collect();

    let notes = thread::scope(|scope| {
        let mut for_kills = random.fork();
        let world = &world;
        let killer = scope.spawn(move || (0..kills).for_each(|_| kill_at_random(world, &mut for_kills)));
        send_notes(world, &mut random, || !killer.is_finished())
    });
    finishing.store(true, Ordering::SeqCst);

    let (mut answers, mut counted) = (0, 0);
    for (team, waiter) in waiters.into_iter().enumerate() {
        let ended = waiter.finish().exits(0).json();
        answers += check(&world, team, ended["result"].as_str().unwrap(), &notes[team]);
        let calls = ended["usage"]["model_calls"].as_u64().unwrap();
        assert!(
            calls >= ledger.lock().unwrap().teams[team].calls as u64,
            "raft-{team} made calls that it did not count"
        );
        counted += calls;
    }
    let recorded: usize = ledger.lock().unwrap().teams.iter().flat_map(|seen| seen.steps).map(|step| step + 1).sum();
    let total = |count: fn(&Notes) -> usize| notes.iter().map(count).sum::<usize>();
    println!("{TEAMS} teams completed through {kills} kills in {} s (seed {seed})", started.elapsed().as_secs());
    println!("answers between members: {answers}, each once and in order");
    println!(
        "creator's messages: {} acknowledged, each delivered once and in order; {} failed",
        total(|notes| notes.acknowledged.len()),
        total(|notes| notes.failed.len())
    );
    println!("model calls: {recorded} recorded, none made again; {} made; {counted} counted", world.models.calls());
}

fn cast(world: &World, ledger: &Arc<Mutex<Ledger>>, finishing: &Arc<AtomicBool>) {
    for (seat, role) in ROLES.into_iter().enumerate() {
        let (ledger, finishing) = (ledger.clone(), finishing.clone());
        world.member(role, move |request| {
            let reply =
                if seat == 0 { lead(request, finishing.load(Ordering::SeqCst)) } else { counter(role, request) };
            let Ledger { teams, random } = &mut *ledger.lock().unwrap();
            let seen = &mut teams[numbered("raft-", &request.system())[0]];
            assert!(request.step() >= seen.steps[seat], "a recorded call of {role} was made again");
            (seen.calls, seen.steps[seat]) = (seen.calls + 1, request.step());
            reply.after(Duration::from_millis(random.u64(..600)))
        });
    }
}

/// Asks both counters one question after another, and ends with all that it has heard.
fn lead(request: &Request, finishing: bool) -> Reply {
    let heard = request.heard();
    let asked = request.body.to_string().matches("question-").count() / 2;
    if ["north-", "south-"].iter().any(|label| numbered(label, &heard).len() < asked) {
        return wait();
    }
    if finishing {
        let all = ["north-", "south-", "note-"].map(|label| numbered(label, &heard));
        return disband(&json!(all).to_string());
    }
    let question = format!("question-{asked}");
    send("north", &question).and(ask("south", &question))
}

fn counter(role: &str, request: &Request) -> Reply {
    let questions = numbered("question-", &request.heard());
    assert!(questions.iter().copied().eq(0..=request.step()), "{role} was asked {questions:?}");
    say(&format!("{role}-{}", request.step()))
}

/// Gives the command that waits for the team: for half of them `run`, and for the rest `wait`.
fn start(world: &World, team: usize) -> Process {
    let name = format!("raft-{team}");
    let keys = format!("name = '{name}'\ntask = 'Count {name}.'\n{ROOMY}");
    if team.is_multiple_of(2) {
        return world.spawn(&["wait", &world.create(&keys), "--json"]);
    }
    world.spec(&keys);
    let run = world.spawn(&["run", "team.toml", "--json"]);
    world.until_status(&name, "running");
    run
}

fn kill_at_random(world: &World, random: &mut Rng) {
    let mut pid = None;
    until("a waiting command has started the daemon", || {
        pid = world.daemon_pid();
        pid.is_some()
    });
    thread::sleep(Duration::from_micros(random.u64(..400_000)));
    signal(pid.unwrap(), Signal::KILL);
    until("the daemon has gone", || world.daemon_pid() != pid);
    world.models.forget_requests();
}

fn send_notes(world: &World, random: &mut Rng, go_on: impl Fn() -> bool) -> Vec<Notes> {
    let mut notes = vec![Notes::default(); TEAMS];
    for number in (0..).take_while(|_| go_on()) {
        let team = random.usize(..TEAMS);
        match world.run(&["message", &format!("raft-{team}"), &format!("note-{number}")]) {
            Outcome { code: Some(0), .. } => notes[team].acknowledged.push(number),
            failure => {
                eprint!("note-{number}: {}", failure.stderr);
                notes[team].failed.push(number);
            }
        }
        thread::sleep(Duration::from_millis(random.u64(..200)));
    }
    notes
}

/// Holds a team's result against its events and what its creator sent. Gives the number of answers.
fn check(world: &World, team: usize, result: &str, notes: &Notes) -> usize {
    let [north, south, mut heard]: [Vec<usize>; 3] = serde_json::from_str(result).unwrap();
    let asked = numbered("question-", &world.events(&format!("raft-{team}"), "message").join(" "));
    let rounds: Vec<_> = (0..asked.len() / 2).collect();
    assert!(north == rounds && south == rounds, "raft-{team} asked {asked:?} and ended with {result}");
    assert!(heard.is_sorted_by(|a, b| a < b), "raft-{team} heard a note twice or out of order: {heard:?}");
    // A command that failed promised nothing, either way.
    heard.retain(|number| !notes.failed.contains(number));
    assert_eq!(heard, notes.acknowledged, "raft-{team}");
    asked.len()
}
