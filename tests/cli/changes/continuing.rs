//! `continue`: an ended team goes on with its files, and its changes add up.

use super::*;

/// A lead that writes one file for the task, and another when it is continued.
fn two_rounds(world: &World) {
    let script = steps([write("a.txt", "one\n"), disband("First."), write("b.txt", "two\n"), disband("Second.")]);
    world.member_with("lead", TOOLS, script);
    world.spec("verify = 'test -f a.txt'");
}

#[test]
fn undo_covers_both_rounds_and_spares_what_the_user_did_between_them() {
    let world = folder(&[("mine.txt", "old\n")]);
    two_rounds(&world);
    world.run(IN_PLACE).exits(0);
    world.write("mine.txt", "new\n");
    assert_eq!(world.run(&["continue", "crew", "Now the second."]).exits(0).stdout, "Second.\n");
    let patch = world.run(&["diff", "crew"]).exits(0).stdout;
    assert!(patch.contains("+one") && patch.contains("+two") && !patch.contains("mine.txt"), "{patch}");
    world.run(&["undo", "crew"]).exits(0);
    assert_eq!(sh(&world, "ls; cat mine.txt"), "mine.txt\nteam.toml\nnew\n");
}

#[test]
fn a_worktree_goes_on_from_its_branch() {
    let world = repository(&[("mine.txt", "old\n")]);
    two_rounds(&world);
    world.run(IN_WORKTREE).exits(0);
    world.kill_daemon();
    world.run(&["continue", "crew", "Now the second."]).exits(0);
    let branch = "$(git branch --format '%(refname)' --no-merged)";
    assert_eq!(sh(&world, &format!("git diff --name-only HEAD {branch}")), "a.txt\nb.txt\n");
    assert_eq!(sh(&world, "ls"), "mine.txt\nteam.toml\n");
}
