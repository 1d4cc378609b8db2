//! `undo`, and the life of a checkpoint.

use super::*;

#[test]
fn undo_waits_for_the_end_and_leaves_the_users_own_edits() {
    let (world, gate) = (folder(&[("theirs", "old\n"), ("mine", "old\n"), ("both", "old\n")]), Gate::default());
    let (first, second) = (shell("echo team | tee theirs both"), shell("echo team > new").held_by(&gate));
    world.member_with("lead", TOOLS, steps([first, second, disband("Done.")]));
    world.create("");
    gate.until_reached(1);
    world.run(&["undo", "crew"]).exits(1).says("disband it first");
    sh(&world, "echo user | tee mine both added");
    gate.open();
    world.run(&["wait", "crew"]).exits(0);
    world.run(&["undo", "crew"]).exits(0).says("left alone").says("both");
    assert_eq!(
        ["theirs", "mine", "both", "added"].map(|path| world.read(path)),
        ["old\n", "user\n", "user\n", "user\n"]
    );
    assert!(!world.work.join("new").exists());
}

#[test]
fn later_edits_take_force_and_can_be_got_back() {
    let world = folder(&[("a.txt", "old\n"), ("b.txt", "old\n")]);
    lead_attempts(&world, shell("echo team | tee a.txt b.txt"), "");
    world.run(IN_PLACE).exits(0);
    world.write("a.txt", "user\n");
    let files = || ["a.txt", "b.txt"].map(|path| world.read(path));
    world.run(&["undo", "crew"]).exits(1).says("a.txt").says("--force");
    world.run(&["undo", "crew", "--force", "--session", "other"]).exits(1).says("only its creator");
    assert_eq!(files(), ["user\n", "team\n"]);

    let said = world.run(&["undo", "crew", "--force"]).exits(0).stderr;
    assert_eq!(files(), ["old\n", "old\n"]);
    sh(&world, said.split_once("To get it back: ").unwrap().1);
    assert_eq!(files(), ["user\n", "team\n"]);
}

#[test]
fn a_worktree_has_nothing_to_undo() {
    let world = repository(&[("a.txt", "one\n")]);
    lead_attempts(&world, write("b.txt", "two\n"), "");
    world.run(IN_WORKTREE).exits(0);
    world.run(&["undo", "crew"]).exits(1).says(&branch(&world));
}

#[test]
fn prune_removes_checkpoints_and_kept_files() {
    let world = folder(&[("a.txt", "old\n")]);
    lead_attempts(&world, shell("echo team > a.txt"), "");
    world.run(IN_PLACE).exits(0);
    world.run(&["undo", "crew"]).exits(0);
    let are_empty = || ["checkpoints", "kept"].map(|name| is_empty(&world.home.join(name)));
    assert_eq!(are_empty(), [false; 2]);
    world.run(&["prune"]).exits(0);
    assert_eq!(are_empty(), [true; 2]);
}

#[test]
fn a_read_only_team_has_no_checkpoint() {
    for keys in ["tools = ['read']", "tools = ['read', 'shell']\nwrites = []"] {
        let world = folder(&[("a.txt", "one\n")]);
        world.member_with("lead", keys, attempt(call("read_file", json!({ "path": "a.txt" }))));
        world.spec("");
        world.run(IN_PLACE).exits(0);
        assert!(is_empty(&world.home.join("checkpoints")), "{keys}");
        assert!(!world.models.requests("lead")[0].tools().contains(&"team_diff"));
        world.run(&["undo", "crew"]).exits(1).says("no checkpoint");
    }
}

/// Modes keep nothing from root, so this tells something only for another user.
#[test]
fn undo_sees_into_a_folder_that_a_member_closed() {
    let world = folder(&[("data/old", "old\n")]);
    lead_attempts(&world, shell("echo new > data/new && chmod 000 data"), "");
    world.run(IN_PLACE).exits(0);
    let changes = world.status("crew")["changes"].clone();
    world.run(&["undo", "crew"]).exits(0);
    assert_eq!(sh(&world, "ls data && cat data/old"), "old\nold\n");
    assert_eq!(changes, json!([{ "path": "data/new", "change": "added" }]));
}

/// Likewise.
#[test]
fn a_file_that_its_owner_cannot_read_is_not_lost() {
    let world = folder(&[("closed", "old\n")]);
    sh(&world, "chmod 200 closed");
    lead_attempts(&world, shell("rm -f closed"), "");
    world.run(IN_PLACE).exits(0);
    world.run(&["undo", "crew"]).exits(0);
    assert_eq!(sh(&world, "chmod 600 closed && cat closed"), "old\n");
}
