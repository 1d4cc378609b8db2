//! Makes text from users, models and servers safe to show: it can't steer a terminal, reorder what a reader sees,
//! pass for a line of ours or give a command to a CI runner.

use std::fmt::Write;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Starts each line of a text after its first. It is not white space, which CI runners skip.
const GUTTER: &str = "  │ ";
/// Room for the longest emoji.
const MAX_COLUMN_BYTES: usize = 20;

/// Controls, line and paragraph separators, and bidirectional embeddings, overrides and isolates.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Whether a `[` after this would open a command, as in `##[error]`, `##vso[…]` and `##teamcity[…]`.
fn opens_ci_command(before: &str) -> bool {
    before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with("##")
}

/// Puts a backslash into whatever a CI runner would take for a command in this line.
pub fn defused(line: &str) -> String {
    // GitHub's `::error::…`, which counts at the start of a line alone.
    let body = line.trim_start();
    let command_at = body.strip_prefix("::").is_some_and(|rest| rest.contains("::")).then(|| line.len() - body.len());
    let mut safe = String::with_capacity(line.len());
    for (at, c) in line.char_indices() {
        if Some(at) == command_at || (c == '[' && opens_ci_command(&line[..at])) {
            safe.push('\\');
        }
        safe.push(c);
    }
    safe
}

fn escaped(line: &str) -> String {
    let mut safe = String::with_capacity(line.len());
    for c in line.chars() {
        if is_unsafe(c) && c != '\t' {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

/// Replaces each unsafe character with exactly one, so that the cursor of a line that is being edited stays in place.
pub fn glyph(c: char) -> char {
    match c {
        '\n' => '↵',
        '\t' => ' ',
        c if is_unsafe(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    }
}

/// Keeps lines and tabs.
pub fn block(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let body = line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line);
        safe += &defused(&escaped(body));
        safe += &line[body.len()..];
    }
    safe
}

/// Keeps lines, and marks each after the first as a continuation.
pub fn continued(text: &str) -> String {
    block(text.trim()).lines().collect::<Vec<_>>().join(&format!("\n{GUTTER}"))
}

/// One line, with each run of white space as one space.
pub fn line(text: &str) -> String {
    block(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// One line of at most `columns`, which ends in `…` if it was cut.
pub fn clipped(text: &str, columns: usize) -> String {
    let mut line = line(text);
    if line.width() <= columns {
        return line;
    }
    let mut used = 0;
    let end = line.char_indices().find(|&(_, c)| {
        used += c.width().unwrap_or(0);
        used >= columns
    });
    // Characters of no width could be countless, and the loop below measures the line again for each.
    let most = line.floor_char_boundary(columns.saturating_mul(MAX_COLUMN_BYTES));
    line.truncate(end.map_or(most, |(at, _)| at.min(most)));
    // An emoji's variation selector widens it, which no sum of single characters shows.
    while line.width() >= columns && line.pop().is_some() {}
    line + "…"
}

/// The same JSON value, with `\u` escapes for what JSON itself lets through.
pub fn json(serialized: &str) -> String {
    let mut safe = String::with_capacity(serialized.len());
    for (at, c) in serialized.char_indices() {
        if is_unsafe(c) || (c == '[' && opens_ci_command(&serialized[..at])) {
            let _ = write!(safe, "\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hostile_texts() -> impl Iterator<Item = String> {
        let pieces: Vec<_> = "\x1b[2J|\r|\n|\r\n|\t| |\0|\x7f|\u{85}|\u{9b}|\u{202e}|\u{2066}|\u{2028}|::|error|#|##|[|vso|\"|\\|水|❤\u{fe0f}|e\u{301}"
            .split('|')
            .collect();
        let mut random = fastrand::Rng::with_seed(7);
        (0..5000).map(move |_| (0..random.usize(..14)).map(|_| pieces[random.usize(..pieces.len())]).collect())
    }

    fn assert_safe(shown: &str) {
        for line in shown.lines() {
            assert!(!line.chars().any(|c| is_unsafe(c) && c != '\t'), "{shown:?}");
            assert!(!line.contains("##[") && !line.contains("##vso["), "{shown:?}");
            assert!(!line.trim_start().starts_with("::error::"), "{shown:?}");
        }
    }

    #[test]
    fn no_text_gets_through_as_anything_but_text() {
        for text in hostile_texts() {
            [block(&text), continued(&text), line(&text), clipped(&text, 9)]
                .iter()
                .for_each(|shown| assert_safe(shown));
            assert!(continued(&text).lines().skip(1).all(|line| line.starts_with(GUTTER)), "{text:?}");
            assert!(!line(&text).contains(['\n', '\t']), "{text:?}");
            assert!(clipped(&text, 9).width() <= 9, "{text:?}");
        }
    }

    #[test]
    fn a_flood_of_invisible_characters_is_cut() {
        let hearts = "❤\u{fe0f}".repeat(6);
        let text = format!("{hearts}{}end", "\u{200b}".repeat(300_000));
        assert_eq!(clipped(&text, 9), "❤\u{fe0f}".repeat(4) + "…");
    }

    #[test]
    fn json_keeps_its_value() {
        for text in hostile_texts() {
            let shown = json(&serde_json::to_string(&[&text]).unwrap());
            assert_safe(&shown);
            assert_eq!(serde_json::from_str::<[String; 1]>(&shown).unwrap(), [text]);
        }
    }

    #[test]
    fn ordinary_text_is_unchanged() {
        let text = "## Plan\r\n\t- [x] std::io, 水獺, שלום, 👩‍🔬\n";
        assert_eq!(block(text), text);
        assert_eq!(block("\x1b[31mred\r"), r"\u{1b}[31mred\r");
        assert_eq!(clipped("水獺水獺水獺", 8), "水獺水…");
    }
}
