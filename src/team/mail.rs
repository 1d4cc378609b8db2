//! Messages: what each one is, how it is held, and how it is read.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    EventKind, MailKind, MemberId, Party, Seq, Team,
    state::{Claim, Debt, FollowUp, Letter, Queued, State, Urgency},
};
use crate::{
    classification::{Delivery, Labelled, Level, Refusal, Text},
    conversation::CREATOR,
    spec::{MAX_INPUT_BYTES, MAX_TEXT_BYTES},
};

/// A letter as its recipient reads it.
#[derive(Clone, Debug, PartialEq)]
pub struct Mail {
    /// None for the team's own notices.
    pub from: Option<Party>,
    pub kind: MailKind,
    /// The text, or the level at which it is sealed.
    pub content: Result<Arc<str>, Level>,
    /// The event that has the text.
    pub event: Option<Seq>,
}

/// Why a member's call did nothing, in words for its model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denied {
    Mistake(String),
    /// A rule forbids it.
    Refused(String),
    /// The lead wants to finish while work is still out.
    TooEarly(String),
}

impl Team {
    /// `sessions_send`. Gives the tool's result.
    pub fn send(&mut self, from: MemberId, to: &str, content: &str, attach: &[String]) -> Result<String, Denied> {
        let to = self.recipient(from, to)?;
        if content.trim().is_empty() && attach.is_empty() {
            return Err(Denied::Mistake("Not sent: content is empty.".into()));
        }
        // A few tokens attach megabytes, so one reply that repeats itself could fill the daemon's memory.
        if !attach.is_empty() && self.unread_bytes(to) > MAX_INPUT_BYTES {
            return Err(Denied::Mistake(format!(
                "Not sent: {} has too much unread to take attachments.",
                self.role(to)
            )));
        }
        let text = self.compose(from, content, attach)?;
        let delivery = self.subject(to).delivery(text.level());
        if let Delivery::Refused(_) = delivery {
            let (level, role, ceiling) = (text.level(), self.role(to), self.subject(to).ceiling());
            let cleared = self.reachable(from).filter(|id| self.subject(*id).may_read(level).is_ok());
            let instead = match self.roles(cleared) {
                roles if roles.is_empty() => "No teammate may read it.".into(),
                roles => format!("You can send it to: {roles}."),
            };
            return Err(Denied::Refused(format!(
                "Not sent: the message is {level}, and {role} may read only up to {ceiling}. {instead}"
            )));
        }

        let asker = Party::Member(to);
        if let Some(first) = self.settle_debts(from, asker).first().copied() {
            let event = self.log_between(EventKind::Answer, Some(from), Some(to), text.clone(), Vec::new());
            self.enqueue(to, Letter::new(Party::Member(from), MailKind::Answer, text, event), Urgency::Answer);
            self.expect_follow_up(from, asker, false, Some(first));
        } else if to == self.lead() {
            let event = self.log_between(EventKind::Message, Some(from), Some(to), text.clone(), Vec::new());
            self.enqueue(to, Letter::new(Party::Member(from), MailKind::Note, text, event), Urgency::Wakes);
            // The lead is up to date again, so a closing word needn't wake it.
            self.member_mut(from)
                .follow_ups
                .iter_mut()
                .filter(|due| due.to == asker)
                .for_each(|due| due.worked = false);
        } else {
            self.request(Party::Member(from), to, text);
            self.note_work(from);
        }
        self.begin_real_turn(from);
        Ok(if delivery == Delivery::Sealed { "Sent, sealed." } else { "Sent." }.into())
    }

    /// `open_message`: everything that `from` has sent sealed, which raises the reader's taint.
    pub fn open(&mut self, reader: MemberId, from: &str) -> Result<Vec<Mail>, Denied> {
        let (sender, sealed) = self.sealed_from(reader, from)?;
        let cause = Text::plain(format!("opened a sealed message from {}", self.role(sender)));
        let mut opened = Vec::new();
        for number in &sealed {
            let letter = Arc::clone(&self.letters[number]);
            let text = self.read(reader, letter.text.clone(), &cause).map_err(|no| Denied::Refused(no.to_string()))?;
            opened.push(Mail { from: letter.from, kind: letter.kind, content: Ok(text), event: letter.event });
        }
        self.member_mut(reader).sealed.retain(|number| sealed.binary_search(number).is_err());
        self.begin_real_turn(reader);
        Ok(opened)
    }

