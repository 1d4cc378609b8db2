use crossterm::event::{Event, KeyCode};
use jiff::Timestamp;
use ratatui::{Terminal, backend::TestBackend};
use serde_json::json;

use super::{
    screen,
    state::{Action, State},
};
use crate::{
    classification::Level,
    protocol::{EventKind, EventView, Update, UsageView},
};

const UNRULY: &str = "\x1b[2J水獺\t\r\n\u{202e}❤\u{fe0f} averyveryveryveryveryveryveryveryveryveryverylongword ";

fn watching(roles: &[&str], words: &str) -> State {
    let (now, usage) = (Timestamp::UNIX_EPOCH, UsageView::default());
    let members = roles.iter().map(|role| {
        json!({
            "role": role, "is_lead": *role == "lead", "model": words, "status": "active", "activity": words,
            "waiting_for": [], "current_taint": "PUBLIC", "last_activity": now, "last_output": words, "usage": usage,
        })
    });
    let team = json!({
        "team_id": uuid::Uuid::nil(), "name": words, "status": "running", "aggregate_taint": "PUBLIC",
        "classification_ceiling": "PUBLIC", "created_at": now, "created_by": "me", "interactive": false,
        "idle_timeout_seconds": 1, "max_lifetime_seconds": 1, "budget": { "max_model_calls": 1, "max_cost_usd": 1 },
        "usage": usage, "workspace": "/", "changes": [], "notices": [], "members": members.collect::<Vec<_>>(),
    });
    State::new(serde_json::from_value(team).unwrap())
}

fn said(seq: u64, text: &str) -> Update {
    let (at, kind, level) = (Timestamp::UNIX_EPOCH, EventKind::Said, Level::Public);
    let (role, text) = (Some("lead".into()), text.into());
    Update::Events(vec![EventView {
        seq,
        at,
        kind,
        role,
        to: None,
        level,
        text,
        answers: Vec::new(),
        detail: Default::default(),
    }])
}

fn press(state: &mut State, key: KeyCode) -> Option<Action> {
    state.handle(Event::Key(key.into()))
}

fn drawn(state: &State, columns: u16, rows: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(columns, rows)).unwrap();
    let frame = terminal.draw(|frame| screen::draw(frame, state, true)).unwrap();
    frame.buffer.content().iter().map(|cell| cell.symbol()).collect()
}

#[test]
fn any_text_is_drawn_as_text_at_any_size() {
    use KeyCode::*;
    let mut random = fastrand::Rng::with_seed(3);
    let mut state = watching(&["lead", "水獺を数える係の人の助手の人", UNRULY], UNRULY);
    for seq in 1..300 {
        let words = UNRULY.repeat(random.usize(..4));
        match random.u8(..4) {
            0 => state.apply(said(seq, &words)),
            1 => state.apply(Update::Stream(words)),
            2 => drop(state.handle(Event::Paste(words))),
            _ => drop(press(&mut state, random.choice([Up, Enter, Esc, PageUp, PageDown, Left, Home]).unwrap())),
        }
        let screen = drawn(&state, random.u16(..90), random.u16(..26));
        assert!(!screen.contains(|c: char| c.is_control() || c == '\u{202e}'), "{screen:?}");
    }
}

#[test]
fn a_paste_is_one_message_to_the_chosen_member() {
    let mut state = watching(&["counter", "lead"], "");
    assert_eq!(press(&mut state, KeyCode::Down), Some(Action::Refollow));
    assert_eq!(state.handle(Event::Paste("q\r\nr".into())), None);
    assert_eq!(press(&mut state, KeyCode::Enter), Some(Action::Send { role: "counter".into(), text: "q\nr".into() }));
}

#[test]
fn what_is_scrolled_to_stays_in_sight() {
    let mut state = watching(&["lead"], "");
    (1..=50).for_each(|seq| state.apply(said(seq, &format!("otter {seq}."))));
    press(&mut state, KeyCode::PageUp);
    (51..=99).for_each(|seq| state.apply(said(seq, &format!("otter {seq}."))));
    let screen = drawn(&state, 80, 24);
    assert!(screen.contains("otter 46.") && !screen.contains("otter 47."), "{screen}");
    press(&mut state, KeyCode::End);
    assert!(drawn(&state, 80, 24).contains("otter 99."));
}
