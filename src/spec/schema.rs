//! The grammar as JSON Schema, so that editors complete and check a spec.

use serde_json::{Map, Value, json};

use super::grammar::{self, Key, MAX_SECONDS, Shape};
use crate::classification::Level;

pub fn spec_schema() -> Value {
    document("triggerfish-team spec", grammar::SPEC)
}

pub fn config_schema() -> Value {
    document("triggerfish-team config.toml", grammar::CONFIG)
}

fn document(title: &str, keys: &[Key]) -> Value {
    // The draft that TOML editors know.
    joined(json!({ "$schema": "http://json-schema.org/draft-07/schema#", "title": title }), table(keys))
}

fn joined(mut first: Value, second: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (first.as_object_mut(), second) {
        fields.extend(more);
    }
    first
}

fn table(keys: &[Key]) -> Value {
    let property = |key: &Key| (key.name.to_owned(), joined(json!({ "description": key.about }), of(&key.shape)));
    let levels = keys.iter().filter(|key| key.name.parse::<Level>().is_ok());
    json!({
        "type": "object",
        "properties": keys.iter().map(property).collect::<Map<_, _>>(),
        "patternProperties": levels.map(|key| (any_case(&[key.name]), of(&key.shape))).collect::<Map<_, _>>(),
        "required": keys.iter().filter(|key| key.required).map(|key| key.name).collect::<Vec<_>>(),
        "additionalProperties": false,
    })
}

fn of(shape: &Shape) -> Value {
    match shape {
        Shape::Text => json!({ "type": "string", "pattern": r"\S" }),
        Shape::Line(most) => json!({ "type": "string", "pattern": r"\S", "maxLength": most }),
        Shape::Verbatim => json!({ "type": "string" }),
        Shape::Word(words) => one_of(words),
        Shape::Level => one_of(&Level::ALL.map(Level::name)),
        Shape::Variable => json!({ "type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$" }),
        Shape::KeyVariable => json!({ "type": "string", "pattern": "^[A-Z_][A-Z0-9_]*$" }),
        Shape::Url => json!({ "type": "string", "pattern": "^https?://" }),
        Shape::Flag => json!({ "type": "boolean" }),
        Shape::Seconds => json!({ "type": "number", "exclusiveMinimum": 0, "maximum": MAX_SECONDS }),
        Shape::Count(least, most) => json!({ "type": "integer", "minimum": least, "maximum": most }),
        Shape::Dollars { may_be_zero: true } => json!({ "type": "number", "minimum": 0 }),
        Shape::Dollars { may_be_zero: false } => json!({ "type": "number", "exclusiveMinimum": 0 }),
        Shape::List(item, most) => json!({ "type": "array", "items": of(item), "maxItems": most }),
        Shape::Table(keys) => table(keys),
        Shape::Named(item) => json!({ "type": "object", "additionalProperties": of(item) }),
        Shape::Json => json!({ "type": "object" }),
        Shape::TextOr(other) => json!({ "anyOf": [of(&Shape::Text), of(other)] }),
    }
}

/// The list is for completion; the pattern lets any letter case pass, as the parser does.
fn one_of(words: &[&str]) -> Value {
    json!({ "type": "string", "anyOf": [{ "enum": words }, { "pattern": any_case(words) }] })
}

fn any_case(words: &[&str]) -> String {
    let either = |c: char| format!("[{}{}]", c.to_ascii_uppercase(), c.to_ascii_lowercase());
    let spell =
        |word: &&str| word.chars().map(|c| if c.is_ascii_alphabetic() { either(c) } else { c.into() }).collect();
    format!("^({})$", words.iter().map(spell).collect::<Vec<String>>().join("|"))
}