    /// Gives a member some data, raising its taint and recording why.
    pub fn read<T>(&mut self, reader: MemberId, data: Labelled<T>, cause: &Text) -> Result<T, Refusal> {
        let (level, mut subject) = (data.level(), self.subject(reader));
        let value = data.read_by(&mut subject)?;
        if subject != self.subject(reader) {
            self.member_mut(reader).subject = subject;
            self.log(EventKind::TaintRaised, Some(reader), Text::concat([&Text::new(level, "".into()), cause]));
        }
        Ok(value)
    }

    /// All that waits for a member, once and in order, for its next model request.
    pub fn take_mail(&mut self, id: MemberId) -> Vec<Mail> {
        self.take_mail_within(id, usize::MAX)
    }

    /// As much of it as fits in `bytes`, and at least one letter. The rest waits for a later request.
    pub fn take_mail_within(&mut self, id: MemberId, bytes: usize) -> Vec<Mail> {
        if self.member(id).inbox.is_empty() {
            return Vec::new();
        }
        if self.member(id).has_news() {
            self.begin_real_turn(id);
        }
        let mut inbox = std::mem::take(&mut self.member_mut(id).inbox);
        inbox.retain(|queued| self.letters[&queued.letter].claim.is_none_or(|claim| self.holds(claim, id)));
        let mut used = 0_usize;
        let fitting = inbox.iter().take_while(|queued| {
            used = used.saturating_add(self.size_for(id, queued));
            used <= bytes
        });
        let later = inbox.split_off(fitting.count().max(1).min(inbox.len()));
        let member = self.member_mut(id);
        member.debts.iter_mut().for_each(|debt| debt.read |= later.iter().all(|queued| queued.letter != debt.letter));
        member.inbox = later;
        let mail: Vec<_> = inbox.iter().map(|queued| self.peek(id, queued.letter)).collect();
        let sealed = inbox.iter().zip(&mail).filter(|(_, mail)| mail.content.is_err());
        self.member_mut(id).sealed.extend(sealed.map(|(queued, _)| queued.letter));
        mail
    }

    pub fn unread_bytes(&self, id: MemberId) -> usize {
        self.member(id).inbox.iter().map(|queued| self.letters[&queued.letter].text.size()).sum()
    }

    /// Of the letter that the member would read next.
    pub fn next_unread_bytes(&self, id: MemberId) -> usize {
        self.member(id).inbox.first().map_or(0, |queued| self.size_for(id, queued))
    }

    /// Queues mail again that was taken for a request which proved too long, ahead of all that has come since.
    pub fn put_back(&mut self, id: MemberId, mail: Vec<Mail>) {
        let newer = std::mem::take(&mut self.member_mut(id).inbox);
        for Mail { from, kind, content, event } in mail {
            let Ok(text) = content else { continue };
            let letter = self.enqueue(
                id,
                Letter { from, kind, text: self.subject(id).label(text), event, claim: None },
                Urgency::Wakes,
            );
            for debt in self.member_mut(id).debts.iter_mut().filter(|debt| Some(debt.event) == event) {
                (debt.letter, debt.read) = (letter, false);
            }
        }
        self.member_mut(id).inbox.extend(newer);
    }

    /// Whether the request that `event` made of a member may still lack its final answer.
    pub fn is_open(&self, id: MemberId, asker: Party, event: Option<Seq>) -> bool {
        let member = self.member(id);
        member.debts.iter().any(|debt| debt.to == asker && event.is_none_or(|event| event == debt.event))
            || member.follow_ups.iter().any(|due| due.to == asker && event.is_none_or(|event| event >= due.since))
    }

