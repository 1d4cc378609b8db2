//! The live lines at the foot of a terminal: one for each member, and one for the team.

use std::io::{self, Write};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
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
/// Half of a small terminal, so that events still show above them.
const MAX_MEMBERS: usize = 12;

pub struct Board {
    team: TeamView,
    stream: Stream,
    lines: MultiProgress,
    bars: Vec<ProgressBar>,
}

impl Board {
    pub fn new(team: &TeamView, stream: Stream) -> Self {
        let lines = MultiProgress::new();
        let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
        let bars = (0..=team.members.len().min(MAX_MEMBERS))
            .map(|_| lines.add(ProgressBar::no_length().with_style(style.clone())));
        Self { team: team.clone(), stream, bars: bars.collect(), lines }
    }

    /// Shows with the next frame.
    pub fn update(&mut self, team: TeamView) {
        self.team = team;
    }

    /// Makes room for lines that stay.
    pub fn above(&self, print: impl FnOnce()) {
        self.lines.suspend(print);
        park_cursor();
    }

    pub fn draw(&self) {
        let width = usize::from(self.stream.width()).saturating_sub(1);
        let roles = self.team.members.iter().map(|member| member.role.width()).max().unwrap_or(0).min(MAX_ROLE_WIDTH);
        let time = figures::stopwatch(self.team.created_at, Timestamp::now());
        let mut total = format!("{time} {}", figures::spend(&self.team));
        let mut members: Vec<_> = self.team.members.iter().collect();
        if members.len() > MAX_MEMBERS {
            members.sort_by_key(|member| (!member.is_lead, member.status != MemberStatus::Active));
            total += &format!("; {} not shown", figures::counted(members.drain(MAX_MEMBERS..).len() as u64, "member"));
        }
        let total = text::clipped(&total, width);
        let members = members.into_iter().map(|member| self.member_line(member, roles, width));
        let lines = members.chain([self.stream.paint(Tone::Faint.style(), &total)]);
        for (bar, line) in self.bars.iter().zip(lines).filter(|(bar, line)| bar.message() != *line) {
            bar.set_message(line);
        }
        // Drawing is rate-limited, so the last change may not have shown.
        self.bars.last().inspect(|bar| bar.tick());
        park_cursor();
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
        self.bars.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// indicatif leaves it in the last column, where an echoed `^C` would start a row that indicatif doesn't count.
fn park_cursor() {
    io::stderr().write_all(b"\r").ok();
}
