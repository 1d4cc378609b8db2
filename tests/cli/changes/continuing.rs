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

#[test]
fn a_branch_that_is_checked_out_or_gone_is_not_continued() {
    let world = repository(&[("mine.txt", "old\n")]);
    two_rounds(&world);
    let branch = world.run(&["run", "team.toml", "--worktree", "--json"]).exits(0).json()["branch"].to_string();
    sh(&world, &format!("git switch -q {branch}"));
    world.run(&["continue", "crew", "Now the second."]).exits(1).says("is checked out in");
    sh(&world, &format!("git switch -q - && git merge -q {branch} && git branch -qd {branch}"));
    world.run(&["continue", "crew", "Now the second."]).exits(1).says("its branch has gone");
    sh(&world, &format!("git branch {branch} HEAD"));
    world.run(&["continue", "crew", "Now the second."]).exits(0);
    assert_eq!(sh(&world, &format!("git diff --name-only HEAD {branch}")), "b.txt\n");
}
