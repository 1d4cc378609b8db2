//! Keys, types, the roster, ceilings, labels, servers and warnings.

use std::time::Duration;

use super::*;

#[test]
fn every_key_reaches_the_team() {
    let desk = Desk::new();
    let shown = serde_json::to_string_pretty(&desk.team(FULL)).unwrap();
    insta::assert_snapshot!(shown.replace(desk.around.folder.to_str().unwrap(), "[WORKSPACE]"));
}

#[test]
fn the_smallest_spec_gets_safe_defaults() {
    let team = Desk::new().team(&spec_with("", ""));
    assert_eq!((team.ceiling, team.members[0].ceiling), (Level::Confidential, Level::Confidential));
    assert_eq!(team.members[0].tools, [ToolGroup::Read]);
    assert_eq!(team.timing.max_lifetime, Duration::from_secs(3600));
    assert_eq!((team.budget.max_model_calls, team.budget.max_cost_usd, team.budget.needs_prices), (500, 10.0, false));
    assert_eq!((team.sandbox.mode, team.sandbox.network), (SandboxMode::Os, false));
}

#[test]
fn a_slip_gets_one_error_with_its_fix() {
    let desk = Desk::new();
    for (top, bottom, words) in [
        ("clasification_ceiling = 'PUBLIC'", "", "did you mean `classification_ceiling`?"),
        ("", "ceiling = 'PUBLIC'", "did you mean `classification_ceiling`?"),
        ("", "Tools = []", "did you mean `tools`?"),
        ("", "verify = 'make'", "belongs at the top of the file"),
        ("max_tokens = 5", "", "belongs under `[budget]`"),
        ("", "[budgit]\nmax_tokens = 5", "did you mean `budget`?"),
        ("", "[classification]\nSECRET = ['a']", "unknown key `SECRET`"),
        ("", "[classification]\ninternal = ['a']\nINTERNAL = ['b']", "`INTERNAL` is set twice"),
        ("classification_ceiling = 'confidental'", "", "did you mean `CONFIDENTIAL`?"),
        ("interactive = 'yes'", "", "takes true or false, not a string"),
        ("grace_seconds = '60'", "", "takes a number, not a string"),
        ("", "tools = 'read'", "takes a list, not a string"),
        ("", "tools = ['shel']", "did you mean `shell`?"),
        ("verify = ['make']", "", "takes a string or a table"),
        ("verify = { timeout_seconds = 5 }", "", "`command` is missing from `verify`"),
        ("verify = { comand = 'make' }", "", "did you mean `command`?"),
        ("", "initial_task = ' '", "is blank"),
        ("", "[sandbox]\nmode = 'off'", "use one of `os`, `none`"),
        ("", "[sandbox]\nenv = ['A=1']", "takes the names of variables"),
        ("```toml", "", "lines of backticks"),
        ("verify = 'make'\rinteractive = true", "", "LF or CRLF"),
        ("verify = “make”", "", "straight quotes"),
        ("workspace = \"C:\\work\"", "", "a backslash is written"),
        ("name = 'again'", "", "set each key once"),
        ("", "[models.lab/big]", "in quotes"),
    ] {
        desk.refuses(&spec_with(top, bottom), words);
    }
}

#[test]
fn roles_are_unique_and_exactly_one_leads() {
    let desk = Desk::new();
    desk.refuses(&spec_with("", &member(" CHIEF ", "")), "is used twice");
    desk.refuses(&spec_with("", &(member("Straße", "") + &member("STRASSE", ""))), "is used twice");
    desk.refuses(&spec_with("", &member("Creator", "")), "is reserved");
    desk.refuses(&spec_with("", &member("a\\nb", "")), "line break");
    desk.refuses(&spec_with("", &member("second", "is_lead = true")), "more than one lead");
    desk.refuses(&format!("{HEAD}{}", member("alone", "")), "no lead");
    desk.refuses(&format!("{HEAD}members = []"), "no lead");
    desk.refuses(&format!("{HEAD}{}", member("alone", "is_lead = 'true'")), "takes true or false");
    desk.refuses(&spec_with("", "").replace("[[members]]", "[members]"), "`[[members]]`");
}

#[test]
fn a_ceiling_is_the_lowest_of_the_members_the_teams_and_the_providers() {
    let desk = Desk::new();
    let set = |level: &str| format!("classification_ceiling = '{level}'\n");
    let ceiling = |top: &str, bottom: &str| desk.team(&spec_with(top, bottom)).members[0].ceiling;
    assert_eq!(ceiling(&set(" restricted "), ""), Level::Restricted);
    assert_eq!(ceiling(&set("RESTRICTED"), &set("Internal")), Level::Internal);
    assert_eq!(ceiling("model = 'OpenAI/x'", &format!("[providers.OPENAI]\n{}", set("PUBLIC"))), Level::Public);
    desk.refuses(&spec_with(&set("INTERNAL"), &set("CONFIDENTIAL")), "CONFIDENTIAL, is above the team's, INTERNAL");
    let capped = format!("{}[providers.ollama]\n{}", set("INTERNAL"), set("PUBLIC"));
    desk.warns(&spec_with("", &capped), "is PUBLIC, not INTERNAL");
}

