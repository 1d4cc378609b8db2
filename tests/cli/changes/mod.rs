//! What a team changed: its checkpoint, its worktree, what `verify` vouches for, and what is delivered.

mod continuing;
mod delivery;
mod diff;
mod edges;
mod layouts;
mod moves;
mod permits;
mod random;
mod starting;
mod undo;
mod verify;

use std::path::Path;

use crate::harness::*;

const TOOLS: &str = "tools = ['read', 'write', 'shell']";
const COMMIT: &str = "git add -A && git -c user.name=u -c user.email=u@localhost commit -qm Work";
const IN_PLACE: &[&str] = &["run", "team.toml"];
const IN_WORKTREE: &[&str] = &["run", "team.toml", "--worktree"];

fn shell(command: &str) -> Reply {
    call("run_command", json!({ "command": command }))
}

fn write(path: &str, content: &str) -> Reply {
    call("write_file", json!({ "path": path, "content": content }))
}

fn give_up() -> Reply {
    call("team_disband", json!({ "result": "No luck.", "outcome": "failure" }))
}

/// A lead's script: it does this, claims success, and gives up if that is refused.
fn attempt(work: Reply) -> impl Fn(&Request) -> Reply + Send + Sync + 'static {
    steps([work, disband("Done."), give_up()])
}

/// Runs a script as the user, and gives its output. Each line must succeed.
#[track_caller]
fn sh(world: &World, script: &str) -> String {
    world.shell(&format!("set -e\n{script}")).run().exits(0).stdout
}

/// A plain folder with these files.
fn folder(files: &[(&str, &str)]) -> World {
    let world = World::new();
    files.iter().for_each(|(path, content)| world.write(path, content));
    world
}

/// A repository with one commit, of those of these files that it doesn't ignore.
fn repository(files: &[(&str, &str)]) -> World {
    let world = folder(files);
    sh(&world, &format!("git init -q && {COMMIT}"));
    world
}

/// Adds a lead with every file tool that makes this [`attempt`], and writes the spec with these keys.
fn lead_attempts(world: &World, work: Reply, keys: &str) {
    world.member_with("lead", TOOLS, attempt(work));
    world.spec(keys);
}

/// What the lead was told after its first reply.
fn told(world: &World) -> String {
    world.models.requests("lead")[1].news()
}

#[track_caller]
fn branch(world: &World) -> String {
    world.status("crew")["branch"].as_str().expect("the team has no branch").to_owned()
}

/// The paths in which the team's branch differs from `HEAD`, one a line.
#[track_caller]
fn delivered(world: &World) -> String {
    sh(world, &format!("git diff-tree -r --name-only HEAD {}", branch(world)))
}

/// A file that the team's end put in the state folder.
#[track_caller]
fn kept(world: &World, path: &str) -> String {
    let team = world.status("crew");
    let folder = world.home.join("kept").join(team["team_id"].as_str().unwrap());
    std::fs::read_to_string(folder.join(path)).unwrap()
}

fn is_empty(folder: &Path) -> bool {
    !folder.exists() || folder.read_dir().unwrap().next().is_none()
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}

#[track_caller]
fn assert_lacks(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(!text.contains(part), "{part:?} is in:\n{text}"));
}
