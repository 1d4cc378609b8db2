//! Where a team starts from: `setup`, `--from` and `--key`.

use super::*;

#[test]
fn a_failed_setup_spends_nothing_and_leaves_no_team() {
    let world = repository(&[("a.txt", "one\n")]);
    lead_attempts(&world, wait(), "setup = 'echo lacks-$((7 + 4)); false; true'");
    for args in [IN_PLACE, IN_WORKTREE] {
        world.run(args).exits(1).says("lacks-11");
    }
    assert_eq!(world.models.calls(), 0);
    assert_eq!(world.run(&["list", "--json"]).json(), json!([]));
    assert_eq!(sh(&world, "git for-each-ref refs/heads/triggerfish"), "");
}

#[test]
fn setup_runs_once_for_members_and_verify() {
    for args in [IN_PLACE, IN_WORKTREE] {
        let world = repository(&[(".gitignore", "made\n")]);
        let keys = "setup = 'echo ready >> made'\nverify = 'echo ready | cmp - made'";
        lead_attempts(&world, shell("cp made seen"), keys);
        world.run(args).exits(0);
        assert_holds(&told(&world), &["Exit code 0"]);
        assert_eq!(world.work.join("made").exists(), args == IN_PLACE);
    }
}

#[test]
fn from_names_the_first_commit() {
    let world = repository(&[("a.txt", "first\n")]);
    sh(&world, &format!("git tag v1 && echo second > a.txt && {COMMIT}"));
    lead_attempts(&world, shell("cp a.txt b.txt"), "");
    world.run(&[IN_WORKTREE, &["--from", "v0"]].concat()).exits(1).says("--from v0 names no commit");
    world.run(&[IN_WORKTREE, &["--from", "v1"]].concat()).exits(0);
    assert_eq!(sh(&world, &format!("git show {}:b.txt", branch(&world))), "first\n");
    assert_eq!(sh(&world, &format!("git rev-parse {}^", branch(&world))), sh(&world, "git rev-parse v1"));
}

#[test]
fn a_key_covers_the_first_commit() {
    let world = repository(&[("a.txt", "first\n")]);
    lead_attempts(&world, write("b.txt", "new\n"), "");
    let run = |more: &[&str]| world.run(&[IN_WORKTREE, &["--key", "job"], more].concat());
    run(&[]).exits(0);
    sh(&world, &format!("echo second > a.txt && {COMMIT}"));
    run(&[]).exits(2).says("this key belongs to");
    run(&["--from", "HEAD^"]).exits(0);
    assert_eq!(world.models.calls(), 2);
}

#[test]
fn a_key_does_not_cover_what_the_team_changed() {
    let world = folder(&[("notes.txt", "first\n"), ("brief.txt", "first\n")]);
    lead_attempts(&world, shell("echo team > notes.txt"), "");
    let more = ["--key", "job", "--input", "notes=notes.txt", "--input", "brief=brief.txt"];
    let run = || world.run(&[IN_PLACE, &more].concat());
    run().exits(0);
    assert_eq!(world.read("notes.txt"), "team\n");
    run().exits(0);
    world.write("brief.txt", "second\n");
    run().exits(2).says("this key belongs to");
    assert_eq!(world.models.calls(), 2);
}
