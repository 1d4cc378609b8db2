//! What to do when a conversation outgrows its model's context: have it summarised, and start a fresh one.
//!
//! Nothing that matters depends on the summary. The task, the creator's messages, the requests that lack their final
//! answer, what is held sealed and whatever the model has not yet seen are carried over word for word. What can't fit
//! waits for a later request, or is cut with a note on how `recall` gives the rest.

use std::sync::Arc;

use super::{Agent, ModelRequest, Step, history::Conversation, parcels, party, recall};
use crate::{
    conversation::{
        BYTES_PER_TOKEN, Body, CREATOR, CallOutcome, MailKind, Message, Parcel, Part, Prompt, Reply, SYSTEM,
        estimate_tokens,
    },
    team::{Detail, Entry, EventKind, Mail},
};

/// How full a context may get. The rest is for the reply, and for what the estimate misses.
const HIGH_WATER: f64 = 0.8;
/// With less room than this for messages, a model can't work.
const MIN_ROOM: usize = 512;
/// No text is cut shorter.
const MIN_SHARE: usize = 160;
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
        /// A summary came back empty or cut off, perhaps because all of its tokens went on reasoning.
        has_failed: bool,
    },
    /// They have been, and the provider is to say whether that was enough.
    Relieved {
        room: usize,
    },
}

impl Agent {
    /// The size that a request should keep to. `None` if nothing is known of the model's context.
    fn max_request_bytes(&mut self, step: &mut Step) -> Option<usize> {
        let (info, learned) = (step.briefing.model_info(self.id), self.learned_bytes);
        let conversation = self.conversation(step);
        let bytes_per_token =
            (conversation.bytes() as f64 / conversation.tokens().max(1) as f64).min(BYTES_PER_TOKEN as f64);
        let stated = info.context_window.map(|tokens| (tokens as f64 * HIGH_WATER * bytes_per_token) as usize);
        // Guided mode sends excerpts, however long the conversation is.
        stated.into_iter().chain(learned).min().filter(|_| !info.guided)
    }

    /// How many bytes the next request has left.
    pub(super) fn free_bytes(&mut self, step: &mut Step) -> usize {
        let used = self.conversation(step).bytes();
        self.max_request_bytes(step).map_or(usize::MAX, |most| most.saturating_sub(used))
    }

    /// The most that one result should take, so that the model can keep a few in sight.
    pub(super) fn page_bytes(&mut self, step: &mut Step) -> usize {
        let fixed = self.conversation(step).fixed_bytes();
        self.max_request_bytes(step).map_or(usize::MAX, |most| most.saturating_sub(fixed) / 4).clamp(MIN_ROOM, 32 << 10)
    }

    /// The bytes that the messages have to be brought down to before the next request, if they do.
    pub(super) fn room_if_full(&mut self, step: &mut Step) -> Option<usize> {
        match self.context {
            Pressure::None => {}
            Pressure::Full { room, .. } => return Some(room),
            Pressure::Relieved { .. } => return None,
        }
        let next = if self.subagent.is_some() { 0 } else { step.team.next_unread_bytes(self.id) };
        let most = self.max_request_bytes(step).filter(|most| self.conversation(step).bytes() + next > *most)?;
        room_below(most, self.conversation(step))
            .inspect(|&room| self.context = Pressure::Full { room, has_failed: false })
    }

    /// None if the model has said nothing yet.
    pub(super) fn summary_request(&mut self, room: usize, step: &mut Step) -> Option<ModelRequest> {
        let is_first_try = matches!(self.context, Pressure::Full { has_failed: false, .. });
        let (earlier, _) = self.conversation(step).split_at_last_reply();
        let max_output_tokens = is_first_try.then(|| estimate_tokens(room / 2).min(MAX_SUMMARY_TOKENS));
        // A request with no tools and one message is valid for every provider. Half of the room is for the reply.
        let messages = vec![Arc::new(Message::User(record(earlier, room + room / 2).into()))];
        let prompt = Prompt { system: SUMMARISE.into(), tools: Arc::default(), messages };
        (!earlier.is_empty()).then_some(ModelRequest { prompt, format: None, max_output_tokens })
    }

    pub(super) fn take_summary(&mut self, reply: &Reply, step: &mut Step) {
        let Pressure::Full { room, has_failed } = self.context else { return };
        if !reply.cut_off && !reply.text.trim().is_empty() {
            self.compact(&format!("Your notes:\n{}", cut(&reply.text, room / 2)), step);
        } else if has_failed {
            let excerpt = record(self.conversation(step).split_at_last_reply().0, room / 2);
            self.compact(&format!("An excerpt of it:\n{excerpt}"), step);
        } else {
            self.context = Pressure::Full { room, has_failed: true };
        }
    }

