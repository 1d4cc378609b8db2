//! The tables of `status` and `list`.

use comfy_table::{Cell, Color, ColumnConstraint, ContentArrangement, Table, presets};

use super::{Tone, figures, short_id};
use crate::{
    cli::{output::Stream, text},
    protocol::{MemberView, TeamView},
};

/// The most of any one text that a table shows. `--json` has all of it.
const EXCERPT: usize = 300;

pub fn team(team: &TeamView, stream: Stream) -> String {
    let rows = team.members.iter().map(|member| member_row(member, stream));
    let members = grid(&["MEMBER", "STATUS", "TAINT", "CALLS", "COST", "ACTIVITY"], 1..5, rows, stream);
    format!("{}\n{members}", facts(team, stream))
}

pub fn teams(teams: &[TeamView], stream: Stream) -> String {
    let rows = teams.iter().map(|team| {
        vec![
            Cell::new(short_id(team)),
            Cell::new(text::clipped(&team.name, EXCERPT)),
            toned(team.status, team.into(), stream),
            Cell::new(team.members.len()),
            Cell::new(team.usage.model_calls),
            Cell::new(figures::team_cost(team)),
            Cell::new(figures::ago(team.created_at)),
        ]
    });
    grid(&["ID", "NAME", "STATUS", "MEMBERS", "CALLS", "COST", "CREATED"], [0, 2, 3, 4, 5, 6], rows, stream)
}

fn facts(team: &TeamView, stream: Stream) -> String {
    let mut table = fitted(stream);
    let mut add = |label: &str, value: &str, tone| {
        table.add_row([Cell::new(label), toned(text::clipped(value, EXCERPT), tone, stream)]);
    };
    add("Team", &team.name, Tone::Plain);
    add("Id", &team.team_id.to_string(), Tone::Plain);
    add("Status", &team.status.to_string(), team.into());
    team.reason.iter().for_each(|reason| add("Reason", reason, Tone::Plain));
    add("Created", &format!("{} by {}", figures::ago(team.created_at), team.created_by), Tone::Plain);
    let taint = format!("{} (ceiling {})", team.aggregate_taint, team.classification_ceiling);
    add("Taint", &taint, team.aggregate_taint.into());
    add("Used", &figures::spend(team), Tone::Plain);
    add("Limits", &figures::limits(team), Tone::Plain);
    team.branch.iter().for_each(|branch| add("Branch", branch, Tone::Plain));
    if !team.changes.is_empty() {
        add("Changed", &team.changes.iter().map(|file| &*file.path).collect::<Vec<_>>().join(", "), Tone::Plain);
    }
    let notices = team.notices.iter().filter(|&notice| Some(notice) != team.reason.as_ref());
    notices.for_each(|notice| add("Notice", notice, Tone::Warning));
    team.result.iter().filter(|result| !result.is_empty()).for_each(|result| add("Result", result, Tone::Plain));
    finish(table, [0])
}

fn member_row(member: &MemberView, stream: Stream) -> Vec<Cell> {
    let lead = if member.is_lead { " (lead)" } else { "" };
    let [role, model, activity] = [&member.role, &member.model, &member.activity].map(|it| text::clipped(it, EXCERPT));
    vec![
        Cell::new(format!("{role}{lead}\n{model}")),
        toned(format!("{}\n{}", member.status, figures::ago(member.last_activity)), member.status.into(), stream),
        toned(member.current_taint, member.current_taint.into(), stream),
        Cell::new(member.usage.model_calls),
        Cell::new(figures::member_cost(&member.usage)),
        Cell::new(activity),
    ]
}

fn toned(content: impl ToString, tone: Tone, stream: Stream) -> Cell {
    match tone.colour().filter(|_| stream.colour) {
        Some(colour) => Cell::new(content).fg(Color::AnsiValue(colour as u8)),
        None => Cell::new(content),
    }
}

fn fitted(stream: Stream) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).set_width(stream.width());
    table
}

fn grid(
    header: &[&str],
    unbroken: impl IntoIterator<Item = usize>,
    rows: impl Iterator<Item = Vec<Cell>>,
    stream: Stream,
) -> String {
    let mut table = fitted(stream);
    table.load_style(presets::UTF8_HORIZONTAL_ONLY).set_header(header).add_rows(rows);
    finish(table, unbroken)
}

/// The columns that are not `unbroken` share the width that is left.
fn finish(mut table: Table, unbroken: impl IntoIterator<Item = usize>) -> String {
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 1)));
    for index in unbroken {
        table.column_mut(index).map(|column| column.set_constraint(ColumnConstraint::ContentWidth));
    }
    // Wrapping can bring any word to the start of a line.
    table.trim_fmt().lines().map(text::defused).collect::<Vec<_>>().join("\n")
}
