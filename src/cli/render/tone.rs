//! What each colour means, in lines, tables and `watch` alike.

use anstyle::{AnsiColor, Style};

use crate::{
    classification::Level,
    protocol::{MemberStatus, ReasonCode, Status, TeamView},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Faint,
    Busy,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub fn colour(self) -> Option<AnsiColor> {
        match self {
            Self::Plain => None,
            Self::Faint => Some(AnsiColor::BrightBlack),
            Self::Busy => Some(AnsiColor::Cyan),
            Self::Good => Some(AnsiColor::Green),
            Self::Warning => Some(AnsiColor::Yellow),
            Self::Bad => Some(AnsiColor::Red),
        }
    }

    pub fn style(self) -> Style {
        Style::new().fg_color(self.colour().map(Into::into))
    }
}

impl From<&TeamView> for Tone {
    fn from(team: &TeamView) -> Self {
        match team.status {
            Status::Running => Self::Busy,
            Status::Completed if team.reason_code == Some(ReasonCode::Success) => Self::Good,
            Status::Completed | Status::Paused => Self::Warning,
            Status::Disbanded | Status::TimedOut => Self::Bad,
        }
    }
}

impl From<MemberStatus> for Tone {
    fn from(status: MemberStatus) -> Self {
        match status {
            MemberStatus::Active => Self::Busy,
            MemberStatus::Idle => Self::Plain,
            MemberStatus::Completed => Self::Good,
            MemberStatus::Failed => Self::Bad,
        }
    }
}

impl From<Level> for Tone {
    fn from(level: Level) -> Self {
        match level {
            Level::Public => Self::Plain,
            Level::Internal | Level::Confidential => Self::Warning,
            Level::Restricted => Self::Bad,
        }
    }
}
