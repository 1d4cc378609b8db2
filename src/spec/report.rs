//! Problems as users see them: each with its file, its line and its fix.

use std::{fmt, ops::Range};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{
    Source,
    problems::{File, Problem, Span, Tally},
    secrets,
};

/// The most characters shown before, in and after the marked part of a line.
const EXCERPT_CHARS: usize = 60;
const MAX_MESSAGE_CHARS: usize = 600;

/// A spec's errors, or its warnings. Nothing in it can control a terminal or give away a key.
#[derive(Clone, Debug)]
pub struct Report {
    level: Level<'static>,
    entries: Vec<Entry>,
    unshown: usize,
}

#[derive(Clone, Debug)]
struct Entry {
    message: String,
    fix: String,
    location: Option<Location>,
}

#[derive(Clone, Debug)]
struct Location {
    file: String,
    line: usize,
    /// A part of the line and the marked range in it; none where the line may hold a secret.
    excerpt: Option<(String, Range<usize>)>,
}

impl Report {
    pub(super) fn new(level: Level<'static>, mut tally: Tally, spec: &Source, config: Option<&Source>) -> Self {
        tally.shown.sort_by_key(|problem| problem.place);
        let locate = |place: Span| match place.file {
            File::Spec => Some(Location::of(place, spec)),
            File::Config => config.map(|config| Location::of(place, config)),
        };
        let entry = |problem: &Problem| Entry {
            message: printable(problem.message.chars().take(MAX_MESSAGE_CHARS)),
            fix: printable(problem.fix.chars().take(MAX_MESSAGE_CHARS)),
            location: problem.place.and_then(locate),
        };
        Self { level, entries: tally.shown.iter().map(entry).collect(), unshown: tally.count - tally.shown.len() }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// One line a problem, for a caller that never saw a file.
    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.entries.iter().map(|entry| format!("{}; {}", entry.message, entry.fix))
    }

    /// For scripts and editors.
    pub fn to_json(&self) -> serde_json::Value {
        let object = |Entry { message, fix, location }: &Entry| {
            let (file, line) = location.as_ref().map(|location| (&location.file, location.line)).unzip();
            serde_json::json!({ "file": file, "line": line, "message": message, "fix": fix })
        };
        self.entries.iter().map(object).collect()
    }

    fn group<'a>(&self, entry: &'a Entry) -> Group<'a> {
        let titled = Group::with_title(self.level.clone().primary_title(&entry.message));
        let located = match &entry.location {
            Some(Location { file, line, excerpt: Some((text, marked)) }) => {
                let mark = AnnotationKind::Primary.span(marked.clone());
                titled.element(Snippet::source(text).path(file).line_start(*line).annotation(mark))
            }
            Some(Location { file, line, excerpt: None }) => titled.element(Origin::path(file).line(*line)),
            None => titled,
        };
        located.element(Level::HELP.message(&entry.fix))
    }
}

/// As a compiler would print it.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let renderer = Renderer::plain();
        let mut parts: Vec<_> = self.entries.iter().map(|entry| renderer.render(&[self.group(entry)])).collect();
        if self.unshown > 0 {
            parts.push(format!("… and {} more", self.unshown));
        }
        f.write_str(&parts.join("\n\n"))
    }
}

impl Location {
    fn of(place: Span, source: &Source) -> Self {
        let text = source.text.as_str();
        let start = text.floor_char_boundary(place.start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |newline| start + newline);
        let end = text.floor_char_boundary(place.end).clamp(start, line_end);
        let excerpt = (line_start < line_end && !secrets::may_be_in(&text[line_start..line_end]))
            .then(|| excerpt(&text[line_start..start], &text[start..end], &text[end..line_end]));
        Self { file: printable(source.name.chars()), line: text[..start].matches('\n').count() + 1, excerpt }
    }
}

fn excerpt(before: &str, marked: &str, after: &str) -> (String, Range<usize>) {
    let mut text = match before.char_indices().nth_back(EXCERPT_CHARS) {
        Some((start, _)) => format!("…{}", printable(before[start..].chars())),
        None => printable(before.chars()),
    };
    let start = text.len();
    text += &printable(marked.chars().take(EXCERPT_CHARS));
    let range = start..text.len();
    if marked.chars().nth(EXCERPT_CHARS).is_some() {
        return (text + "…", range);
    }
    text += &printable(after.chars().take(EXCERPT_CHARS));
    text.extend(after.chars().nth(EXCERPT_CHARS).map(|_| '…'));
    (text, range)
}

/// Whether a character moves the cursor, breaks the line or turns the text round.
pub(super) fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn printable(text: impl Iterator<Item = char>) -> String {
    let shown = |c| match c {
        '\t' | '\n' => ' ',
        c if is_control(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.map(shown).collect()
}
