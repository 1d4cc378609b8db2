//! The state on disk, in SQLite. A [`Commit`] is one step of one team: all of it is synced to disk, or none of it.
//!
//! Writes go to a thread that puts whatever has queued up into one transaction, so a hundred busy teams share one
//! sync. Reads have a connection of their own, and never wait for that.

mod error;
mod from_format_1;
mod read;
mod reserve;
mod schema;
#[cfg(test)]
mod tests;
mod write;

use std::{path::Path, sync::Arc};

pub use error::Error;
pub use read::{Listing, Reader};
pub use schema::FORMAT;
use serde::Serialize;
use uuid::Uuid;
pub use write::Writer;

use self::reserve::Reserve;
use crate::team::{Charter, Event, EventKind, MemberId, Part, Seq};

/// A team's number in the store. Later teams have higher ones.
pub type Row = i64;

/// What is stored of a team once, when it is created.
#[derive(Clone, Debug)]
pub struct Creation {
    pub charter: Arc<Charter>,
    /// What the team needs in order to run.
    pub plan: String,
    pub key: Option<Key>,
}

/// What `--key` said, and a hash of the spec that it stands for.
#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub name: String,
    pub fingerprint: String,
}

#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub team: Row,
    pub creation: Option<Creation>,
    /// Replaces the charter and the plan. A closed team is open again.
    pub revision: Option<(Arc<Charter>, String)>,
    /// Replaces the stored variables.
    pub variables: Option<String>,
    pub parts: Vec<Part>,
    pub events: Vec<Event>,
    /// A command's id and its first event, so that sending it again does nothing twice.
    pub receipt: Option<(Uuid, Seq)>,
    /// The team has ended and been cleared away, at this Unix time.
    pub closed_at: Option<i64>,
    /// When it is closed, its plan and its conversations go.
    pub drops_conversations: bool,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        let has_rows = !(self.parts.is_empty() && self.events.is_empty());
        let changes_team =
            self.creation.is_some() || self.revision.is_some() || self.variables.is_some() || self.closed_at.is_some();
        !(has_rows || changes_team || self.receipt.is_some())
    }

    fn ends_team(&self) -> bool {
        self.closed_at.is_some() || self.events.iter().any(|event| event.kind == EventKind::Ended)
    }
}

/// Opens the state, creating or migrating it if need be. The caller must hold the daemon's lock.
pub fn open(path: &Path) -> Result<(Reader, Writer), Error> {
    let reserve = Reserve::beside(path);
    let (connection, reader) = reserve.spend_on(|| Ok((schema::open_for_writing(path)?, Reader::open(path)?)))?;
    Ok((reader, Writer::start(connection, path, reserve)?))
}

/// For the product's own types, all of which have string keys and finite numbers.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored types always serialize")
}

/// The number under which the events of one of a member's two conversations are stored.
fn conversation_number(member: MemberId, is_subagent: bool) -> i64 {
    member.index() as i64 * 2 + i64::from(is_subagent)
}
