//! `diff`, `team_diff` and the team's list of changes.

use super::*;

const LABELS: &str = "classification.CONFIDENTIAL = ['finance/']";

#[test]
fn the_patch_holds_the_teams_changes_alone_and_applies() {
    let world = repository(&[("a.txt", "one\n"), ("gone", "old\n"), ("run", "true\n"), ("mine", "saved\n")]);
    world.write("mine", "unsaved\n");
    let work = "echo two >> a.txt; rm gone; chmod +x run; printf new > 'two words'; ln -s a.txt link";
    lead_attempts(&world, shell(work), "");
    sh(&world, "cp -RP . ../before");
    world.run(IN_PLACE).exits(0).says("Changed 5 files");
    let changes =
        [("a.txt", "modified"), ("gone", "deleted"), ("link", "added"), ("run", "modified"), ("two words", "added")];
    let changes = changes.map(|(path, change)| json!({ "path": path, "change": change }));
    assert_eq!(world.status("crew")["changes"], json!(changes));

    sh(&world, "triggerfish-team diff crew | git -C ../before apply");
    sh(&world, "diff -r -x .git . ../before\ntest -x ../before/run\ntest -L ../before/link");
    let stat = world.run(&["diff", "crew", "--stat"]).exits(0).stdout;
    assert_holds(&stat, &["a.txt     | +1 -0", "5 files changed, +3 -1"]);
}

#[test]
fn a_running_team_has_a_diff() {
    let (world, gate) = (repository(&[("a.txt", "one\n")]), Gate::default());
    world.member_with("lead", TOOLS, steps([write("b.txt", "two\n"), disband("Done.").held_by(&gate)]));
    world.spec("");
    world.run(&["create", "team.toml", "--worktree"]).exits(0);
    gate.until_reached(1);
    let patch = world.run(&["diff", "crew"]).exits(0).stdout;
    assert_holds(&patch, &["+++ b/b.txt", "+two"]);
    gate.open();
    world.run(&["wait", "crew"]).exits(0);
    assert_eq!(world.run(&["diff", "crew"]).exits(0).stdout, patch);
}

#[test]
fn higher_files_are_hidden_from_lower_members_and_clearances() {
    let world = folder(&[("finance/q3.txt", "")]);
    let start = write("open.txt", "otters\n").and(send("reviewer", "Look.")).and(ask("clerk", "Write."));
    world.member_with("lead", TOOLS, steps([start, disband("Done.")]));
    let secret = call("read_file", json!({ "path": "finance/q3.txt" })).and(write("finance/merger.txt", "margin-8841"));
    world.member_with("clerk", TOOLS, steps([secret, say("Written.")]));
    let gate = Gate::default();
    let look = [call("team_diff", json!({})).held_by(&gate), say("Seen.")];
    world.member_with("reviewer", "tools = ['read']\nclassification_ceiling = 'PUBLIC'", steps(look));
    let team = world.create(LABELS);
    until("the clerk has written", || world.models.requests("clerk").len() == 2);
    gate.open();
    world.run(&["wait", &team]).exits(0);

    let seen = world.models.requests("reviewer")[1].news();
    assert_holds(&seen, &["+otters"]);
    assert_lacks(&seen, &["merger", "margin-8841"]);
    let shown = |args: &[&str], clearance| world.run(&[args, &["--clearance", clearance]].concat()).exits(0);
    for args in [&["diff", "crew"][..], &["diff", "crew", "--stat"], &["status", "crew", "--json"]] {
        let public = shown(args, "PUBLIC").to_string();
        assert_holds(&public, &["open.txt"]);
        assert_lacks(&public, &["merger", "margin-8841"]);
        assert_holds(&shown(args, "CONFIDENTIAL").stdout, &["finance/merger.txt"]);
    }
    shown(&["diff", "crew"], "PUBLIC").says("Withheld");
}
