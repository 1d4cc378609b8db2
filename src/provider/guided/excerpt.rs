//! Cuts text down to what bears most on a question, going by the words that they share.

use std::{cmp::Reverse, collections::HashSet};

/// A longer line is judged in parts.
const MAX_PASSAGE_BYTES: usize = 400;
/// Words that start with the same letters count as one: "opened" and "opening".
const STEM_CHARACTERS: usize = 4;
const GAP: &str = "[...]\n";

/// At most the first `bytes` of `text`.
pub fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The places of the `items` that fit in `room` bytes and share most with `question`, in their order. Never none.
pub fn most_relevant(items: &[impl AsRef<str>], question: &str, room: usize) -> Vec<usize> {
    let mut ranked: Vec<_> = (0..items.len()).collect();
    if items.iter().map(|item| item.as_ref().len()).sum::<usize>() <= room {
        return ranked;
    }
    let scores = scores(items, question);
    ranked.sort_by_key(|at| Reverse(scores[*at]));
    let mut used = 0;
    ranked.retain(|at| {
        let is_first = used == 0;
        used += items[*at].as_ref().len();
        is_first || used <= room
    });
    ranked.sort_unstable();
    ranked
}

/// Each of `texts`, with as much left out as it takes for all to fit in about `room` bytes. Each gap is marked.
pub fn passages(texts: &[&str], question: &str, room: usize) -> Vec<String> {
    let split: Vec<Vec<_>> = texts.iter().map(|text| split(text)).collect();
    let mut kept = most_relevant(&split.concat(), question, room).into_iter().peekable();
    let mut place = 0..;
    let join = |passages: &Vec<&str>| {
        let mut text = String::new();
        for (passage, at) in passages.iter().zip(&mut place) {
            match kept.next_if_eq(&at) {
                Some(_) => text.push_str(passage),
                None if text.ends_with(GAP) => {}
                None => text.push_str(GAP),
            }
        }
        text
    };
    split.iter().map(join).collect()
}

/// Paragraphs, or where one is long, as many of its lines or sentences as make a passage.
fn split(mut text: &str) -> Vec<&str> {
    let mut passages = Vec::new();
    while !text.is_empty() {
        let most = start(text, MAX_PASSAGE_BYTES);
        let paragraph = most.find("\n\n").map(|at| at + 2);
        let whole = (most.len() == text.len()).then_some(most.len());
        let last_break = || ["\n", ". ", " "].iter().find_map(|mark| Some(most.rfind(mark)? + mark.len()));
        let (passage, rest) = text.split_at(paragraph.or(whole).or_else(last_break).unwrap_or(most.len()));
        passages.push(passage);
        text = rest;
    }
    passages
}

/// A shared word counts for more the fewer items have it.
fn scores(items: &[impl AsRef<str>], question: &str) -> Vec<usize> {
    let wanted: HashSet<_> = stems(question).collect();
    let shared: Vec<HashSet<_>> =
        items.iter().map(|item| stems(item.as_ref()).filter(|stem| wanted.contains(stem)).collect()).collect();
    let mut holders = std::collections::HashMap::<&str, usize>::new();
    shared.iter().flatten().for_each(|stem| *holders.entry(stem).or_default() += 1);
    shared.iter().map(|stems| stems.iter().map(|stem| items.len() / holders[stem.as_str()]).sum()).collect()
}

fn stems(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.chars().flat_map(char::to_lowercase).take(STEM_CHARACTERS).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_passage_with_the_rare_word_is_kept_and_gaps_are_marked() {
        let filler = "The river runs past the mill.\n\n".repeat(50);
        let text = format!("{filler}The ferry OPENED in 1931.\n\n{filler}");
        let kept = passages(&["The end.", &text], "When was the ferry's opening?", 30);
        assert_eq!(kept, [GAP, "[...]\nThe ferry OPENED in 1931.\n\n[...]\n"]);
    }

    #[test]
    fn what_fits_is_whole_and_what_does_not_is_bounded() {
        let pieces = ["word ", "é", "検査", "\n", "\n\n", ". ", "x"];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let pieces = &pieces[..random.usize(1..=pieces.len())];
            let text: String = (0..random.usize(..900)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(passages(&[&text], "word", text.len()), [text.as_str()]);
            assert!(passages(&[&text], "word", 500)[0].replace(GAP, "").len() <= 500);
        }
    }
}
