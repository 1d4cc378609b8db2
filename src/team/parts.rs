//! A team as separately stored parts, so that a step writes only what it changed.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::{Charter, Head, MemberId, Team};

/// A part's kind, and its number among that kind.
pub type PartKey = (u8, u64);

const HEAD: u8 = 0;
const NOTICES: u8 = 1;
const MEMBER: u8 = 2;
const LETTER: u8 = 3;

#[derive(Clone, Debug)]
pub struct Part {
    pub key: PartKey,
    /// None once the part is gone.
    pub json: Option<String>,
}

impl Part {
    fn new(kind: u8, number: u64, value: &impl Serialize) -> Self {
        Self {
            key: (kind, number),
            json: Some(serde_json::to_string(value).expect("a team's state has only string keys")),
        }
    }
}

impl Team {
    /// The parts that differ from `stored`, an earlier clone of this team; all of them if there is none.
    pub fn changes_since(&self, stored: Option<&Self>) -> Vec<Part> {
        let mut parts = Vec::new();
        if stored.is_none_or(|stored| stored.head != self.head) {
            parts.push(Part::new(HEAD, 0, &self.head));
        }
        if stored.map_or(!self.notices.is_empty(), |stored| !Arc::ptr_eq(&stored.notices, &self.notices)) {
            parts.push(Part::new(NOTICES, 0, &self.notices));
        }
        for (index, member) in self.members.iter().enumerate() {
            if stored.is_none_or(|stored| !Arc::ptr_eq(&stored.members[index], member)) {
                parts.push(Part::new(MEMBER, index as u64, member));
            }
        }
        let newest_stored = stored.map_or(0, |stored| stored.head.last_letter);
        parts
            .extend(self.letters.range(newest_stored + 1..).map(|(number, letter)| Part::new(LETTER, *number, letter)));
        let gone =
            stored.into_iter().flat_map(|stored| stored.letters.keys()).filter(|old| !self.letters.contains_key(old));
        parts.extend(gone.map(|number| Part { key: (LETTER, *number), json: None }));
        parts
    }

    /// Whether nothing but time separates this team from `stored`, an earlier clone of it.
    pub fn only_clocks_moved_since(&self, stored: &Self) -> bool {
        let head = Head { clock: stored.head.clock, lifetime: stored.head.lifetime, ..self.head.clone() };
        head == stored.head && self.members.iter().zip(&stored.members).all(|(now, then)| Arc::ptr_eq(now, then))
    }

    /// Puts a team together from its parts, in the order of their keys.
    pub fn restore(
        charter: Arc<Charter>,
        parts: impl IntoIterator<Item = (PartKey, String)>,
    ) -> serde_json::Result<Self> {
        let (mut head, mut notices, mut members, mut letters) = (None, Arc::default(), Vec::new(), BTreeMap::new());
        for ((kind, number), json) in parts {
            match kind {
                HEAD => head = Some(serde_json::from_str(&json)?),
                NOTICES => notices = serde_json::from_str(&json)?,
                MEMBER => members.push(serde_json::from_str(&json)?),
                _ => drop(letters.insert(number, serde_json::from_str(&json)?)),
            }
        }
        let missing = || serde::de::Error::custom("a part of the team is missing");
        let now = charter.created_at;
        let team = Self {
            head: head.ok_or_else(missing)?,
            charter,
            members,
            letters,
            notices,
            events: Vec::new(),
            now,
            changed_since_verify: false,
        };
        let has_all_letters = |id: MemberId| team.member(id).letters().all(|letter| team.letters.contains_key(&letter));
        let is_whole = team.members.len() == team.charter.ids().count() && team.charter.ids().all(has_all_letters);
        if is_whole { Ok(team) } else { Err(missing()) }
    }
}
