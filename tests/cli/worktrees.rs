//! `--worktree`: however a team ends, its changes are on a branch and the checkout is as it was.

use crate::harness::*;

#[track_caller]
fn git(world: &World, args: &[&str]) -> String {
    world.program("git", args).run().exits(0).stdout
}

/// A repository, and a lead that writes a file and then gives this reply.
fn writing(then: Reply) -> World {
    let world = World::new();
    let write = call("write_file", json!({ "path": "count.txt", "content": "11\n" }));
    world.member_with("lead", "tools = ['read', 'write']", steps([write, then]));
    commit_with_spec(&world, "");
    world
}

fn commit_with_spec(world: &World, keys: &str) {
    world.spec(keys);
    let commit = "git init -q && git add . && git -c user.name=u -c user.email=u@localhost commit -qm Start";
    world.shell(commit).run().exits(0);
}

#[track_caller]
fn assert_on_branch(world: &World) {
    let team = world.status("crew");
    assert_eq!(git(world, &["show", &format!("{}:count.txt", team["branch"].as_str().unwrap())]), "11\n");
    assert_eq!(git(world, &["status", "--porcelain"]), "");
    assert_eq!(git(world, &["worktree", "list"]).lines().count(), 1);
}

#[test]
fn changes_end_as_a_branch_with_a_diffstat() {
    let world = writing(disband("Written."));
    world.run(&["run", "team.toml", "--worktree"]).snapshot("run_worktree");
    assert_on_branch(&world);
    world.run(&["prune"]).exits(0);
    assert_eq!(git(&world, &["branch"]).lines().count(), 2);
}

#[test]
fn nothing_is_lost_to_a_crash_and_a_disband() {
    let gate = Gate::default();
    let world = writing(disband("Written.").held_by(&gate));
    world.run(&["create", "team.toml", "--worktree"]).exits(0);
    gate.until_reached(1);
    world.kill_daemon();
    world.run(&["disband", "crew"]).exits(0).says("count.txt | 1 +");
    assert_on_branch(&world);
}

#[test]
fn a_paused_team_says_where_its_changes_are() {
    let world = writing(fail(401, "Incorrect API key provided"));
    let team =
        world.run(&["run", "team.toml", "--worktree", "--json"]).exits(5).says("The changes so far are in").json();
    assert_eq!(world.read(&format!("{}/count.txt", team["workspace"].as_str().unwrap())), "11\n");
}

#[test]
fn changes_that_cannot_be_committed_are_kept_and_fail_the_run() {
    let gate = Gate::default();
    let world = writing(disband("Written.").held_by(&gate));
    let run = world.spawn(&["run", "team.toml", "--worktree", "--json"]);
    gate.until_reached(1);
    world.write(&format!(".git/refs/heads/{}.lock", world.status("crew")["branch"].as_str().unwrap()), "");
    gate.open();
    let team = run.finish().exits(1).says("not on the branch").says(".lock").json();
    assert_eq!(world.read(&format!("{}/count.txt", team["workspace"].as_str().unwrap())), "11\n");
}

#[test]
fn without_a_commit_no_team_starts() {
    let world = writing(disband("Written."));
    std::fs::write(world.work.join(".git/HEAD"), "ref: refs/heads/unborn\n").unwrap();
    world.run(&["run", "team.toml", "--worktree"]).exits(1).says("--worktree needs");
    assert_eq!(world.run(&["list", "--json"]).json(), json!([]));
}

#[test]
fn the_checkout_that_the_team_left_is_hidden_from_its_commands() {
    let world = World::new();
    world.write("finance/q3.txt", "margin-8841");
    world.write("sdk/version", "sdk-7");
    let look = format!("cd {}; cat finance/q3.txt .git/config sdk/version", world.work.display());
    world.member_with(
        "lead",
        "tools = ['shell']",
        steps([call("run_command", json!({ "command": look })), disband("Done.")]),
    );
    // As for a checkout in /usr/src or /opt, which every command can read.
    commit_with_spec(&world, "classification.CONFIDENTIAL = ['finance/']\nsandbox.read_paths = ['..', 'sdk']");
    world.run(&["run", "team.toml", "--worktree"]).exits(0);
    let told = world.models.requests("lead")[1].news();
    assert!(told.contains("sdk-7") && !told.contains("margin-8841") && !told.contains("[core]"), "{told}");
}

#[test]
fn the_spec_cannot_be_changed_on_the_branch() {
    let world = World::new();
    let edit = call("edit_file", json!({ "path": "team.toml", "old_text": "Count", "new_text": "Skip" }));
    let overwrite = call("run_command", json!({ "command": "echo > team.toml" }));
    world.member_with("lead", "tools = ['write', 'shell']", steps([edit.and(overwrite), disband("Done.")]));
    commit_with_spec(&world, "");
    let team = world.run(&["run", "team.toml", "--worktree", "--json"]).exits(0).json();
    assert_eq!(team["diffstat"], json!(null));
    assert!(world.events("crew", "refused")[0].contains("this team's definition"));
}

#[test]
fn a_clearance_withholds_the_names_of_higher_files() {
    let world = World::new();
    world.write("finance/merger.txt", "");
    let write = call("write_file", json!({ "path": "finance/layoffs.txt", "content": "All of them.\n" }));
    world.member_with("lead", "tools = ['write']", steps([write, disband("Done.")]));
    commit_with_spec(&world, "verify = 'true'\nclassification.CONFIDENTIAL = ['finance/']");
    let run = |clearance| world.run(&["run", "team.toml", "--worktree", "--clearance", clearance]).exits(0);
    let public = run("PUBLIC").says(".git is CONFIDENTIAL").stderr;
    assert!(
        !public.contains("merger.txt")
            && !public.contains("layoffs.txt |")
            && public.contains("[withheld: CONFIDENTIAL]"),
        "{public}"
    );
    run("CONFIDENTIAL").says("its history holds finance/").says("finance/layoffs.txt |");
}
