//! What is wrong with a spec, gathered as it is checked.

use super::secrets;

/// More than anyone mends at once. Past it, problems are only counted, so a file of nothing but faults stays cheap.
pub(super) const MAX_SHOWN: usize = 50;
const MAX_QUOTED_CHARS: usize = 80;
const MAX_LISTED: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum File {
    Spec,
    Config,
}

/// A range of bytes in one of the two files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
    pub file: File,
    pub start: usize,
    pub end: usize,
}

pub(super) struct Problem {
    /// None for what came from an option or a variable.
    pub place: Option<Span>,
    pub message: String,
    pub fix: String,
}

#[derive(Default)]
pub(super) struct Tally {
    pub shown: Vec<Problem>,
    pub count: usize,
}

impl Tally {
    fn add(&mut self, problem: Problem) {
        self.count += 1;
        if self.shown.len() < MAX_SHOWN {
            self.shown.push(problem);
        }
    }
}

#[derive(Default)]
pub(super) struct Problems {
    pub errors: Tally,
    pub warnings: Tally,
}

impl Problems {
    pub fn error(&mut self, place: impl Into<Option<Span>>, message: impl Into<String>, fix: impl Into<String>) {
        self.errors.add(Problem { place: place.into(), message: message.into(), fix: fix.into() });
    }

    pub fn warn(&mut self, place: impl Into<Option<Span>>, message: impl Into<String>, fix: impl Into<String>) {
        self.warnings.add(Problem { place: place.into(), message: message.into(), fix: fix.into() });
    }

    /// Whether further errors are only counted, so that no work should go into their wording.
    pub fn is_full(&self) -> bool {
        self.errors.count >= MAX_SHOWN
    }

    /// The fix for a word that is none of `known`: the likeliest, or else the list.
    pub fn suggest<'a>(&self, word: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
        if self.is_full() {
            return String::new();
        }
        match nearest(word, known.clone()) {
            Some(meant) => format!("did you mean {}?", quoted(meant)),
            None => format!("use one of {}", known.take(MAX_LISTED).map(quoted).collect::<Vec<_>>().join(", ")),
        }
    }
}

/// The one of `known` that `word` most likely misspells or shortens.
pub(super) fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    const CLOSE_ENOUGH: f64 = 0.6;
    let comparable = |text: &str| (1..=MAX_QUOTED_CHARS).contains(&text.len());
    let word = Some(word.trim()).filter(|word| comparable(word))?.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let contained = word.len() >= 3 && (candidate.contains(&word) || word.contains(&candidate));
        strsim::normalized_damerau_levenshtein(&word, &candidate) + if contained { CLOSE_ENOUGH } else { 0.0 }
    };
    let scored = known.filter(|candidate| comparable(candidate)).map(|candidate| (likeness(candidate), candidate));
    scored.filter(|(score, _)| *score >= CLOSE_ENOUGH).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, meant)| meant)
}

/// The user's own text, as a message may repeat it.
pub(super) fn quoted(text: &str) -> String {
    let (start, cut) = match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => (&text[..end], "…"),
        None => (text, ""),
    };
    if secrets::holds_credential(start) { "`…`".into() } else { format!("`{start}{cut}`") }
}
