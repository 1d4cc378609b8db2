//! Ordinary work on code, with no labels: the real sandbox, git and cargo, and never a refusal.

use crate::harness::*;

const MANIFEST: &str = "[package]\nname = 'otters'\nversion = '0.1.0'\nedition = '2021'\n[workspace]\n";
const CODE: &str = "pub fn add(a: u8, b: u8) -> u8 { a - b }\n#[test]\nfn adds() { assert_eq!(add(7, 4), 11); }\n";
const CHORES: &str = "mkdir -p notes/old && echo a > notes/old/a && mv notes/old notes/new && rm -r notes";

fn shell(command: &str) -> Reply {
    call("run_command", json!({ "command": command }))
}

fn project(manifest: &str) -> World {
    let world = World::new();
    world.write("Cargo.toml", manifest);
    world.write("src/lib.rs", CODE);
    world.write(".gitignore", "target\nCargo.lock\n.env\n");
    world.write(".env", "KEY=1");
    let commit = "git init -q && git add . && git -c user.name=u -c user.email=u@localhost commit -qm 'Add otters'";
    world.shell(commit).run().exits(0);
    world
}

/// With the toolchain that runs this test, which is not in the world's home folder.
fn run(world: &World, more: &[&str]) -> Outcome {
    let toolchain = std::env::vars().filter(|(name, _)| name == "CARGO_HOME" || name.starts_with("RUSTUP_"));
    let command = world.command(&[&["run", "team.toml"], more].concat());
    toolchain.fold(command, |command, (name, value)| command.env(&name, value)).run()
}

fn mend(more: &[&str]) -> World {
    let world = project(MANIFEST);
    let lead = [ask("coder", "Mend the test."), ask("reviewer", "Review it."), disband("Mended.")];
    let coder = [
        shell("cargo test"),
        call("edit_file", json!({ "path": "src/lib.rs", "old_text": "a - b", "new_text": "a + b" }))
            .and(call("write_file", json!({ "path": ".env.example", "content": "KEY=\n" })))
            .and(shell(CHORES)),
        say("It adds now."),
    ];
    world.member("lead", steps(lead));
    world.member_with("coder", "tools = ['read', 'write', 'shell']", steps(coder));
    let review = shell("git status --short && git diff && git log --oneline");
    world.member_with("reviewer", "tools = ['read', 'shell']", steps([review, say("Good.")]));
    world.spec("verify = 'cargo test'");
    assert_eq!(run(&world, more).exits(0).stdout, "Mended.\n");

    let told = |role, step: usize| world.models.requests(role)[step].news();
    assert!(told("coder", 1).contains("adds ... FAILED"), "{}", told("coder", 1));
    assert!(told("coder", 2).contains("Exit code 0"), "{}", told("coder", 2));
    for part in ["+KEY=", "+pub fn add(a: u8, b: u8) -> u8 { a + b }", "Add otters"] {
        assert!(told("reviewer", 1).contains(part), "{}", told("reviewer", 1));
    }
    assert_eq!(world.events("crew", "refused"), [""; 0]);
    world
}

#[test]
fn a_team_mends_a_failing_test() {
    assert!(mend(&[]).read("src/lib.rs").contains("a + b"));
}

#[test]
fn a_team_mends_a_failing_test_in_a_worktree() {
    let world = mend(&["--worktree"]);
    assert_eq!(world.read("src/lib.rs"), CODE);
    let branch = world.status("crew")["branch"].as_str().unwrap().to_owned();
    let changed = world.program("git", &["diff", "--name-only", "HEAD", &branch]).run().exits(0);
    assert_eq!(changed.stdout, ".env.example\nsrc/lib.rs\n");
}

#[test]
fn a_missing_dependency_names_the_setting_to_change() {
    let world = project(&format!("{MANIFEST}[dependencies]\nnot-on-this-machine = '1'\n"));
    let give_up = call("team_disband", json!({ "result": "No luck.", "outcome": "failure" }));
    world.member("lead", steps([disband("Done."), give_up]));
    world.spec("verify = 'cargo test'");
    run(&world, &[]).exits(3);
    let refusal = world.events("crew", "refused").remove(0);
    assert!(refusal.contains("not-on-this-machine") && refusal.contains("network = true"), "{refusal}");
}