    /// The provider has refused a request as too long, so each try has half the room of the one before.
    pub(super) fn overflow(&mut self, cause: &str, step: &mut Step) {
        let room = match self.context {
            Pressure::Full { room, .. } | Pressure::Relieved { room } => {
                Some(room / 2).filter(|room| *room >= MIN_ROOM)
            }
            Pressure::None => {
                let conversation = self.conversation(step);
                room_below(conversation.bytes(), conversation)
            }
        };
        match room {
            Some(room) => {
                self.learned_bytes = Some(self.conversation(step).fixed_bytes() + room + room / 2);
                self.context = Pressure::Full { room, has_failed: false };
            }
            None => {
                let fix = "The model's context is too small for this team: shorten the task and the instructions, \
                           give the member fewer tools, or use a larger model.";
                self.fail(&format!("{fix} {cause}"), step);
            }
        }
    }

    /// Replaces the conversation with a fresh one. `notes` are blank if the model has said nothing yet.
    pub(super) fn compact(&mut self, notes: &str, step: &mut Step) {
        let Pressure::Full { room, .. } = self.context else { return };
        self.context = Pressure::Relieved { room };
        let is_own = self.subagent.is_none();
        let conversation = self.conversation(step);
        let (before, start) = (conversation.bytes(), conversation.start_event);
        let (earlier, unseen) = conversation.split_at_last_reply();
        let (mut read, mut results) = (parcels_in(earlier), unseen_results(conversation));
        let mut unread: Vec<_> = parcels_in(unseen).into_iter().filter(|parcel| !results.contains(parcel)).collect();
        // Mail that was never seen goes back to the inbox, to come when there is room. What was carried over stays.
        let is_unseen = earlier.is_empty();
        if is_unseen {
            read.extend(unread.drain(..if is_own { conversation.carried_parcels() } else { unread.len() }));
        }
        let has_notes = !notes.is_empty();
        let is_owed = |parcel: &Parcel| match parcel.kind {
            MailKind::Task => true,
            MailKind::Recap => !has_notes,
            MailKind::Request => {
                party(&parcel.from, step.team).is_some_and(|asker| step.team.is_open(self.id, asker, parcel.event))
                    || parcel.from == CREATOR
            }
            _ => false,
        };
        read.retain(|parcel| (is_unseen || is_owed(parcel)) && !matches!(parcel.body, Body::Sealed(_)));
        if is_own {
            let mail = |it: Parcel| Mail {
                from: party(&it.from, step.team),
                kind: it.kind,
                content: Ok(it.text().into()),
                event: it.event,
            };
            let unread =
                unread.into_iter().filter(|parcel| !matches!(parcel.body, Body::Sealed(_))).map(mail).collect();
            step.team.put_back(self.id, unread);
            let sealed = parcels(&step.team.outstanding_mail(self.id), step.team).into_iter();
            results.extend(sealed.filter(|parcel| matches!(parcel.body, Body::Sealed(_))));
        }

        let awaited: Vec<_> = step.team.awaited_by(self.id).filter(|_| is_own).map(|id| step.team.role(id)).collect();
        let mut recap = format!("Your conversation was too long and has been restarted; recall searches it. {notes}");
        if !awaited.is_empty() {
            recap += &format!("\nYou are still owed answers by: {}.", awaited.join(", "));
        }
        let left = room.saturating_sub(recap.len());
        let wanted: usize = results.iter().map(Parcel::size).sum();
        let (mut mail, forgotten) = newest_that_fit(read, left - wanted.min(left / 2));
        if forgotten > 0 {
            recap += &format!("\n{forgotten} older messages to you did not fit. Find them with recall.");
        }
        let share =
            fair_share(results.iter().map(Parcel::size), left.saturating_sub(mail.iter().map(Parcel::size).sum()));
        results.iter_mut().filter(|parcel| parcel.size() > share).for_each(|parcel| parcel.limit = Some(share));
        mail.extend((has_notes || mail.is_empty()).then(|| Parcel::new(SYSTEM, MailKind::Recap, recap.trim_end())));
        mail.extend(results);

        let after = self.conversation(step).fixed_bytes() + mail.iter().map(Parcel::size).sum::<usize>();
        let detail =
            Detail { entry: Some(Entry::Restart { start, recall: recall::definition(), mail }), ..Detail::default() };
        self.record(EventKind::Compacted, &format!("from {before} to {after} bytes"), detail, step);
    }
}