    fn size_for(&self, reader: MemberId, queued: &Queued) -> usize {
        const FRAMING: usize = 128;
        FRAMING + self.subject(reader).see(&self.letters[&queued.letter].text).map_or(0, |text| text.len())
    }

    fn holds(&self, claim: Claim, reader: MemberId) -> bool {
        match claim {
            Claim::HasRetired(id) => self.member(id).state == State::Retired,
            Claim::CanBeReached(id) => self.member(id).state != State::Failed,
            Claim::ReaderOwes => self.member(reader).debts.iter().any(|debt| debt.read),
        }
    }

    /// Lets the lead know what passed between the creator and another member, in its next request.
    pub(super) fn copy_to_lead(&mut self, from: Party, member: MemberId, text: &Text, event: Seq) {
        let lead = self.lead();
        if member == lead || self.subject(lead).may_read(text.level()).is_err() {
            return;
        }
        let role = self.role(member);
        let heading = if from == Party::Creator {
            format!("The creator told {role}:")
        } else {
            format!("{role} answered the creator:")
        };
        let heading = Letter { from: None, kind: MailKind::Copy, text: Text::plain(heading), event: None, claim: None };
        self.enqueue(lead, heading, Urgency::Deferred);
        self.enqueue(lead, Letter::new(from, MailKind::Copy, text.clone(), event), Urgency::Deferred);
    }

    /// What a member must not forget when its conversation is compacted: the requests that it has read and still
    /// owes, and what it holds sealed.
    pub fn outstanding_mail(&self, id: MemberId) -> Vec<Mail> {
        let member = self.member(id);
        let owed = member.debts.iter().filter(|debt| debt.read).map(|debt| debt.letter);
        let letters: BTreeSet<_> = owed.chain(member.sealed.iter().copied()).collect();
        letters.into_iter().map(|letter| self.peek(id, letter)).collect()
    }

    /// The members that owe `id` an answer.
    pub fn awaited_by(&self, id: MemberId) -> impl Iterator<Item = MemberId> {
        let owes = move |debt: &Debt| debt.to == Party::Member(id);
        self.members().filter(move |(_, member)| member.debts.iter().any(owes)).map(|(debtor, _)| debtor)
    }

    /// Queues a request, which its recipient now owes. Gives its event.
    pub(super) fn request(&mut self, from: Party, to: MemberId, text: Text) -> Seq {
        let event = self.log_between(EventKind::Message, from.member(), Some(to), text.clone(), Vec::new());
        let letter = self.enqueue(to, Letter::new(from, MailKind::Request, text, event), Urgency::Wakes);
        self.member_mut(to).debts.push(Debt { to: from, letter, event, read: false });
        event
    }

    /// Tells a member something on the team's behalf.
    pub(super) fn tell(&mut self, id: MemberId, text: impl Into<Arc<str>>, urgency: Urgency) {
        let text = Text::plain(text);
        let event = self.log(EventKind::Reminder, Some(id), text.clone());
        self.enqueue(id, Letter::notice(text, event), urgency);
    }

    /// Tells a member something with its next request, if it is still true by then.
    pub(super) fn mention(&mut self, id: MemberId, text: String, claim: Claim) {
        let text = Text::plain(text);
        let event = self.log(EventKind::Reminder, Some(id), text.clone());
        self.enqueue(id, Letter { claim: Some(claim), ..Letter::notice(text, event) }, Urgency::Deferred);
    }

    pub(super) fn enqueue(&mut self, to: MemberId, letter: Letter, urgency: Urgency) -> Seq {
        self.head.last_letter += 1;
        let number = self.head.last_letter;
        self.letters.insert(number, Arc::new(letter));
        self.member_mut(to).inbox.push(Queued { letter: number, urgency });
        number
    }

    /// Clears what `debtor` has read and owes `asker`. Gives the events of those requests.
    pub(super) fn settle_debts(&mut self, debtor: MemberId, asker: Party) -> Vec<Seq> {
        let debts = &mut self.member_mut(debtor).debts;
        debts.extract_if(.., |debt| debt.read && debt.to == asker).map(|debt| debt.event).collect()
    }

