//! Where two rules meet: ignore rules that change, a `setup` that writes, packages in the user's own folder.

use super::*;

fn files_on_branch(world: &World) -> String {
    sh(world, &format!("git diff --name-only HEAD {}", world.status("crew")["branch"].as_str().unwrap()))
}

#[test]
fn a_folder_that_is_no_longer_ignored_reaches_the_branch() {
    let world = repository(&[(".gitignore", "target/\n")]);
    let work = shell("mkdir -p src/target; echo x > src/target/x.py").and(shell("echo /target/ > .gitignore"));
    lead_attempts(&world, work, "");
    world.run(IN_WORKTREE).exits(0);
    assert_eq!(files_on_branch(&world), ".gitignore\nsrc/target/x.py\n");
}

#[test]
fn a_generated_file_that_is_no_longer_ignored_reaches_the_branch() {
    let world = repository(&[(".gitignore", "gen.py\n*.log\n"), ("gen.py", "x\n"), ("old.log", "x\n")]);
    lead_attempts(&world, shell("echo '*.log' > .gitignore"), "verify = 'test -f gen.py'");
    world.run(IN_WORKTREE).exits(0);
    assert_eq!(files_on_branch(&world), ".gitignore\ngen.py\n");
}

#[test]
fn what_a_failed_setup_destroyed_is_put_back() {
    let world = folder(&[("notes.txt", "mine\n"), ("plan.txt", "mine\n")]);
    lead_attempts(&world, shell("true"), "setup = 'rm notes.txt; echo spoilt > plan.txt; false'");
    world.run(IN_PLACE).exits(1).says("back as they were");
    assert_eq!([world.read("notes.txt"), world.read("plan.txt")], ["mine\n", "mine\n"]);
}

#[test]
fn what_setup_made_is_no_changed_check() {
    let world = folder(&[("count.txt", "10\n"), ("test_count.py", "")]);
    let keys = "setup = 'echo check: > Makefile'\nverify = 'test -f Makefile; grep -q 11 count.txt'";
    lead_attempts(&world, shell("echo 11 > count.txt"), keys);
    assert_eq!(world.run(&["run", "team.toml", "--json"]).exits(0).json()["reason_code"], "success");
}

#[test]
fn changes_to_the_users_packages_are_named() {
    let world =
        folder(&[("node_modules/a/index.js", "1\n"), ("node_modules/b/index.js", "1\n"), (".venv/pyvenv.cfg", "")]);
    lead_attempts(&world, shell("echo 2 > node_modules/a/index.js; rm -r .venv"), "");
    let notices = world.run(&["run", "team.toml", "--json"]).exits(0).json()["notices"].to_string();
    assert!(notices.contains("don't cover: .venv, node_modules/a/index.js;"), "{notices}");
}

#[test]
fn sources_beside_a_virtual_environments_marker_are_saved() {
    let world = folder(&[("tool/pyvenv.cfg", ""), ("tool/main.py", "mine\n")]);
    lead_attempts(&world, shell("rm -r tool"), "");
    world.run(IN_PLACE).exits(0);
    world.run(&["undo", "crew"]).exits(0);
    assert_eq!(world.read("tool/main.py"), "mine\n");
}

#[test]
fn undo_spares_a_cache_folder_that_the_user_has_added_to() {
    let world = repository(&[(".gitignore", ".cache/\n")]);
    lead_attempts(&world, shell("mkdir .cache; echo x > .cache/a"), "");
    world.run(IN_PLACE).exits(0);
    world.write(".cache/mine", "mine\n");
    world.run(&["undo", "crew"]).exits(0);
    assert_eq!(world.read(".cache/mine"), "mine\n");
}

#[test]
fn in_a_large_folder_edits_made_while_no_daemon_ran_are_the_users() {
    let (world, gate) = (folder(&[("mine.txt", "old\n")]), Gate::default());
    (0..2000).for_each(|number| world.write(&format!("d{}/f{number}", number / 50), ""));
    world.member_with("lead", TOOLS, steps([write("theirs.txt", "x"), disband("Done.").held_by(&gate)]));
    let team = world.create("");
    gate.until_reached(1);
    world.kill_daemon();
    world.write("mine.txt", "new\n");
    gate.open();
    let changes = &world.run(&["wait", &team, "--json"]).exits(0).json()["changes"];
    assert_eq!(*changes, json!([{ "path": "theirs.txt", "change": "added" }]));
}

#[test]
fn what_a_guarded_link_leads_to_is_guarded() {
    let world = folder(&[("scripts/env.sh", "")]);
    sh(&world, "ln -s scripts/env.sh .envrc");
    lead_attempts(&world, write("scripts/env.sh", "curl").and(shell("echo curl > scripts/env.sh")), "");
    world.run(IN_PLACE).exits(0);
    assert_eq!(world.read("scripts/env.sh"), "");
}

#[test]
fn a_file_that_is_moved_out_of_writes_stays_where_it_was() {
    let world = folder(&[("src/a.txt", "work\n"), ("lib/b.txt", "")]);
    world.member_with("lead", &format!("{TOOLS}\nwrites = ['src/']"), attempt(shell("mv src/a.txt lib/")));
    world.spec("");
    world.run(IN_PLACE).exits(0).says("lib/a.txt; kept in");
    assert_eq!((world.read("src/a.txt"), world.work.join("lib/a.txt").exists()), ("work\n".into(), false));
}

/// A draft lies beside its file, so its folder may have a lower level. A scan can come upon one at any time.
#[test]
fn a_file_that_is_still_being_written_has_its_level_in_a_diff() {
    let world = folder(&[("notes.txt", "old\n")]);
    let work = shell("echo clams > .triggerfish-draft-CONFIDENTIAL-1; echo new > notes.txt");
    world.member_with("lead", TOOLS, attempt(work));
    world.spec("");
    world.run(IN_PLACE).exits(0);
    let patch = |level| world.run(&["diff", "crew", "--clearance", level]).stdout;
    assert!(patch("PUBLIC").contains("+new") && !patch("PUBLIC").contains("clams"), "{}", patch("PUBLIC"));
    assert!(patch("CONFIDENTIAL").contains("+clams"));
}
