//! `logs`. Events are printed batch by batch as they come, so memory doesn't grow with their number.

mod markdown;

use jiff::{civil::Date, tz::TimeZone};

use self::markdown::Report;
use super::{
    arguments::{LogFormat, LogsArgs},
    context::Context,
    error::{Exit, Result},
    output::{self, Stream},
    render::{Tone, event},
    text,
};
use crate::{
    client::Client,
    protocol::{EventView, Follow, TeamView, Until, Update},
};

pub async fn run(args: LogsArgs, context: &Context) -> Result<Exit> {
    let (client, output) = (context.client(), &context.output);
    let until = if args.follow { Until::Ended } else { Until::Now };
    let follow = Follow { until, events_after: Some(0), full: args.full, role: args.role, ..Follow::default() };
    let team = &args.team.name;
    match if args.json { LogFormat::Json } else { args.format } {
        LogFormat::Json => {
            print(&client, team, follow, context, |event| Ok(output::json_line(event)? + "\n")).await?;
        }
        LogFormat::Text => {
            let mut conversation = Conversation { stream: output.stdout, zone: TimeZone::system(), day: None };
            let whole = follow.role.is_none();
            let team = print(&client, team, follow, context, |event| Ok(conversation.entry(event))).await?;
            if let Some(result) = team.and_then(|team| team.result).filter(|result| whole && !result.is_empty()) {
                output.data(&text::continued(&format!("Result:\n{result}")))?;
            }
        }
        LogFormat::Markdown => {
            // The report opens with the result.
            let team = client.reach(team, until).await?;
            let mut report = Report::new(&team);
            output.data(&report.opening())?;
            print(&client, &team.team_id.to_string(), follow, context, |event| Ok(report.entry(event))).await?;
            output.data(&report.closing())?;
        }
    }
    Ok(Exit::Done)
}

/// Gives the team as it stood at the last event, unless the reader left before that.
async fn print(
    client: &Client,
    team: &str,
    follow: Follow,
    context: &Context,
    mut render: impl FnMut(&EventView) -> Result<String>,
) -> Result<Option<TeamView>> {
    let mut following = client.follow(team, follow);
    loop {
        let update = tokio::select! {
            biased;
            () = context.output.until_reader_leaves() => return Ok(None),
            update = following.next() => update?,
        };
        match update {
            Update::Events(events) => {
                context.output.data(&events.iter().map(&mut render).collect::<Result<String>>()?)?
            }
            Update::Reached(team) => return Ok(Some(*team)),
            Update::Team(_) | Update::Stream(_) => {}
        }
    }
}

struct Conversation {
    stream: Stream,
    zone: TimeZone,
    day: Option<Date>,
}

impl Conversation {
    /// The event in local time, after a line with the date if that has changed.
    fn entry(&mut self, event: &EventView) -> String {
        let at = self.zone.to_datetime(event.at);
        let line = event::line(self.stream, &format!("{:.0}", at.time()), event, &text::continued(&event.text));
        if self.day.replace(at.date()) == Some(at.date()) {
            return line + "\n";
        }
        format!("{}\n{line}\n", self.stream.paint(Tone::Faint.style(), &format!("── {} ──", at.date())))
    }
}
