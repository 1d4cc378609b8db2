//! Keeps what is generated from the arguments current. `UPDATE_GENERATED=1 cargo test` rewrites it.

use std::{fs, path::Path};

use clap::{Arg, CommandFactory, Parser};

use super::{
    arguments::{Cli, PROGRAM, Shell},
    completions, manual,
};

const MARKER: &str = "<!-- What follows is generated from the arguments. -->\n";

fn assert_current(file: &str, expected: impl FnOnce(&str) -> String) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    let found = fs::read_to_string(&path).unwrap_or_default();
    let expected = expected(&found);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        fs::write(path, expected).unwrap();
    } else {
        assert!(found == expected, "{file} is out of date; run `UPDATE_GENERATED=1 cargo test --lib cli::`");
    }
}

fn examples(command: &clap::Command) -> Vec<String> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    help.lines()
        .filter(|line| line.starts_with("  ") && line.contains(PROGRAM))
        .map(|line| line.trim().into())
        .collect()
}

fn reference(command: &clap::Command) -> String {
    let rows: String = command.get_arguments().filter(|arg| !arg.is_hide_set()).map(row).collect();
    let table = if rows.is_empty() { rows } else { format!("\n| argument | meaning |\n| --- | --- |\n{rows}") };
    let (name, about) = (manual::full_name(command), command.get_about().unwrap());
    format!("\n### {name}\n\n{about}.\n\n```sh\n{}\n```\n{table}", examples(command).join("\n"))
}

fn row(arg: &Arg) -> String {
    let short = arg.get_short().map(|short| format!("-{short}, ")).unwrap_or_default();
    let mut meaning = arg.get_help().map(ToString::to_string).unwrap_or_default();
    if arg.get_action().takes_values() {
        let values: Vec<_> = arg.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        if !values.is_empty() {
            meaning += &format!(" ({})", values.join(", "));
        }
        meaning.extend(arg.get_default_values().iter().map(|value| format!(" [default: {}]", value.display())));
    }
    format!("| `{short}{arg}` | {} |\n", meaning.replace('|', "\\|"))
}

#[test]
fn the_arguments_are_consistent() {
    Cli::command().debug_assert();
}

#[test]
fn every_command_has_examples_that_parse() {
    for command in manual::commands() {
        let examples = examples(&command);
        assert!(!examples.is_empty(), "{command} has no example");
        for example in examples {
            let from_program = &example[example.find(&format!("{PROGRAM} ")).unwrap()..];
            let words = shlex::split(from_program.trim_end_matches(')')).unwrap();
            let words = words.into_iter().take_while(|word| !["|", ">", ">>", "&&"].contains(&word.as_str()));
            assert!(Cli::try_parse_from(words).is_ok(), "{example}");
        }
    }
}

#[test]
fn the_reference_is_current() {
    assert_current("docs/commands.md", |found| {
        let by_hand = found.split_once(MARKER).unwrap().0;
        format!("{by_hand}{MARKER}{}", manual::commands().iter().map(reference).collect::<String>())
    });
}

#[test]
fn the_completions_are_current() {
    for (shell, file) in [
        (Shell::Bash, format!("{PROGRAM}.bash")),
        (Shell::Zsh, format!("_{PROGRAM}")),
        (Shell::Fish, format!("{PROGRAM}.fish")),
    ] {
        assert_current(&format!("completions/{file}"), |_| completions::script(shell).unwrap());
    }
}

#[test]
fn the_man_page_has_each_command_once() {
    let page = manual::page().unwrap();
    for name in ["run", "resume", "daemon stop"] {
        assert_eq!(page.matches(&format!(".SS \"{name}\"\n")).count(), 1, "{name}");
    }
    assert_eq!(page.matches("\\-\\-clearance\\fR \\fI").count(), 1);
    assert!(!page.contains("detached"));
}
