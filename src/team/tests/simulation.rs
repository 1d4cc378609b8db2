//! Random teams, with random members, creators, timers, failures and restarts.
//!
//! The [`Ledger`] knows only what went in and what came out, so it judges the rules without sharing their code.
//! `SCHEDULES=1000000 cargo test --release --lib simulation` plays more of them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;

use super::*;
use crate::{
    classification::{Clearance, Labelled},
    spec::Timing,
};

const ROLES: [&str; 6] = ["lead", "a", "b", "c", "d", "e"];
const LONGEST_SCHEDULE: usize = 150;

#[test]
fn no_schedule_loses_a_message_leaves_a_request_open_or_stalls_in_silence() {
    let schedules = std::env::var("SCHEDULES").map_or(2000, |number| number.parse().unwrap());
    let largest = TeamSpec::for_test("", &ROLES.map(|role| (role, "")));
    let mut endings = BTreeMap::new();
    for seed in 0..schedules {
        let simulation = std::panic::AssertUnwindSafe(|| Simulation::new(seed, &largest).run());
        let ending = std::panic::catch_unwind(simulation).unwrap_or_else(|_| panic!("seed {seed} broke a rule"));
        *endings.entry(ending).or_insert(0) += 1;
    }
    println!("{endings:?}");
    for ending in
        ["success", "partial", "lead_gave_up", "stalled", "nobody_left", "max_lifetime", "budget", "lead_failed"]
    {
        assert!(endings.contains_key(ending), "no schedule ended as {ending}");
    }
}

struct Simulation {
    random: Rng,
    team: Team,
    stored: Option<Team>,
    disk: BTreeMap<PartKey, String>,
    calling: Vec<bool>,
    ledger: Ledger,
}

#[derive(Default)]
struct Ledger {
    /// The level of each text, by its number.
    levels: Vec<Level>,
    /// For each member, the accepted messages that it has not read, in order.
    unread: Vec<VecDeque<(Party, usize)>>,
    /// Asker, debtor and message of each request that no event has closed.
    requests: Vec<(Party, MemberId, usize)>,
    /// Who has been promised word from whom by an event, and has not yet had it.
    promised: Vec<(MemberId, MemberId)>,
    read: BTreeSet<usize>,
    calls: u64,
    creator_was_told: bool,
}

impl Simulation {
    fn new(seed: u64, largest: &TeamSpec) -> Self {
        let (mut random, mut spec) = (Rng::with_seed(seed), largest.clone());
        spec.members.truncate(random.usize(1..=ROLES.len()));
        for member in &mut spec.members {
            member.ceiling = if random.bool() { Level::Confidential } else { Level::ALL[random.usize(..3)] };
            member.initial_task = (random.u8(..5) == 0).then(|| "Begin.".into());
        }
        let mut seconds = |most| Duration::from_secs(random.u64(1..most));
        spec.timing = Timing { idle_timeout: seconds(60), max_lifetime: seconds(900), grace: seconds(20) };
        (spec.interactive, spec.budget.max_model_calls) = (random.u8(..6) == 0, random.u64(1..120));
        let (team, size) = (team(&spec, random.bool()), spec.members.len());
        let ledger = Ledger { unread: vec![VecDeque::new(); size], ..Ledger::default() };
        Self { random, team, stored: None, disk: BTreeMap::new(), calling: vec![false; size], ledger }
    }

    /// Gives the reason for which the team ended or paused, once its creator had left it alone.
    fn run(mut self) -> String {
        self.commit();
        for _ in 0..self.random.usize(..LONGEST_SCHEDULE) {
            match self.random.u8(..20) {
                0 | 1 => self.creator_acts(),
                2 | 3 => self.time_passes(),
                4 => self.restart(),
                _ => self.member_acts(),
            }
            self.commit();
        }
        for _ in 0..100 * LONGEST_SCHEDULE {
            if self.movable().is_empty() {
                match (self.team.next_deadline(), self.team.phase()) {
                    (Some(wait), _) => self.team.pass_time(wait, Timestamp::UNIX_EPOCH),
                    (None, Phase::Ended(Ending { code, .. }) | Phase::Paused { code, .. }) => return code.to_string(),
                    (None, Phase::Running) => return "interactive".into(),
                }
            }
            self.member_acts();
            self.commit();
        }
        panic!("the team goes on for ever");
    }

    fn movable(&self) -> Vec<MemberId> {
        let can_start = |member: &Member| member.in_turn() && self.team.status() == Status::Running;
        self.team
            .members()
            .filter(|(id, member)| self.calling[id.index()] || can_start(member))
            .map(|(id, _)| id)
            .collect()
    }

