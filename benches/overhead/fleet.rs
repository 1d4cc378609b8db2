//! Many live teams that all wait: their memory, their wake-ups and a restart.

use std::{fs, thread, time::Duration};

use crate::{ROOMY, Scale, WORKERS, ask_workers, harness::*, measure::*};

/// Long enough for one sweep, and too short for two.
const WATCHED_SECONDS: usize = 30;

pub fn run(scale: Scale) {
    let (world, teams) = (World::new(), scale.of(1000));
    world.member("lead", steps([ask_workers("Count the otters.")]));
    WORKERS.iter().for_each(|role| world.member(role, |_| say(&"Eleven otters. ".repeat(25))));
    let team = world.create(ROOMY);
    let alone = restart(&world, &team);
    create(&world, teams - 1);
    until("every team has stalled", || world.models.calls() >= teams * (WORKERS.len() + 3));
    world.run(&["wait", &team, "--until", "idle"]).exits(0);

    let pid = world.daemon_pid().unwrap();
    thread::sleep(Duration::from_secs(1));
    let mut before = wake_ups(pid);
    let each_second = [0; WATCHED_SECONDS].map(|_| {
        thread::sleep(Duration::from_secs(1));
        let now = wake_ups(pid);
        now.saturating_sub(std::mem::replace(&mut before, now))
    });
    println!("{teams} live teams of five: the daemon's peak is {:.0} MiB", peak_mebibytes(pid));
    println!("wake-ups in each of {WATCHED_SECONDS} seconds: {each_second:?}");
    println!("restart: {:.0} ms; with one team, {alone:.0} ms", restart(&world, &team));
}

fn wake_ups(pid: u32) -> u64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|thread| thread.unwrap().file_name());
    threads.map(|thread| reading(&format!("{pid}/task/{}/status", thread.display()), "voluntary_ctxt_switches")).sum()
}
