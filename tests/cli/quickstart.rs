//! `scripts/quickstart`, up to the point where it would download something.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::harness::*;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/quickstart");

/// The script, with a `cargo` that names the binary already built, an `ollama` never reached and a `curl` that fails.
fn quickstart(world: &World, args: &[&str]) -> Invocation {
    let built = format!("echo '{}'", json!({ "executable": BINARY }));
    for (name, script) in [("cargo", &*built), ("ollama", "exit 1"), ("curl", "exit 22")] {
        world.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(world.work.join("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}/bin:{}", world.work.display(), std::env::var("PATH").unwrap());
    world.program(SCRIPT, args).env("PATH", path).env("OLLAMA_HOST", world.models.url())
}

#[test]
fn the_users_model_answers_the_users_question_and_the_daemon_is_stopped() {
    let world = World::new();
    world.write("my notes/river.txt", "We saw 11 otters.");
    world.models.play("own", |request| say(&request.heard()));
    let provider = format!("providers.test = {{ api = 'openai-chat', base_url = '{}' }}", world.models.url());
    let config = format!("model = 'test/own'\nmodels.'test/own'.guided = true\n{provider}");
    fs::write(world.home.join("config.toml"), config).unwrap();
    let result = quickstart(&world, &["-- how many $otters?", "my notes"]).run().exits(0).stdout.clone();
    assert!(result.contains("We saw 11 otters.") && result.contains("-- how many $otters?"), "{result}");
    assert_eq!(world.daemon_pid(), None);
}

#[test]
fn with_no_model_it_says_what_it_downloads() {
    let world = World::new();
    quickstart(&world, &[]).run().exits(1).says("To download: 3.4 GB");
}

#[test]
fn a_folder_that_is_missing_is_named() {
    quickstart(&World::new(), &["Why?", "nowhere"]).run().exits(2).says("nowhere is not a folder.");
}
