//! From a worktree to a branch, in repositories of every shape.

use super::*;

fn project() -> World {
    repository(&[("a.txt", "one\n"), ("docs/b.txt", "two\n"), (".gitignore", "*.log\nnode_modules/\n")])
}

#[track_caller]
fn assert_no_branch(world: &World) {
    assert_eq!(sh(world, "git for-each-ref refs/heads/triggerfish"), "");
}

#[test]
fn the_checkout_and_its_index_are_untouched() {
    let world = project();
    world.write("a.txt", "mine\n");
    let swap = "rm -r a.txt docs && ln -s a.txt docs && mkdir a.txt && echo three > 'a.txt/水 c.txt'";
    lead_attempts(&world, shell(swap), "");
    let index = sh(&world, "cksum .git/index");
    world.run(IN_WORKTREE).exits(0).says("uncommitted").says("4 files changed");
    assert_eq!(sh(&world, &format!("git show '{}:a.txt/水 c.txt'", branch(&world))), "three\n");
    assert_eq!(sh(&world, &format!("git log -1 --format='%an: %s' {}", branch(&world))), "triggerfish-team: Done\n");
    assert_eq!((sh(&world, "cksum .git/index"), world.read("a.txt")), (index, "mine\n".into()));
    assert!(is_empty(&world.home.join("worktrees")));
}

#[test]
fn no_change_leaves_no_branch() {
    let world = project();
    lead_attempts(&world, shell("mkdir __pycache__ && echo code > __pycache__/a.pyc && touch a.txt"), "");
    assert_lacks(&world.run(IN_WORKTREE).exits(0).stderr, &["uncommitted"]);
    assert_no_branch(&world);
    assert!(is_empty(&world.home.join("worktrees")) && is_empty(&world.home.join("kept")));
}

#[test]
fn a_workspace_may_be_a_subfolder() {
    let world = project();
    let work = shell("echo three >> b.txt").and(write("c.txt", "four\n"));
    lead_attempts(&world, work, "workspace = 'docs'\nverify = 'grep three b.txt && test -f c.txt'");
    world.run(IN_WORKTREE).exits(0);
    assert_eq!(delivered(&world), "docs/b.txt\ndocs/c.txt\n");
}

#[test]
fn what_a_branch_cannot_hold_is_kept_and_named() {
    let world = project();
    world.write("node_modules/a/a.js", "theirs\n");
    lead_attempts(&world, shell("echo uno > a.txt; echo found > notes.log; echo ours > node_modules/a/a.js"), "");
    world.run(IN_WORKTREE).exits(0).says("notes.log").says("node_modules/a/a.js");
    assert_eq!(delivered(&world), "a.txt\n");
    assert_eq!([kept(&world, "notes.log"), kept(&world, "node_modules/a/a.js")], ["found\n", "ours\n"]);
    assert_eq!(world.read("node_modules/a/a.js"), "theirs\n");
}

#[test]
fn the_files_of_a_nested_repository_are_delivered() {
    let world = project();
    lead_attempts(&world, shell("git init -q nested && echo code > nested/code.rs"), "");
    world.run(IN_WORKTREE).exits(0);
    assert_eq!(delivered(&world), "nested/code.rs\n");
}

#[test]
fn no_program_that_members_wrote_runs() {
    let world = project();
    let marker = world.user.join("ran");
    world.write("../program", format!("#!/bin/sh\ntouch '{}'\n", marker.display()));
    let settings = "for name in core.fsmonitor gpg.program filter.tidy.clean filter.tidy.smudge diff.tidy.textconv \
            diff.external; do git config $name ./tool; done
        git config core.hooksPath hooks
        git config commit.gpgSign true";
    sh(&world, settings);
    let plant = "git init -q nested && git -C nested config core.fsmonitor ../tool && echo code > nested/code
        chmod +x tool && mkdir hooks && echo '* filter=tidy diff=tidy' > .gitattributes
        for name in git hooks/pre-commit hooks/reference-transaction hooks/post-index-change; do cp tool $name; done";
    lead_attempts(&world, write("tool", &world.read("../program")).and(shell(plant)), "verify = 'test -x tool'");
    world.shell("PATH=.:$PATH triggerfish-team run team.toml --worktree").run().exits(0).says("7 files changed");
    assert!(!marker.exists());
}

#[test]
fn a_required_filter_is_never_skipped() {
    let world = project();
    world.write(".gitattributes", "*.cipher filter=cipher\n");
    world.write("old.cipher", "plain\n");
    let filter = "git config filter.cipher.clean 'tr a-z A-Z'
        git config filter.cipher.smudge 'tr A-Z a-z'
        git config filter.cipher.required true";
    sh(&world, &format!("{filter}\n{COMMIT}"));
    lead_attempts(&world, shell("cp old.cipher c.txt"), "");
    world.run(IN_WORKTREE).exits(0);
    assert_eq!(sh(&world, &format!("git show {0}:c.txt {0}:old.cipher", branch(&world))), "plain\nPLAIN\n");

    world.models.play("lead", attempt(write("new.cipher", "plain\n")));
    let team = world.run(&[IN_WORKTREE, &["--json"]].concat()).exits(1).says("new.cipher").json();
    assert_eq!(world.read(&format!("{}/new.cipher", team["workspace"].as_str().unwrap())), "plain\n");
    assert_eq!(sh(&world, "git log --all --oneline -- new.cipher"), "");
}

#[test]
fn says_what_a_worktree_lacks() {
    let world = folder(&[("a.txt", "")]);
    lead_attempts(&world, wait(), "");
    // The world itself may lie in a repository.
    let outside = tempfile::tempdir().unwrap();
    world.spec(&format!("workspace = '{}'", outside.path().display()));
    world.run(IN_WORKTREE).exits(1).says("needs a git repository");
    world.spec("");
    sh(&world, "git init -q");
    world.run(IN_WORKTREE).exits(1).says("needs a commit");
    sh(&world, COMMIT);
    world.write("new/b.txt", "");
    world.spec("workspace = 'new'");
    world.run(IN_WORKTREE).exits(1).says("commit them first");
    assert_no_branch(&world);
    assert_eq!(world.models.calls(), 0);
}

#[test]
fn refs_may_be_kept_in_a_table() {
    let world = folder(&[("a.txt", "one\n")]);
    if world.shell("git init -q --ref-format=reftable").run().code != Some(0) {
        return eprintln!("skipped: this git has no reftable");
    }
    sh(&world, COMMIT);
    lead_attempts(&world, shell("echo uno > a.txt && git log --format=%s && git diff"), "verify = 'grep uno a.txt'");
    world.run(IN_WORKTREE).exits(0);
    assert_holds(&told(&world), &["Work", "+uno"]);
    assert_eq!(delivered(&world), "a.txt\n");
}

/// Modes keep nothing from root, so this tells something only for another user.
#[test]
fn work_in_a_closed_folder_is_delivered() {
    let world = project();
    lead_attempts(&world, shell("echo three > docs/c.txt && chmod 000 docs"), "");
    world.run(IN_WORKTREE).exits(0);
    assert_eq!(delivered(&world), "docs/c.txt\n");
}

/// Likewise.
#[test]
fn work_in_a_closed_file_is_delivered() {
    let world = project();
    lead_attempts(&world, shell("echo uno > a.txt && chmod 200 a.txt"), "");
    world.run(IN_WORKTREE).exits(0);
    assert_eq!(sh(&world, &format!("git show {}:a.txt", branch(&world))), "uno\n");
}
