//! What `run` shows on stderr while its team works.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until, timeout};
use unicode_width::UnicodeWidthStr;

use super::board::Board;
use crate::{
    cli::{
        error::Result,
        output::Output,
        render::{event, figures},
        text,
    },
    client::Client,
    protocol::{EventKind, EventView, Follow, MemberStatus, TeamView, Until, Update},
};

/// A log gets a line at least this often, so that neither a reader nor a CI service takes the job for hung.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const FRAME: Duration = Duration::from_millis(100);
/// The width to which ordinary events are cut in a log.
const LOG_WIDTH: usize = 160;

pub struct Progress<'a> {
    team: &'a TeamView,
    quiet: bool,
    output: &'a Output,
    /// On a terminal.
    board: Option<Board>,
}

impl<'a> Progress<'a> {
    pub fn new(team: &'a TeamView, quiet: bool, output: &'a Output) -> Self {
        let board = (output.stderr.live && !quiet).then(|| Board::new(team, output.stderr));
        Self { team, quiet, output, board }
    }

    /// Until the team has ended or paused.
    pub async fn follow(mut self, client: &Client, events_after: u64) -> Result<TeamView> {
        let views = self.board.is_some();
        let follow = Follow {
            until: Until::Settled,
            events_after: Some(events_after),
            views,
            attach: true,
            ..Follow::default()
        };
        let mut following = client.follow(&self.team.team_id.to_string(), follow);
        let period = if views { FRAME } else { LONGEST_SILENCE };
        let mut due = Instant::now() + period;
        loop {
            let wrote = tokio::select! {
                update = following.next() => match update? {
                    Update::Reached(team) => return Ok(*team),
                    update => self.show(update),
                },
                () = sleep_until(due) => {
                    self.show_life(client).await;
                    true
                }
            };
            if wrote {
                due = Instant::now() + period;
            }
        }
    }

    /// Whether that wrote to a log.
    fn show(&mut self, update: Update) -> bool {
        match (update, &mut self.board) {
            (Update::Team(team), Some(board)) => board.update(*team),
            (Update::Events(events), _) => {
                let lines = events.iter().filter_map(|event| self.line(event)).collect::<Vec<_>>().join("\n");
                match &self.board {
                    _ if lines.is_empty() => {}
                    Some(board) => board.above(|| self.output.tell(&lines)),
                    None => {
                        self.output.tell(&lines);
                        return true;
                    }
                }
            }
            _ => {}
        }
        false
    }

    fn line(&self, event: &EventView) -> Option<String> {
        use EventKind::*;
        let time = figures::stopwatch(self.team.created_at, event.at);
        let body = match event.kind {
            Notice | Retry | Failed => text::continued(&event.text),
            // The first and last lines say these.
            Created | Paused | Ended => return None,
            ToolResult => return None,
            _ if self.quiet => return None,
            _ => {
                let width = if self.board.is_some() { self.output.stderr.width().into() } else { LOG_WIDTH };
                text::clipped(
                    &event::gist(event),
                    width.saturating_sub(time.len() + event::heading(event).width() + 3).max(20),
                )
            }
        };
        Some(event::line(self.output.stderr, &time, event, &body))
    }

    async fn show_life(&self, client: &Client) {
        if let Some(board) = &self.board {
            return board.draw();
        }
        let state = match timeout(LONGEST_SILENCE, client.status(&self.team.team_id.to_string())).await {
            Ok(Ok(team)) => format!("still running ({}){}", figures::spend(&team), at_work(&team)),
            Ok(Err(error)) => error.message,
            Err(_) => "the daemon does not answer".into(),
        };
        let time = figures::stopwatch(self.team.created_at, Timestamp::now());
        self.output.tell(&format!("{time} {}", text::clipped(&state, 2 * LOG_WIDTH)));
    }
}

fn at_work(team: &TeamView) -> String {
    let active = team.members.iter().filter(|member| member.status == MemberStatus::Active);
    active.map(|member| format!("; {}: {}", member.role, member.activity)).collect()
}
