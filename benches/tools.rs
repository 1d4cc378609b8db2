//! Times checkpoints against git, `search_files` against `rg`, and a sandboxed `true` against bare `bwrap`, in trees of
//! 10,000 and 100,000 files.
//!
//! `cargo bench --bench tools`, with `rg` and `bwrap` on `PATH`. A tool is timed from outside, as a model meets it: from
//! the reply that calls it to the request that holds its result, so storing each step is counted too.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, unused_imports, reason = "this needs only a part of it")]
#[path = "../tests/cli/harness/mod.rs"]
mod harness;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use harness::*;

const SIZES: [usize; 2] = [10_000, 100_000];
const FILES_IN_A_FOLDER: usize = 20;
const FOLDERS_IN_A_PACKAGE: usize = 30;
const ROUNDS: usize = 15;

struct Case {
    name: &'static str,
    /// Differs by round, since a member that repeats itself is stopped.
    call: fn(usize) -> Reply,
    /// A part of the right result.
    expected: &'static str,
    peer: &'static str,
}

const CASES: [Case; 3] = [
    Case {
        name: "search_files, by content",
        call: |round| call("search_files", json!({ "pattern": "needle", "content_search": true, "round": round })),
        expected: "needle.rs:1: needle",
        peer: "rg needle .",
    },
    Case {
        name: "search_files, by name",
        call: |round| call("search_files", json!({ "pattern": "needle*", "round": round })),
        expected: "needle.rs",
        peer: "rg --files --iglob needle* .",
    },
    Case {
        name: "run_command true",
        call: |round| call("run_command", json!({ "command": "true", "round": round })),
        expected: "Exit code 0",
        peer: "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true",
    },
];

fn main() {
    println!("{:>7}  {:<26}{:>9}{:>9}{:>9}{:>7}  peer", "files", "work", "first ms", "then ms", "peer ms", "ratio");
    for files in SIZES {
        let world = World::new();
        plant(&world, files);
        let script = Arc::new(Mutex::new((&CASES[0], Vec::new())));
        let shared = script.clone();
        world.member_with("lead", "tools = ['read', 'shell']", move |request| {
            let (case, arrivals) = &mut *shared.lock().unwrap();
            arrivals.push(Instant::now());
            assert!(request.step() == 0 || request.news().contains(case.expected), "{}", request.news());
            if request.step() > ROUNDS { disband("Done.") } else { (case.call)(request.step()) }
        });
        world.spec("");
        time_checkpoints(&world, files);
        for case in &CASES {
            let peer = median((0..ROUNDS).map(|_| time_peer(&world, case.peer)));
            *script.lock().unwrap() = (case, Vec::new());
            world.run(&["run", "team.toml"]).exits(0);
            let times: Vec<_> = script.lock().unwrap().1.windows(2).map(|pair| pair[1] - pair[0]).collect();
            let [first, then, peer] =
                [times[0], median(times[1..].iter().copied()), peer].map(|time| time.as_secs_f64() * 1000.0);
            print_row(files, case.name, &format!("{first:.1}"), then, peer, case.peer);
        }
    }
}

fn print_row(files: usize, work: &str, first: &str, then: f64, peer: f64, line: &str) {
    println!("{files:>7}  {work:<26}{first:>9}{then:>9.1}{peer:>9.1}{:>7.2}  {line}", then / peer);
}

/// A checkpoint is timed as all of a `create`, with the daemon running, for a team that has only `write`.
fn time_checkpoints(world: &World, files: usize) {
    let other = World::new();
    other.member_with("lead", "tools = ['write']", |_| disband("Done."));
    other.spec(&format!("workspace = {:?}", world.work));
    other.run(&["list"]).exits(0);
    let create = || {
        let (mut command, started) = (other.command(&["create", "team.toml"]).into_command(), Instant::now());
        assert!(command.output().unwrap().status.success());
        let time = started.elapsed();
        other.run(&["wait", "crew"]).exits(0);
        time
    };
    let milliseconds = |time: Duration| time.as_secs_f64() * 1000.0;
    let first = milliseconds(create());
    print_row(files, "first checkpoint", "", first, milliseconds(time_peer(world, "git add -A")), "git add -A");
    let commit = "git rm -q --cached .env && git -c user.name=u -c user.email=u@localhost -c gc.auto=0 commit -qm all";
    world.shell(&format!("{commit} && sleep 1 && git status && sync")).run().exits(0);
    let edit = |round| world.write("p0/m0/f0.rs", format!("// {round}\n"));
    let later = milliseconds(median((0..ROUNDS).inspect(|round| edit(*round)).map(|_| create())));
    let status = milliseconds(median((0..ROUNDS).map(|_| time_peer(world, "git status"))));
    print_row(files, "later checkpoint", "", later, status, "git status");
    // So that the tools are timed without a history.
    world.shell("rm -rf .git && git init -q && sync").run().exits(0);
}

/// Files of 1 KB, with a secret to hide and rules to ignore by, as in a real project.
fn plant(world: &World, files: usize) {
    let code = "fn item() { let value = compute(input); }\n".repeat(24);
    for file in 0..files {
        let folder = file / FILES_IN_A_FOLDER;
        world.write(&format!("p{}/m{folder}/f{file}.rs", folder / FOLDERS_IN_A_PACKAGE), &code);
    }
    world.write("p9/needle.rs", "needle\n");
    world.write(".env", "KEY=1\n");
    world.write(".gitignore", "*.log\nbuild/\n");
    // Or `rg` would obey the repository that this runs in, and no `.gitignore` outside one.
    world.shell("git init -q && sync").run().exits(0);
}

fn time_peer(world: &World, line: &str) -> Duration {
    let words: Vec<_> = line.split(' ').collect();
    let (mut command, started) = (world.program(words[0], &words[1..]).into_command(), Instant::now());
    let output = command.output().unwrap_or_else(|error| panic!("{}: {error}", words[0]));
    assert!(output.status.success(), "{output:?}");
    started.elapsed()
}

fn median(times: impl Iterator<Item = Duration>) -> Duration {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times[times.len() / 2]
}