/// Half of what a request of `full` bytes leaves for messages, so that work can go on for a while afterwards.
fn room_below(full: usize, conversation: &Conversation) -> Option<usize> {
    Some(full.saturating_sub(conversation.fixed_bytes()) / 2).filter(|room| *room >= MIN_ROOM)
}

fn parcels_in(messages: &[Arc<Message>]) -> Vec<Parcel> {
    let contents = messages.iter().filter_map(|message| match &**message {
        Message::User(content) => Some(content),
        Message::Tool(result) => Some(&result.content),
        Message::Assistant(_) => None,
    });
    contents.flat_map(|content| content.parcels()).cloned().collect()
}

/// What the latest reply's calls gave.
fn unseen_results(conversation: &Conversation) -> Vec<Parcel> {
    let (_, unseen) = conversation.split_at_last_reply();
    let mut parcels = Vec::new();
    for ((message, call), event) in unseen.iter().zip(conversation.calls()).zip(conversation.result_events()) {
        let Message::Tool(result) = &**message else { break };
        let heading = format!("Your call {} {} gave:", call.name, cut(&call.arguments, MIN_SHARE));
        parcels.push(Parcel::new(SYSTEM, MailKind::Recap, &heading));
        parcels.extend(result.content.0.iter().map(|part| match part {
            Part::Mail(parcel) => parcel.clone(),
            // A refusal's first word is not in its event.
            Part::Text(text) => Parcel {
                event: (result.outcome != CallOutcome::Forbidden).then_some(*event),
                ..Parcel::new(SYSTEM, MailKind::Recap, text)
            },
        }));
    }
    parcels
}

/// Keeps the task, and then the newest. One that can't fit whole is cut. Also gives how many are left out.
fn newest_that_fit(mut parcels: Vec<Parcel>, mut room: usize) -> (Vec<Parcel>, usize) {
    let mut order: Vec<_> = (0..parcels.len()).rev().collect();
    order.sort_by_key(|at| parcels[*at].kind != MailKind::Task);
    let mut is_kept = vec![false; parcels.len()];
    for (place, at) in order.into_iter().enumerate() {
        let parcel = &mut parcels[at];
        if room < MIN_SHARE && place > 0 {
            break;
        }
        // The task is in the system prompt too, so it leaves room for the rest.
        let most = if parcel.kind == MailKind::Task { room / 2 } else { room }.max(MIN_SHARE);
        parcel.limit = (parcel.text().len() > most).then_some(most);
        (room, is_kept[at]) = (room.saturating_sub(parcel.size()), true);
    }
    let forgotten = is_kept.iter().filter(|is_kept| !**is_kept).count();
    (parcels.into_iter().zip(is_kept).filter_map(|(parcel, is_kept)| is_kept.then_some(parcel)).collect(), forgotten)
}

/// The messages as one text of at most `limit` bytes.
fn record(messages: &[Arc<Message>], limit: usize) -> String {
    let record = |message: &Arc<Message>| match &**message {
        Message::User(content) => content.render(),
        Message::Assistant(reply) => {
            let calls = reply.calls.iter().map(|call| format!("\nYou called {} {}", call.name, call.arguments));
            format!("You said: {}{}", reply.text, calls.collect::<String>())
        }
        Message::Tool(result) => format!("{} gave: {}", result.name, result.content.render()),
    };
    let records: Vec<_> = messages.iter().map(record).collect();
    // The second cut is for a record of very many messages.
    cut(&fit(&records.iter().map(String::as_str).collect::<Vec<_>>(), limit).join("\n\n"), limit)
}

/// Cuts the longest texts to one length, so that all of them together take about `room` bytes.
fn fit(texts: &[&str], room: usize) -> Vec<String> {
    let share = fair_share(texts.iter().map(|text| text.len()), room);
    texts.iter().map(|text| cut(text, share)).collect()
}

/// The length to which the longest have to be cut.
fn fair_share(lengths: impl Iterator<Item = usize>, mut room: usize) -> usize {
    let mut lengths = Vec::from_iter(lengths);
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let even = room / (lengths.len() - index);
        if *length > even {
            return even.max(MIN_SHARE);
        }
        room -= length;
    }
    usize::MAX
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
