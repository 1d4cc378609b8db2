//! Clocks, and what Linux says of a process.

use std::{
    fs,
    process::Stdio,
    time::{Duration, Instant},
};

use crate::harness::*;

pub fn time(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}

/// From the start of the process to its exit, without the harness's threads and polling.
pub fn command(world: &World, args: &[&str]) -> Duration {
    let mut command = world.command(args).into_command();
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    time(|| assert!(command.status().unwrap().success(), "{args:?} failed"))
}

/// Creates teams from `team.toml`.
pub fn create(world: &World, teams: usize) {
    for _ in 0..teams {
        command(world, &["create", "team.toml"]);
        world.models.forget_requests();
    }
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn percentile(times: &[Duration], percent: usize) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort();
    milliseconds(sorted[sorted.len() * percent / 100])
}

/// The number after `name:` in a file under `/proc`.
pub fn reading(path: &str, name: &str) -> u64 {
    let text = fs::read_to_string(format!("/proc/{path}")).unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    value.split_whitespace().next().unwrap().parse().unwrap()
}

pub fn peak_mebibytes(pid: u32) -> f64 {
    reading(&format!("{pid}/status"), "VmHWM") as f64 / 1024.0
}

/// From a `kill -9` until a new daemon, with every live team loaded, has answered.
pub fn restart(world: &World, team: &str) -> f64 {
    let once = |_| {
        world.kill_daemon();
        command(world, &["status", team])
    };
    percentile(&[0; 5].map(once), 50)
}
