//! What a creator does to a live team: `message`, `pause`, `resume` and `disband`.

use std::{io::Read, time::Duration};

use serde_json::json;

use super::{
    arguments::{DisbandArgs, Json, MessageArgs, PauseArgs, ResumeArgs, SwitchArgs},
    context::Context,
    error::{Error, Exit, Result},
    outcome,
    render::short_id,
};
use crate::{
    protocol::{BudgetChange, Command, ReasonCode, TeamView},
    spec::{MAX_TEXT_BYTES, ModelChange, Source},
};

pub async fn message(args: MessageArgs, context: &Context) -> Result<Exit> {
    let (client, output) = (context.client(), &context.output);
    let command = Command::Message { role: args.role.clone(), text: text_or_stdin(args.text, context)? };
    let sent = client.command(&args.team.name, command).await?;
    if !args.wait {
        output.note(&format!("Sent to {}", args.role.as_deref().unwrap_or("the lead")));
        return print_team(&sent.team, args.format, context);
    }
    let answer = tokio::time::timeout(args.timeout.unwrap_or(Duration::MAX), client.answer(&sent)).await;
    let late =
        |_| Error::new(Exit::GaveUpWaiting, "--timeout passed; the message was sent, and `logs` will show its answer");
    let answer = answer.map_err(late)??;
    if args.format.json {
        output.json(&json!({ "team_id": sent.team.team_id, "answer": answer }))?;
    } else {
        output.result(&answer)?;
    }
    Ok(Exit::Done)
}

pub async fn pause(args: PauseArgs, context: &Context) -> Result<Exit> {
    let team = carry_out(&args.team.name, Command::Pause, context).await?;
    context.output.note(&format!("To go on: {}", outcome::resume_command(&team)));
    print_team(&team, args.format, context)
}

pub async fn resume(args: ResumeArgs, context: &Context) -> Result<Exit> {
    let ResumeArgs { max_model_calls, max_tokens, max_cost_usd, .. } = args;
    let message = args.message.map(|text| text_or_stdin(text, context)).transpose()?;
    let command = Command::Resume {
        models: model_change(args.switch, context)?,
        message,
        budget: BudgetChange { max_model_calls, max_tokens, max_cost_usd },
    };
    print_team(&carry_out(&args.team.name, command, context).await?, args.format, context)
}

pub async fn disband(args: DisbandArgs, context: &Context) -> Result<Exit> {
    let team = carry_out(&args.team.name, Command::Disband { reason: args.reason }, context).await?;
    let delivery = outcome::tell_changes(&team, &context.output);
    print_team(&team, args.format, context).map(|_| delivery)
}

/// Says how the team stands afterwards, which need not be what was asked for: it may pause again at once.
async fn carry_out(team: &str, command: Command, context: &Context) -> Result<TeamView> {
    let team = context.client().command(team, command).await?.team;
    let unasked = team.reason.as_ref().filter(|_| team.reason_code != Some(ReasonCode::ByCreator));
    let reason = unasked.map(|reason| format!(": {reason}")).unwrap_or_default();
    context.output.note(&format!("Team {} ({}) is {}{reason}", team.name, short_id(&team), team.status));
    Ok(team)
}

fn print_team(team: &TeamView, format: Json, context: &Context) -> Result<Exit> {
    if format.json {
        context.output.json(team)?;
    }
    Ok(Exit::Done)
}

pub fn model_change(switch: SwitchArgs, context: &Context) -> Result<ModelChange> {
    let config = Source::read_optional(&context.home.config_file())?;
    ModelChange::new(switch.model, config.as_ref()).map_err(Error::usage)
}

pub fn text_or_stdin(text: String, context: &Context) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let mut bytes = Vec::new();
    let read = context.stdin_for("the message").take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Error::io("read stdin", &error))? > MAX_TEXT_BYTES {
        return Err(Error::usage("the message is over 1 MiB; put it in a file in the workspace, and name that"));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        _ => Err(Error::usage("the message is not UTF-8 text; convert it, as with iconv")),
    }
}
