//! Holds TOML against the grammar: syntax, keys, types and ranges.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};
use url::Url;

use super::{
    grammar::{Key, MAX_SECONDS, Shape},
    problems::{File, Problems, Span, nearest, quoted},
    report::is_control,
    secrets,
    tree::{Node, Value},
};
use crate::classification::Level;

/// What is wrong with a value, to follow its key's name, and the fix.
type Fault = (String, String);

/// None if the text is not TOML: what could be recovered from it would give errors that aren't there.
pub(super) fn parse(text: &str, file: File, keys: &'static [Key], problems: &mut Problems) -> Option<Node> {
    let mut parser = Parser { file, top: keys, problems };
    let (table, errors) = DeTable::parse_recoverable(text);
    if !errors.is_empty() {
        parser.syntax_errors(text, &errors);
        return None;
    }
    let place = parser.place(0..0);
    Some(Node { place, value: parser.table("the file", place, table.get_ref(), keys) })
}

struct Parser<'a> {
    file: File,
    top: &'static [Key],
    problems: &'a mut Problems,
}

impl Parser<'_> {
    fn place(&self, span: Range<usize>) -> Span {
        Span { file: self.file, start: span.start, end: span.end }
    }

    /// The first on each line; the others follow from it.
    fn syntax_errors(&mut self, text: &str, errors: &[toml::de::Error]) {
        let mut errors: Vec<_> = errors.iter().map(|error| (error.span().unwrap_or(0..0), error.message())).collect();
        errors.sort_by_key(|(span, _)| span.start);
        let mut next_line = 0;
        for (span, message) in errors {
            if span.start < next_line {
                continue;
            }
            let rest = text.get(span.start..).and_then(|rest| rest.split('\n').next()).unwrap_or_default();
            next_line = span.start + rest.len() + 1;
            self.problems.error(self.place(span), format!("this is not TOML: {message}"), syntax_fix(message, rest));
        }
    }

    fn node(&mut self, name: &str, raw: &Spanned<DeValue>, shape: &Shape) -> Node {
        let place = self.place(raw.span());
        let value = self.value(name, place, raw.get_ref(), shape).unwrap_or_else(|(fault, fix)| {
            self.problems.error(place, format!("{} {fault}", quoted(name)), fix);
            Value::Invalid
        });
        Node { place, value }
    }

    fn value(&mut self, name: &str, place: Span, raw: &DeValue, shape: &Shape) -> Result<Value, Fault> {
        match (shape, raw) {
            (Shape::TextOr(_), DeValue::String(_)) => self.value(name, place, raw, &Shape::Text),
            (Shape::TextOr(table), DeValue::Table(_)) => self.value(name, place, raw, table),
            (Shape::Table(keys), DeValue::Table(table)) => Ok(self.table(&quoted(name), place, table, keys)),
            (Shape::Named(item), DeValue::Table(table)) => {
                let entries = table.iter().map(|(key, raw)| (key.to_string(), self.node(key.get_ref(), raw, item)));
                Ok(Value::Table(entries.collect()))
            }
            (Shape::List(_, most), DeValue::Array(items)) if items.len() > *most => {
                Err((format!("has {} entries, and the limit is {most}", items.len()), format!("keep at most {most}")))
            }
            (Shape::List(item, _), DeValue::Array(items)) => {
                Ok(Value::List(items.iter().map(|raw| self.node(name, raw, item)).collect()))
            }
            (Shape::Json, DeValue::Table(table)) => json_table(table)
                .map(Value::Json)
                .ok_or_else(|| fault("has a number that JSON can't hold", "use finite numbers of at most 64 bits")),
            (Shape::Flag, DeValue::Boolean(flag)) => Ok(Value::Flag(*flag)),
            (_, DeValue::String(text)) => self.string(text, shape).unwrap_or_else(|| Err(mismatch(name, raw, shape))),
            _ => number(raw, shape).unwrap_or_else(|| Err(mismatch(name, raw, shape))),
        }
    }

    fn table(&mut self, owner: &str, place: Span, table: &DeTable, keys: &[Key]) -> Value {
        let mut entries = BTreeMap::new();
        for (typed, raw) in table {
            let name: &str = typed.get_ref();
            // A level is read in any letter case, as a key too.
            let known = name.parse().map_or(name, |level: Level| level.name());
            match keys.iter().find(|key| key.name == known) {
                Some(key) if entries.contains_key(key.name) => {
                    self.problems.error(
                        self.place(typed.span()),
                        format!("`{known}` is set twice"),
                        "keep one of them",
                    );
                }
                Some(key) => drop(entries.insert(key.name.to_owned(), self.node(key.name, raw, &key.shape))),
                None => self.unknown_key(name, self.place(typed.span()), owner, keys),
            }
        }
        for key in keys.iter().filter(|key| key.required) {
            // A misspelt key has had its error.
            let misspelt = || table.keys().any(|typed| nearest(typed.get_ref(), names(keys)) == Some(key.name));
            if !entries.contains_key(key.name) && (self.problems.is_full() || !misspelt()) {
                let fix = format!("add {}. {}", example(key.name, &key.shape), key.about);
                self.problems.error(place, format!("`{}` is missing from {owner}", key.name), fix);
            }
        }
        Value::Table(entries)
    }

    fn unknown_key(&mut self, name: &str, place: Span, owner: &str, keys: &[Key]) {
        let fix = if names(self.top).any(|known| known == name) {
            "it belongs at the top of the file, above the first [table]".into()
        } else if let Some(table) = self.top.iter().find(|key| holds(key, name) && names(keys).eq(names(self.top))) {
            format!("it belongs under {}", example(table.name, &table.shape))
        } else {
            self.problems.suggest(name, names(keys))
        };
        self.problems.error(place, format!("unknown key {} in {owner}", quoted(name)), fix);
    }

    /// None if the shape is not that of a string.
    fn string(&self, typed: &str, shape: &Shape) -> Option<Result<Value, Fault>> {
        let text = typed.trim();
        let none_of =
            |words: &[&str]| (format!("can't be {}", quoted(text)), self.problems.suggest(text, words.iter().copied()));
        Some(match shape {
            Shape::Text | Shape::Line(_) if text.is_empty() => Err(fault("is blank", "write something in it")),
            Shape::Text | Shape::Verbatim if typed.contains('\0') => Err(fault("has a NUL character", "remove it")),
            Shape::Line(_) if text.contains(is_control) => Err(fault(
                "has a line break or a control character",
                r"keep it to one line of plain text; in double quotes, a backslash is written \\",
            )),
            Shape::Line(most) if text.chars().nth(*most).is_some() => {
                Err(fault("is too long", &format!("keep it to {most} characters")))
            }
            Shape::Text | Shape::Line(_) => Ok(Value::Text(text.into())),
            Shape::Verbatim => Ok(Value::Text(typed.into())),
            Shape::Word(words) => {
                let word = words.iter().find(|word| word.eq_ignore_ascii_case(text));
                word.map(|word| Value::Text((*word).into())).ok_or_else(|| none_of(words))
            }
            Shape::Level => text.parse().map(Value::Level).map_err(|_| none_of(&Level::ALL.map(Level::name))),
            Shape::Variable if is_variable(text) => Ok(Value::Text(text.into())),
            Shape::Variable => Err(fault("takes the names of variables", "write the name alone, as in \"RUSTFLAGS\"")),
            Shape::KeyVariable if is_variable(text) && text == text.to_uppercase() && !secrets::looks_random(text) => {
                Ok(Value::Text(text.into()))
            }
            Shape::KeyVariable => Err(fault(
                "takes the name of a variable, in capitals, and never the key itself",
                "write \"LAB_KEY\" here and `export LAB_KEY=…` in your shell; a spec is stored, so it holds no secret",
            )),
            Shape::Url => web_address(text).map(Value::Url),
            _ => return None,
        })
    }
}

