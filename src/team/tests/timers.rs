//! Timers, stalls and budgets.

use super::*;

#[test]
fn an_idle_member_is_nudged_once_then_retired_and_a_message_brings_it_back() {
    let mut play = Play::new(&["a"], "idle_timeout_seconds = 10");
    assert_eq!(play.0.next_deadline(), Some(Duration::from_secs(10)));
    play.pass(10);
    assert!(play.read("a")[0].contains("idle for a while"));
    play.say("a", "Idle.");
    play.pass(9);
    assert_eq!(play.0.member(play.id("a")).status(), MemberStatus::Idle);
    play.pass(1);
    assert_eq!(play.0.member(play.id("a")).status(), MemberStatus::Completed);
    assert!(play.read("lead")[0].contains("a was idle and has retired"));
    play.send("lead", "a", "Come back.");
    assert_eq!(play.read("a"), ["lead: Come back."]);
}

#[test]
fn clocks_stand_still_in_a_pause() {
    let mut play = Play::new(&[], "max_lifetime_seconds = 100");
    play.pass(60);
    play.0.pause(ReasonCode::ByCreator, Text::plain("paused"));
    assert_eq!(play.0.next_deadline(), None);
    play.pass(1000);
    play.0.resume(None, BudgetChange::default()).unwrap();
    assert_eq!(play.0.next_deadline(), Some(Duration::from_secs(40)));
}

#[test]
fn the_lead_is_warned_at_the_lifetime_and_the_team_times_out_after_the_grace() {
    let mut play = Play::new(&["a"], "max_lifetime_seconds = 100\ngrace_seconds = 5");
    play.ask("lead", "a");
    play.pass(100);
    assert!(play.read("lead")[0].contains("5 s"));
    play.pass(4);
    assert_eq!(play.ending(), None);
    play.pass(1);
    assert_eq!(play.ending(), Some(ReasonCode::MaxLifetime));
}

#[test]
fn an_interactive_team_has_no_deadline_while_nobody_works() {
    let mut play = Play::new(&["a"], "interactive = true");
    play.say("lead", "Hello.");
    assert!(!play.0.anyone_in_turn());
    assert_eq!(play.0.next_deadline(), None);
}

#[test]
fn a_stall_gets_one_reminder_and_then_the_creator_is_told() {
    let mut play = Play::new(&["a"], "");
    play.say("lead", "Hm.");
    assert!(play.read("lead")[0].contains("Nobody is working"));
    play.say("lead", "Hm.");
    assert!(!play.0.anyone_in_turn());
    assert_eq!((play.0.status(), play.0.notices().len()), (Status::Running, 1));
}

#[test]
fn a_team_with_nobody_left_pauses_and_disbands_one_timeout_later() {
    let mut play = Play::new(&[], "idle_timeout_seconds = 10");
    for wait in [0, 0, 10] {
        play.pass(wait);
        play.0.take_mail(play.id("lead"));
        play.say("lead", "Hm.");
    }
    play.pass(10);
    assert_eq!(play.0.paused_for(), Some(ReasonCode::NobodyLeft));
    play.pass(10);
    assert_eq!((play.0.status(), play.ending()), (Status::Disbanded, Some(ReasonCode::NobodyLeft)));
}

#[test]
fn a_call_that_may_not_fit_waits_for_those_in_flight_and_one_that_cannot_fit_pauses() {
    let mut play = Play::new(&["a"], "budget.max_tokens = 1000");
    let (lead, a) = (play.id("lead"), play.id("a"));
    let tokens = |input_tokens| Usage { input_tokens, ..Usage::default() };
    let forecast = Forecast { prompt: tokens(300), reply: tokens(500) };
    assert!(play.0.start_call(lead, forecast));
    assert!(!play.0.start_call(a, forecast));
    assert_eq!(play.0.status(), Status::Running);
    play.0.end_call(lead, tokens(400));
    assert!(play.0.start_call(a, forecast));
    play.0.end_call(a, tokens(400));
    assert!(!play.0.start_call(lead, forecast));
    assert_eq!(play.0.paused_for(), Some(ReasonCode::Budget));
}
