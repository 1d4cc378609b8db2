//! How much a conversation has seen of a file as it is now. [`Seen`] holds `VERSION`, or `VERSION+LINES` for a part.

use std::ops::RangeInclusive;

use crate::tools::Seen;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadCoverage {
    Never,
    Outdated,
    /// This many lines from the start, with no gap.
    Part {
        lines: u64,
    },
    Whole,
}

impl ReadCoverage {
    pub fn of(seen: &Seen, path: &str, version: &str) -> Self {
        match seen.get(path).map(|record| record.strip_prefix(version)) {
            None => Self::Never,
            Some(None) => Self::Outdated,
            Some(Some("")) => Self::Whole,
            Some(Some(lines)) => Self::Part { lines: lines.parse().unwrap_or(0) },
        }
    }

    /// The record after these lines have been shown too.
    pub fn record(self, version: String, shown: RangeInclusive<u64>, reached_end: bool) -> String {
        let known = match self {
            Self::Whole => return version,
            Self::Part { lines } => lines,
            Self::Never | Self::Outdated => 0,
        };
        match (*shown.start() <= known + 1, reached_end) {
            (true, true) => version,
            (true, false) => format!("{version}+{}", known.max(*shown.end())),
            (false, _) => format!("{version}+{known}"),
        }
    }
}
