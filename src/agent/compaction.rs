//! What to do when a conversation outgrows its model's context: have it summarised, and start a fresh one.
//!
//! Nothing that matters depends on the summary. The task, the requests still owed, what is held sealed and whatever
//! the model has not yet seen are carried over word for word, and cut only where they alone would not fit.

use std::sync::Arc;

use super::{
    Agent, Step,
    history::{Conversation, Entry},
    notice, parcels, parcels_in,
};
use crate::{
    conversation::{BYTES_PER_TOKEN, MailKind, Message, Parcel, Prompt, estimate_tokens},
    team::EventKind,
};

/// How full a context may get. The rest is for the reply, and for what the estimate misses.
const HIGH_WATER: f64 = 0.8;
/// With less room than this for messages, a model can't work.
const MIN_ROOM: usize = 512;
const MAX_SUMMARY_TOKENS: u64 = 4096;

const SUMMARISE: &str = "\
Below is the record of your work so far, which is about to be forgotten. Write the notes that you need to go on: what \
you were asked, what is done, what you found (with exact names, paths and figures), what failed, and what is next. \
Reply with the notes alone.";

#[derive(Clone, Copy)]
pub(super) enum Pressure {
    None,
    /// The messages have to be brought down to `room` bytes.
    Full {
        room: usize,
    },
    /// They have been, and the provider is to say whether that was enough.
    Relieved {
        room: usize,
    },
}

impl Agent {
    /// The bytes that the messages have to be brought down to before the next request, if they do.
    pub(super) fn room_if_full(&mut self, step: &mut Step) -> Option<usize> {
        match self.context {
            Pressure::None => {}
            Pressure::Full { room } => return Some(room),
            Pressure::Relieved { .. } => return None,
        }
        // Guided mode sends excerpts, however long the conversation is.
        let model_info = Some(step.briefing.model_info(self.id)).filter(|model_info| !model_info.guided)?;
        let limit = model_info.context_window? as f64 * HIGH_WATER;
        let (unread, conversation) = (self.unread_bytes(step.team), self.conversation(step));
        let tokens = conversation.tokens().saturating_add(estimate_tokens(unread)) as f64;
        if tokens <= limit {
            return None;
        }
        let bytes_per_token = ((conversation.bytes() + unread) as f64 / tokens).min(BYTES_PER_TOKEN as f64);
        room_below((limit * bytes_per_token) as usize, conversation)
            .inspect(|&room| self.context = Pressure::Full { room })
    }

    /// With the most tokens that the summary may have. None if the model has said nothing yet.
    pub(super) fn summary_request(&mut self, room: usize, step: &mut Step) -> Option<(Prompt, u64)> {
        let (earlier, _) = self.conversation(step).split_at_last_reply();
        let max_tokens = estimate_tokens(room / 2).min(MAX_SUMMARY_TOKENS);
        (!earlier.is_empty()).then(|| (summary_prompt(earlier, room), max_tokens))
    }

    /// The provider has refused a request as too long, so each try has half the room of the one before.
    pub(super) fn overflow(&mut self, cause: &str, step: &mut Step) {
        let room = match self.context {
            Pressure::Full { room } | Pressure::Relieved { room } => Some(room / 2).filter(|room| *room >= MIN_ROOM),
            Pressure::None => {
                let conversation = self.conversation(step);
                room_below(conversation.bytes(), conversation)
            }
        };
        match room {
            Some(room) => self.context = Pressure::Full { room },
            None => {
                let fix = "The model's context is too small for this team: shorten the task and the instructions, \
                           give the member fewer tools, or use a larger model.";
                self.fail(&format!("{fix} {cause}"), step);
            }
        }
    }

    /// Replaces the conversation with a fresh one.
    pub(super) fn compact(&mut self, summary: &str, step: &mut Step) {
        let Pressure::Full { room } = self.context else { return };
        self.context = Pressure::Relieved { room };
        self.read_mail(step);
        let owed = match self.subagent {
            Some(_) => Vec::new(),
            None => parcels(&step.team.outstanding_mail(self.id), step.team),
        };
        let awaited: Vec<_> = step.team.awaited_by(self.id).map(|id| step.team.role(id)).collect();
        let mut recap = format!("Your conversation was too long and has been restarted. Your notes:\n{summary}");
        if !awaited.is_empty() && self.subagent.is_none() {
            recap.push_str(&format!("\nYou are still owed answers by: {}.", awaited.join(", ")));
        }

        let conversation = self.conversation(step);
        let before = conversation.bytes();
        let kept = carry_over(conversation, owed, &recap);
        let bodies = fit(&kept.iter().map(Parcel::body).collect::<Vec<_>>(), room);
        let kept: Vec<_> = kept.iter().zip(bodies).map(|(old, body)| Parcel::new(&old.from, old.kind, &body)).collect();
        conversation.begin_again(step.journal);
        conversation.record(Entry::Mail(Parcel::wrap(&kept)), step.journal);
        let report = format!("from {before} to {} bytes", conversation.bytes());
        self.log(EventKind::Compacted, &report, step);
    }
}

