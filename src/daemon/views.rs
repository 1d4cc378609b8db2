//! Teams and events as a caller is shown them. This is the only way from a team's state to the socket.

use std::time::Duration;

use super::activity::Activity;
use crate::{
    classification::{Clearance, Text},
    protocol::{BudgetView, ChangeView, DetailView, Error, EventView, MemberView, TeamView, UsageView},
    team::{
        ChangedFile, Entry, Event, EventKind, MemberId, MemberStatus, ModelCall, Phase, ReasonCode, Status, Team, Usage,
    },
};

/// How much of each member's last output a view has. `logs` has all of it.
const LAST_OUTPUT_BYTES: usize = 16 << 10;

pub fn text(text: &Text, clearance: Clearance) -> String {
    text.shown_to(clearance).map_or_else(|| format!("[withheld: {}]", text.level()), ToString::to_string)
}

/// A live team whose steps can't be stored stands still, so it is shown as paused for that `storage_error`.
pub fn team(
    team: &Team,
    changes: &[ChangedFile],
    activities: &[Activity],
    storage_error: Option<&Error>,
    clearance: Clearance,
) -> TeamView {
    let (charter, budget, shown) = (team.charter(), team.budget(), |words: &Text| text(words, clearance));
    let ending = if let Phase::Ended(ending) = team.phase() { Some(ending) } else { None };
    let (status, cause) = match (team.phase(), storage_error) {
        (Phase::Ended(ending), _) => (ending.status(), Some((ending.code, shown(&ending.reason)))),
        (_, Some(storage_error)) => (Status::Paused, Some((ReasonCode::Storage, storage_error.message.clone()))),
        (Phase::Paused { code, reason, .. }, None) => (Status::Paused, Some((*code, shown(reason)))),
        (Phase::Running, None) => (Status::Running, None),
    };
    let (reason_code, reason) = cause.unzip();
    let has_price = |id| charter.seat(id).has_price;
    let is_priced = team.members().all(|(id, member)| has_price(id) || member.usage.model_calls == 0);
    TeamView {
        team_id: charter.id,
        name: charter.name.clone(),
        status,
        reason,
        reason_code,
        result: ending.map(|ending| shown(&ending.result)),
        aggregate_taint: team.aggregate_taint(),
        classification_ceiling: charter.ceiling,
        created_at: charter.created_at,
        created_by: charter.created_by.clone(),
        ended_at: ending.map(|ending| ending.at),
        interactive: charter.interactive,
        idle_timeout_seconds: seconds(charter.timing.idle_timeout),
        max_lifetime_seconds: seconds(charter.timing.max_lifetime),
        budget: BudgetView {
            max_model_calls: budget.max_model_calls,
            max_tokens: budget.max_tokens,
            max_cost_usd: budget.max_cost_usd,
        },
        usage: usage(team.usage(), is_priced && charter.ids().any(has_price)),
        workspace: charter.workspace.clone(),
        branch: charter.branch.clone().filter(|_| !ending.is_some_and(|ending| ending.unchanged)),
        diffstat: ending.and_then(|ending| ending.diffstat.as_ref()).map(shown),
        changes: Vec::from_iter(
            ending
                .map_or(changes, |ending| &ending.changes)
                .iter()
                .map(|file| ChangeView { path: shown(&file.path), change: file.change }),
        ),
        notices: team.notices().iter().map(shown).collect(),
        members: charter.ids().map(|id| member(team, id, activities.get(id.index()), status, clearance)).collect(),
    }
}

fn member(team: &Team, id: MemberId, activity: Option<&Activity>, status: Status, clearance: Clearance) -> MemberView {
    let (member, seat) = (team.member(id), team.charter().seat(id));
    let waiting_for: Vec<_> = team.awaited_by(id).map(|debtor| team.role(debtor).to_owned()).collect();
    let activity = match member.status() {
        MemberStatus::Failed => "failed".into(),
        MemberStatus::Completed if status.has_ended() => "done".into(),
        MemberStatus::Completed => "retired".into(),
        MemberStatus::Active => activity
            .and_then(Activity::activity)
            .unwrap_or_else(|| if status == Status::Paused { "paused" } else { "taking its next step" }.into()),
        MemberStatus::Idle if waiting_for.is_empty() => "waiting for a message".into(),
        MemberStatus::Idle => format!("waiting for {}", waiting_for.join(", ")),
    };
    MemberView {
        role: seat.role.clone(),
        is_lead: id == team.lead(),
        model: seat.model.clone(),
        status: member.status(),
        activity,
        waiting_for,
        current_taint: team.subject(id).taint(),
        last_activity: member.last_activity,
        last_output: member.last_output.as_ref().map(|output| text(&output.clipped(LAST_OUTPUT_BYTES), clearance)),
        usage: usage(member.usage, seat.has_price),
    }
}

pub fn event(event: Event, team: &Team, clearance: Clearance, full: bool) -> EventView {
    let (role, detail) = (|id| team.role(id).to_owned(), event.detail.map(|detail| *detail).unwrap_or_default());
    let (is_shown, mut words) = (clearance.covers(event.text.level()), text(&event.text, clearance));
    if let (Some(Entry::Reply { calls, .. }), true) = (&detail.entry, is_shown) {
        let calls = calls.iter().map(|call| format!("{} {}", call.name, call.arguments));
        words = Some(words).filter(|words| !words.is_empty()).into_iter().chain(calls).collect::<Vec<_>>().join("\n");
    }
    if !full && matches!(event.kind, EventKind::ToolResult | EventKind::Refused) {
        words = both_ends(words);
    }
    // A model makes up the name and the id.
    let (tool, call_id) = detail.tool.filter(|_| is_shown).unzip();
    let is_priced = |call: &ModelCall| {
        call.usage.cost_usd > 0.0 || event.member.is_some_and(|id| team.charter().seat(id).has_price)
    };
    let call = detail.model_call.as_ref();
    EventView {
        seq: event.seq,
        at: event.at,
        kind: event.kind,
        role: event.member.map(role),
        to: event.to.map(role),
        level: event.text.level(),
        text: if detail.is_subagent && is_shown { format!("(sub-agent) {words}") } else { words },
        answers: event.answers,
        detail: DetailView {
            tool,
            call_id,
            duration_ms: detail.milliseconds,
            model: call.map(|call| call.model.clone()),
            usage: call.map(|call| usage(call.usage, is_priced(call))),
            attempts: call.map(|call| call.attempts),
        },
    }
}

/// The end matters as much: it is where a command says why it failed.
fn both_ends(text: String) -> String {
    const END_BYTES: usize = 1000;
    let (head, tail) =
        (text.floor_char_boundary(END_BYTES), text.ceil_char_boundary(text.len().saturating_sub(END_BYTES)));
    match tail.checked_sub(head).filter(|left_out| *left_out > END_BYTES / 10) {
        Some(left_out) => {
            format!("{}\n[… {left_out} bytes left out; --full shows them …]\n{}", &text[..head], &text[tail..])
        }
        None => text,
    }
}

fn usage(usage: Usage, is_priced: bool) -> UsageView {
    UsageView {
        model_calls: usage.model_calls,
        input_tokens: usage.input_tokens,
        output_tokens: usage.output_tokens,
        cached_tokens: usage.cached_tokens,
        cost_usd: is_priced.then_some(usage.cost_usd),
    }
}

/// A whole number wherever the spec had one.
fn seconds(duration: Duration) -> serde_json::Number {
    let fraction = serde_json::Number::from_f64(duration.as_secs_f64()).filter(|_| duration.subsec_nanos() > 0);
    fraction.unwrap_or_else(|| duration.as_secs().into())
}
