//! Draws [`State`], at any size.

use jiff::tz::TimeZone;
use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    style::{Color, Style, Stylize},
    text::{Line, Span},
    widgets::{Block, Borders, Cell, Paragraph, Row, Table, TableState},
};
use textwrap::Options;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::state::State;
use crate::{
    cli::{
        render::{Tone, event, figures, member_mark},
        text,
    },
    protocol::{EventView, MemberStatus, MemberView},
};

/// The most lines that one event takes in the feed.
const EVENT_LINES: usize = 3;
/// The width of a time, and the space after it.
const TIME_WIDTH: usize = 9;

pub fn draw(frame: &mut Frame, state: &State, colour: bool) {
    let area = frame.area();
    let members = u16::try_from(state.team.members.len() + 2).unwrap_or(u16::MAX).min((area.height * 2 / 5).max(3));
    let voice = if area.height < 14 { 0 } else { area.height / 4 };
    let rows = [Length(1), Length(members), Fill(1), Length(voice), Length(2)];
    let [title, members, feed, voice, foot] = Layout::vertical(rows).areas(area);
    let mut screen = Screen { frame, state, colour };
    screen.title(title);
    screen.members(members);
    screen.feed(feed);
    screen.voice(voice);
    screen.foot(foot);
}

struct Screen<'a, 'f> {
    frame: &'a mut Frame<'f>,
    state: &'a State,
    colour: bool,
}

