//! `run` and `watch` on a real terminal.

use crate::{harness::*, teams::*};

#[test]
fn run_keeps_a_live_line_for_each_member_and_clears_them() {
    let (world, gate) = held();
    world.models.play("lead", steps([ask("counter", "Count them."), disband("\x1b[2JEleven otters.")]));
    world.spec("");
    let terminal = Terminal::new(&world);
    terminal.enter("triggerfish-team run team.toml; echo exit $?");
    terminal.until_shown("· lead");
    assert!(terminal.shows_colour());
    gate.open();
    let screen = terminal.until_shown("exit 0");
    assert!(screen.contains("lead → counter: Count them.") && screen.contains("\\u{1b}[2JEleven otters."), "{screen}");
    assert!(!screen.contains("· lead"), "{screen}");
}

#[test]
fn no_color_is_honoured() {
    let world = counting();
    world.spec("");
    let terminal = Terminal::new(&world);
    terminal.enter("export NO_COLOR=1; triggerfish-team run team.toml; echo run $?");
    terminal.until_shown("run 0");
    assert!(!terminal.shows_colour());
    terminal.enter("triggerfish-team status crew; echo status $?");
    terminal.until_shown("status 0");
    assert!(!terminal.shows_colour());
    terminal.enter("triggerfish-team watch crew");
    terminal.until_shown("q quit");
    assert!(!terminal.shows_colour());
}

#[test]
fn watch_streams_a_member_and_messages_it_through_a_resize_and_a_restart() {
    let (world, gate) = held();
    world.create("");
    let terminal = Terminal::new(&world);
    terminal.enter("triggerfish-team watch; echo exit $?");
    terminal.until_shown("lead → counter: Count them.");
    terminal.press("Down");
    assert!(terminal.until_shown("I count 11.").contains("counter is saying"));

    for (columns, rows) in [(1, 1), (20, 5), (120, 40)] {
        terminal.resize(columns, rows);
    }
    terminal.until_shown(&"─".repeat(120));
    world.kill_daemon();
    gate.until_reached(2);
    terminal.press("Enter");
    terminal.enter("Beavers too.");
    let screen = terminal.until_shown("creator → counter: Beavers too.");
    assert_eq!(screen.matches("Count them.").count(), 1, "{screen}");

    terminal.press("q");
    terminal.until_shown("exit 0");
    assert!(terminal.is_restored());
    assert_eq!(world.status("crew")["status"], "running");
}

#[test]
fn watch_keeps_a_message_that_was_refused() {
    let world = listening();
    create_interactive(&world, "");
    world.run(&["pause", "crew"]).exits(0);
    let terminal = Terminal::new(&world);
    terminal.enter("triggerfish-team watch crew");
    terminal.until_shown("q quit");
    terminal.press("Enter");
    terminal.enter("note-1");
    terminal.until_shown("Not sent");
    world.run(&["resume", "crew"]).exits(0);
    terminal.press("Enter");
    terminal.press("Enter");
    terminal.until_shown("I have [1]");
}

#[test]
fn watch_gives_the_terminal_back_on_a_signal() {
    let world = listening();
    create_interactive(&world, "");
    let terminal = Terminal::new(&world);
    terminal.enter("sh -c 'echo $$ > pid; exec triggerfish-team watch'; echo exit $?");
    terminal.until_shown("q quit");
    signal(world.read("pid").trim().parse().unwrap(), Signal::TERM);
    terminal.until_shown("exit 130");
    assert!(terminal.is_restored());
    terminal.enter(": typing shows");
    terminal.until_shown("$ : typing shows");
}

#[test]
fn watch_without_a_terminal_points_to_logs() {
    World::new().run(&["watch"]).exits(2).says("logs TEAM --follow");
}

#[test]
fn a_command_that_reads_from_the_terminal_says_so() {
    let world = counting();
    world.spec("");
    let terminal = Terminal::new(&world);
    terminal.enter("triggerfish-team run team.toml --input notes=-");
    terminal.until_shown("Type the input, then Ctrl-D");
    terminal.enter("Otters dive.");
    terminal.press("C-d");
    terminal.until_shown("Team crew completed");
}

#[test]
fn ctrl_c_leaves_no_live_line_behind() {
    let (world, gate) = held();
    world.spec("");
    let terminal = Terminal::new(&world);
    terminal.enter("triggerfish-team run team.toml");
    gate.until_reached(1);
    terminal.until_shown("· lead");
    terminal.press("C-c");
    let screen = terminal.until_shown("was disbanded");
    assert!(!screen.contains("· lead"), "{screen}");
}
