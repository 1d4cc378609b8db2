//! `validate`, `schema`, `doctor`, and what `run` makes of a spec, its inputs and its surroundings.

use crate::{harness::*, teams::*};

const PLAIN: &str =
    "name = 'crew'\ntask = 'Count.'\nmembers = [{ role = 'lead', description = 'Leads.', is_lead = true }]\n";
const BAD: &str = r#"name = ""
task = "Count the otters."
model = "antropic/claude"
idle_timeout_seconds = 0
classification_ceiling = "INTERNAL"

[[members]]
role = "chief"
description = "Leads."
clasification_ceiling = "PUBLIC"

[[members]]
role = "Chief"
classification_ceiling = "RESTRICTED"
tools = ["read", "shel"]
"#;

/// With the scripted server, which lists no models, in the place of Ollama.
fn without_ollama(world: &World, args: &[&str]) -> Invocation {
    world.command(args).env("OLLAMA_HOST", world.models.url())
}

#[test]
fn a_bad_spec_gets_all_its_errors_and_starts_nothing() {
    let world = World::new();
    world.write("bad.toml", BAD);
    let validated = world.run(&["validate", "bad.toml"]);
    validated.snapshot("spec_errors");
    assert_eq!(world.run(&["create", "bad.toml"]).exits(2).stderr, validated.stderr);
    let verdict = world.run(&["validate", "bad.toml", "--json"]).exits(2).json();
    let lines: Vec<_> = verdict["errors"].as_array().unwrap().iter().map(|error| &error["line"]).collect();
    assert_eq!(lines, [1, 3, 4, 7, 10, 12, 13, 14, 15]);
    assert_eq!(world.daemon_pid(), None);
}

#[test]
fn a_warning_stops_nothing() {
    let world = World::new();
    world.member_with("lead", "tools = ['write']", |_| disband("Done."));
    world.spec("classification.INTERNAL = ['*.xlsx']");
    world.run(&["validate", "team.toml"]).snapshot("spec_warning");
    world.run(&["run", "team.toml"]).exits(0).says("nowhere to write");
}

#[test]
fn a_spec_that_cant_be_read_gets_a_bounded_answer() {
    let world = World::new();
    world.run(&["validate", "team.toml"]).exits(2).says("`triggerfish-team init`");
    world.run(&["validate", "."]).exits(2).says("directory");
    world.shell("yes '#' | triggerfish-team validate -").run().exits(2).says("limit of 1 MiB");
    world.shell("mkfifo pipe && triggerfish-team validate pipe").run().exits(2).says("nothing writes to");
    world.run(&["run", "-", "--input", "a=-"]).exits(2).says("only one");
}

#[test]
fn without_a_model_a_spec_is_valid_and_create_says_how_to_get_one() {
    let world = World::new();
    world.write("team.toml", PLAIN);
    world.run(&["validate", "team.toml"]).exits(0);
    without_ollama(&world, &["create", "team.toml"]).run().snapshot("spec_without_a_model");
    let named =
        world.command(&["create", "team.toml", "--model", "openai/x"]).env("OPENAI_BASE_URL", world.models.url());
    named.run().exits(2).says("export OPENAI_API_KEY=");
    assert_eq!(world.daemon_pid(), None);
}

#[test]
fn a_key_is_all_the_configuration_that_a_team_needs() {
    let world = World::new();
    let keyed = |args| {
        world.command(args).env("OPENROUTER_API_KEY", "k-1").env("OPENROUTER_BASE_URL", world.models.url()).stdin(PLAIN)
    };
    let default = keyed(&["validate", "-", "--json"]).run().exits(0).json()["model"].as_str().unwrap().to_owned();
    let name = default.strip_prefix("openrouter/").unwrap();
    world.models.play(name, |_| disband("Eleven."));
    let ran = keyed(&["run", "-", "--task", "Count beavers."]).run().exits(0).says("as OPENROUTER_API_KEY is set");
    assert_eq!(ran.stdout, "Eleven.\n");
    let request = &world.models.requests(name)[0];
    assert_eq!(request.headers["authorization"], "Bearer k-1");
    assert!(request.system().contains("Count beavers."));
}

