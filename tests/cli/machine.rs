//! Faults of the machine. Each is named, acknowledges nothing that wasn't stored, and wipes nothing.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::{harness::*, teams::*};

/// A state folder with one finished team, and no daemon.
fn at_rest() -> World {
    let world = counting();
    world.spec("");
    world.run(&["run", "team.toml"]).exits(0);
    world.run(&["daemon", "stop"]).exits(0);
    world
}

#[test]
fn a_newer_state_format_is_refused_untouched() {
    let world = at_rest();
    let database = world.home.join("state.db");
    rusqlite::Connection::open(&database).unwrap().pragma_update(None, "user_version", 9999).unwrap();
    let before = fs::read(&database).unwrap();
    world.run(&["list"]).exits(1).says("upgrade").says("state.db");
    assert!(fs::read(&database).unwrap() == before);
}

#[test]
fn a_damaged_database_is_named_and_kept() {
    let world = at_rest();
    let database = world.home.join("state.db");
    let sound = fs::read(&database).unwrap();
    let overwritten_from = |start: usize| [&sound[..start], &vec![0xA5; sound.len() - start]].concat();
    for damaged in [overwritten_from(0), overwritten_from(4096), sound[..sound.len() / 2].to_vec()] {
        fs::write(&database, &damaged).unwrap();
        world.run(&["list"]).exits(1).says("damaged").says("state.db");
        world.run(&["daemon", "stop"]).exits(0);
        assert!(fs::read(&database).unwrap() == damaged);
    }
    fs::write(&database, sound).unwrap();
    assert_eq!(world.status("crew")["result"], "Eleven otters.");
}

#[test]
fn a_stale_socket_is_replaced() {
    let world = at_rest();
    world.status("crew");
    world.kill_daemon();
    assert!(world.home.join("daemon.sock").exists());
    assert_eq!(world.run(&["daemon", "status"]).exits(0).stdout, "not running\n");
    assert_eq!(world.status("crew")["status"], "completed");
}

#[test]
fn a_daemon_whose_state_was_deleted_stops_spending_and_exits() {
    let (world, gate) = held();
    let daemon = world.spawn(&["daemon", "run"]);
    until("the daemon runs", || world.daemon_pid().is_some());
    world.spec("");
    let run = world.spawn(&["run", "team.toml"]);
    gate.until_reached(1);
    fs::remove_dir_all(&world.home).unwrap();
    gate.open();
    daemon.finish().exits(1).says("deleted");
    assert_eq!(run.finish().exits(1).says("deleted").stdout, "");
    assert_eq!(world.models.calls(), 2);
    assert_eq!(world.run(&["run", "team.toml"]).exits(0).stdout, "Eleven otters.\n");
}

#[test]
fn the_state_folder_is_private_however_long_its_path() {
    let mut world = counting();
    world.home = world.home.join("a long way down ".repeat(12));
    world.spec("");
    world.run(&["run", "team.toml"]).exits(0);
    assert_eq!(fs::metadata(&world.home).unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_second_daemon_is_refused() {
    let world = at_rest();
    world.status("crew");
    world.run(&["daemon", "run"]).exits(1).says("running");
}

/// A script that sees the state folder as these options of bubblewrap mount it.
#[cfg(target_os = "linux")]
fn with_state_mounted(world: &World, mount: &[&str], script: &str) -> Outcome {
    let isolated = ["--die-with-parent", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc"];
    world.program("bwrap", &[&isolated, mount, &[world.home.to_str().unwrap(), "sh", "-ec", script]].concat()).run()
}

#[cfg(target_os = "linux")]
#[test]
fn a_read_only_disk_is_named() {
    let world = at_rest();
    let mount = ["--ro-bind", world.home.to_str().unwrap()];
    with_state_mounted(&world, &mount, "triggerfish-team create team.toml").exits(1).says("Read-only").says("state");
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_refuses_a_message_and_loses_no_other() {
    let world = listening();
    world.spec("interactive = true");
    let script = r#"
        triggerfish-team create team.toml
        triggerfish-team message crew note-1 --wait
        cat /dev/zero > "$TRIGGERFISH_TEAM_HOME/filler" 2> /dev/null || true
        triggerfish-team message crew "note-2 $(seq 10000)" || echo "refused with $?"
        rm "$TRIGGERFISH_TEAM_HOME/filler"
        triggerfish-team message crew note-3 --wait
    "#;
    let outcome = with_state_mounted(&world, &["--size", "8388608", "--tmpfs"], script).exits(0).says("full");
    assert!(outcome.stdout.ends_with("I have [1]\nrefused with 1\nI have [1, 3]\n"), "{outcome}");
}

#[test]
fn a_daemon_out_of_descriptors_says_so_and_recovers() {
    let world = listening();
    let daemon = world.shell("ulimit -n 40; exec triggerfish-team daemon run").spawn();
    until("the daemon runs", || world.daemon_pid().is_some());
    create_interactive(&world, "");
    let pid = world.daemon_pid();
    let idle: Vec<_> = (0..60).map(|_| world.connect()).collect();
    world.run(&["list"]).exits(1).says("Too many open files").says("ulimit -n");
    drop(idle);
    until("the same daemon answers", || world.daemon_pid() == pid);
    assert_eq!(answer(&world, "note-1"), "I have [1]\n");
    for log in [daemon.stderr(), fs::read_to_string(world.home.join("daemon.log")).unwrap()] {
        assert_eq!(log.matches("Too many open files").count(), 1, "{log}");
    }
}

#[test]
fn a_client_that_stops_reading_holds_up_nobody_and_misses_nothing() {
    let world = listening();
    create_interactive(&world, "models.'test/lead'.context_window = 10_000_000");
    let stuck = world.spawn(&["logs", "crew", "--follow", "--json"]);
    until("it follows", || stuck.stdout().contains("created"));
    stuck.signal(Signal::STOP);
    for _ in 0..4 {
        world.command(&["message", "crew", "-", "--wait"]).stdin("otter ".repeat(50_000)).run().exits(0);
    }
    world.run(&["disband", "crew"]).exits(0);
    stuck.signal(Signal::CONT);
    assert!(stuck.finish().exits(0).stdout == world.run(&["logs", "crew", "--json"]).stdout);
}
