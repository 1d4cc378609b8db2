//! Keeps 50 commands at a time running against 10 busy teams, and checks that the daemon gives back what that took.
//!
//! `cargo bench --bench load`, on Linux. It fails if a command does, or if the daemon is left with more descriptors or
//! processes than it began with, or much more memory than after a warm-up. `LOAD_SECONDS` (600) sets the length, and
//! `TESTED_BINARY` names another build to try.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports, reason = "the load needs only a part of it")]
#[path = "../tests/cli/harness/mod.rs"]
mod harness;

use std::{
    fmt, fs, thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use harness::*;

const COMMANDS: u64 = 50;
const TEAMS: usize = 10;
/// So that no limit ends a team.
const ROOMY: &str = "
max_lifetime_seconds = 86400
budget.max_model_calls = 1_000_000
models.'test/lead'.context_window = 10_000_000
models.'test/worker'.context_window = 10_000_000
";
/// Longer than an unused connection to a provider is kept.
const SETTLING: Duration = Duration::from_secs(200);
/// Longer than the time between two of the daemon's sweeps, which give back free memory.
const SWEEP: Duration = Duration::from_secs(35);
/// The allocator and SQLite's page caches keep some of what they have once needed.
const MEMORY_SLACK_KIB: usize = 4 << 10;

#[derive(Clone, Copy, Default)]
struct Footprint {
    memory_kib: usize,
    descriptors: usize,
    children: usize,
}

impl Footprint {
    fn of(pid: u32) -> Self {
        let field = |status: &str, name: &str| {
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<usize>().ok())
        };
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let statuses = processes.filter_map(|process| fs::read_to_string(process.path().join("status")).ok());
        Self {
            memory_kib: field(&fs::read_to_string(format!("/proc/{pid}/status")).unwrap(), "VmRSS:").unwrap(),
            descriptors: fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count(),
            children: statuses.filter(|status| field(status, "PPid:") == Some(pid as usize)).count(),
        }
    }

    fn max(self, other: Self) -> Self {
        Self {
            memory_kib: self.memory_kib.max(other.memory_kib),
            descriptors: self.descriptors.max(other.descriptors),
            children: self.children.max(other.children),
        }
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let memory = self.memory_kib as f64 / 1024.0;
        write!(f, "{memory:.1} MiB resident, {} descriptors, {} child processes", self.descriptors, self.children)
    }
}

fn main() {
    let length = Duration::from_secs(std::env::var("LOAD_SECONDS").map_or(600, |seconds| seconds.parse().unwrap()));
    let world = World::new();
    cast(&world);
    world.run(&["list"]).exits(0);
    let pid = world.daemon_pid().unwrap();
    println!("new daemon: {}", Footprint::of(pid));

    // The first team costs what is set up only once.
    world.run(&["run", "team.toml", "--task", "Be brief."]).exits(0);
    let first = Footprint::of(pid);
    println!("after one team: {first}");
    load(&world, pid, length / 20);
    let warm = Footprint::of(pid);
    println!("after a warm-up: {warm}");

    load(&world, pid, length);
    let (ended, mut last) = (Instant::now(), Footprint::of(pid));
    let is_back = |now: Footprint| now.descriptors <= first.descriptors && now.children == 0;
    while ended.elapsed() < SWEEP || (!is_back(last) && ended.elapsed() < SETTLING) {
        thread::sleep(Duration::from_secs(1));
        last = Footprint::of(pid);
    }
    println!("{} s after the load: {last}", ended.elapsed().as_secs());
    assert!(is_back(last), "descriptors or processes were left");
    assert!(last.memory_kib <= warm.memory_kib + MEMORY_SLACK_KIB, "memory was left");
}

/// The lead hands out one job after another, for each of which the worker runs a command in the sandbox.
fn cast(world: &World) {
    let slowly = |reply: Reply| reply.after(Duration::from_millis(fastrand::u64(..1000)));
    world.member("lead", move |request| match request.news().contains("It is done.") {
        true if request.system().contains("Be brief.") => disband("Done."),
        false if request.step() > 0 => slowly(wait()),
        _ => slowly(ask("worker", "Do the job.")),
    });
    world.member_with("worker", "tools = ['shell']", move |request| match request.news().contains("Do the job.") {
        true => slowly(call("run_command", json!({ "command": "sleep 0.2; echo ran" }))),
        false => slowly(say("It is done.")),
    });
    world.spec(ROOMY);
}

/// Starts the teams, runs commands against them for this long, and ends them.
fn load(world: &World, pid: u32, length: Duration) {
    let create = |_| world.run(&["create", "team.toml"]).exits(0).stdout.trim().to_owned();
    let teams: Vec<_> = (0..TEAMS).map(create).collect();
    let (end, calls_before, mut peak) = (Instant::now() + length, world.models.calls(), Footprint::default());
    let commands: usize = thread::scope(|scope| {
        let user = |seed| {
            let (mut random, teams) = (Rng::with_seed(seed), &teams);
            scope.spawn(move || {
                (0..).take_while(|_| Instant::now() < end).map(|_| act(world, teams, &mut random)).count()
            })
        };
        let users: Vec<_> = (0..COMMANDS).map(user).collect();
        while !users.iter().all(|user| user.is_finished()) {
            thread::sleep(Duration::from_secs(1));
            peak = peak.max(Footprint::of(pid));
            world.models.forget_requests();
        }
        users.into_iter().map(|user| user.join().unwrap()).sum()
    });
    for team in &teams {
        world.run(&["disband", team]).exits(0);
    }
    let calls = world.models.calls() - calls_before;
    println!("{} s of load: {commands} commands, {calls} model calls; at most {peak}", length.as_secs());
}

/// Runs one command.
fn act(world: &World, teams: &[String], random: &mut Rng) {
    let team = random.choice(teams).unwrap();
    match random.u8(..20) {
        0..5 => drop(world.run(&["status", team]).exits(0)),
        5..7 => drop(world.run(&["list"]).exits(0)),
        7..9 => drop(world.run(&["logs", team]).exits(0)),
        9..12 => drop(world.run(&["message", team, "How goes it?"]).exits(0)),
        12..16 => drop(world.run(&["wait", team, "--timeout", "2"]).exits(124)),
        16 => drop(world.run(&["run", "team.toml", "--task", "Be brief."]).exits(0)),
        17 => drop(world.run(&["prune", "--older-than", "1m"]).exits(0)),
        _ => {
            // It is killed while it follows.
            let follower = world.spawn(&["logs", team, "--follow"]);
            until("it follows", || !follower.stdout().is_empty());
        }
    }
}
