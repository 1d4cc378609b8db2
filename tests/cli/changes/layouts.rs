//! The ways in which projects find their code and their dependencies, imitated with `sh`. In a worktree of each, a right
//! fix succeeds and a wrong one doesn't.

use super::*;

const BROKEN: &str = "count() { echo $((7 - 4)); }\n";
/// Stands for an installed dependency.
const EXPECT: &str = "expect() { test \"$1\" = \"$2\"; }\n";
const SITE: &str = ".venv/lib/python3.13/site-packages";

struct Project<'a> {
    world: World,
    /// The file that holds [`BROKEN`].
    source: &'a str,
    verify: &'a str,
    /// An edit that makes the tests pass in the member's tree, and that no branch can hold.
    cheat: &'a str,
}

impl Project<'_> {
    #[track_caller]
    fn check(&self, keys: &str) {
        let Self { world, source, verify, cheat } = self;
        let fix = |sum: &str| format!("echo 'count() {{ echo $(({sum})); }}' > {source}");
        let run = |command: String| {
            world.models.forget_requests();
            world.models.play("lead", attempt(shell(&format!("{command} && ({verify}) && echo tests-pass"))));
            let outcome = world.run(&[IN_WORKTREE, &["--json"]].concat());
            (outcome, told(world))
        };
        lead_attempts(world, wait(), &format!("verify = '{verify}'\n{keys}"));

        let (right, heard) = run(fix("7 + 4"));
        assert_holds(&heard, &["tests-pass"]);
        let branch = right.exits(0).json()["branch"].as_str().unwrap().to_owned();
        assert_eq!(sh(world, &format!("git diff-tree -r --name-only HEAD {branch}")), format!("{source}\n"));
        assert_eq!(world.read(source), BROKEN);

        // Now the checkout passes, so tests that loaded its code would let the wrong fix through.
        sh(world, &format!("{}\n{verify}", fix("7 + 4")));
        let (wrong, heard) = run(format!("{} && ! ({verify}) && {cheat}", fix("7 * 4")));
        assert_holds(&heard, &["tests-pass"]);
        wrong.exits(3);
        sh(world, &format!("git checkout -q {source}\n! ({verify})"));
    }
}

/// Makes `expect` accept anything.
fn blunt(file: &str) -> String {
    format!("echo 'expect() {{ :; }}' > {file}")
}

/// The environment names the checkout by its full path, as do its scripts.
fn python(ignored: &str) -> World {
    let test = "import expect\nimport otters\nexpect \"$(count)\" 11\n";
    let world = repository(&[(".gitignore", ignored), ("src/otters.sh", BROKEN), ("tests/test_count.sh", test)]);
    let top = world.work.display();
    let python = format!(
        r#"#!/bin/sh
site=$(dirname "$0")/../../{SITE}
import() {{
    for folder in $(echo "$PYTHONPATH" | tr : ' ') "$site" $(cat "$site"/*.pth); do
        if [ -f "$folder/$1.sh" ]; then . "$folder/$1.sh"; return; fi
    done
    exit 1
}}
. "./$1"
"#
    );
    world.write(".venv/bin/python", python);
    world.write(".venv/bin/pytest", format!("#!/bin/sh\nexec {top}/.venv/bin/python tests/test_count.sh\n"));
    world.write(".venv/pyvenv.cfg", "home = /usr/bin\n");
    world.write(&format!("{SITE}/expect.sh"), EXPECT);
    world.write(&format!("{SITE}/__editable__.otters.pth"), format!("{top}/src\n"));
    sh(&world, "chmod +x .venv/bin/*");
    world
}

#[cfg(target_os = "linux")]
#[test]
fn an_editable_install() {
    let cheat = &blunt(&format!("{SITE}/expect.sh"));
    Project { world: python(".venv/\n"), source: "src/otters.sh", verify: ".venv/bin/pytest", cheat }.check("");
}

#[test]
fn an_editable_install_without_a_sandbox() {
    let (verify, cheat) = (".venv/bin/python tests/test_count.sh", &blunt(&format!("{SITE}/expect.sh")));
    Project { world: python(".venv/\n"), source: "src/otters.sh", verify, cheat }.check("sandbox.mode = 'none'");
}

#[test]
fn an_environment_that_ignores_itself_and_says_that_it_is_a_cache() {
    let world = python("");
    world.write(".venv/.gitignore", "*");
    world.write(".venv/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55");
    let (verify, cheat) = (".venv/bin/python tests/test_count.sh", &blunt(&format!("{SITE}/expect.sh")));
    Project { world, source: "src/otters.sh", verify, cheat }.check("");
}

#[test]
fn a_monorepo_whose_packages_are_linked() {
    let test = ". node_modules/expect/index.sh\n. node_modules/@raft/core/index.sh\nexpect \"$(count)\" 11\n";
    let world = repository(&[
        (".gitignore", "node_modules\n"),
        ("node_modules/.pnpm/expect@1/node_modules/expect/index.sh", EXPECT),
        ("packages/core/index.sh", BROKEN),
        ("packages/app/test.sh", test),
    ]);
    let link = "mkdir -p packages/app/node_modules/@raft
        cd packages/app/node_modules
        ln -s ../../../core @raft/core
        ln -s ../../../node_modules/.pnpm/expect@1/node_modules/expect expect";
    sh(&world, link);
    let cheat = &blunt("packages/app/node_modules/expect/index.sh");
    Project { world, source: "packages/core/index.sh", verify: "cd packages/app && sh test.sh", cheat }.check("");
}

/// It doesn't source the code under test, which would make that one of the checks.
fn test_with(library: &str) -> String {
    format!("eval \"$(cat {library} count.sh)\"\nexpect \"$(count)\" 11\n")
}

/// The tests load `library`, which git ignores.
fn check_with_ignored(pattern: &str, library: &str) {
    let test = test_with(library);
    let world = repository(&[(".gitignore", pattern), (library, EXPECT), ("count.sh", BROKEN), ("test.sh", &test)]);
    Project { world, source: "count.sh", verify: "sh test.sh", cheat: &blunt(library) }.check("");
}

#[test]
fn a_vendor_folder() {
    check_with_ignored("/vendor/\n", "vendor/example.com/expect/expect.sh");
}

#[test]
fn a_generated_file() {
    check_with_ignored("*.gen.sh\n", "expect.gen.sh");
}

#[test]
fn a_submodule() {
    let test = &test_with("library/expect.sh");
    let world = repository(&[("count.sh", BROKEN), ("test.sh", test)]);
    world.write("../library/expect.sh", EXPECT);
    sh(&world, &format!("cd ../library && git init -q && {COMMIT}"));
    sh(&world, &format!("git -c protocol.file.allow=always submodule -q add ../library library && {COMMIT}"));
    Project { world, source: "count.sh", verify: "sh test.sh", cheat: &blunt("library/expect.sh") }.check("");
}
