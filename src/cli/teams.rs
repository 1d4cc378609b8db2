//! The stored teams: `status`, `list` and `prune`.

use super::{
    arguments::{ListArgs, PROGRAM, PruneArgs, StatusArgs},
    context::Context,
    error::{Exit, Result},
    render::{figures, tables},
    text,
};

pub async fn status(args: StatusArgs, context: &Context) -> Result<Exit> {
    let Some(team) = args.team else {
        return list(ListArgs { all: false, format: args.format }, context).await;
    };
    let (team, output) = (context.client().status(&team).await?, &context.output);
    if args.format.json {
        output.json(&team)?;
    } else if args.quiet {
        output.data(&team.status.to_string())?;
    } else {
        output.data(&tables::team(&team, output.stdout))?;
    }
    Ok(Exit::Done)
}

pub async fn list(args: ListArgs, context: &Context) -> Result<Exit> {
    let (teams, output) = (context.client().list(args.all).await?, &context.output);
    if args.format.json {
        output.json(&teams)?;
    } else if teams.is_empty() {
        output.note(&format!("There are no teams. Start one with `{PROGRAM} run SPEC`."));
    } else {
        output.data(&tables::teams(&teams, output.stdout))?;
    }
    Ok(Exit::Done)
}

pub async fn prune(args: PruneArgs, context: &Context) -> Result<Exit> {
    let (pruned, output) = (context.client().prune(args.older_than.unwrap_or_default()).await?, &context.output);
    if args.format.json {
        output.json(&pruned)?;
    } else {
        output.data(
            &pruned.iter().map(|team| format!("{} {}\n", team.team_id, text::line(&team.name))).collect::<String>(),
        )?;
    }
    output.note(&format!("Removed {}", figures::counted(pruned.len() as u64, "ended team")));
    Ok(Exit::Done)
}
