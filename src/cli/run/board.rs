//! The live lines at the foot of a terminal: one for each member, and one for the team.
//!
//! Between frames the cursor rests at the board's start. However a resize rewraps the lines, clearing from there down
//! removes them all, which counting lines up from the end, as progress-bar libraries do, would not.

use std::io::{self, Write};

use crossterm::{
    cursor::MoveUp,
    terminal::{Clear, ClearType},
};
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;

use crate::{
    cli::{
        output::Stream,
        render::{Tone, figures, member_mark},
        text,
    },
    protocol::{MemberStatus, MemberView, TeamView},
};

const MAX_ROLE_WIDTH: usize = 20;
/// So that each line takes one row, however wide the terminal draws its characters.
const NO_WRAP: &str = "\x1b[?7l";
const WRAP: &str = "\x1b[?7h";

pub struct Board {
    team: TeamView,
    stream: Stream,
}

impl Board {
    pub fn new(team: &TeamView, stream: Stream) -> Self {
        Self { team: team.clone(), stream }
    }

    /// Shows with the next frame.
    pub fn update(&mut self, team: TeamView) {
        self.team = team;
    }

    /// Draws the board, below `lines` that stay. They are safe already, and each ends with a newline.
    pub fn draw_below(&self, lines: &str) {
        let board = self.lines();
        // Some terminals take a clear from their top left corner for a new page, and would scroll on every frame.
        let clear = format!("\r {}\r", Clear(ClearType::FromCursorDown));
        let up = MoveUp(board.len() as u16 - 1);
        write(&format!("{clear}{lines}{NO_WRAP}{}{WRAP}\r{up}", board.join("\n")));
    }

    fn lines(&self) -> Vec<String> {
        let width = usize::from(self.stream.width()).saturating_sub(1);
        // Half of the terminal, so that events still show above them.
        let most = usize::from(self.stream.height() / 2).max(1);
        let roles = self.team.members.iter().map(|member| member.role.width()).max().unwrap_or(0).min(MAX_ROLE_WIDTH);
        let time = figures::stopwatch(self.team.created_at, Timestamp::now());
        let mut total = format!("{time} {}", figures::spend(&self.team));
        let mut members: Vec<_> = self.team.members.iter().collect();
        if members.len() > most {
            members.sort_by_key(|member| (!member.is_lead, member.status != MemberStatus::Active));
            total += &format!("; {} not shown", figures::counted(members.drain(most..).len() as u64, "member"));
        }
        let total = text::clipped(&total, width);
        let members = members.into_iter().map(|member| self.member_line(member, roles, width));
        members.chain([self.stream.paint(Tone::Faint.style(), &total)]).collect()
    }

    fn member_line(&self, member: &MemberView, role_width: usize, width: usize) -> String {
        let role = text::clipped(&member.role, role_width);
        let padding = " ".repeat(role_width.saturating_sub(role.width()));
        let name = format!("{} {role}{padding}", member_mark(member.status));
        let calls = format!("{:>9}", figures::counted(member.usage.model_calls, "call"));
        let activity = text::clipped(&member.activity, width.saturating_sub(name.width() + calls.len() + 3));
        let name = self.stream.paint(Tone::from(member.status).style().bold(), &name);
        format!("{name} {}  {activity}", self.stream.paint(Tone::Faint.style(), &calls))
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        write(&format!("\r{}", Clear(ClearType::FromCursorDown)));
    }
}

/// In one piece, so that no half frame shows. If it fails, there is nowhere left to say so.
fn write(frame: &str) {
    let _ = io::stderr().write_all(frame.as_bytes());
}
