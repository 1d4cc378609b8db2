//! `create`, `run` and `continue`.

mod board;
mod progress;

use std::{cell::Cell, time::Duration};

use tokio::signal::unix::SignalKind;

use self::progress::Progress;
use super::{
    arguments::{ContinueArgs, CreateArgs, OutcomeArgs, PROGRAM, RunArgs, Timeout},
    context::Context,
    error::{Error, Exit, Result},
    launch, outcome,
    output::Output,
    render::{figures, short_id},
    signals::Signals,
    steer,
};
use crate::{
    client::Client,
    protocol::{Command, Created, Done, Status, TeamView},
};

pub async fn create(args: CreateArgs, context: &Context) -> Result<Exit> {
    let created = context.client().create(launch::new_team(args.launch, false, context).await?).await?;
    announce(&created, &context.output);
    if args.format.json {
        context.output.json(&created.team)?;
    } else {
        context.output.data(&created.team.team_id.to_string())?;
    }
    Ok(Exit::Done)
}

pub async fn run(args: RunArgs, context: &Context) -> Result<Exit> {
    let (client, output) = (context.client(), &context.output);
    let new_team = launch::new_team(args.launch, true, context).await?;
    let keyed = new_team.key.is_some();
    // Before the team exists, so that no signal can leave one behind.
    let mut signals = Signals::listen()?;
    let created = tokio::select! {
        created = client.create(new_team) => created?,
        () = signals.second() => return Err(gave_up()),
    };
    announce(&created, output);

    let watch = Watch { keyed, quiet: args.quiet, limit: args.limit, outcome: args.outcome, events_after: 0 };
    see_through(&client, created.team, watch, signals, output).await
}

pub async fn reopen(args: ContinueArgs, context: &Context) -> Result<Exit> {
    let (client, output) = (context.client(), &context.output);
    let (text, models) = (steer::text_or_stdin(args.text, context)?, steer::model_change(args.switch, context)?);
    let mut signals = Signals::listen()?;
    let Done { team, seq } = tokio::select! {
        done = client.reopen(&args.team.name, text, models) => done?,
        () = signals.second() => return Err(gave_up()),
    };
    output.note(&format!("Continued {} ({})", team.name, short_id(&team)));
    output.note(&format!("Limits, from now: {}", figures::limits(&team)));
    let watch =
        Watch { keyed: false, quiet: args.quiet, limit: args.limit, outcome: args.outcome, events_after: seq - 1 };
    see_through(&client, team, watch, signals, output).await
}

/// How a command follows its team.
struct Watch {
    keyed: bool,
    quiet: bool,
    limit: Timeout,
    outcome: OutcomeArgs,
    events_after: u64,
}

async fn see_through(
    client: &Client,
    team: TeamView,
    args: Watch,
    mut signals: Signals,
    output: &Output,
) -> Result<Exit> {
    let stopper = Stopper { client, team: &team, keyed: args.keyed, timed_out: Cell::new(false) };
    let settled = tokio::select! {
        settled = Progress::new(&team, args.quiet, output).follow(client, args.events_after) => settled?,
        error = stopper.stand_by(&mut signals, args.limit.timeout) => return Err(error),
    };
    let cut_short = stopper.timed_out.get() && settled.status == Status::Paused;
    if cut_short {
        output.error("--timeout passed, so the team was paused");
    }
    let exit = outcome::report(&settled, args.outcome, output)?;
    Ok(if cut_short { Exit::GaveUpWaiting } else { exit })
}

fn announce(created: &Created, output: &Output) {
    let team = &created.team;
    let verb = if created.taken_up { "Took up" } else { "Started" };
    let members = figures::counted(team.members.len() as u64, "member");
    output.note(&format!("{verb} {} ({}) with {members}", team.name, short_id(team)));
    output.note(&format!("Limits: {}", figures::limits(team)));
    created.notes.iter().for_each(|note| output.note(&format!("Note: {note}")));
    if team.interactive && !team.status.has_ended() {
        let id = short_id(team);
        output.note(&format!("Talk to it with `{PROGRAM} watch {id}`, or `{PROGRAM} message {id} --wait TEXT`"));
    }
}

fn gave_up() -> Error {
    let message = format!("stopped by a second signal; a team without its run pauses, as `{PROGRAM} list` will show");
    Error::new(Exit::Interrupted, message)
}

/// Stops the team on a signal or at `--timeout`. [`Progress`] then sees it settle, as for any other cause.
struct Stopper<'a> {
    client: &'a Client,
    team: &'a TeamView,
    keyed: bool,
    timed_out: Cell<bool>,
}

impl Stopper<'_> {
    /// Returns only if the command has to end without seeing the team settle.
    async fn stand_by(&self, signals: &mut Signals, timeout: Option<Duration>) -> Error {
        let command = tokio::select! {
            signal = signals.first() => Command::Interrupt { keep: self.keyed && signal == SignalKind::terminate() },
            () = tokio::time::sleep(timeout.unwrap_or(Duration::MAX)) => {
                self.timed_out.set(true);
                Command::Interrupt { keep: true }
            }
        };
        tokio::select! {
            Err(error) = self.send(command) => error,
            () = signals.second() => gave_up(),
        }
    }

    async fn send(&self, command: Command) -> Result<()> {
        let id = self.team.team_id.to_string();
        match self.client.command(&id, command).await {
            // A refusal is no failure if the team has just settled by itself.
            Err(error) if self.client.status(&id).await?.status == Status::Running => Err(error.into()),
            _ => Ok(()),
        }
    }
}
