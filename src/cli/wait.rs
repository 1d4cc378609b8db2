//! `wait`.

use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::{
    arguments::{PROGRAM, WaitArgs, WaitUntil},
    context::Context,
    error::{Error, Exit, Result},
    outcome,
    output::Output,
    render::short_id,
};
use crate::{
    client::Client,
    protocol::{Status, TeamView, Until},
};

/// How long after `--timeout` the daemon has to say where the remaining teams stand.
const LAST_LOOK: Duration = Duration::from_secs(10);

pub async fn run(args: WaitArgs, context: &Context) -> Result<Exit> {
    let limit = args.limit.timeout.unwrap_or(Duration::MAX);
    let waited = timeout(limit.saturating_add(LAST_LOOK), each_in_turn(&args, limit, context)).await;
    waited.map_err(|_| Error::new(Exit::GaveUpWaiting, "--timeout passed, and the daemon does not answer"))?
}

/// One connection at a time, however many teams there are: the slowest decides when this ends anyway.
async fn each_in_turn(args: &WaitArgs, limit: Duration, context: &Context) -> Result<Exit> {
    let (started, client) = (Instant::now(), context.client());
    let until = match args.until {
        WaitUntil::Settled => Until::Settled,
        WaitUntil::Idle => Until::Idle,
    };
    // Names are resolved to ids first, so that a bad name fails now, and a name can't refer to another team later.
    let mut ids = Vec::new();
    for name in &args.teams {
        ids.push(client.status(name).await?.team_id.to_string());
    }
    let mut worst = Exit::Done;
    for id in &ids {
        let team = match timeout(limit.saturating_sub(started.elapsed()), wait_for(&client, id, until, &context.output))
            .await
        {
            Ok(reached) => reached?,
            Err(_) => {
                let team = client.status(id).await?;
                if team.status == Status::Running {
                    context.output.error(&format!("--timeout passed; {} goes on", team.name));
                    worst = Exit::GaveUpWaiting;
                }
                team
            }
        };
        worst = worst.max(outcome::report(&team, args.outcome, &context.output)?);
    }
    Ok(worst)
}

/// Says so if the team waits for its creator meanwhile, since `wait` would otherwise seem to hang.
async fn wait_for(client: &Client, id: &str, until: Until, output: &Output) -> Result<TeamView> {
    let team = client.reach(id, Until::Idle).await?;
    if until == Until::Idle || team.status != Status::Running {
        return Ok(team);
    }
    let message = format!("{PROGRAM} message {} TEXT", short_id(&team));
    output.note(&format!("Nobody in {} is working; `{message}` wakes its lead. Still waiting.", team.name));
    Ok(client.reach(id, until).await?)
}
