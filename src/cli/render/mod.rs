//! How teams, events and figures are put into words. All that comes out of here is safe to show.

pub mod event;
pub mod figures;
pub mod tables;
mod tone;

pub use tone::Tone;

use crate::protocol::{MemberStatus, TeamView};

/// The start of a team's id, which commands take as well.
pub fn short_id(team: &TeamView) -> String {
    format!("{:08x}", team.team_id.as_fields().0)
}

/// One column. For a member in a turn, it is a spinner that goes by the clock.
pub fn member_mark(status: MemberStatus) -> char {
    const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
    match status {
        MemberStatus::Active => SPINNER[jiff::Timestamp::now().subsec_millisecond().unsigned_abs() as usize / 100],
        MemberStatus::Idle => '·',
        MemberStatus::Completed => '✓',
        MemberStatus::Failed => '✗',
    }
}
