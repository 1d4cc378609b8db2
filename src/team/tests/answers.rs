//! Owed answers, sealed messages, and the checks on success.

use super::*;
use crate::classification::Labelled;

#[test]
fn waiting_for_all_holds_answers_back_until_the_last() {
    let mut play = Play::new(&["a", "b"], "");
    play.send("lead", "a", "One.");
    play.ask("lead", "b");
    play.say("b", "B.");
    assert!(!play.is_active("lead"));
    play.read("a");
    play.say("a", "A.");
    assert_eq!(play.read("lead"), ["b: B.", "a: A."]);
}

#[test]
fn any_other_message_wakes_a_waiter_and_brings_the_answers_along() {
    let mut play = Play::new(&["a", "b"], "");
    play.send("lead", "a", "One.");
    play.ask("lead", "b");
    play.say("b", "B.");
    play.0.message(None, "Hurry.").unwrap();
    play.0.settle();
    assert_eq!(play.read("lead"), ["b: B.", "creator: Hurry."]);
}

#[test]
fn text_answers_only_the_requests_that_were_read() {
    let mut play = Play::new(&["a"], "");
    play.send("lead", "a", "First.");
    play.read("a");
    play.send("lead", "a", "Second.");
    play.wait("lead");
    play.say("a", "To the first.");
    assert!(!play.is_active("lead"));
    assert_eq!(play.read("a"), ["lead: Second."]);
    play.say("a", "To the second.");
    assert_eq!(play.read("lead"), ["a: To the first.", "a: To the second."]);
}

#[test]
fn text_said_while_awaiting_an_answer_is_not_the_answer() {
    let mut play = Play::new(&["a", "b"], "");
    play.ask("lead", "a");
    play.send("a", "b", "Help.");
    play.say("a", "I have asked b.");
    assert!(!play.is_active("lead"));
    play.read("b");
    play.say("b", "Here.");
    assert!(play.read("a")[0].ends_with("You still owe: lead."));
    play.say("a", "Now done.");
    assert_eq!(play.read("lead"), ["a: Now done."]);
}

#[test]
fn the_text_after_a_progress_note_wakes_the_asker_only_after_work() {
    for worked in [false, true] {
        let mut play = Play::new(&["a", "busy"], "");
        play.send("lead", "busy", "Keep the team from stalling.");
        play.send("lead", "a", "Please.");
        play.end_turn("lead", TurnEnd::Wait(WaitFor::Any));
        play.read("a");
        play.send("a", "lead", "On it.");
        play.read("lead");
        play.say("lead", "Good.");
        if worked {
            play.0.note_work(play.id("a"));
        }
        play.say("a", "All done.");
        assert_eq!(play.is_active("lead"), worked);
    }
}

#[test]
fn an_asker_is_told_of_every_way_of_not_answering() {
    let ends = [(TurnEnd::Empty, "empty reply"), (TurnEnd::CutOff(""), "token limit"), (TurnEnd::Looping, "repeating")];
    for (end, words) in ends {
        let mut play = Play::new(&["a"], "");
        play.ask("lead", "a");
        play.end_turn("a", end);
        let mail = play.read("lead");
        assert!(mail.len() == 1 && mail[0].starts_with("notice: a ") && mail[0].contains(words), "{mail:?}");
    }
}

#[test]
fn a_deadlock_is_broken_at_its_newest_request() {
    let mut play = Play::new(&["a", "b"], "");
    play.ask("lead", "a");
    play.ask("a", "b");
    play.wait("b");
    assert_eq!(play.read("a"), ["notice: b stopped without answering."]);
    assert!(!play.is_active("lead"));
}

#[test]
fn success_is_refused_while_work_is_out_or_mail_is_unread() {
    let mut play = Play::new(&["a"], "");
    play.send("lead", "a", "Please.");
    assert!(matches!(play.finish(), Err(Denied::TooEarly(why)) if why.contains("still working: a")));
    play.read("a");
    play.say("a", "Here.");
    assert!(matches!(play.finish(), Err(Denied::TooEarly(why)) if why.contains("unread")));
    play.read("lead");
    play.finish().unwrap();
    assert_eq!(play.ending(), Some(ReasonCode::Success));
}

#[test]
fn a_failed_member_makes_a_success_partial() {
    let mut play = Play::new(&["a"], "");
    play.ask("lead", "a");
    play.0.fail(play.id("a"), "404");
    play.0.settle();
    assert_eq!(play.read("lead"), ["notice: a has failed and will not answer. Go on without it. The cause: 404"]);
    play.finish().unwrap();
    assert_eq!(play.ending(), Some(ReasonCode::Partial));
}

#[test]
fn an_answer_of_a_higher_level_is_sealed_until_it_is_opened() {
    let mut play = Play::new(&["a"], "");
    let (lead, a) = (play.id("lead"), play.id("a"));
    play.ask("lead", "a");
    play.0.read(a, Labelled::new(Level::Confidential, ()), &Text::plain("a file")).unwrap();
    play.say("a", "Secret.");
    assert_eq!(play.read("lead"), ["a: sealed CONFIDENTIAL"]);
    assert_eq!(play.0.subject(lead).taint(), Level::Public);
    assert_eq!(play.0.open(lead, "A").unwrap()[0].content, Ok("Secret.".into()));
    assert_eq!(play.0.subject(lead).taint(), Level::Confidential);
}

#[test]
fn attachments_cannot_pile_up_unread() {
    let mut play = Play::new(&["a", "b"], "");
    play.ask("lead", "a");
    play.0.read(play.id("a"), Labelled::new(Level::Confidential, ()), &Text::plain("a file")).unwrap();
    play.say("a", &"x".repeat(1 << 20));
    play.read("lead");
    let sent = (0..40).filter(|_| play.0.send(play.0.lead(), "b", "See.", &["a".into()]).is_ok());
    assert_eq!(sent.count(), 16);
}

#[test]
fn the_cause_of_a_tainted_members_failure_is_kept_from_a_public_lead() {
    let mut play = Play::new(&["a"], "");
    play.ask("lead", "a");
    play.0.read(play.id("a"), Labelled::new(Level::Internal, ()), &Text::plain("a file")).unwrap();
    play.0.fail(play.id("a"), "400: the prompt said Secret");
    play.0.settle();
    assert_eq!(play.read("lead"), ["notice: a has failed and will not answer. Go on without it."]);
}
