//! Encodings, the files that a spec names, and inputs.

use std::{io, os::unix::fs::symlink};

use super::*;
use crate::classification::Clearance;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(bytes).collect()
}

fn attach(team: &mut TeamSpec, inputs: &[String]) -> Result<Vec<String>, String> {
    let inputs: Vec<Input> = inputs.iter().map(|input| input.parse().unwrap()).collect();
    attach_inputs(team, &inputs, io::empty())
}

#[test]
fn a_spec_is_the_same_however_it_was_saved() {
    let desk = Desk::new();
    let text = spec_with("", "initial_task = \"\"\"\nZähle\n水獺\"\"\"");
    let windows = text.replace('\n', "\r\n");
    let forms =
        [format!("\u{feff}{windows}").into(), utf16(&windows, u16::to_le_bytes), utf16(&text, u16::to_be_bytes)];
    for bytes in forms {
        let source = Source::from_stream("team.toml", &bytes[..]).unwrap();
        assert_eq!(check(&source, &desk.around, &desk.overrides).unwrap().team.unwrap(), desk.team(&text));
    }
}

#[test]
fn what_is_not_text_is_refused_with_the_cause() {
    let cause = |bytes: &[u8]| Source::from_stream("team.toml", bytes).err().unwrap().to_string();
    assert!(cause(b"a = 1\nb = 'caf\xe9'").contains("line 2 is not UTF-8"));
    assert!(cause(b"a\0=\0").contains("NUL"));
}

#[test]
fn the_workspace_is_relative_to_the_spec_or_else_the_current_folder() {
    let desk = Desk::new();
    desk.write("my teams/data/a.txt", "");
    let read = |top| {
        let source = Source::read(&desk.write("my teams/team.toml", spec_with(top, ""))).unwrap();
        check(&source, &desk.around, &desk.overrides).unwrap().team.unwrap()
    };
    assert_eq!(read("").workspace, desk.around.folder);
    assert_eq!(read("workspace = 'data'").workspace, desk.around.folder.join("my teams/data"));
    assert_eq!(read("").sources, [desk.around.folder.join("my teams/team.toml")]);
    desk.refuses(&spec_with("workspace = 'nowhere'", ""), "can't be the workspace");
    desk.refuses(&spec_with("workspace = 'my teams/team.toml'", ""), "not a folder");
    desk.refuses(&spec_with("workspace = '~/work'", ""), "HOME, which is not set");
    desk.refuses(&spec_with("workspace = '$HOME/work'", ""), "can't take a variable");
}

#[test]
fn agents_md_joins_the_prompts_only_while_it_is_public() {
    let desk = Desk::new();
    desk.write("AGENTS.md", "\u{feff}Be brief.\r\n");
    assert_eq!(desk.team(&spec_with("", "")).instructions[0].text, "Be brief.\n");
    assert_eq!(desk.team(&spec_with("instructions = []", "")).instructions, []);
    let labels = "[classification]\nINTERNAL = ['*.md']";
    assert_eq!(desk.team(&spec_with("", labels)).instructions, []);
    desk.warns(&spec_with("", labels), "AGENTS.md is left out");
    desk.refuses(&spec_with("instructions = ['AGENTS.md']", labels), "it is INTERNAL");
    desk.refuses(&spec_with("instructions = ['missing.md']", ""), "can't join the prompts");
}

#[test]
fn a_link_brings_no_secret_or_outside_file_into_the_prompts() {
    let (desk, outside) = (Desk::new(), Desk::new());
    let link = desk.around.folder.join("AGENTS.md");
    for (target, words) in [(desk.write(".env", "A=1"), "RESTRICTED"), (outside.write("a.md", "A"), "leaves the")] {
        symlink(target, &link).unwrap();
        assert_eq!(desk.team(&spec_with("", "")).instructions, []);
        desk.warns(&spec_with("", ""), words);
        fs::remove_file(&link).unwrap();
    }
}

#[test]
fn a_result_schema_must_be_one() {
    let desk = Desk::new();
    let spec = spec_with("result_schema = 'result.json'", "");
    desk.refuses(&spec, "can't use `result.json`");
    for (schema, words) in [
        ("{", "line 1"),
        (r#"{"type": "text"}"#, "not a valid JSON Schema at #/type"),
        (r#"{"$ref": "other.json"}"#, "only into the schema itself"),
    ] {
        desk.write("result.json", schema);
        desk.refuses(&spec, words);
    }
    let file = desk.write("result.json", "\u{feff}{\"type\": \"array\"}");
    let team = desk.team(&spec);
    assert_eq!((team.result_schema, team.sources), (Some(serde_json::json!({ "type": "array" })), vec![file]));
}

#[test]
fn an_input_has_the_level_of_its_file() {
    let (desk, outside) = (Desk::new(), Desk::new());
    let mut team = desk.team(&spec_with("", "[classification]\ndefault = 'INTERNAL'\nCONFIDENTIAL = ['finance/']"));
    let named = |name: &str, file: PathBuf| format!("{name}={}", file.display());
    let inputs = [named("a", desk.write("finance/q3.csv", "1")), named("b", outside.write("b.txt", "2"))];
    assert_eq!(attach(&mut team, &inputs), Ok(Vec::new()));
    assert_eq!((team.inputs["a"].level(), team.inputs["b"].level()), (Level::Confidential, Level::Internal));
    assert!(attach(&mut team, &inputs).unwrap_err().contains("two inputs are named `a`"));
    assert!(attach(&mut team, &[named("c", outside.write(".env", "A=1"))]).unwrap_err().contains("is RESTRICTED"));
}

#[test]
fn an_input_keeps_its_text_or_says_what_was_lost() {
    let desk = Desk::new();
    let read = |bytes: &[u8]| {
        let mut team = desk.team(&spec_with("", ""));
        let warnings = attach(&mut team, &[format!("a={}", desk.write("a=b.diff", bytes).display())])?;
        Ok::<_, String>((team.inputs["a"].shown_to(Clearance::FULL).unwrap().to_string(), warnings.concat()))
    };
    assert_eq!(read(&utf16("-é\r\n", u16::to_le_bytes)), Ok(("-é\r\n".into(), String::new())));
    assert!(read(b"a\n\xe9").unwrap().1.contains("from line 2 on"));
    assert!(read(b"\n").unwrap().1.contains("is empty"));
    assert!(read(b"\x89PNG\0").unwrap_err().contains("not text"));
    for typed in ["diff", "diff=", "=a", "a b=c"] {
        assert!(typed.parse::<Input>().is_err(), "{typed}");
    }
}
