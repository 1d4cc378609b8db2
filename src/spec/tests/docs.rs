//! Keeps `docs/spec.md`, the JSON Schema and the shipped specs in step with the grammar.

use std::collections::BTreeMap;

use super::*;
use crate::spec::grammar::{self, Key, Shape};

const PAGE: &str = include_str!("../../../docs/spec.md");
const SHIPPED: [&str; 5] = [
    include_str!("../../../teams.example.toml"),
    include_str!("../../../examples/code.toml"),
    include_str!("../../../examples/confidential.toml"),
    include_str!("../../../examples/research.toml"),
    include_str!("../../../examples/review.toml"),
];

/// Each key's dotted path, and whether it is required.
fn paths(prefix: &str, keys: &[Key]) -> BTreeMap<String, bool> {
    let mut all = BTreeMap::new();
    for key in keys {
        let path = format!("{prefix}{}", key.name);
        match key.shape {
            Shape::Table(keys) | Shape::List(&Shape::Table(keys), _) | Shape::TextOr(&Shape::Table(keys)) => {
                all.extend(paths(&format!("{path}."), keys));
            }
            Shape::Named(&Shape::Table(keys)) => all.extend(paths(&format!("{path}.NAME."), keys)),
            _ => {}
        }
        all.insert(path, key.required);
    }
    all
}

/// Each documented key's dotted path, and the cell with its default.
fn documented() -> BTreeMap<String, &'static str> {
    let reference = PAGE.split("\n## ").find(|section| section.starts_with("Keys")).unwrap();
    let mut all = BTreeMap::new();
    for section in reference.split("\n### ") {
        let heading = section.lines().next().unwrap().strip_prefix('`');
        let prefix = heading.map(|table| format!("{}.", table.trim_matches(['`', '[', ']']))).unwrap_or_default();
        for row in section.lines().filter_map(|line| line.strip_prefix("| `")) {
            let (key, rest) = row.split_once("` | ").unwrap();
            all.insert(format!("{prefix}{key}"), rest.split(" | ").next().unwrap());
        }
    }
    all
}

#[test]
fn the_page_has_every_key_and_no_other() {
    let required = documented().into_iter().map(|(path, default)| (path, default == "required"));
    assert_eq!(required.collect::<BTreeMap<_, _>>(), paths("", grammar::SPEC));
}

#[test]
fn setting_a_documented_default_changes_nothing() {
    let base = spec_with(
        "model = 'NAME/x'\nsetup.command = 'make'\nverify.command = 'make'\nbudget = {}\nclassification = {}\nsandbox = {}\n\
         providers.NAME = { api = 'ollama', base_url = 'http://lab.example' }\nmodels.'NAME/x' = {}\n\
         mcp_servers.NAME.command = 'db'",
        &format!("tools = ['NAME']\n{}", member("helper", "")),
    );
    let desk = Desk::new();
    let mut tried = 0;
    for (path, default) in documented() {
        let Some(Ok(value)) = default.strip_prefix('`').and_then(|it| it.strip_suffix('`')).map(str::parse) else {
            continue;
        };
        let mut spec: toml::Value = toml::from_str(&base).unwrap();
        let (tables, key) = path.rsplit_once('.').unwrap_or(("", &path));
        let table = tables.split_terminator('.').fold(&mut spec, |table, name| match name {
            "members" => &mut table[name][1],
            "NAME" if tables.starts_with("models") => &mut table["NAME/x"],
            _ => &mut table[name],
        });
        table.as_table_mut().unwrap().insert(key.into(), value);
        assert_eq!(desk.team(&toml::to_string(&spec).unwrap()), desk.team(&base), "{path}");
        tried += 1;
    }
    assert!(tried > 15, "only {tried} defaults were found");
}

#[test]
fn the_page_names_each_default_model_beside_its_key() {
    for key in key_variables() {
        let model = Desk::new().variables(&[(key, "k")]).draft(&spec_with("", "")).choice.unwrap().model;
        assert!(PAGE.lines().any(|line| line.contains(key) && line.contains(&format!("`{model}`"))), "{model}");
    }
}

#[test]
fn the_pages_examples_are_valid() {
    let blocks: Vec<_> = PAGE.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        match block.starts_with("# config.toml") {
            true => Desk::new().config(block).is_quiet(&spec_with("", "")),
            false => Desk::new().is_quiet(block),
        }
    }
}

#[test]
fn the_shipped_specs_are_valid_with_their_commented_settings_too() {
    let is_setting = |line: &&str| line.starts_with('[') || toml::from_str::<toml::Table>(line).is_ok();
    for spec in SHIPPED {
        Desk::new().is_quiet(spec);
        let lines = spec.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
        Desk::new().is_quiet(&lines.collect::<Vec<_>>().join("\n"));
    }
}

#[test]
fn the_json_schema_agrees_with_the_parser() {
    let fits = |schema, text: &str| jsonschema::is_valid(&schema, &toml::from_str::<serde_json::Value>(text).unwrap());
    for spec in SHIPPED.into_iter().chain([FULL]) {
        assert!(fits(spec_schema(), spec), "{spec}");
    }
    for top in ["tsak = 'a'", "grace_seconds = 0", "classification_ceiling = 'SECRET'", "classification.a = []"] {
        assert!(!fits(spec_schema(), &spec_with(top, "")), "{top}");
    }
    assert!(fits(config_schema(), "model = 'openai/x'") && !fits(config_schema(), "name = 'crew'"));
}
