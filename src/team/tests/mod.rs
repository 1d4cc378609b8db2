//! The rules, played with no I/O: one file for each group of them, and a simulation that draws them all at once.

mod answers;
mod simulation;
mod timers;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use uuid::Uuid;

use super::*;

/// A team under test, with its members named by role.
struct Play(Team);

impl Play {
    /// A lead and these members, after the lead has read its task. `keys` are the spec's, as TOML.
    fn new(roles: &[&str], keys: &str) -> Self {
        let members: Vec<_> = ["lead"].iter().chain(roles).map(|role| (*role, "")).collect();
        let mut play = Self(team(&TeamSpec::for_test(keys, &members), false));
        play.0.settle();
        play.read("lead");
        play
    }

    fn id(&self, role: &str) -> MemberId {
        self.0.charter().find(role).unwrap()
    }

    fn send(&mut self, from: &str, to: &str, text: &str) {
        self.0.send(self.id(from), to, text, &[]).unwrap();
        self.0.settle();
    }

    fn end_turn(&mut self, role: &str, end: TurnEnd) {
        assert!(self.is_active(role), "{role} is not in a turn");
        self.0.end_turn(self.id(role), end);
        self.0.settle();
    }

    fn say(&mut self, role: &str, text: &str) {
        self.end_turn(role, TurnEnd::Text(text));
    }

    fn wait(&mut self, role: &str) {
        self.end_turn(role, TurnEnd::Wait(WaitFor::All));
    }

    /// Sends a request, waits, and has it read.
    fn ask(&mut self, from: &str, to: &str) {
        self.send(from, to, "Please.");
        self.wait(from);
        self.read(to);
    }

    /// Each letter as `SENDER: TEXT`.
    fn read(&mut self, role: &str) -> Vec<String> {
        assert!(self.is_active(role), "{role} is not in a turn");
        let mail = self.0.take_mail(self.id(role));
        let sender =
            |from: Option<Party>| from.map_or("notice", |from| from.member().map_or("creator", |id| self.0.role(id)));
        let text = |mail: &Mail| mail.content.clone().unwrap_or_else(|level| format!("sealed {level}").into());
        mail.iter().map(|mail| format!("{}: {}", sender(mail.from), text(mail))).collect()
    }

    fn is_active(&self, role: &str) -> bool {
        self.0.member(self.id(role)).in_turn()
    }

    fn pass(&mut self, seconds: u64) {
        self.0.pass_time(Duration::from_secs(seconds), Timestamp::UNIX_EPOCH);
        self.0.settle();
    }

    fn finish(&mut self) -> Result<(), Denied> {
        self.0.finish(&Finish { success: true, result: "Done.".into(), ..Finish::default() })
    }

    fn ending(&self) -> Option<ReasonCode> {
        if let Phase::Ended(ending) = self.0.phase() { Some(ending.code) } else { None }
    }
}

pub fn team(spec: &TeamSpec, by_run: bool) -> Team {
    let mut charter = Charter::new(Uuid::nil(), spec, "tester".into(), Timestamp::UNIX_EPOCH, |_| true);
    charter.by_run = by_run;
    Team::new(Arc::new(charter), spec)
}
