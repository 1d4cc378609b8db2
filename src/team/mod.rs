//! The rules of collaboration and lifecycle, as a state machine with no I/O and no clock.
//!
//! A step is [`Team::pass_time`], then whatever happened, then [`Team::settle`], which draws the consequences. What
//! comes out is [`Team::take_events`], the members that are now in a turn, and [`Team::next_deadline`].

mod budget;
mod charter;
mod finish;
mod journal;
mod lifecycle;
mod mail;
mod parts;
mod settle;
mod state;
#[cfg(test)]
pub(crate) mod tests;
mod turns;
mod vocabulary;

use std::{collections::BTreeMap, sync::Arc};

pub use budget::{BudgetChange, Forecast, Usage};
pub use charter::{Charter, Seat};
pub use finish::{Finish, VOID};
use jiff::Timestamp;
pub use journal::{Detail, Entry, Event, ModelCall};
pub use mail::{Denied, Mail};
pub use parts::{Part, PartKey};
pub use state::{ChangedFile, Ending, Member, MemberId, Party, Phase, Seq, WaitFor};
use state::{Head, Letter, Urgency};
pub use turns::TurnEnd;
pub use vocabulary::{ChangeKind, EventKind, MemberStatus, ReasonCode, Status};

use crate::{
    classification::{Level, Subject, Text},
    conversation::MailKind,
    spec::{Budget, TeamSpec},
};

/// Cheap to clone: a clone shares every member and letter until one side changes it. That is also how
/// [`Team::changes_since`] finds what to store.
#[derive(Clone, Debug)]
pub struct Team {
    charter: Arc<Charter>,
    head: Head,
    members: Vec<Arc<Member>>,
    /// Whatever is queued, sealed or still to be answered.
    letters: BTreeMap<Seq, Arc<Letter>>,
    /// The latest of what the creator has been told.
    notices: Arc<Vec<Text>>,
    events: Vec<Event>,
    now: Timestamp,
    /// Not stored: a restart runs `verify` anew.
    changed_since_verify: bool,
}

impl Team {
    pub fn new(charter: Arc<Charter>, spec: &TeamSpec) -> Self {
        let now = charter.created_at;
        let mut team = Self {
            head: Head::new(spec.budget, charter.by_run),
            members: spec.members.iter().map(|member| Arc::new(Member::new(member.ceiling, now))).collect(),
            letters: BTreeMap::new(),
            notices: Arc::default(),
            events: Vec::new(),
            now,
            changed_since_verify: false,
            charter,
        };
        let task = Text::plain(spec.task.as_str());
        let created = team.log(EventKind::Created, None, task.clone());
        let lead = team.lead();
        for (id, member) in team.charter.ids().zip(&spec.members) {
            let initial_task = member.initial_task.as_deref().map(Text::plain);
            if id == lead {
                let mut letter = Letter::new(Party::Creator, MailKind::Task, task.clone(), created);
                if let Some(own) = initial_task {
                    (letter.text, letter.event) = (own, None);
                }
                team.enqueue(lead, letter, Urgency::Wakes);
            } else if let Some(initial_task) = initial_task {
                team.request(Party::Member(lead), id, initial_task);
            }
        }
        team
    }

    pub fn charter(&self) -> &Arc<Charter> {
        &self.charter
    }

    pub fn lead(&self) -> MemberId {
        self.charter.lead
    }

    pub fn role(&self, id: MemberId) -> &str {
        &self.charter.seat(id).role
    }

    pub fn member(&self, id: MemberId) -> &Member {
        &self.members[id.index()]
    }

    pub fn members(&self) -> impl Iterator<Item = (MemberId, &Member)> {
        self.charter.ids().zip(self.members.iter().map(Arc::as_ref))
    }

    pub fn subject(&self, id: MemberId) -> Subject {
        self.member(id).subject
    }

    pub fn phase(&self) -> &Phase {
        &self.head.phase
    }

    pub fn status(&self) -> Status {
        match &self.head.phase {
            Phase::Running => Status::Running,
            Phase::Paused { .. } => Status::Paused,
            Phase::Ended(ending) => ending.status(),
        }
    }

    pub fn budget(&self) -> Budget {
        self.head.budget
    }

    pub fn notices(&self) -> &[Text] {
        &self.notices
    }

    pub fn aggregate_taint(&self) -> Level {
        self.members.iter().map(|member| member.subject.taint()).max().unwrap_or_default()
    }

    pub fn anyone_in_turn(&self) -> bool {
        self.members.iter().any(|member| member.in_turn())
    }

    /// The number of the latest event.
    pub fn last_seq(&self) -> Seq {
        self.head.last_seq
    }

    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Records an event about one member, or about the team.
    pub fn log(&mut self, kind: EventKind, member: Option<MemberId>, text: Text) -> Seq {
        self.log_between(kind, member, None, text, Vec::new())
    }

    /// Records an event in one of a member's conversations.
    pub fn record(&mut self, kind: EventKind, member: MemberId, text: Text, detail: Detail) -> Seq {
        let seq = self.log(kind, Some(member), text);
        if let Some(event) = self.events.last_mut() {
            event.detail = Some(Box::new(detail));
        }
        seq
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Tells the creator something.
    pub fn notify(&mut self, text: Text) {
        self.keep_notice(&text);
        self.log(EventKind::Notice, None, text);
    }

    fn keep_notice(&mut self, text: &Text) {
        const KEPT: usize = 50;
        let notices = Arc::make_mut(&mut self.notices);
        notices.push(text.clone());
        notices.drain(..notices.len().saturating_sub(KEPT));
    }

    fn log_between(
        &mut self,
        kind: EventKind,
        member: Option<MemberId>,
        to: Option<MemberId>,
        text: Text,
        answers: Vec<Seq>,
    ) -> Seq {
        self.head.last_seq += 1;
        self.events.push(Event {
            seq: self.head.last_seq,
            at: self.now,
            kind,
            member,
            to,
            text,
            answers,
            detail: None,
        });
        self.head.last_seq
    }

    fn member_mut(&mut self, id: MemberId) -> &mut Member {
        Arc::make_mut(&mut self.members[id.index()])
    }

    /// Roles, for a sentence.
    fn roles(&self, ids: impl IntoIterator<Item = MemberId>) -> String {
        ids.into_iter().map(|id| self.role(id)).collect::<Vec<_>>().join(", ")
    }
}