fn fault(what: &str, fix: &str) -> Fault {
    (what.into(), fix.into())
}

fn names(keys: &[Key]) -> impl Iterator<Item = &'static str> + Clone {
    keys.iter().map(|key| key.name)
}

/// Whether `name` is a key of the table or tables under `key`.
fn holds(key: &Key, name: &str) -> bool {
    match key.shape {
        Shape::Table(keys) | Shape::List(&Shape::Table(keys), _) | Shape::Named(&Shape::Table(keys)) => {
            names(keys).any(|known| known == name)
        }
        _ => false,
    }
}

pub(super) fn is_variable(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// No fault repeats the text, which may hold a password.
pub(super) fn web_address(text: &str) -> Result<Url, Fault> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url =
        url.ok_or_else(|| fault("is not an http or https URL", "write it in full, as in http://127.0.0.1:8080/v1"))?;
    let has_secret = !url.username().is_empty()
        || url.password().is_some()
        || secrets::holds_credential(text)
        || url.query_pairs().any(|(name, value)| secrets::is_literal(&name, &value));
    let instead = "a provider takes its key from `api_key_env`, and an MCP server from `headers` with ${NAME}";
    match (has_secret, text.contains("${")) {
        (_, true) => Err(fault("can't take a ${NAME}", instead)),
        (true, _) => Err(fault("has a user, a password or a key in it, which would be stored", instead)),
        _ => Ok(url),
    }
}

