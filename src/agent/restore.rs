//! Reads a member's conversations back from the journal.

use std::sync::Arc;

use super::{
    Agent,
    history::{Conversation, Start},
};
use crate::{
    classification::Subject,
    conversation::Body,
    team::{Entry, Event, Seq},
};

/// Gives one of the team's events.
pub type Lookup<'a> = &'a dyn Fn(Seq) -> Option<Event>;

#[derive(Debug, thiserror::Error)]
#[error("a part of a conversation is missing")]
pub struct Incomplete;

impl Agent {
    /// Takes in the next event of one of its conversations, which begin with the latest start or restart.
    pub fn restore(&mut self, event: Event, reader: Subject, lookup: Lookup) -> Result<(), Incomplete> {
        let (seq, is_subagent) = (event.seq, event.detail.as_ref().is_some_and(|detail| detail.is_subagent));
        let Some((text, entry)) = read(event, reader, lookup)? else { return Ok(()) };
        if let Entry::Result { ends_subagent: true, .. } = entry {
            self.subagent = None;
        }
        let slot = if is_subagent { &mut self.subagent } else { &mut self.own };
        let start = match &entry {
            Entry::Start { .. } => Some((seq, (Arc::clone(&text), entry.clone()))),
            Entry::Restart { start, .. } => {
                Some((*start, read(lookup(*start).ok_or(Incomplete)?, reader, lookup)?.ok_or(Incomplete)?))
            }
            _ => None,
        };
        if let Some((seq, (system, Entry::Start { tools, outline }))) = start {
            *slot = Some(Conversation::new(seq, Start { system, tools, outline }));
        }
        slot.as_mut().map(|conversation| conversation.apply(seq, &text, entry)).ok_or(Incomplete)
    }
}

/// An event's text and its entry, with the text of each parcel in it.
pub(super) fn read(event: Event, reader: Subject, lookup: Lookup) -> Result<Option<(Arc<str>, Entry)>, Incomplete> {
    let Some(mut entry) = event.detail.and_then(|detail| detail.entry) else { return Ok(None) };
    for parcel in entry.parcels_mut().iter_mut().filter(|parcel| parcel.body == Body::AtEvent) {
        let source = parcel.event.and_then(lookup).ok_or(Incomplete)?;
        parcel.body = Body::Text(reader.see(&source.text).cloned().ok_or(Incomplete)?);
    }
    Ok(Some((reader.see(&event.text).cloned().ok_or(Incomplete)?, entry)))
}
