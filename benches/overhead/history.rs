//! One team with a long past: the bytes that a step writes, a restart, and `logs`.

use std::{
    io::{BufRead, BufReader},
    sync::Arc,
    time::Instant,
};

use triggerfish_team::{
    classification::Text,
    store::{self, Commit},
    team::EventKind,
};

use crate::{ROOMY, Scale, harness::*, measure::*};

const STEPS: usize = 20;
/// In one reply. Over 4,000 would count as a reply with no end.
const MAX_CALLS: usize = 2000;

pub fn run(scale: Scale) {
    let world = World::new();
    // Each call's result is a message, so one reply can add thousands.
    world.member("lead", |request| match numbered("grow by ", &request.news())[..] {
        [more] => (0..more).fold(Reply::default(), |reply, _| reply.and(call("team_status", json!({})))),
        _ => say("Heard."),
    });
    world.member("counter", |_| say("Eleven."));
    let team = world.create(&format!("interactive = true\n{ROOMY}"));
    let say_to_lead = |text: &str| {
        command(&world, &["message", &team, text, "--wait"]);
        world.models.forget_requests();
    };
    let mut messages = 0;
    for size in [scale.of(1000), scale.of(10_000)] {
        while messages < size {
            let more = MAX_CALLS.min(size - messages);
            say_to_lead(&format!("grow by {more}"));
            messages += more;
        }
        let restart = restart(&world, &team);
        let io = format!("{}/io", world.daemon_pid().unwrap());
        // A checkpoint copies earlier steps' pages, so the median is what a step itself writes.
        let mut written = [0; STEPS].map(|_| {
            let before = reading(&io, "write_bytes");
            say_to_lead("Hello.");
            reading(&io, "write_bytes") - before
        });
        written.sort();
        let kibibytes = written[STEPS / 2] / 1024;
        println!("{size} messages: a message and its answer write {kibibytes} KiB; restart {restart:.0} ms");
    }
}

pub fn logs(scale: Scale) {
    for events in [scale.of(100_000), scale.of(1_000_000)] {
        let world = World::new();
        world.member("lead", |_| disband("Eleven."));
        let team = world.create("");
        world.run(&["wait", &team]).exits(0);
        world.run(&["daemon", "stop"]).exits(0);
        add_events(&world, events);
        world.status(&team);

        let started = Instant::now();
        let mut logs = world.command(&["logs", &team]).into_command().spawn().unwrap();
        let mut lines = BufReader::new(logs.stdout.take().unwrap()).lines();
        lines.next().unwrap().unwrap();
        let first = milliseconds(started.elapsed());
        // The last lines are left in the pipe, so that the command is still there to be measured.
        lines.by_ref().take(events - 2000).for_each(drop);
        let (own, daemon) = (peak_mebibytes(logs.id()), peak_mebibytes(world.daemon_pid().unwrap()));
        assert!(lines.count() >= 2000 && logs.wait().unwrap().success());
        let all = started.elapsed().as_secs_f64();
        println!(
            "{events} events: first line {first:.0} ms, all {all:.1} s; peak {own:.0} MiB, daemon {daemon:.0} MiB"
        );
    }
}

/// Through the store, because a million steps would take an hour.
fn add_events(world: &World, count: usize) {
    const PAGE: usize = 10_000;
    let (reader, writer) = store::open(&world.home.join("state.db")).unwrap();
    let row = reader.last_row().unwrap();
    let mut team = reader.team(row).unwrap().unwrap();
    for first in (0..count).step_by(PAGE) {
        for number in first..count.min(first + PAGE) {
            let call = Text::plain(format!(r#"read_file {{"path":"rafts/{number}.md"}}"#));
            team.log(EventKind::ToolCall, Some(team.lead()), call);
        }
        let (events, parts) = (team.take_events(), team.changes_since(None));
        let commit = Arc::new(Commit { team: row, events, parts, ..Commit::default() });
        futures::executor::block_on(writer.commit(commit)).unwrap();
    }
    writer.close();
}
