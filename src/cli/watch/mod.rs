//! `watch`: the terminal, and the loop that feeds [`State`] and draws it.

mod screen;
mod state;
#[cfg(test)]
mod tests;

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use crossterm::{
    event::{DisableBracketedPaste, EnableBracketedPaste, EventStream},
    execute,
};
use futures::{StreamExt, stream::FuturesUnordered};
use ratatui::DefaultTerminal;
use tokio::time::{MissedTickBehavior, interval};

use self::state::{Action, State};
use super::{
    arguments::{PROGRAM, WatchArgs},
    context::Context,
    error::{Error, Exit, Result},
    signals::Signals,
};
use crate::{
    client::Client,
    protocol::{Command, TeamView, Update},
};

const FRAME: Duration = Duration::from_millis(100);

pub async fn run(args: WatchArgs, context: &Context) -> Result<Exit> {
    if !context.output.stdout.live || !io::stdin().is_terminal() {
        return Err(Error::usage(format!("watch needs a terminal; in a script, use `{PROGRAM} logs TEAM --follow`")));
    }
    let client = context.client();
    let team = match args.team {
        Some(team) => client.status(&team).await?,
        None => newest_live(&client).await?,
    };
    let mut signals = Signals::listen()?;
    let mut terminal = FullScreen::enter().map_err(lost_terminal)?;
    tokio::select! {
        watched = watch(&client, State::new(team), &mut terminal.0, context.output.stdout.colour) => watched,
        _ = signals.first() => Ok(Exit::Interrupted),
    }
}

async fn newest_live(client: &Client) -> Result<TeamView> {
    let live = client.list(false).await?.into_iter().find(|team| !team.status.has_ended());
    live.ok_or_else(|| Error::failed(format!("no team is live; start one with `{PROGRAM} create SPEC`")))
}

async fn watch(client: &Client, mut state: State, terminal: &mut DefaultTerminal, colour: bool) -> Result<Exit> {
    let id = &state.team.team_id.to_string();
    let mut following = client.follow(id, state.follow());
    let mut live = true;
    let mut input = EventStream::new();
    let mut sending = FuturesUnordered::new();
    let mut frames = interval(FRAME);
    frames.set_missed_tick_behavior(MissedTickBehavior::Skip);
    loop {
        tokio::select! {
            update = following.next(), if live => {
                let update = update?;
                live = !matches!(update, Update::Reached(_));
                state.apply(update);
                // Updates may come by the thousand; the next frame shows them.
                continue;
            }
            event = input.next() => {
                let Some(event) = event else { return Ok(Exit::Done) };
                match state.handle(event.map_err(lost_terminal)?) {
                    Some(Action::Quit) => return Ok(Exit::Done),
                    Some(Action::Refollow) => following = client.follow(id, state.follow()),
                    Some(Action::Send { role, text }) => sending.push(async move {
                        let message = Command::Message { role: Some(role), text: text.clone() };
                        client.command(id, message).await.map_err(|error| (text, error.message))
                    }),
                    None => {}
                }
            }
            Some(sent) = sending.next() => {
                if let Err((text, why)) = sent {
                    state.not_sent(text, why);
                }
            }
            _ = frames.tick() => {}
        }
        terminal.draw(|frame| screen::draw(frame, &state, colour)).map_err(lost_terminal)?;
    }
}

fn lost_terminal(error: io::Error) -> Error {
    Error::io("use the terminal", &error)
}

/// Restores the terminal when dropped. On a panic, ratatui's hook does so first, so that the message can be read.
struct FullScreen(DefaultTerminal);

impl FullScreen {
    fn enter() -> io::Result<Self> {
        let screen = Self(ratatui::try_init().inspect_err(|_| drop(ratatui::try_restore()))?);
        // Else a pasted line break would send half a message, and the rest would be taken for keys.
        execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(screen)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = execute!(io::stdout(), DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}
