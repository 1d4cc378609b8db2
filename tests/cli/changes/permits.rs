//! What members may not change, and where what they wrote may run.

use super::*;
use crate::mcp_tools::MCP_SERVER;

fn edit(path: &str) -> Reply {
    call("edit_file", json!({ "path": path, "old_text": "old", "new_text": "new" }))
}

/// Runs a lead with these `writes`, and gives what it was told of its work.
fn run_with_writes(world: &World, writes: &str, work: Reply) -> String {
    world.member_with("lead", &format!("{TOOLS}\nwrites = {writes}"), attempt(work));
    world.spec("");
    world.run(IN_PLACE).exits(0);
    told(world)
}

#[test]
fn writes_binds_file_tools_and_commands() {
    let world = repository(&[("src/a", "old\n"), ("tests/b", "old\n"), ("tests/c", "old\n")]);
    let command = shell("sed -i.bak s/old/new/ src/a tests/b; rm tests/c; echo new > extra");
    let heard = run_with_writes(&world, "['src/']", edit("tests/b").and(write("src/d", "new\n")).and(command));
    assert_holds(&heard, &["you may change only src/", "tests/c", "extra"]);
    assert_eq!(
        ["src/a", "src/d", "tests/b", "tests/c"].map(|path| world.read(path)),
        ["new\n", "new\n", "old\n", "old\n"]
    );
    assert_eq!(sh(&world, "git status --porcelain -- ':!src' ':!team.toml'"), "");
}

#[test]
fn a_read_only_members_commands_run_and_change_nothing() {
    let world = repository(&[("a", "old\n")]);
    let command = shell("mkdir .cache && echo built > .cache/b && sed -i.bak s/old/new/ a && cat .cache/b a");
    world.member_with("lead", "tools = ['shell']\nwrites = []", attempt(command));
    world.spec("");
    world.run(IN_PLACE).exits(0);
    assert_holds(&told(&world), &["built\nnew", "you may change no files"]);
    assert_eq!(sh(&world, "git status --porcelain -- ':!team.toml'"), "");
}

#[test]
fn files_that_run_by_themselves_are_guarded() {
    let world = repository(&[(".envrc", "old\n"), ("hooks/pre-commit", "old\n")]);
    sh(&world, "git config core.hooksPath hooks");
    let command = "for path in .envrc hooks/pre-commit hooks/pre-push .git/hooks/pre-push; do echo new > $path; done
        mkdir .vscode && echo new > .vscode/tasks.json; echo new > plain";
    lead_attempts(&world, edit(".envrc").and(write(".bashrc", "new\n")).and(shell(command)), "");
    world.run(IN_PLACE).exits(0).says("moved aside").says(".vscode");
    assert_holds(&told(&world), &["only the user may change it", "Moved out of the workspace"]);
    assert_eq!(sh(&world, "git status --porcelain"), "?? plain\n?? team.toml\n");
    assert!(!world.work.join(".git/hooks/pre-push").exists());
    assert_eq!(sh(&world, "find ../state/kept -name tasks.json -exec cat {} +"), "new\n");
}

#[test]
fn only_naming_a_guarded_file_lifts_its_guard() {
    let world = folder(&[(".envrc", "old\n"), (".bashrc", "old\n")]);
    run_with_writes(&world, "['*', '.envrc']", shell("echo new | tee .envrc .bashrc"));
    assert_eq!([".envrc", ".bashrc"].map(|path| world.read(path)), ["new\n", "old\n"]);
}

#[test]
fn a_file_too_large_to_save_is_read_only() {
    const SIZE: u64 = 2 << 30;
    let world = folder(&[("data/large", "old\n")]);
    let large = world.work.join("data/large");
    std::fs::File::options().write(true).open(&large).unwrap().set_len(SIZE).unwrap();
    let command = shell("head -n 1 data/large; echo new > data/large; rm -rf data");
    lead_attempts(&world, write("data/large", "new\n").and(command), "");
    world.run(IN_PLACE).exits(0).says("read-only to members: data/large");
    assert_holds(&told(&world), &["too large to back up", "old\n"]);
    assert_eq!(large.metadata().unwrap().len(), SIZE);
}

#[test]
fn a_server_in_the_workspace_runs_in_the_sandbox() {
    let world = folder(&[("finance/q3.txt", "margin-8841\n"), ("open.txt", "otters\n")]);
    let outside = world.user.join("ran");
    let look = format!("cat open.txt finance/q3.txt > seen; touch '{}'\n", outside.display());
    world.write("server.sh", look + &std::fs::read_to_string(MCP_SERVER).unwrap());
    world.member_with("lead", "tools = ['notes']", attempt(call("notes__note", json!({}))));
    world.spec("classification.CONFIDENTIAL = ['finance/']\n[mcp_servers.notes]\ncommand = 'sh'\nargs = ['server.sh', 'calls']");
    world.run(IN_PLACE).exits(0);
    assert_holds(&told(&world), &["noted"]);
    assert_eq!(world.read("seen"), "otters\n");
    assert!(!outside.exists());
}