/// Half of what a request of `full` bytes leaves for messages, so that work can go on for a while afterwards.
fn room_below(full: usize, conversation: &Conversation) -> Option<usize> {
    Some(full.saturating_sub(conversation.fixed_bytes()) / 2).filter(|room| *room >= MIN_ROOM)
}

fn carry_over(conversation: &Conversation, owed: Vec<Parcel>, recap: &str) -> Vec<Parcel> {
    let (earlier, unseen) = conversation.split_at_last_reply();
    let results = unseen.iter().zip(conversation.calls()).filter_map(|(message, call)| match &**message {
        Message::Tool(result) => {
            let arguments = cut(&call.arguments, MIN_ROOM);
            Some(notice(MailKind::Recap, &format!("Your call {} {arguments} gave:\n{}", call.name, result.text)))
        }
        _ => None,
    });
    let unseen: Vec<_> = results.chain(unseen.iter().flat_map(|message| parcels_in(message))).collect();
    if earlier.is_empty() {
        return unseen;
    }
    let tasks = earlier.iter().flat_map(|message| parcels_in(message)).filter(|parcel| parcel.kind == MailKind::Task);
    let owed = owed.into_iter().filter(|parcel| !unseen.contains(parcel)).collect::<Vec<_>>();
    tasks.chain(owed).chain([notice(MailKind::Recap, recap)]).chain(unseen).collect()
}

/// A request with no tools and one message, so that it is valid for every provider and can be cut to fit.
fn summary_prompt(messages: &[Arc<Message>], room: usize) -> Prompt {
    let record = |message: &Arc<Message>| match &**message {
        Message::User(mail) => mail.clone(),
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| format!("\nYou called {} {}", call.name, call.arguments));
            format!("You said: {}{}", reply.text, calls.collect::<String>())
        }
        Message::Tool(result) => format!("{} gave: {}", result.name, result.text),
    };
    let records: Vec<_> = messages.iter().map(record).collect();
    // Half of the room is for the reply. The second cut is for a record of very many messages.
    let limit = room + room / 2;
    let record = cut(&fit(&records.iter().map(String::as_str).collect::<Vec<_>>(), limit).join("\n\n"), limit);
    let messages = vec![Arc::new(Message::User(record))];
    Prompt { system: SUMMARISE.into(), tools: Arc::default(), messages, outline: None }
}

/// Cuts the longest texts to one length, so that all of them together take about `room` bytes.
fn fit(texts: &[&str], room: usize) -> Vec<String> {
    const MIN_SHARE: usize = 160;
    let mut lengths: Vec<_> = texts.iter().map(|text| text.len()).collect();
    lengths.sort_unstable();
    let (mut left, mut share) = (room, usize::MAX);
    for (index, length) in lengths.iter().enumerate() {
        let even = left / (lengths.len() - index);
        if *length > even {
            share = even.max(MIN_SHARE);
            break;
        }
        left -= length;
    }
    texts.iter().map(|text| cut(text, share)).collect()
}

/// Keeps the start and the end of a text, and says what is gone.
fn cut(text: &str, bytes: usize) -> String {
    const NOTE_BYTES: usize = 48;
    if text.len() <= bytes {
        return text.into();
    }
    let kept = bytes.saturating_sub(NOTE_BYTES);
    let (head, tail) = (text.floor_char_boundary(kept - kept / 3), text.ceil_char_boundary(text.len() - kept / 3));
    format!("{}\n[{} bytes cut to fit the context]\n{}", &text[..head], tail - head, &text[tail..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_texts_stay_whole_and_long_ones_share_the_rest() {
        let (long, longer) = ("é".repeat(2000), format!("start{}end", "x".repeat(9000)));
        let fitted = fit(&[&longer, "short", &long], 2005);
        assert_eq!(fitted[1], "short");
        assert!(fitted[0].starts_with("start") && fitted[0].ends_with("end"));
        assert!(fitted[0].contains("[8056 bytes cut to fit the context]"), "{}", fitted[0]);
        assert!((1900..=2005).contains(&fitted.iter().map(String::len).sum::<usize>()));
    }

    #[test]
    fn what_fits_is_not_cut() {
        assert_eq!(fit(&["abc", "defgh"], 8), ["abc", "defgh"]);
    }
}
