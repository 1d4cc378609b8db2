//! What `run` and `wait` print of a team that they have waited for, and the exit code that it earns.

use super::{
    arguments::{OutcomeArgs, PROGRAM},
    error::{Exit, Result},
    output::Output,
    render::{Tone, figures, short_id},
    text,
};
use crate::protocol::{ReasonCode, Status, TeamView};

pub fn report(team: &TeamView, args: OutcomeArgs, output: &Output) -> Result<Exit> {
    if args.format.json {
        output.json(team)?;
    } else if let Some(result) = &team.result {
        output.result(result)?;
    }
    let is_blank = team.result.as_ref().is_some_and(|result| result.trim().is_empty());
    if team.status == Status::Completed && is_blank {
        output.warning(&format!("the lead gave no result; `{PROGRAM} logs {}` shows what was done", short_id(team)));
    }
    // A lead that gave no result may have put it in its reason.
    if team.reason_code != Some(ReasonCode::Success) || is_blank {
        team.reason.iter().for_each(|reason| output.note(&format!("Reason: {reason}")));
    }
    let delivery = tell_changes(team, output);
    if team.status == Status::Paused {
        output.note(&format!("To go on: {} && {PROGRAM} wait {}", resume_command(team), short_id(team)));
    }
    if team.reason_code == Some(ReasonCode::LeadFailed) {
        output.note(&format!("To change its model: {PROGRAM} resume {} --model [ROLE=]PROVIDER/MODEL", short_id(team)));
    }
    output.tell(&last_line(team, output));
    Ok(match team.status {
        Status::Completed if delivery != Exit::Done => delivery,
        Status::Completed if team.reason_code == Some(ReasonCode::Partial) && !args.allow_partial => Exit::Partial,
        Status::Completed if team.reason_code == Some(ReasonCode::ChecksChanged) => Exit::ChecksChanged,
        Status::Completed | Status::Running => Exit::Done,
        Status::Disbanded => Exit::Disbanded,
        Status::TimedOut => Exit::TimedOut,
        Status::Paused => Exit::Paused,
    })
}

/// Says what a team has changed, and where that is. It is a failure if they should be on the branch and are not.
pub fn tell_changes(team: &TeamView, output: &Output) -> Exit {
    let folder = team.workspace.display();
    match (&team.branch, &team.diffstat) {
        (Some(branch), Some(diffstat)) => output.note(&format!("The changes are on the branch {branch}:\n{diffstat}")),
        (Some(_), None) if team.status.has_ended() => {
            let status = format!("{PROGRAM} status {}", short_id(team));
            output.error(&format!("the changes are not on the branch, but still in {folder}; `{status}` says why"));
            return Exit::Failed;
        }
        (Some(_), None) => output.note(&format!("The changes so far are in {folder}")),
        (None, _) if !team.changes.is_empty() => output.note(&changed_files(team)),
        (None, _) => {}
    }
    Exit::Done
}

fn changed_files(team: &TeamView) -> String {
    const MAX_LISTED: usize = 50;
    let listed = team
        .changes
        .iter()
        .take(MAX_LISTED)
        .map(|it| format!("\n{:8} {}", it.change.to_string(), text::line(&it.path)));
    let more = team.changes.len().checked_sub(MAX_LISTED + 1).map(|more| format!("\nand {} more", more + 1));
    let (count, id) = (figures::counted(team.changes.len() as u64, "file"), short_id(team));
    let heading = format!("Changed {count}; `{PROGRAM} diff {id}` shows how, and `undo {id}` takes it back:");
    [heading].into_iter().chain(listed).chain(more).collect()
}

fn last_line(team: &TeamView, output: &Output) -> String {
    let how = match team.status {
        Status::Running => "is running after",
        Status::Paused => "is paused after",
        Status::Completed if team.reason_code == Some(ReasonCode::Partial) => "completed in part after",
        Status::Completed if team.reason_code == Some(ReasonCode::ChecksChanged) => {
            "completed with changed checks after"
        }
        Status::Completed => "completed in",
        Status::Disbanded => "was disbanded after",
        Status::TimedOut => "timed out after",
    };
    let outcome = text::line(&format!("Team {} {how} {}", team.name, figures::age(team)));
    format!("{}: {}", output.stderr.paint(Tone::from(team).style().bold(), &outcome), figures::spend(team))
}

/// The command that lets a paused team go on.
pub fn resume_command(team: &TeamView) -> String {
    let options = match team.reason_code {
        Some(ReasonCode::Budget) => doubled_budgets(team),
        Some(ReasonCode::NobodyLeft) => " --message 'NEW INSTRUCTIONS'".into(),
        _ => String::new(),
    };
    format!("{PROGRAM} resume {}{options}", short_id(team))
}

/// Options for the budget that the team's reason names, and for any other that is spent too.
fn doubled_budgets(team: &TeamView) -> String {
    let (budget, usage) = (team.budget, &team.usage);
    let tokens = budget.max_tokens.map_or(f64::INFINITY, |tokens| tokens as f64);
    let budgets = [
        ("max_model_calls", usage.model_calls as f64, budget.max_model_calls as f64),
        ("max_tokens", figures::total_tokens(usage) as f64, tokens),
        ("max_cost_usd", figures::known_cost(team), budget.max_cost_usd),
    ];
    let is_named = |setting| team.reason.as_ref().is_some_and(|reason| reason.contains(setting));
    let in_the_way = budgets.into_iter().filter(|&(setting, used, limit)| is_named(setting) || used >= limit);
    in_the_way
        .map(|(setting, used, limit)| {
            format!(" --{} {}", setting.replace('_', "-"), (200.0 * limit.max(used)).ceil() / 100.0)
        })
        .collect()
}
