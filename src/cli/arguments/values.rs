//! How arguments' values are read, and what a shell may offer for them.

use std::time::Duration;

use clap_complete::{ArgValueCandidates, CompletionCandidate};
use jiff::{Span, SpanRelativeTo};

use crate::classification::Level;

/// Refuses a blank, which is what a script passes for a variable that it forgot to set.
pub fn name(text: &str) -> Result<String, &'static str> {
    Some(text.trim()).filter(|name| !name.is_empty()).map(str::to_owned).ok_or("it is blank")
}

/// Seconds, or a span such as `90m` or `7 days`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text
            .to_ascii_lowercase()
            .parse::<Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .and_then(Duration::try_from)
            .ok(),
    };
    duration.ok_or("give seconds, or a time such as 90s, 5m, 2h or 7d")
}

pub fn count(text: &str) -> Result<u64, &'static str> {
    text.trim().replace('_', "").parse().ok().filter(|&count| count > 0).ok_or("give a whole number above 0")
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|usd: &f64| usd.is_finite() && *usd > 0.0)
        .ok_or("give a number above 0, such as 2.5")
}

pub fn levels() -> ArgValueCandidates {
    ArgValueCandidates::new(|| Level::ALL.map(|level| CompletionCandidate::new(level.name())).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_people_type_them() {
        for (text, seconds) in [
            ("0", 0.0),
            ("0.5", 0.5),
            (" 90s", 90.0),
            ("5m", 300.0),
            ("1H30m", 5400.0),
            ("7 days", 604_800.0),
            ("1w", 604_800.0),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_secs_f64(seconds)), "{text}");
        }
        for text in ["", "-1", "-5m", "nan", "inf", "1e99", "soon", "1 month"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