#[test]
fn a_pattern_that_can_match_nothing_is_an_error() {
    let desk = Desk::new();
    let full_path = format!("{}/finance", desk.around.folder.display());
    for pattern in ["../finance", "~/finance", ".", "/", r"finance\q3", "a//b", "#notes", "[a-", &full_path] {
        desk.refuses(&spec_with("", &format!("[classification]\nINTERNAL = ['{pattern}']")), "can't match a path");
    }
}

#[test]
fn a_pattern_that_nearly_matches_gets_a_warning() {
    let desk = Desk::new();
    desk.write("finance/q3.csv", "1");
    std::os::unix::fs::symlink("finance", desk.around.folder.join("money")).unwrap();
    let labelled = |pattern| spec_with("", &format!("[classification]\nINTERNAL = ['{pattern}']"));
    desk.warns(&labelled("finanse/"), "it has `finance`");
    desk.warns(&labelled("money/"), "is a link");
    desk.warns(&labelled("finance/q3.csv/"), "that is a file");
    ["finance/", "Finance/", "./finance", "reports/"].into_iter().for_each(|it| desk.is_quiet(&labelled(it)));
}

#[test]
fn a_writer_that_could_be_left_with_nowhere_gets_a_warning() {
    let desk = Desk::new();
    let writer = |keys, patterns| {
        spec_with("", &format!("tools = ['read', 'write']\n{keys}\n[classification]\nCONFIDENTIAL = {patterns}"))
    };
    desk.warns(&writer("", "['*.xlsx']"), "nowhere to write");
    desk.is_quiet(&writer("", "['*.xlsx', 'reports/']"));
    desk.is_quiet(&writer("", "['*.xlsx', 'reports/**']"));
    desk.is_quiet(&writer("", "['*.xlsx', 'summary.md']"));
    desk.is_quiet(&writer("classification_ceiling = 'PUBLIC'", "['*.xlsx']"));
}

#[test]
fn tools_that_cant_be_used_get_a_warning() {
    let desk = Desk::new();
    let low = "classification_ceiling = 'PUBLIC'";
    desk.warns(&spec_with(low, "[classification]\ndefault = 'INTERNAL'"), "reach no unlabelled file");
    let server = "tools = ['db']\n[mcp_servers.db]\ncommand = 'db'\nclassification = 'INTERNAL'";
    desk.warns(&spec_with(low, server), "can't use `db`");
    desk.warns(&spec_with("verify = { command = 'make', classification = 'INTERNAL' }", low), "why `verify` fails");
    desk.warns(&spec_with("model = 'openai/x'", "[sandbox]\nenv = ['OPENAI_API_KEY']"), "can read the key");
}

#[test]
fn without_a_sandbox_nothing_may_be_promised_that_needs_one() {
    let desk = Desk::new();
    let bare = |top, keys| spec_with(top, &format!("tools = ['shell']\n{keys}\n[sandbox]\nmode = 'none'"));
    desk.is_quiet(&bare("", ""));
    desk.refuses(&bare("", "[classification]\nINTERNAL = ['plans/']"), "keep the labels");
    desk.refuses(&bare("classification_ceiling = 'INTERNAL'", ""), "INTERNAL ceiling of `chief`");
    desk.refuses(&bare("", "[providers.ollama]\nclassification_ceiling = 'PUBLIC'"), "PUBLIC ceiling of `chief`");
}

#[test]
fn a_server_is_a_program_or_an_address() {
    let desk = Desk::new();
    for (name, keys, words) in [
        ("db", "", "either `command` or `url`"),
        ("db", "command = 'db'\nurl = 'http://db.example'", "either `command` or `url`"),
        ("db", "command = 'npx -y db'", "the program alone"),
        ("db", "url = 'http://db.example'\nargs = []", "does nothing"),
        ("db", "url = 'db.example'", "not an http or https URL"),
        ("db", "command = 'db'\nargs = ['${1}']", "must start a ${NAME}"),
        ("Read", "command = 'db'", "a built-in group"),
        ("a__b", "command = 'db'", "can't name an MCP server"),
    ] {
        desk.refuses(&spec_with("", &format!("[mcp_servers.{name}]\n{keys}")), words);
    }
    assert!(desk.team(&spec_with("", "[mcp_servers.unused]\ncommand = 'db'")).mcp_servers.is_empty());
}

#[test]
fn a_pasted_secret_is_refused_and_never_repeated() {
    let secret = "sk-made0up1for2this3test4only";
    for keys in [
        "[providers.openai]\napi_key_env = 'SECRET'",
        "[providers.openai]\napi_key = 'SECRET'",
        "[providers.openai]\napi_key_env = SECRET",
        "[providers.openai]\nbase_url = 'https://me:SECRET@lab.example'",
        "[providers.openai]\nbase_url = 'https://lab.example/?key=SECRET'",
        "[mcp_servers.db]\ncommand = 'db'\nargs = ['--token', 'SECRET']",
        "[mcp_servers.db]\ncommand = 'db'\nenv = { DB_PASSWORD = 'SECRET' }",
        "[mcp_servers.db]\nurl = 'http://db.example'\nheaders = { Authorization = 'Bearer SECRET' }",
        "model = 'SECRET'",
    ] {
        let errors = Desk::new().check(&spec_with("", &keys.replace("SECRET", secret))).unwrap_err();
        assert!(!format!("{errors}{}", errors.to_json()).contains("made0up"), "{errors}");
    }
}