    fn any_role(&mut self) -> &'static str {
        ROLES[self.random.usize(..self.calling.len())]
    }

    /// A new text, as its number and its words.
    fn text(&mut self, level: Level) -> (usize, String) {
        self.ledger.levels.push(level);
        (self.ledger.levels.len() - 1, format!("#{}#", self.ledger.levels.len() - 1))
    }

    fn creator_acts(&mut self) {
        match self.random.u8(..40) {
            0 => self.team.end(ReasonCode::ByCreator, Text::plain("disbanded"), None),
            1..5 => self.team.pause(ReasonCode::ByCreator, Text::plain("paused")),
            5..20 => {
                let max_model_calls = Some(self.team.budget().max_model_calls + self.random.u64(..20));
                self.team.resume(None, BudgetChange { max_model_calls, ..BudgetChange::default() }).ok();
            }
            _ => {
                let (role, (number, text)) = (self.any_role(), self.text(Level::Public));
                if self.team.message(Some(role), &text).is_ok() {
                    self.ledger.unread[self.team.charter().find(role).unwrap().index()]
                        .push_back((Party::Creator, number));
                }
            }
        }
    }

    fn time_passes(&mut self) {
        let wait = Duration::from_secs(self.random.u64(..40)).min(self.team.next_deadline().unwrap_or(Duration::MAX));
        self.team.pass_time(wait, Timestamp::UNIX_EPOCH);
    }

    fn restart(&mut self) {
        let restored = Team::restore(Arc::clone(self.team.charter()), self.disk.clone()).unwrap();
        let whole =
            |team: &Team| team.changes_since(None).into_iter().map(|part| (part.key, part.json)).collect::<Vec<_>>();
        assert_eq!(whole(&restored), whole(&self.team), "what is stored is not the team");
        (self.stored, self.team) = (Some(restored.clone()), restored);
        self.team.charge_lost_calls();
        self.calling.fill(false);
    }

    fn member_acts(&mut self) {
        let Some(id) = self.random.choice(self.movable()) else { return };
        if !std::mem::take(&mut self.calling[id.index()]) {
            return self.start_call(id);
        }
        self.team.end_call(id, Usage::default());
        if self.random.u8(..10) == 0 {
            let level = Level::ALL[self.random.usize(..4)];
            self.team.read(id, Labelled::new(level, ()), &Text::plain("a file")).ok();
        }
        // A paused team stores a reply, and makes its calls later.
        while self.team.status() == Status::Running && self.random.bool() {
            self.call_tool(id);
        }
        let (_, text) = self.text(self.team.subject(id).taint());
        let end = match self.random.u8(..40) {
            _ if self.team.status().has_ended() => return,
            0 => return self.team.fail(id, &text),
            1 => TurnEnd::Empty,
            2 => TurnEnd::CutOff(&text),
            3 => TurnEnd::Looping,
            4..8 => TurnEnd::Wait(WaitFor::Any),
            8..16 => TurnEnd::Wait(WaitFor::All),
            16..22 => return,
            _ => TurnEnd::Text(&text),
        };
        self.team.end_turn(id, end);
    }

    fn start_call(&mut self, id: MemberId) {
        if self.team.start_call(id, Forecast::default()) {
            (self.calling[id.index()], self.ledger.calls) = (true, self.ledger.calls + 1);
            assert!(self.ledger.calls <= self.team.budget().max_model_calls, "a call started past the budget");
            let mail = self.team.take_mail(id);
            self.ledger.check_levels(&mail, self.team.subject(id).taint());
            self.ledger.delivered(id, &mail);
        }
    }

    fn call_tool(&mut self, id: MemberId) {
        let (role, (number, text)) = (self.any_role(), self.text(self.team.subject(id).taint()));
        let attach = Vec::from_iter((self.random.u8(..8) == 0).then(|| self.any_role().to_owned()));
        match self.random.u8(..16) {
            0 | 1 => self.team.note_work(id),
            2 | 3 => {
                let opened = self.team.open(id, role).unwrap_or_default();
                self.ledger.check_levels(&opened, self.team.subject(id).taint());
            }
            4 if id == self.team.lead() => {
                self.note_events();
                let (success, abandon) = (self.random.u8(..6) > 0, self.random.u8(..6) == 0);
                self.team.finish(&Finish { success, result: text, reason: None, abandon, attach }).ok();
                if matches!(self.team.phase(), Phase::Ended(Ending { code: ReasonCode::Success, .. })) {
                    let is_unread =
                        |(_, debtor, number): &(Party, MemberId, usize)| self.ledger.is_unread(*debtor, *number);
                    assert!(self.ledger.unread[id.index()].is_empty(), "success with a message unread");
                    assert!(!self.ledger.requests.iter().any(is_unread), "success with work not begun");
                }
            }
            _ => {
                if self.team.send(id, role, &text, &attach).is_ok() {
                    self.ledger.unread[self.team.charter().find(role).unwrap().index()]
                        .push_back((Party::Member(id), number));
                }
            }
        }
        self.note_events();
    }

    fn note_events(&mut self) {
        for event in self.team.take_events() {
            self.ledger.note(&event, self.team.lead());
        }
    }

    fn commit(&mut self) {
        self.note_events();
        self.team.settle();
        self.note_events();
        for part in self.team.changes_since(self.stored.as_ref()) {
            match part.json {
                Some(json) => self.disk.insert(part.key, json),
                None => self.disk.remove(&part.key),
            };
        }
        self.stored = Some(self.team.clone());
        assert_ne!(self.team.next_deadline(), Some(Duration::ZERO), "a deadline was due and did not fire");
        match self.team.status() {
            Status::Running if !self.team.anyone_in_turn() => self.check_rest(),
            Status::Running => {}
            Status::Paused => assert!(self.ledger.creator_was_told),
            _ => self.calling.fill(false),
        }
    }

    /// Nobody is working.
    fn check_rest(&self) {
        let (ledger, is_failed) = (&self.ledger, |id| self.team.member(id).status() == MemberStatus::Failed);
        for id in self.team.charter().ids().filter(|id| !is_failed(*id)) {
            assert_eq!(ledger.unread[id.index()], [], "a message is lost");
            assert!(ledger.promised.iter().all(|(asker, _)| *asker != id), "an answer did not reach its asker");
        }
        assert_eq!(ledger.requests, [], "a request is never answered");
        if !self.team.charter().interactive {
            assert!(ledger.creator_was_told && self.team.next_deadline().is_some(), "the team stalls in silence");
        }
    }
}

