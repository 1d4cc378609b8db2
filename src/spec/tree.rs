//! A file's values once each has its type, with the place that it came from.

use std::{collections::BTreeMap, time::Duration};

use url::Url;

use super::problems::Span;
use crate::classification::Level;

#[derive(Clone)]
pub(super) struct Node {
    pub place: Span,
    pub value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    Text(String),
    Level(Level),
    Url(Url),
    Flag(bool),
    Seconds(Duration),
    Count(u64),
    Dollars(f64),
    List(Vec<Node>),
    Table(BTreeMap<String, Node>),
    Json(serde_json::Map<String, serde_json::Value>),
    /// Its error has been reported. It stays, so that no rule goes on to call it missing.
    Invalid,
}

/// Defines a method that gives the value under a key, if it is there and valid.
macro_rules! getters {
    ($($name:ident: $variant:ident -> $type:ty),*) => {$(
        pub fn $name(&self, key: &str) -> Option<$type> {
            match &self.get(key)?.value {
                Value::$variant(value) => Some(value.clone()),
                _ => None,
            }
        }
    )*};
}

impl Node {
    getters!(
        level: Level -> Level,
        url: Url -> Url,
        flag: Flag -> bool,
        seconds: Seconds -> Duration,
        count: Count -> u64,
        dollars: Dollars -> f64
    );

    pub fn get(&self, key: &str) -> Option<&Node> {
        match &self.value {
            Value::Table(entries) => entries.get(key),
            _ => None,
        }
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self.value, Value::Invalid)
    }

    pub fn as_text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_text()
    }

    /// Where `key` is set, or else where this table is.
    pub fn place_of(&self, key: &str) -> Span {
        self.get(key).unwrap_or(self).place
    }

    pub fn list(&self, key: &str) -> &[Node] {
        match self.get(key).map(|node| &node.value) {
            Some(Value::List(items)) => items,
            _ => &[],
        }
    }

    /// The valid strings of a list.
    pub fn texts(&self, key: &str) -> impl Iterator<Item = (&str, Span)> + use<'_> {
        self.list(key).iter().filter_map(|item| Some((item.as_text()?, item.place)))
    }

    pub fn entries(&self, key: &str) -> impl Iterator<Item = (&str, &Node)> + Clone + use<'_> {
        let entries = match self.get(key).map(|node| &node.value) {
            Some(Value::Table(entries)) => Some(entries),
            _ => None,
        };
        entries.into_iter().flatten().map(|(name, node)| (name.as_str(), node))
    }

    /// Lays `upper` over this table, key by key.
    pub fn overlay(&mut self, upper: &Node) {
        match (&mut self.value, &upper.value) {
            (Value::Table(entries), Value::Table(more)) => {
                entries.extend(more.clone());
                self.place = upper.place;
            }
            _ => *self = upper.clone(),
        }
    }
}
