//! Mangles good specs at random. `FUZZ_ROUNDS=1000000 cargo test --lib spec::tests::fuzz` goes on for longer.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
};

use fastrand::Rng;

use super::*;
use crate::spec::report::is_control;

const CONFIG: &str = "model = \"lab/big\"\n[providers.lab]\napi = \"ollama\"\nbase_url = \"http://lab.example\"\n\
    classification_ceiling = \"INTERNAL\"\n[models.\"lab/big\"]\nguided = true\n[mcp_servers.wiki]\ncommand = \"./wiki\"\n";
const SPECS: [&str; 3] =
    [FULL, include_str!("../../../teams.example.toml"), include_str!("../../../examples/confidential.toml")];
#[rustfmt::skip]
const VALUES: &[&str] = &[
    "''", "' '", "0", "-1", "1e308", "nan", "0x7fffffffffffffff", "99999999999999999999", "0.5", "true", "false",
    "1979-05-27", "[]", "[[]]", "[1, 'a', {}]", "{}", "{ a.b = [nan] }", "{ '$ref' = '#' }", "{ pattern = '(' }",
    "'PUBLIC'", "'restricted'", "'none'", "'lab/'", "'/x'", "'ollama/x'", "'~'", "'${'", "'${A}${'", "'editor'",
    "'http://[::'", "['!', '**/', '{a,', '\\']", "['!a', '*', '!/']", "['read', 'wiki']", "['']",
    r#""\u001b[2J\u202e\u0000""#, r#""ǅİß\n獺🦦""#,
];
const SCRAPS: &[&str] = &[
    "\"", "'", "\"\"\"", "[", "]", "[[", "{", "}", "=", ".", ",", "#", "\\", "\n", "\r", "\t", " ", "/", "é", "🦦",
    "\u{301}", "\u{1b}", "\u{85}", "\u{202e}", "\u{feff}",
];

fn mangled(text: &str, rng: &mut Rng) -> String {
    let mut lines: Vec<String> = text.lines().map(String::from).collect();
    for _ in 0..rng.usize(1..5) {
        let (at, other) = (rng.usize(..lines.len()), lines[rng.usize(..lines.len())].clone());
        let line = &mut lines[at];
        let cut = line.floor_char_boundary(rng.usize(..=line.len()));
        let key = line.split_once(" = ").map(|(key, _)| key.to_owned());
        match (rng.u8(..10), key) {
            (0, _) => line.clear(),
            (1, _) => lines.insert(at, other),
            (2, _) => line.truncate(cut),
            (3, _) => line.insert_str(cut, SCRAPS[rng.usize(..SCRAPS.len())]),
            (4, _) => *line = line.to_uppercase(),
            (5, Some(key)) => *line = format!("{key} = {}", other.split_once(" = ").map_or("1", |(_, value)| value)),
            (_, Some(key)) => *line = format!("{key} = {}", VALUES[rng.usize(..VALUES.len())]),
            (_, None) => {}
        }
    }
    lines.join("\n")
}

fn assert_sound(team: &TeamSpec) {
    assert_eq!(team.members.iter().filter(|member| member.is_lead).count(), 1);
    assert_eq!(team.members.iter().map(|it| fold_role(&it.role)).collect::<BTreeSet<_>>().len(), team.members.len());
    assert!(!team.name.trim().is_empty() && !team.task.trim().is_empty() && !team.timing.idle_timeout.is_zero());
    assert!(crate::classification::PathLabels::new(&team.labels).is_ok());
    for member in &team.members {
        assert!(member.ceiling <= team.ceiling && team.models.contains_key(&member.model));
        let is_there = |tool: &ToolGroup| !matches!(tool, ToolGroup::Mcp(name) if !team.mcp_servers.contains_key(name));
        assert!(member.tools.iter().all(is_there));
    }
    assert_eq!(&serde_json::from_value::<TeamSpec>(serde_json::to_value(team).unwrap()).unwrap(), team);
}

/// Whether the spec passed.
fn judge(desk: &Desk, spec: &str) -> bool {
    let checked = desk.check(spec);
    let report = checked.as_ref().map_or_else(|errors| errors, |draft| &draft.warnings);
    assert!(!report.to_string().contains(|c| c != '\n' && is_control(c)));
    assert!(report.to_json().as_array().unwrap().iter().all(|problem| problem["fix"] != ""));
    match &checked {
        Ok(draft) => assert_sound(draft.team.as_ref().unwrap()),
        Err(errors) => assert!(!errors.is_empty()),
    }
    checked.is_ok()
}

#[test]
fn any_text_gives_a_sound_team_or_a_printable_report() {
    let rounds: u64 = std::env::var("FUZZ_ROUNDS").map_or(500, |rounds| rounds.parse().unwrap());
    let mut desk = Desk::new();
    let mut passed = 0;
    for seed in 0..rounds {
        let mut rng = Rng::with_seed(seed);
        let spec = mangled(SPECS[rng.usize(..SPECS.len())], &mut rng);
        let config = if rng.u8(..4) == 0 { mangled(CONFIG, &mut rng) } else { CONFIG.into() };
        desk = desk.config(&config);
        let verdict = catch_unwind(AssertUnwindSafe(|| judge(&desk, &spec)));
        passed += u64::from(verdict.unwrap_or_else(|_| panic!("seed {seed}:\n{spec}\n--- config.toml\n{config}")));
    }
    assert!((rounds / 20..rounds / 2).contains(&passed), "{passed} passed, so one side is hardly tried");
}
