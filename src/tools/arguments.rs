//! A call's arguments, read as models type them: `null` for absent, `"10"` for 10.

use std::str::FromStr;

use serde_json::{Map, Value};

use super::problem::{Problem, Result};
use crate::conversation::ToolCall;

pub struct Arguments(pub Map<String, Value>);

impl Arguments {
    pub fn of(call: &ToolCall) -> Result<Self> {
        call.parse().map(Self).map_err(Problem::Failed)
    }

    /// The text exactly as given, which may be empty. JSON in its place is taken as its own text.
    pub fn text(&self, name: &str) -> Result<String> {
        match self.0.get(name) {
            None | Some(Value::Null) => Err(Problem::Failed(format!("`{name}` is missing. Call again with it."))),
            Some(Value::String(text)) => Ok(text.clone()),
            Some(other) => Ok(format!("{other:#}")),
        }
    }

    pub fn optional(&self, name: &str) -> Option<String> {
        self.text(name).ok().filter(|text| !text.trim().is_empty())
    }

    /// A number above zero; zero counts as absent.
    pub fn number(&self, name: &str) -> Result<Option<f64>> {
        match self.parsed::<f64>(name, "a positive number")? {
            Some(number) if !number.is_finite() || number < 0.0 => Err(must_be(name, "a positive number")),
            number => Ok(number.filter(|number| *number > 0.0)),
        }
    }

    pub fn parsed<T: FromStr>(&self, name: &str, expected: &str) -> Result<Option<T>> {
        let parse = |text: String| text.trim().to_lowercase().parse().map_err(|_| must_be(name, expected));
        self.optional(name).map(parse).transpose()
    }
}

fn must_be(name: &str, expected: &str) -> Problem {
    Problem::Failed(format!("`{name}` must be {expected}. Mend it and call again."))
}
