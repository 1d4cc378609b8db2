//! Each limit from both sides, and files made of nothing but faults.

use std::io::{self, Read};

use super::*;

#[test]
fn a_spec_may_have_one_mebibyte() {
    let mut text = spec_with("", "#");
    text.insert_str(text.len() - 1, &"x".repeat(MAX_TEXT_BYTES - text.len()));
    assert_eq!((text.len(), Desk::new().team(&text).name.as_str()), (1 << 20, "crew"));
    for stream in [&mut (text + "\n").as_bytes() as &mut dyn Read, &mut io::repeat(b'#')] {
        assert!(Source::from_stream("team.toml", stream).err().unwrap().to_string().contains("limit of 1 MiB"));
    }
}

#[test]
fn a_team_may_have_256_members() {
    let of = |size: usize| spec_with("", &(1..size).map(|n| member(&format!("m{n}"), "")).collect::<String>());
    assert_eq!(Desk::new().team(&of(256)).members.len(), 256);
    Desk::new().refuses(&of(257), "the limit is 256");
}

#[test]
fn a_role_may_have_64_characters_of_any_script() {
    Desk::new().is_quiet(&spec_with("", &member(&"獺".repeat(64), "")));
    Desk::new().refuses(&spec_with("", &member(&"獺".repeat(65), "")), "64 characters");
}

#[test]
fn inputs_may_have_16_mebibytes_in_all() {
    let desk = Desk::new();
    let inputs = [format!("a={}", desk.write("a", "x").display()), "b=-".into()].map(|input| input.parse().unwrap());
    let attach = |bytes| attach_inputs(&mut desk.team(&spec_with("", "")), &inputs, io::repeat(b'x').take(bytes));
    assert_eq!(attach((16 << 20) - 1), Ok(Vec::new()));
    for bytes in [16 << 20, u64::MAX] {
        assert!(attach(bytes).unwrap_err().contains("16 MiB in all"));
    }
}

#[test]
fn instructions_may_have_one_mebibyte_in_all() {
    let desk = Desk::new();
    desk.write("half.md", "x".repeat(1 << 19));
    desk.write("more.md", "x");
    desk.is_quiet(&spec_with("instructions = ['half.md', 'half.md']", ""));
    desk.refuses(&spec_with("instructions = ['half.md', 'half.md', 'more.md']", ""), "over 1 MiB");
}

#[test]
fn numbers_have_their_ranges() {
    let desk = Desk::new();
    for (key, good, bad) in [
        ("grace_seconds", &["1e-9", "0.5", "1_000_000_000"][..], &["0", "-1", "1e-10", "1000000001", "inf", "nan"][..]),
        ("budget.max_model_calls", &["1", "2e3", "0xff", "9223372036854775807"], &["0", "-1", "1.5", "1e30"]),
        ("budget.max_cost_usd", &["0.001", "5"], &["0", "-0.1", "inf", "nan"]),
        ("providers.ollama.max_retries", &["0", "1000000"], &["-1", "1000001"]),
        ("providers.ollama.max_concurrency", &["1"], &["0", "99999999999999999999"]),
    ] {
        good.iter().for_each(|value| desk.is_quiet(&spec_with(&format!("{key} = {value}"), "")));
        bad.iter().for_each(|value| desk.refuses(&spec_with(&format!("{key} = {value}"), ""), "out of range"));
    }
}

#[test]
fn a_file_of_faults_gets_a_short_report() {
    let keys: String = (0..20_000).map(|n| format!("k{n} = 1\n")).collect();
    let long_line = format!("verify = [{}]", "1,".repeat(50_000));
    let dotted = format!("{}a = 1", "a.".repeat(50_000));
    let nested = format!("result_schema = {}1{}", "{a=".repeat(20_000), "}".repeat(20_000));
    for top in [&keys, &long_line, &dotted, &nested, &"[".repeat(50_000), &"?\n".repeat(20_000)] {
        let report = Desk::new().check(&spec_with(top, "")).unwrap_err().to_string();
        assert!(report.len() < 30_000, "{} bytes for {}", report.len(), &top[..20]);
    }
    assert!(Desk::new().check(&spec_with(&keys, "")).unwrap_err().to_string().ends_with("… and 19950 more"));
}
