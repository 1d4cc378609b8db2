//! One command can't take the machine down, and a full disk can be cleared up.
//!
//! Every command here is harmless even if no limit holds: it takes a few MiB, or fills a small disk of its own.

use crate::{harness::*, teams::*};

const MODES: [&str; 2] = ["os", "none"];
const DISK_MIB: u64 = 256;
/// Holds 40 MiB until it is killed.
const HOG: &str = "dd if=/dev/zero bs=40M count=1 2> /dev/null | sleep 30";

/// A team whose lead runs these commands, with these keys under `[sandbox]`.
fn running<const N: usize>(mode: &str, keys: &str, commands: [&str; N]) -> World {
    let world = World::new();
    let commands = commands.map(|command| call("run_command", json!({ "command": command })));
    world.member_with("lead", "tools = ['read', 'write', 'shell']", move |request| {
        commands.get(request.step()).cloned().unwrap_or_else(|| disband("Done."))
    });
    world.spec(&format!("[sandbox]\nmode = '{mode}'\n{keys}"));
    world
}

#[track_caller]
fn assert_told<const N: usize>(world: &World, expected: [&str; N]) {
    let requests = world.models.requests("lead");
    for (step, words) in expected.iter().enumerate() {
        let told = requests[step + 1].news();
        assert!(told.contains(words), "command {step} should give {words:?}: {told}");
    }
}

/// Runs a script whose workspace and state are on a small disk, the current folder, and which has its own `/dev/shm`.
fn on_a_small_disk(world: &World, script: &str) -> Outcome {
    let (disk, size) = (world.home.to_str().unwrap(), (DISK_MIB << 20).to_string());
    let script = format!(
        "cd '{disk}'; mkdir work; cp \"$OLDPWD/team.toml\" work; cd work
        export TRIGGERFISH_TEAM_HOME='{disk}/state'
        trap 'triggerfish-team daemon stop > /dev/null' EXIT
        fill() {{ cat /dev/zero >> '{disk}/filler' 2> /dev/null || true; }}
        free_mib() {{ df -Pm . | awk 'NR == 2 {{ print $4 }}'; }}
        {script}"
    );
    // It keeps the machine's `/proc`: under one that bubblewrap has mounted, a sandbox can't mount its own.
    let isolated = ["--die-with-parent", "--dev-bind", "/", "/"];
    let mounts = ["--size", &size, "--tmpfs", "/dev/shm", "--size", &size, "--tmpfs", disk];
    world.program("bwrap", &[&isolated[..], &mounts, &["sh", "-ec", &script]].concat()).run().exits(0)
}

#[test]
fn memory_is_added_up_over_all_processes_and_dev_shm() {
    let escaped = format!("for _ in 1 2; do (setsid sh -c '{HOG}' &); done; sleep 30");
    let in_files = "head -c 80M /dev/zero > /dev/shm/big; sleep 30";
    for mode in MODES {
        let world = running(mode, "max_memory_mib = 64", [&escaped, in_files, "sleep 0.3; echo fine"]);
        on_a_small_disk(&world, "triggerfish-team run team.toml");
        assert_told(&world, ["over 64 MiB of memory", "max_memory_mib", "fine"]);
    }
}

#[test]
fn memory_that_processes_share_counts_once() {
    let forks =
        "big=$(head -c 8M /dev/zero | tr '\\0' x); for _ in $(seq 30); do (sleep 0.5; :) & done; wait; echo fine";
    for mode in MODES {
        let world = running(mode, "max_memory_mib = 100", [forks]);
        world.run(&["run", "team.toml"]).exits(0);
        assert_told(&world, ["fine"]);
    }
}

#[test]
fn too_many_processes_are_all_ended_even_outside_the_group() {
    // Each holds the lock for as long as it lives.
    let many = "exec 9> lock; flock 9; for _ in $(seq 30); do (setsid sleep 30 &); done; sleep 30";
    for mode in MODES {
        let world = running(mode, "max_processes = 20", [many, "flock -w 10 lock echo 'none is left'"]);
        world.run(&["run", "team.toml"]).exits(0);
        assert_told(&world, ["over 20 processes", "none is left"]);
    }
}

#[test]
fn the_kernel_kills_a_command_first() {
    for mode in MODES {
        let world = running(mode, "", ["echo score $(cat /proc/self/oom_score_adj)"]);
        world.run(&["run", "team.toml"]).exits(0);
        assert_told(&world, ["score 1000"]);
    }
}

#[test]
fn scratch_space_counts_what_is_kept_and_not_what_passes_through() {
    let passing = "for _ in $(seq 8); do head -c 8M /dev/zero | cat > part; rm part; sleep 0.02; done; echo fine";
    let kept = "for name in 1 2 3 4 5; do head -c 8M /dev/zero > $name; done; sleep 30";
    for mode in MODES {
        let world = running(mode, "max_scratch_mib = 24", [passing, kept]);
        on_a_small_disk(&world, "triggerfish-team run team.toml");
        assert_told(&world, ["fine", "max_scratch_mib"]);
    }
}

#[test]
fn an_endless_writer_is_ended_before_the_disk_is_full() {
    for mode in MODES {
        let small = "head -c 2M /dev/zero > small; sleep 0.3; echo fine";
        let world = running(mode, "", ["cat /dev/zero > endless", small]);
        let free = on_a_small_disk(&world, "triggerfish-team run team.toml > /dev/null; free_mib").stdout;
        assert_told(&world, ["Ended for filling the disk", "fine"]);
        assert!(free.trim().parse::<u64>().unwrap() > 0);
    }
}

#[test]
fn a_command_is_not_ended_for_what_another_program_fills() {
    let waiting = "touch started; until test -e filled; do sleep 0.01; done; sleep 0.3; echo fine";
    let script = "triggerfish-team run team.toml & until test -e started; do sleep 0.01; done
        head -c 220M /dev/zero > filler; touch filled; wait $!";
    for mode in MODES {
        let world = running(mode, "max_scratch_mib = 24", [waiting]);
        on_a_small_disk(&world, script);
        assert_told(&world, ["fine"]);
    }
}

#[test]
fn a_team_larger_than_the_reserve_is_disbanded_and_pruned_on_a_full_disk() {
    let world = listening();
    world.spec("interactive = true\nmodels.'test/lead'.context_window = 100_000_000");
    let script = r#"
        triggerfish-team create team.toml > /dev/null
        for _ in $(seq 12); do yes otter | head -c 900000 | triggerfish-team message crew - > /dev/null; done
        triggerfish-team wait crew --until idle > /dev/null
        triggerfish-team daemon stop
        fill; triggerfish-team disband crew > /dev/null
        fill; triggerfish-team prune
        triggerfish-team status crew || echo gone
        cat ../state/state.db* | grep -c otter || true
    "#;
    let outcome = on_a_small_disk(&world, script);
    assert!(outcome.stdout.ends_with("gone\n0\n"), "{outcome}");
}

#[test]
fn the_reserve_serves_many_teams_and_grows_back() {
    let world = listening();
    world.spec("interactive = true");
    let script = r#"
        for _ in $(seq 12); do triggerfish-team create team.toml; done > ../teams
        for team in $(cat ../teams); do fill; triggerfish-team disband $team; done
        fill; triggerfish-team prune
        rm ../filler
        triggerfish-team create team.toml
        triggerfish-team daemon stop
        wc -c < ../state/reserve
    "#;
    let outcome = on_a_small_disk(&world, script).says("Removed 12");
    assert!(outcome.stdout.ends_with("\n8388608\n"), "{outcome}");
}
