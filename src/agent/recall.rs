//! `recall`: a member searches all that its own conversation ever held, however often that has been compacted.

use std::collections::{HashSet, VecDeque};

use serde::Deserialize;
use serde_json::json;

use super::restore::{Lookup, read};
use crate::{
    classification::Subject,
    conversation::{ToolDef, tool_names::RECALL},
    team::{Entry, Event, Seq},
};

const MAX_MATCHES: usize = 20;
const CONTEXT_BYTES: usize = 160;

pub fn definition() -> ToolDef {
    let of = |kind: &str| json!({ "type": kind });
    let description =
        "Search your conversation from before it was restarted, or read one entry of it from a byte offset.";
    ToolDef::taking(
        RECALL,
        description,
        [],
        [("query", of("string")), ("entry", of("integer")), ("offset", of("integer"))],
    )
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    query: Option<String>,
    entry: Option<Seq>,
    offset: Option<usize>,
}

/// Is given each event of one conversation, in order.
#[derive(Debug)]
pub struct Recall {
    query: Query,
    pub is_subagent: bool,
    /// The most that the answer may hold.
    page_bytes: usize,
    /// The latest ones.
    matches: VecDeque<String>,
    dropped: usize,
    /// Compaction carries mail over, so it comes more than once.
    visited: HashSet<Seq>,
}

impl Recall {
    pub(super) fn new(query: Query, is_subagent: bool, page_bytes: usize) -> Result<Self, String> {
        if query.entry.is_none() && query.query.as_deref().is_none_or(|words| words.trim().is_empty()) {
            return Err("Give a query, or an entry.".into());
        }
        Ok(Self { query, is_subagent, page_bytes, matches: VecDeque::new(), dropped: 0, visited: HashSet::new() })
    }

    pub fn take(&mut self, event: Event, reader: Subject, lookup: Lookup) {
        let (seq, tool) = (event.seq, event.detail.as_ref().and_then(|it| it.tool.clone()).map(|(tool, _)| tool));
        let Ok(Some((text, mut entry))) = read(event, reader, lookup) else { return };
        match &entry {
            Entry::Result { .. } => self.look(
                seq,
                &format!("{} gave", tool.as_deref().unwrap_or("a tool")),
                &text,
                tool.as_deref() != Some(RECALL),
            ),
            Entry::Reply { calls, .. } => {
                let calls = calls
                    .iter()
                    .filter(|call| call.name != RECALL)
                    .map(|call| format!("\n{} {}", call.name, call.arguments));
                self.look(seq, "you said", &format!("{text}{}", calls.collect::<String>()), true);
            }
            _ => {}
        }
        for parcel in entry.parcels_mut().iter().filter(|parcel| !parcel.text().is_empty()) {
            if parcel.event.is_none_or(|event| !self.visited.contains(&event)) {
                self.look(parcel.event.unwrap_or(seq), &format!("from {}", parcel.from), parcel.text(), true);
            }
        }
    }

    fn look(&mut self, seq: Seq, source: &str, text: &str, is_searched: bool) {
        self.visited.insert(seq);
        match (&self.query.entry, &self.query.query) {
            (Some(entry), _) if *entry == seq => {
                let start = text.floor_char_boundary(self.query.offset.unwrap_or_default());
                let end = text.floor_char_boundary(start.saturating_add(self.page_bytes));
                let more = if end < text.len() {
                    format!("\n[For more, call again with offset {end}.]")
                } else {
                    String::new()
                };
                self.matches.push_back(format!("[Entry {seq}, {source}]\n{}{more}", &text[start..end]));
            }
            (None, Some(words)) if is_searched => {
                // In ASCII alone, so that each byte stays where it is.
                let (plain, words, mut shown_to) = (text.to_ascii_lowercase(), words.trim().to_ascii_lowercase(), 0);
                for (at, _) in plain.match_indices(&words) {
                    if at < shown_to {
                        continue;
                    }
                    let start = text.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES));
                    shown_to = text.floor_char_boundary(at + words.len() + CONTEXT_BYTES);
                    self.matches
                        .push_back(format!("[Entry {seq}, offset {start}, {source}] {}", text[start..shown_to].trim()));
                    while self.matches.len() > MAX_MATCHES.min(self.page_bytes / (2 * CONTEXT_BYTES)).max(1) {
                        self.matches.pop_front();
                        self.dropped += 1;
                    }
                }
            }
            _ => {}
        }
    }

    pub fn answer(mut self) -> String {
        match self.dropped {
            _ if self.matches.is_empty() => {
                return "Nothing found. A query is plain text, found exactly as it stands.".into();
            }
            0 => {}
            more => self.matches.push_front(format!("[{more} earlier matches are left out. Narrow the query.]")),
        }
        Vec::from(self.matches).join("\n")
    }
}
