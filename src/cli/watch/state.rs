//! What `watch` knows, and what keys and updates do to it. No I/O.

use std::collections::VecDeque;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use tui_input::{Input, backend::crossterm::EventHandler};

use crate::{
    cli::{render::event::gist, text},
    protocol::{EventKind, EventView, Follow, MemberView, TeamView, Until, Update},
};

/// How far back the feed goes, and the most of an event that it keeps. `logs` has all.
const MAX_EVENTS: usize = 1000;
const MAX_EVENT_WIDTH: usize = 1000;
/// The events that Page Up and Page Down move by.
const PAGE: usize = 4;

pub struct State {
    pub team: TeamView,
    /// An index into the team's members.
    pub chosen: usize,
    /// Their texts are safe, and one line each.
    pub events: VecDeque<EventView>,
    /// How many of the newest events are scrolled out of sight.
    pub scrolled: usize,
    /// What the chosen member's model is saying.
    pub stream: String,
    pub draft: Input,
    /// Keys go to the draft.
    pub writing: bool,
    /// Why the last message was not sent.
    pub complaint: Option<String>,
    last_seq: u64,
}

/// What the caller must do after a key press.
#[derive(Debug, PartialEq)]
pub enum Action {
    Quit,
    /// [`State::follow`] has changed.
    Refollow,
    Send {
        role: String,
        text: String,
    },
}

impl State {
    pub fn new(team: TeamView) -> Self {
        Self {
            chosen: team.members.iter().position(|member| member.is_lead).unwrap_or(0),
            team,
            events: VecDeque::new(),
            scrolled: 0,
            stream: String::new(),
            draft: Input::default(),
            writing: false,
            complaint: None,
            last_seq: 0,
        }
    }

    pub fn member(&self) -> &MemberView {
        &self.team.members[self.chosen]
    }

    pub fn follow(&self) -> Follow {
        let stream = Some(self.member().role.clone());
        Follow { until: Until::Ended, events_after: Some(self.last_seq), views: true, stream, ..Follow::default() }
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Events(events) => events.into_iter().for_each(|event| self.add(event)),
            Update::Team(team) | Update::Reached(team) => self.team = *team,
            Update::Stream(text) => self.stream = text,
        }
    }

    fn add(&mut self, event: EventView) {
        self.last_seq = event.seq;
        if event.kind == EventKind::ToolResult {
            return;
        }
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back(EventView { text: text::clipped(&gist(&event), MAX_EVENT_WIDTH), ..event });
        // Keeps the scroll position on the same events.
        if self.scrolled > 0 {
            self.scroll_back(1);
        }
    }

    fn scroll_back(&mut self, events: usize) {
        self.scrolled = (self.scrolled + events).min(self.events.len().saturating_sub(1));
    }

    /// Gives the text back, so that it needn't be typed again.
    pub fn not_sent(&mut self, text: String, why: String) {
        self.draft = Input::new(text + self.draft.value());
        self.complaint = Some(why);
    }

    pub fn handle(&mut self, event: Event) -> Option<Action> {
        match event {
            Event::Key(key) if key.is_press() => return self.press(key),
            Event::Paste(pasted) => self.paste(&pasted),
            _ => {}
        }
        None
    }

    fn paste(&mut self, pasted: &str) {
        let (before, after) = (self.draft.value().chars(), self.draft.value().chars().skip(self.draft.cursor()));
        let before: String = before.take(self.draft.cursor()).collect();
        let before = before + &pasted.replace("\r\n", "\n").replace('\r', "\n");
        let cursor = before.chars().count();
        self.draft = Input::new(before.chars().chain(after).collect()).with_cursor(cursor);
        self.writing = true;
    }

    fn press(&mut self, key: KeyEvent) -> Option<Action> {
        self.complaint = None;
        let members = self.team.members.len();
        match (key.code, self.writing) {
            (KeyCode::Char('c'), _) if key.modifiers == KeyModifiers::CONTROL => return Some(Action::Quit),
            (KeyCode::Char('q'), false) => return Some(Action::Quit),
            (KeyCode::Down | KeyCode::Tab, _) | (KeyCode::Char('j'), false) => return self.step(1),
            (KeyCode::Up | KeyCode::BackTab, _) | (KeyCode::Char('k'), false) => return self.step(members - 1),
            (KeyCode::PageUp, _) => self.scroll_back(PAGE),
            (KeyCode::PageDown, _) => self.scrolled = self.scrolled.saturating_sub(PAGE),
            (KeyCode::End, false) => self.scrolled = 0,
            (KeyCode::Enter, false) => self.writing = true,
            (KeyCode::Enter, true) => return self.send(),
            (KeyCode::Esc, true) => self.writing = false,
            (_, true) => drop(self.draft.handle_event(&Event::Key(key))),
            (_, false) => {}
        }
        None
    }

    fn step(&mut self, by: usize) -> Option<Action> {
        self.chosen = (self.chosen + by) % self.team.members.len();
        self.stream.clear();
        Some(Action::Refollow)
    }

    fn send(&mut self) -> Option<Action> {
        self.writing = false;
        self.scrolled = 0;
        let text = self.draft.value_and_reset();
        (!text.trim().is_empty()).then(|| Action::Send { role: self.member().role.clone(), text })
    }
}