impl Screen<'_, '_> {
    fn toned(&self, text: impl ToString, tone: Tone) -> Span<'static> {
        let colour = tone.colour().filter(|_| self.colour).map(|colour| Color::Indexed(colour as u8));
        Span::styled(text.to_string(), colour.map_or(Style::new(), |colour| Style::new().fg(colour)))
    }

    /// Draws a titled rule, and gives the room below it.
    fn section(&mut self, title: &str, area: Rect) -> Rect {
        let title =
            Line::from(vec![self.toned("─ ", Tone::Faint), Span::raw(text::line(title)).reset().bold(), " ".into()]);
        let block = Block::new().borders(Borders::TOP).border_style(self.toned("", Tone::Faint).style).title(title);
        self.frame.render_widget(&block, area);
        block.inner(area)
    }

    fn title(&mut self, area: Rect) {
        let team = &self.state.team;
        let name = Span::raw(text::clipped(&team.name, usize::from(area.width) / 3)).bold();
        let status = self.toned(format!("  {}", team.status), team.into()).bold();
        let left = Line::from(vec![name, status, self.toned(format!("  {}", figures::age(team)), Tone::Faint)]);
        let room = usize::from(area.width).saturating_sub(left.width() + 2);
        let brief = format!("{}, cost {}", figures::counted(team.usage.model_calls, "call"), figures::team_cost(team));
        let spend = [figures::spend(team), brief].into_iter().find(|spend| spend.width() <= room);
        self.frame.render_widget(Line::from(spend.unwrap_or_default()).right_aligned(), area);
        self.frame.render_widget(left, area);
    }

    fn members(&mut self, area: Rect) {
        let team = &self.state.team;
        let title = format!("Members ({} of {})", self.state.chosen + 1, team.members.len());
        let all_fit = team.members.len() + 2 <= area.height.into();
        let area = self.section(if all_fit { "Members" } else { &title }, area);
        let widest = |width: fn(&MemberView) -> usize| team.members.iter().map(width).max().unwrap_or(0) as u16;
        let role = (widest(|member| member.role.width().min(20)).max(4) + 2).min(area.width / 3);
        let [status, taint] = [widest(|it| it.status.to_string().len()), widest(|it| it.current_taint.name().len())];
        // In a narrow terminal, what a member is doing matters most.
        let optional = |width: u16, from: u16| Length(if area.width >= from { width } else { 0 });
        let widths =
            [Length(role), optional(status.max(6), 70), optional(taint, 56), optional(5, 70), optional(7, 44), Fill(1)];
        let header = ["  ROLE", "STATUS", "TAINT", "CALLS", "COST", "ACTIVITY"].map(|it| self.toned(it, Tone::Faint));
        let rows = team.members.iter().map(|member| self.member(member));
        let table = Table::new(rows, widths).row_highlight_style(Style::new().bold()).highlight_symbol("▸ ");
        let table = if area.height > 1 { table.header(Row::new(header)) } else { table };
        let table = table.column_spacing(if area.width >= 70 { 2 } else { 1 });
        self.frame.render_stateful_widget(table, area, &mut TableState::new().with_selected(self.state.chosen));
    }

    fn member(&self, member: &MemberView) -> Row<'static> {
        let mark = self.toned(format!("{} ", member_mark(member.status)), member.status.into());
        let mut activity = member.activity.clone();
        if !member.waiting_for.iter().all(|role| activity.contains(role)) {
            activity += &format!("; waits for {}", member.waiting_for.join(", "));
        }
        Row::new::<[Cell; 6]>([
            Line::from(vec![mark, text::clipped(&member.role, 20).into()]).into(),
            self.toned(member.status, member.status.into()).into(),
            self.toned(member.current_taint, member.current_taint.into()).into(),
            Line::from(member.usage.model_calls.to_string()).right_aligned().into(),
            figures::member_cost(&member.usage).into(),
            text::line(&activity).into(),
        ])
    }

    fn feed(&mut self, area: Rect) {
        let state = self.state;
        let scrolled = format!("Events ({} newer below)", state.scrolled);
        let area = self.section(if state.scrolled == 0 { "Events" } else { &scrolled }, area);
        let zone = TimeZone::system();
        let events = state.events.iter().rev().skip(state.scrolled);
        let lines = events.flat_map(|event| self.event(event, &zone, area.width.into()).into_iter().rev());
        let mut lines: Vec<_> = lines.take(area.height.into()).collect();
        lines.reverse();
        self.frame.render_widget(Paragraph::new(lines), area);
    }

    fn event(&self, event: &EventView, zone: &TimeZone, width: usize) -> Vec<Line<'static>> {
        let width = width.saturating_sub(TIME_WIDTH).max(2);
        let heading = event::heading(event) + if event.text.is_empty() { "" } else { ": " };
        let tone = event::tone(event.kind);
        let most = if tone == Tone::Faint { 1 } else { EVENT_LINES };
        let indent = " ".repeat(heading.width());
        let body = textwrap::wrap(&event.text, Options::new(width).initial_indent(&indent));
        let lines = body.iter().take(most).enumerate().map(|(index, part)| {
            let room = if index == 0 { width.saturating_sub(indent.len()) } else { width };
            let rest = if index + 1 == most { body[index..].join(" ") } else { part.to_string() };
            let mut spans = vec![Span::raw(" ".repeat(TIME_WIDTH))];
            if index == 0 {
                let time = format!("{:.0} ", zone.to_datetime(event.at).time());
                spans = vec![self.toned(time, Tone::Faint), self.toned(&heading, tone)];
            }
            spans.push(self.toned(text::clipped(&rest, room), if most == 1 { tone } else { Tone::Plain }));
            Line::from(spans)
        });
        lines.collect()
    }

    /// The selected member's text, unless there is a notice about the whole team.
    fn voice(&mut self, area: Rect) {
        let (team, member) = (&self.state.team, self.state.member());
        let speaking = member.status == MemberStatus::Active && !self.state.stream.trim().is_empty();
        let (title, words) = match (&team.result, &team.reason) {
            _ if speaking => (format!("{} is saying", member.role), self.state.stream.as_str()),
            (Some(result), _) if member.is_lead && !result.is_empty() => ("Result".into(), result.as_str()),
            (_, Some(reason)) if member.is_lead => (format!("Why it is {}", team.status), reason.as_str()),
            _ => (format!("{} last said", member.role), member.last_output.as_deref().unwrap_or("(nothing yet)")),
        };
        let area = self.section(&format!("{title} ({})", member.model), area);
        // Wrapping more than can show would cost time on every frame.
        let words = if speaking { words } else { &words[..words.floor_char_boundary(4 * area.area() as usize)] };
        let words = text::block(words.trim()).replace('\t', "    ").replace('\r', "");
        let lines = textwrap::wrap(&words, usize::from(area.width).max(2));
        let hidden = if speaking { lines.len().saturating_sub(area.height.into()) } else { 0 };
        self.frame
            .render_widget(Paragraph::new(lines.into_iter().skip(hidden).map(Line::raw).collect::<Vec<_>>()), area);
    }

    fn foot(&mut self, area: Rect) {
        let state = self.state;
        let role = text::clipped(&state.member().role, 20);
        if state.writing {
            let area = self.section("Enter send · Esc back · ↑↓ member", area);
            return self.draft(&format!("to {role}> "), area);
        }
        let area = {
            let rule = Block::new().borders(Borders::TOP).border_style(self.toned("", Tone::Faint).style);
            self.frame.render_widget(&rule, area);
            rule.inner(area)
        };
        let message = if state.team.status.has_ended() { String::new() } else { format!(" · Enter message {role}") };
        let mut keys = format!("q quit · ↑↓ member{message} · PgUp PgDn scroll");
        while let Some(last) = keys.rfind(" · ").filter(|_| keys.width() > area.width.into()) {
            keys.truncate(last);
        }
        let line = match &state.complaint {
            Some(why) => self.toned(text::clipped(&format!("Not sent: {why}"), area.width.into()), Tone::Bad),
            None => self.toned(keys, Tone::Faint),
        };
        self.frame.render_widget(line, area);
    }

    /// The part of the draft that is around the cursor.
    fn draft(&mut self, prompt: &str, area: Rect) {
        let draft = &self.state.draft;
        let room = usize::from(area.width).saturating_sub(prompt.width() + 1);
        let shown = draft.value().chars().skip(draft.cursor().saturating_sub(room)).map(text::glyph);
        let mut shown: Vec<_> = shown.take(2 * room).collect();
        let after = shown.split_off(draft.cursor().min(room).min(shown.len()));
        while shown.iter().filter_map(|c| c.width()).sum::<usize>() > room {
            shown.remove(0);
        }
        let mut line = Line::from(vec![self.toned(prompt, Tone::Busy).bold(), String::from_iter(shown).into()]);
        self.frame.set_cursor_position((area.x + (line.width() as u16).min(area.width.saturating_sub(1)), area.y));
        line.push_span(String::from_iter(after));
        self.frame.render_widget(line, area);
    }
}