#[test]
fn members_get_the_instructions_and_the_inputs() {
    let world = World::new();
    let read = |path| call("read_file", json!({ "path": path }));
    world.member("lead", steps([read("input:diff").and(read("input:ticket")), disband("Done.")]));
    world.spec("");
    world.write("AGENTS.md", "Count twice.");
    world.write("my ticket.md", "\u{feff}Zähle die 水獺.");
    let args = ["run", "team.toml", "--input", "diff=-", "--input", "ticket=my ticket.md"];
    world.command(&args).stdin("+one otter\n").run().exits(0);
    let last = world.models.requests("lead").pop().unwrap();
    assert!(last.system().contains("Count twice.") && last.system().contains("input:diff"));
    assert!(last.news().contains("+one otter") && last.news().contains("Zähle die 水獺."), "{}", last.news());
}

#[test]
fn schema_prints_a_json_schema() {
    let world = World::new();
    assert_eq!(world.run(&["schema"]).exits(0).json()["required"], json!(["name", "task", "members"]));
    assert_eq!(world.run(&["schema", "--config"]).exits(0).json()["required"], json!([]));
}

#[test]
fn doctor_calls_each_model_and_names_the_fix() {
    let world = World::new();
    world.member("lead", |_| say("OK"));
    world.member("locked", |_| fail(401, "Wrong key k-12345."));
    world.spec("providers.test.api_key_env = 'LAB_KEY'\nmodels.'test/lead'.context_window = 8000");
    let doctor = |args| world.command(args).env("LAB_KEY", "k-12345").run();
    doctor(&["doctor", "team.toml", "--no-call"]).exits(0);
    assert_eq!(world.models.calls(), 0);
    doctor(&["doctor", "team.toml"]).snapshot("doctor_with_a_wrong_key");
    assert_eq!((world.models.calls(), world.daemon_pid()), (2, None));
}

#[test]
fn doctor_tries_the_sandbox_even_without_a_model() {
    let world = World::new();
    let report = without_ollama(&world, &["doctor", "--json"]).run().exits(1).json();
    let status =
        |check| &report["checks"].as_array().unwrap().iter().find(|it| it["check"] == check).unwrap()["status"];
    assert_eq!([status("state"), status("model"), status("sandbox")], ["ok", "failed", "ok"], "{report:#}");
}

#[test]
fn doctor_shows_the_size_of_the_state_and_counts_no_file_twice() {
    let world = World::new();
    // Random, so that no file system can compress it.
    let data: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(3 << 20).collect();
    world.write("outside", &data);
    let folder = world.home.join("scratch/.cache");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("data"), &data).unwrap();
    std::fs::hard_link(folder.join("data"), folder.join("second name")).unwrap();
    std::os::unix::fs::symlink(&world.work, folder.join("link")).unwrap();
    let report = without_ollama(&world, &["doctor"]).run().stdout;
    assert!(report.contains("state holds 3.0 MiB;"), "{report}");
}

/// Without a price, the default budget in dollars would not hold.
#[test]
fn the_catalogue_knows_every_default_model() {
    let world = World::new();
    world.write("team.toml", PLAIN);
    for (key, address) in [
        ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
        ("OPENROUTER_API_KEY", "OPENROUTER_BASE_URL"),
    ] {
        let doctor =
            world.command(&["doctor", "team.toml", "--no-call"]).env(key, "k").env(address, world.models.url());
        let report = doctor.run().exits(0).stdout;
        assert!(report.contains("for a million tokens") && !report.contains("unknown"), "{report}");
    }
}

#[test]
fn names_are_found_as_they_are_typed() {
    let world = listening();
    world.member_with("chef", r#"role = "Cre\u0300me""#, |_| say("Oui."));
    create_interactive(&world, r#"name = "cafe\u0301\u00a0crew""#);
    for name in ["café crew", "cafe\u{301} crew"] {
        assert_eq!(world.run(&["message", name, "Hello.", "--role", "crème", "--wait"]).exits(0).stdout, "Oui.\n");
    }
}