    pub(super) fn expect_follow_up(&mut self, from: MemberId, to: Party, worked: bool, since: Option<Seq>) {
        let follow_ups = &mut self.member_mut(from).follow_ups;
        let earlier = follow_ups.extract_if(.., |due| due.to == to).map(|due| due.since);
        let since = earlier.chain(since).min().unwrap_or_default();
        follow_ups.push(FollowUp { to, worked, since });
    }

    /// A member's own words, followed by the sealed letters that it passes on unread.
    pub(super) fn compose(&self, author: MemberId, content: &str, attach: &[String]) -> Result<Text, Denied> {
        if content.len() > MAX_TEXT_BYTES {
            return Err(Denied::Mistake("The text is over the limit of 1 MiB. Shorten it.".into()));
        }
        let mut parts = vec![self.subject(author).label(content.into())];
        let mut attached = BTreeSet::new();
        for role in attach {
            let (sender, sealed) = self.sealed_from(author, role)?;
            for letter in sealed.into_iter().filter(|letter| attached.insert(*letter)) {
                parts.push(Text::plain(format!("\n\nAttached, from {}:\n", self.role(sender))));
                parts.push(self.letters[&letter].text.clone());
            }
        }
        if parts.iter().map(Text::size).sum::<usize>() > MAX_INPUT_BYTES {
            return Err(Denied::Mistake("The attachments are over the limit of 16 MiB. Attach fewer.".into()));
        }
        Ok(Text::concat(&parts))
    }

    /// Drops the letters that nobody holds or owes any more.
    pub(super) fn forget_letters(&mut self) {
        let mut held: Vec<_> = self.members.iter().flat_map(|member| member.letters()).collect();
        held.sort_unstable();
        self.letters.retain(|number, _| held.binary_search(number).is_ok());
    }

    /// A letter as far as the reader can see it without a rise in taint.
    fn peek(&self, reader: MemberId, number: Seq) -> Mail {
        let letter = &self.letters[&number];
        let content = self.subject(reader).see(&letter.text).cloned().ok_or(letter.text.level());
        Mail { from: letter.from, kind: letter.kind, content, event: letter.event }
    }

    fn sealed_from(&self, holder: MemberId, role: &str) -> Result<(MemberId, Vec<Seq>), Denied> {
        let sealed = &self.member(holder).sealed;
        let sender_of = |letter: &Seq| self.letters[letter].from.and_then(Party::member);
        let found = self.charter.find(role).map(|sender| {
            (sender, sealed.iter().copied().filter(|letter| sender_of(letter) == Some(sender)).collect::<Vec<_>>())
        });
        found.filter(|(_, letters)| !letters.is_empty()).ok_or_else(|| {
            let senders: BTreeSet<_> = sealed.iter().filter_map(sender_of).collect();
            Denied::Mistake(match self.roles(senders) {
                roles if roles.is_empty() => "You hold no sealed message.".into(),
                roles => format!("You hold no sealed message from {role:?}, only from: {roles}."),
            })
        })
    }

    fn recipient(&self, from: MemberId, role: &str) -> Result<MemberId, Denied> {
        let fault = match self.charter.find(role) {
            None if role.trim().eq_ignore_ascii_case(CREATOR) => "answer the creator in plain text".into(),
            None => format!("there is no role {role:?}"),
            Some(id) if id == from => "that is your own role".into(),
            Some(id) if self.member(id).state == State::Failed => format!("{} has failed", self.role(id)),
            Some(id) => return Ok(id),
        };
        Err(Denied::Mistake(match self.roles(self.reachable(from)) {
            roles if roles.is_empty() => format!("Not sent: {fault}. No teammate can be reached."),
            roles => format!("Not sent: {fault}. You can reach: {roles}."),
        }))
    }

    fn reachable(&self, from: MemberId) -> impl Iterator<Item = MemberId> {
        self.members().filter(move |(id, member)| *id != from && member.state != State::Failed).map(|(id, _)| id)
    }
}
