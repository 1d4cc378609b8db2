//! Counts, sizes, money and times.

use jiff::{SignedDuration, Timestamp};

use crate::protocol::{TeamView, UsageView};

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn compact(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

pub fn size(bytes: u64) -> String {
    const MIB: u64 = 1 << 20;
    const GIB: u64 = 1 << 30;
    match bytes {
        ..MIB => format!("{} KiB", bytes.div_ceil(1 << 10)),
        MIB..GIB => format!("{:.1} MiB", bytes as f64 / MIB as f64),
        _ => format!("{:.1} GiB", bytes as f64 / GIB as f64),
    }
}

pub fn total_tokens(usage: &UsageView) -> u64 {
    usage.input_tokens.saturating_add(usage.output_tokens)
}

/// Nothing that was spent is rounded to zero.
pub fn dollars(usd: f64) -> String {
    if usd == 0.0 || usd >= 0.1 {
        return format!("${usd:.2}");
    }
    let exact = format!("${:.4}", usd.max(0.0001));
    exact.strip_suffix("00").unwrap_or(&exact).into()
}

/// For a column headed "cost".
pub fn member_cost(usage: &UsageView) -> String {
    usage.cost_usd.map_or("unknown".into(), dollars)
}

/// What the members with a known price have spent, which is all of it if the team's own figure is known.
pub fn known_cost(team: &TeamView) -> f64 {
    team.usage.cost_usd.unwrap_or_else(|| team.members.iter().filter_map(|member| member.usage.cost_usd).sum())
}

/// For a column headed "cost".
pub fn team_cost(team: &TeamView) -> String {
    match (team.usage.cost_usd, known_cost(team)) {
        (Some(usd), _) => dollars(usd),
        (None, known) if known > 0.0 => format!("over {}", dollars(known)),
        (None, _) => "unknown".into(),
    }
}

/// Calls, tokens and cost.
pub fn spend(team: &TeamView) -> String {
    let cost = match (team.usage.cost_usd, known_cost(team)) {
        (Some(usd), _) => dollars(usd),
        (None, known) if known > 0.0 => format!("over {} (some prices are unknown)", dollars(known)),
        (None, _) => "cost unknown".into(),
    };
    format!("{}, {} tokens, {cost}", counted(team.usage.model_calls, "model call"), compact(total_tokens(&team.usage)))
}

/// The limits in force.
pub fn limits(team: &TeamView) -> String {
    let budget = team.budget;
    let seconds = |number: &serde_json::Number| {
        format!(
            "{:#}",
            SignedDuration::try_from_secs_f64(number.as_f64().unwrap_or_default()).unwrap_or(SignedDuration::MAX)
        )
    };
    let priced = if team.usage.cost_usd.is_some() { "" } else { " where prices are known" };
    let mut limits = vec![counted(budget.max_model_calls, "model call")];
    limits.extend(budget.max_tokens.map(|tokens| format!("{} tokens", compact(tokens))));
    limits.push(format!("{}{priced}", dollars(budget.max_cost_usd)));
    if team.interactive {
        limits.push(format!("{} of work", seconds(&team.max_lifetime_seconds)));
    } else {
        limits.push(format!("{} lifetime", seconds(&team.max_lifetime_seconds)));
        limits.push(format!("{} idle", seconds(&team.idle_timeout_seconds)));
    }
    limits.join(", ")
}

fn seconds_between(start: Timestamp, end: Timestamp) -> i64 {
    end.duration_since(start).as_secs().max(0)
}

/// From the team's start to its end, or to now.
pub fn age(team: &TeamView) -> String {
    let seconds = seconds_between(team.created_at, team.ended_at.unwrap_or_else(Timestamp::now));
    format!("{:#}", SignedDuration::from_secs(seconds))
}

/// As a stopwatch shows it.
pub fn stopwatch(start: Timestamp, end: Timestamp) -> String {
    let seconds = seconds_between(start, end);
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

pub fn ago(then: Timestamp) -> String {
    match seconds_between(then, Timestamp::now()) / 60 {
        0 => "just now".into(),
        minutes @ ..120 => format!("{minutes}m ago"),
        minutes @ ..2880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1440),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_sums_never_look_free() {
        assert_eq!([0.0, 1e-9, 0.0135, 0.02, 0.126].map(dollars), ["$0.00", "$0.0001", "$0.0135", "$0.02", "$0.13"]);
    }

    #[test]
    fn counts_change_unit_before_they_grow_wide() {
        assert_eq!([999, 1000, 999_949, 999_950].map(compact), ["999", "1.0k", "999.9k", "1.0M"]);
    }
}
