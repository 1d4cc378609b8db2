//! Messages: what each one is, how it is held, and how it is read.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    EventKind, MailKind, MemberId, Party, Seq, Team,
    state::{Debt, FollowUp, Letter, Queued, State, Urgency},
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
}

/// Why a member's call did nothing, in words for its model.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denied {
    Mistake(String),
    /// A rule forbids it.
    Refused(String),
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
        if !self.settle_debts(from, asker).is_empty() {
            self.log_between(EventKind::Answer, Some(from), Some(to), text.clone(), Vec::new());
            self.enqueue(to, Letter::new(Party::Member(from), MailKind::Answer, text), Urgency::Answer);
            self.expect_follow_up(from, asker, false);
        } else if to == self.lead() {
            self.log_between(EventKind::Message, Some(from), Some(to), text.clone(), Vec::new());
            self.enqueue(to, Letter::new(Party::Member(from), MailKind::Note, text), Urgency::Wakes);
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
            opened.push(Mail { from: letter.from, kind: letter.kind, content: Ok(text) });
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
        if self.member(id).inbox.is_empty() {
            return Vec::new();
        }
        if self.member(id).has_news() {
            self.begin_real_turn(id);
        }
        let inbox = std::mem::take(&mut self.member_mut(id).inbox);
        self.member_mut(id).debts.iter_mut().for_each(|debt| debt.read = true);
        let mail: Vec<_> = inbox.iter().map(|queued| self.peek(id, queued.letter)).collect();
        let sealed = inbox.iter().zip(&mail).filter(|(_, mail)| mail.content.is_err());
        self.member_mut(id).sealed.extend(sealed.map(|(queued, _)| queued.letter));
        mail
    }

    pub fn unread_bytes(&self, id: MemberId) -> usize {
        self.member(id).inbox.iter().map(|queued| self.letters[&queued.letter].text.size()).sum()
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
        let letter = self.enqueue(to, Letter::new(from, MailKind::Request, text), Urgency::Wakes);
        self.member_mut(to).debts.push(Debt { to: from, letter, event, read: false });
        event
    }

    /// Tells a member something on the team's behalf.
    pub(super) fn tell(&mut self, id: MemberId, text: impl Into<Arc<str>>, urgency: Urgency) {
        let text = Text::plain(text);
        self.log(EventKind::Reminder, Some(id), text.clone());
        self.enqueue(id, Letter::notice(text), urgency);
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

    pub(super) fn expect_follow_up(&mut self, from: MemberId, to: Party, worked: bool) {
        let follow_ups = &mut self.member_mut(from).follow_ups;
        follow_ups.retain(|due| due.to != to);
        follow_ups.push(FollowUp { to, worked });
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
        Mail { from: letter.from, kind: letter.kind, content }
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