impl Ledger {
    fn numbers(text: &str) -> impl Iterator<Item = usize> {
        text.split('#').skip(1).step_by(2).map(|number| number.parse().unwrap())
    }

    fn is_unread(&self, reader: MemberId, number: usize) -> bool {
        self.unread[reader.index()].iter().any(|(_, unread)| *unread == number)
    }

    fn check_levels(&self, mail: &[Mail], taint: Level) {
        let texts = mail.iter().filter_map(|mail| mail.content.as_deref().ok());
        assert!(
            texts.flat_map(Self::numbers).all(|number| self.levels[number] <= taint),
            "a member read above its taint"
        );
    }

    /// All that was waiting has to be in `mail`, in order, and nothing that has been read before.
    fn delivered(&mut self, reader: MemberId, mail: &[Mail]) {
        let number = |mail: &Mail| mail.content.as_deref().ok().and_then(|text| Self::numbers(text).next());
        let mut rest = mail.iter();
        for (from, sent) in self.unread[reader.index()].drain(..) {
            let is_it = |mail: &&Mail| mail.from == Some(from) && (mail.content.is_err() || number(mail) == Some(sent));
            assert!(rest.find(is_it).is_some(), "message {sent} is lost or out of order");
        }
        let messages = mail.iter().filter(|mail| matches!(mail.kind, MailKind::Request | MailKind::Note));
        for number in messages.filter_map(number) {
            assert!(self.read.insert(number), "message {number} came twice");
        }
        let has_word = |debtor| mail.iter().any(|mail| mail.from.is_none_or(|from| from == Party::Member(debtor)));
        self.promised.retain(|(asker, debtor)| *asker != reader || !has_word(*debtor));
    }

    fn note(&mut self, event: &Event, lead: MemberId) {
        let text = event.text.shown_to(Clearance::FULL).unwrap();
        assert!(
            Self::numbers(text).all(|number| self.levels[number] <= event.text.level()),
            "an event is labelled too low"
        );
        let party = |id: Option<MemberId>| id.map_or(Party::Creator, Party::Member);
        match (event.kind, event.member, event.to) {
            (EventKind::Message, from, Some(to)) if from.is_none() || to != lead => {
                self.requests.push((party(from), to, Self::numbers(text).next().unwrap_or(usize::MAX)));
            }
            (EventKind::Answer | EventKind::Unanswered, Some(debtor), asker) => {
                let requests = std::mem::take(&mut self.requests).into_iter();
                let (closed, open): (Vec<_>, _) = requests.partition(|(from, to, number)| {
                    let can_close = event.kind == EventKind::Unanswered || !self.is_unread(debtor, *number);
                    *from == party(asker) && *to == debtor && can_close
                });
                self.requests = open;
                self.promised.extend(asker.filter(|_| !closed.is_empty()).map(|asker| (asker, debtor)));
            }
            (EventKind::Failed, Some(failed), _) if failed != lead => {
                self.requests.retain(|(asker, ..)| *asker != Party::Member(failed));
            }
            (EventKind::Notice | EventKind::Paused, ..) => self.creator_was_told = true,
            _ => {}
        }
    }
}
