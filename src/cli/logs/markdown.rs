//! A report for a pull request or a job summary. All outside text goes into code spans and fences, the only places
//! where no link, image, mention or HTML takes effect.

use std::collections::{BTreeMap, HashMap};

use crate::{
    cli::{
        render::{event, figures},
        text,
    },
    protocol::{EventKind, EventView, MemberView, TeamView},
};

/// With these, a timeline fits a GitHub comment.
const MAX_ENTRIES: u64 = 150;
const ENTRY_WIDTH: usize = 240;
/// Models can make up tools' names without end.
const MAX_TOOLS: usize = 12;

pub struct Report<'a> {
    team: &'a TeamView,
    entries: u64,
    work: HashMap<&'a str, Work>,
}

/// What one member did.
#[derive(Default)]
struct Work {
    messages: u64,
    answers: u64,
    tools: BTreeMap<String, u64>,
}

impl<'a> Report<'a> {
    pub fn new(team: &'a TeamView) -> Self {
        let work = team.members.iter().map(|member| (member.role.as_str(), Work::default())).collect();
        Self { team, entries: 0, work }
    }

    pub fn opening(&self) -> String {
        let team = self.team;
        let mut parts = vec![format!("# Team {}: {}", span(&team.name), team.status)];
        parts.extend(team.reason.as_deref().map(|reason| format!("Reason: {}", span(reason))));
        parts.push("## Result".into());
        parts.push(team.result.as_deref().filter(|result| !result.trim().is_empty()).map_or("None.".into(), fence));
        if let (Some(branch), Some(diffstat)) = (&team.branch, &team.diffstat) {
            parts.extend(["## Changes".into(), format!("On the branch {}:", span(branch)), fence(diffstat)]);
        }
        parts.join("\n\n") + "\n\n## Timeline\n\n"
    }

    /// Counts the event, and gives its line of the timeline if it gets one.
    pub fn entry(&mut self, event: &EventView) -> String {
        if let Some(work) = event.role.as_deref().and_then(|role| self.work.get_mut(role)) {
            work.count(event);
        }
        if matches!(
            event.kind,
            EventKind::ToolCall
                | EventKind::ToolResult
                | EventKind::Prompt
                | EventKind::Delivered
                | EventKind::ModelCall
        ) {
            return String::new();
        }
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return String::new();
        }
        let time = figures::stopwatch(self.team.created_at, event.at);
        let body = text::clipped(&event.text, ENTRY_WIDTH);
        format!("- {time} **{}** {}", span(&event::heading(event)), span(&body)).trim_end().to_owned() + "\n"
    }

    pub fn closing(&self) -> String {
        let team = self.team;
        let left_out = match self.entries.saturating_sub(MAX_ENTRIES) {
            0 => String::new(),
            more => format!("- … and {more} more, which `logs` shows\n"),
        };
        let rows: String = team.members.iter().map(|member| self.row(member)).collect();
        let [input, cached, output] =
            [team.usage.input_tokens, team.usage.cached_tokens, team.usage.output_tokens].map(figures::compact);
        format!(
            "{left_out}\n## Who did what\n\n\
             | Member | Model | Status | Taint | Work | Calls | Cost |\n\
             | --- | --- | --- | --- | --- | ---: | ---: |\n\
             {rows}\n## Cost\n\n\
             {}, in {}. Tokens: {input} in ({cached} cached), {output} out.\n",
            figures::spend(team),
            figures::age(team),
        )
    }

    fn row(&self, member: &MemberView) -> String {
        let cells = [
            span(&member.role) + if member.is_lead { " (lead)" } else { "" },
            span(&member.model),
            member.status.to_string(),
            member.current_taint.to_string(),
            self.work.get(member.role.as_str()).map(Work::summary).unwrap_or_default(),
            member.usage.model_calls.to_string(),
            figures::member_cost(&member.usage),
        ];
        // A bar ends a cell even in a code span, and renderers differ over escaped ones.
        format!("| {} |\n", cells.map(|cell| cell.replace('|', "¦")).join(" | "))
    }
}

impl Work {
    fn count(&mut self, event: &EventView) {
        match event.kind {
            EventKind::Message => self.messages += 1,
            EventKind::Answer => self.answers += 1,
            EventKind::ToolCall => {
                let name = text::clipped(event.detail.tool.as_deref().unwrap_or_default(), 64);
                let listed = !name.is_empty() && (self.tools.len() < MAX_TOOLS || self.tools.contains_key(&name));
                *self.tools.entry(if listed { name } else { "other tools".into() }).or_default() += 1;
            }
            _ => {}
        }
    }

    fn summary(&self) -> String {
        let talk = [(self.messages, "message"), (self.answers, "answer")].into_iter().filter(|(count, _)| *count > 0);
        let tools = self.tools.iter().map(|(name, count)| format!("{count} × {}", span(name)));
        talk.map(|(count, noun)| figures::counted(count, noun)).chain(tools).collect::<Vec<_>>().join(", ")
    }
}

/// More backticks than any run in the text, so that it can't close its own span or fence.
fn backticks(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

fn span(text: &str) -> String {
    let text = text::line(text);
    let (ticks, gap) = (backticks(&text, 1), if text.contains('`') { " " } else { "" });
    if text.is_empty() { text } else { format!("{ticks}{gap}{text}{gap}{ticks}") }
}

fn fence(text: &str) -> String {
    let ticks = backticks(text, 3);
    format!("{ticks}text\n{}\n{ticks}", text::block(text.trim_end()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_close_its_own_code() {
        assert_eq!(span("a\n\n# b"), "`a # b`");
        assert_eq!(span("`` <img>"), "``` `` <img> ```");
        assert_eq!(fence("```\n@all\n"), "````text\n```\n@all\n````");
    }
}
