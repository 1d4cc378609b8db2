//! How a turn ends, and who hears of it. Answers are owed, so no way of ending leaves an asker in the dark.

use super::{
    EventKind, MailKind, MemberId, Party, ReasonCode, Seq, Team, WaitFor,
    state::{Claim, Letter, State, Urgency},
};
use crate::classification::{Delivery, Text};

#[derive(Clone, Copy, Debug)]
pub enum TurnEnd<'a> {
    /// A reply with no tool call.
    Text(&'a str),
    Wait(WaitFor),
    /// The model returned nothing.
    Empty,
    /// The model reached its limit of output tokens, after this text.
    CutOff(&'a str),
    /// The member made the same calls with the same results too many times running.
    Looping,
}

/// Someone who is to hear how a turn ended.
struct Listener {
    party: Party,
    urgency: Urgency,
    /// The events of the requests that this settles. With none, it has had a progress note.
    requests: Vec<Seq>,
}

impl Team {
    pub fn end_turn(&mut self, id: MemberId, end: TurnEnd<'_>) {
        let awaits_answer = self.awaits_answer(id);
        match end {
            TurnEnd::Wait(_) => {}
            TurnEnd::Text(text) => self.say(id, text, awaits_answer),
            // Silence after handing work on is only a way of waiting.
            TurnEnd::Empty if awaits_answer => {}
            TurnEnd::Empty => {
                self.member_mut(id).follow_ups.retain(|due| due.worked);
                self.give_no_answer(id, "returned an empty reply", None);
            }
            TurnEnd::CutOff(text) => {
                let partial = (!text.trim().is_empty()).then(|| self.record_output(id, text));
                self.tell(
                    id,
                    "Your last reply was cut off at the token limit. Write less at a time.",
                    Urgency::Deferred,
                );
                self.give_no_answer(id, "was cut off at the token limit", partial);
            }
            TurnEnd::Looping => {
                self.tell(id, "You were stopped for repeating a call with the same result.", Urgency::Deferred);
                self.give_no_answer(id, "was stopped for repeating a call with the same result", None);
            }
        }
        let now = self.now;
        let member = self.member_mut(id);
        member.state = if let TurnEnd::Wait(what) = end { State::Waiting(what) } else { State::Idle };
        member.last_activity = now;
    }

    /// Records text that came with tool calls, which reaches no teammate.
    pub fn think_aloud(&mut self, id: MemberId, text: &str) {
        let text = self.record_output(id, text);
        self.log(EventKind::Said, Some(id), text);
    }

    /// The member has used a work tool or made a request, so its next text is news to those who had a progress note.
    pub fn note_work(&mut self, id: MemberId) {
        self.begin_real_turn(id);
        self.member_mut(id).follow_ups.iter_mut().for_each(|due| due.worked = true);
    }

    /// A member can't go on. `cause` may hold a provider's words, which can echo the prompt, so it gets the taint.
    pub fn fail(&mut self, id: MemberId, cause: &str) {
        let cause = self.subject(id).label(cause.into()).clipped(2000);
        self.log(EventKind::Failed, Some(id), cause.clone());
        let (role, lead, now) = (self.role(id).to_owned(), self.lead(), self.now);
        let member = self.member_mut(id);
        (member.state, member.rest, member.last_activity) = (State::Failed, None, now);
        if id == lead {
            self.end_verify();
            // Its debts stand, both ways: the team can only go on once the lead is back.
            return self.pause(ReasonCode::LeadFailed, cause.prefixed(format!("the lead, {role}, failed: ")));
        }
        self.keep_notice(&cause.prefixed(format!("{role} failed: ")));

        for other in self.charter.ids() {
            if self.member(other).askers().contains(&Party::Member(id)) {
                self.member_mut(other).debts.retain(|debt| debt.to != Party::Member(id));
            }
        }
        self.member_mut(id).debts.iter_mut().for_each(|debt| debt.read = true);
        let mut listeners = self.take_listeners(id, false);
        for listener in &listeners {
            // If it is revived, it may still answer.
            self.expect_follow_up(id, listener.party, true, listener.requests.first().copied());
        }
        listeners.retain(|listener| listener.party != Party::Member(lead));
        listeners.push(Listener { party: Party::Member(lead), urgency: Urgency::Wakes, requests: Vec::new() });
        for listener in listeners {
            self.report(
                id,
                listener,
                format!("{role} has failed and will not answer. Go on without it."),
                Some(&cause),
            );
        }
    }

    /// Closes the newest request that is owed, as by a progress note. False if none is.
    pub(super) fn close_newest_request(&mut self) -> bool {
        let debts =
            self.members().flat_map(|(id, member)| member.debts.iter().map(move |debt| (debt.letter, id, debt.to)));
        let Some((_, debtor, asker)) = debts.max() else { return false };
        self.close_requests(debtor, asker);
        true
    }

    pub(super) fn close_requests(&mut self, debtor: MemberId, asker: Party) {
        let debts = &mut self.member_mut(debtor).debts;
        let requests = debts.extract_if(.., |debt| debt.to == asker).map(|debt| debt.event).collect::<Vec<_>>();
        let first = requests.first().copied();
        let news = format!("{} stopped without answering.", self.role(debtor));
        self.report(debtor, Listener { party: asker, urgency: Urgency::Answer, requests }, news, None);
        self.expect_follow_up(debtor, asker, false, first);
    }

    /// A reply to a nudge that does anything is a turn like any other.
    pub(super) fn begin_real_turn(&mut self, id: MemberId) {
        if self.member(id).state == State::Nudged {
            self.member_mut(id).state = State::Working;
        }
    }

    fn say(&mut self, id: MemberId, words: &str, awaits_answer: bool) {
        let listeners = self.take_listeners(id, awaits_answer);
        let member = self.member(id);
        // "Nothing to add" must not take the place of real output, which may become the team's result.
        let idle_remark = member.state == State::Nudged && listeners.is_empty() && member.last_output.is_some();
        let text = if idle_remark { self.subject(id).label(words.into()) } else { self.record_output(id, words) };
        if listeners.is_empty() {
            self.log(EventKind::Said, Some(id), text.clone());
        }
        for listener in listeners {
            self.answer(id, listener, &text);
        }
        let still_owed = self.member(id).debts.iter().filter(|debt| debt.read).filter_map(|debt| debt.to.member());
        let still_owed = self.roles(still_owed.collect::<std::collections::BTreeSet<_>>());
        if !still_owed.is_empty() {
            let reminder = format!(
                "Your last text was not delivered, as you were awaiting an answer. You still owe: {still_owed}."
            );
            self.mention(id, reminder, Claim::ReaderOwes);
        }
    }

    fn answer(&mut self, from: MemberId, listener: Listener, text: &Text) {
        let Party::Member(to) = listener.party else {
            let event = self.log_between(EventKind::Answer, Some(from), None, text.clone(), listener.requests);
            return self.copy_to_lead(Party::Member(from), from, text, event);
        };
        if let Delivery::Refused(refusal) = self.subject(to).delivery(text.level()) {
            let why = format!("its answer is {}, above the ceiling of {}", text.level(), self.role(to));
            self.log_between(EventKind::Refused, Some(from), Some(to), text.prefixed(format!("{why}: ")), Vec::new());
            return self.report(
                from,
                listener,
                format!("The answer of {} was withheld: {refusal}.", self.role(from)),
                None,
            );
        }
        let event = self.log_between(EventKind::Answer, Some(from), Some(to), text.clone(), Vec::new());
        self.enqueue(to, Letter::new(Party::Member(from), MailKind::Answer, text.clone(), event), listener.urgency);
    }

    /// Tells whoever asked that the turn gave no answer, and passes on the part that there is.
    fn give_no_answer(&mut self, id: MemberId, what_happened: &str, partial: Option<Text>) {
        let news = format!("{} {what_happened}, so its work is not complete.", self.role(id));
        let awaits_answer = self.awaits_answer(id);
        let listeners = self.take_listeners(id, false);
        if listeners.is_empty() && self.member(id).state == State::Working {
            let remark = Text::plain(format!("({what_happened})"));
            self.log(EventKind::Said, Some(id), Text::concat(partial.iter().chain([&remark])));
        }
        for listener in listeners {
            if awaits_answer {
                self.expect_follow_up(id, listener.party, true, listener.requests.first().copied());
            }
            if let Some(partial) = &partial {
                self.answer(id, Listener { requests: Vec::new(), ..listener }, partial);
            }
            self.report(id, listener, news.clone(), None);
        }
    }

    /// Sends a notice about a member in place of its answer. `detail` goes only to one who may see it.
    fn report(&mut self, about: MemberId, listener: Listener, news: String, detail: Option<&Text>) {
        let to = listener.party.member();
        let detail = detail.filter(|detail| to.is_none_or(|to| self.subject(to).knows(detail.level())));
        let text =
            detail.map_or_else(|| Text::plain(news.as_str()), |detail| detail.prefixed(format!("{news} The cause: ")));
        let answers = if to.is_none() { listener.requests } else { Vec::new() };
        let event = self.log_between(EventKind::Unanswered, Some(about), to, text.clone(), answers);
        if let Some(to) = to {
            self.enqueue(to, Letter::notice(text, event), listener.urgency);
        }
    }

    /// Settles the debts that the member has read, and its follow-ups, and gives those to whom they were due.
    fn take_listeners(&mut self, id: MemberId, only_creator: bool) -> Vec<Listener> {
        let is_due = |party: Party| !only_creator || party == Party::Creator;
        let mut listeners = Vec::new();
        for party in self.member(id).askers().into_iter().filter(|party| is_due(*party)) {
            let requests = self.settle_debts(id, party);
            if !requests.is_empty() {
                listeners.push(Listener { party, urgency: Urgency::Answer, requests });
            }
        }
        for due in self.member_mut(id).follow_ups.extract_if(.., |due| is_due(due.to)) {
            if listeners.iter().all(|listener| listener.party != due.to) {
                let urgency = if due.worked { Urgency::Answer } else { Urgency::IfWaiting };
                listeners.push(Listener { party: due.to, urgency, requests: Vec::new() });
            }
        }
        listeners
    }

    /// Whether the member is owed an answer, or has one unread.
    fn awaits_answer(&self, id: MemberId) -> bool {
        self.member(id).inbox.iter().any(|queued| queued.urgency == Urgency::Answer)
            || self.awaited_by(id).next().is_some()
    }

    fn record_output(&mut self, id: MemberId, words: &str) -> Text {
        let text = self.subject(id).label(words.into());
        self.member_mut(id).last_output = Some(text.clone());
        text
    }
}