/// None if the value or the shape is not that of a number.
fn number(raw: &DeValue, shape: &Shape) -> Option<Result<Value, Fault>> {
    let real = match raw {
        DeValue::Integer(_) | DeValue::Float(_) => json(raw).and_then(|number| number.as_f64()).unwrap_or(f64::NAN),
        _ => return None,
    };
    let (value, range) = match *shape {
        Shape::Seconds => {
            let duration = Duration::try_from_secs_f64(real).ok().filter(|time| !time.is_zero() && real <= MAX_SECONDS);
            (duration.map(Value::Seconds), format!("a number of seconds above 0, up to {MAX_SECONDS}"))
        }
        Shape::Count(least, most) => {
            let fits = real.fract() == 0.0 && (least as f64..=most as f64).contains(&real);
            (fits.then(|| Value::Count(most.min(real as u64))), format!("a whole number from {least} to {most}"))
        }
        Shape::Dollars { may_be_zero } => {
            let fits = real > 0.0 || (may_be_zero && real == 0.0);
            let least = if may_be_zero { "0 or more" } else { "above 0" };
            (fits.then_some(Value::Dollars(real)), format!("a finite number of US dollars, {least}"))
        }
        _ => return None,
    };
    Some(value.ok_or_else(|| ("is out of range".into(), format!("use {range}"))))
}

fn json(raw: &DeValue) -> Option<serde_json::Value> {
    Some(match raw {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(whole) => i64::from_str_radix(whole.as_str(), whole.radix()).ok()?.into(),
        DeValue::Float(real) => serde_json::Number::from_f64(real.as_str().parse().ok()?)?.into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(|item| json(item.get_ref())).collect::<Option<Vec<_>>>()?.into(),
        DeValue::Table(table) => json_table(table)?.into(),
    })
}

/// In the file's order, which in a schema is the order that a model writes the fields in.
fn json_table(table: &DeTable) -> Option<serde_json::Map<String, serde_json::Value>> {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    entries.into_iter().map(|(key, value)| Some((key.to_string(), json(value.get_ref())?))).collect()
}

fn mismatch(name: &str, raw: &DeValue, shape: &Shape) -> Fault {
    let wanted = match shape {
        Shape::Flag => "true or false",
        Shape::Seconds | Shape::Count(..) | Shape::Dollars { .. } => "a number",
        Shape::List(..) => "a list",
        Shape::Table(_) | Shape::Named(_) | Shape::Json => "a table",
        Shape::TextOr(_) => "a string or a table",
        _ => "a string",
    };
    let found = match raw {
        DeValue::String(_) => "a string",
        DeValue::Integer(_) | DeValue::Float(_) => "a number",
        DeValue::Boolean(_) => "true or false",
        DeValue::Datetime(_) => "a date",
        DeValue::Array(_) => "a list",
        DeValue::Table(_) => "a table",
    };
    let fix = match (wanted, raw) {
        ("a string", DeValue::Array(_) | DeValue::Table(_)) => "write one string, in quotes".into(),
        ("a string", _) => "put it in quotes".into(),
        ("a table", _) if matches!(shape, Shape::Table(_)) => format!("write it as {{ {} }}", first_key(shape)),
        _ => format!("write it like {}", example(name, shape)),
    };
    (format!("takes {wanted}, not {found}"), fix)
}

fn first_key(table: &Shape) -> String {
    match table {
        Shape::Table([first, ..]) => format!("{} = …, …", first.name),
        _ => "…".into(),
    }
}

fn example(name: &str, shape: &Shape) -> String {
    match shape {
        Shape::List(Shape::Table(_), _) => format!("`[[{name}]]`"),
        Shape::Table(_) => format!("`[{name}]`"),
        Shape::Named(Shape::Table(_)) => format!("`[{name}.NAME]`"),
        Shape::Named(_) | Shape::Json => format!("`{name} = {{ NAME = \"…\" }}`"),
        Shape::List(..) => format!("`{name} = [\"…\"]`"),
        Shape::Flag => format!("`{name} = true`"),
        Shape::Seconds | Shape::Count(..) => format!("`{name} = 600`"),
        Shape::Dollars { .. } => format!("`{name} = 2.5`"),
        _ => format!("`{name} = \"…\"`"),
    }
}

/// `rest` is the line from the fault on.
fn syntax_fix(message: &str, rest: &str) -> &'static str {
    if rest.contains(['“', '”', '‘', '’']) {
        "use straight quotes (\"), not curly ones"
    } else if rest.contains('\u{a0}') {
        "replace the no-break space on this line with a plain one"
    } else if rest.starts_with("```") {
        "remove the lines of backticks, which belong to Markdown"
    } else if message.contains("carriage return") {
        "save the file with LF or CRLF line ends"
    } else if message.contains("duplicate") {
        "set each key once in a table; each member starts with a [[members]] line of its own"
    } else if message.contains("escape") {
        r"in double quotes a backslash is written \\; or use 'single quotes'"
    } else if message.contains("unquoted key") {
        "put a name with a slash or a space in quotes, as in [models.\"lab/big\"]"
    } else {
        "write `key = \"text\"`, `key = 60` or `key = true`, one a line; text of several lines goes between \"\"\" and \"\"\""
    }
}
