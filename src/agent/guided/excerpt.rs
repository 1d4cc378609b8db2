//! Cuts text down to what bears most on a question, going by the words that they share.

use std::collections::{BTreeSet, HashMap};

/// A longer line is judged in parts.
const MAX_PASSAGE_BYTES: usize = 400;
/// Words that start with the same letters count as one: "opened" and "opening".
const STEM_CHARACTERS: usize = 4;
/// Common in questions and rare in documents, so they would pass for what a question is about.
const ASKING_WORDS: [&str; 15] = [
    "what", "which", "who", "whom", "whose", "when", "where", "why", "how", "many", "much", "do", "does", "did",
    "there",
];
/// From here on, Unicode has the scripts that put no spaces between words.
const FIRST_IDEOGRAPH: char = '\u{2e80}';
const GAP: &str = "[...]\n";

/// At most the first `bytes` of `text`.
pub fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// The places of all `items`, starting with the one that shares most with `question`.
pub fn ranked(items: &[impl AsRef<str>], question: &str) -> Vec<usize> {
    let (mut places, scores) = (Vec::from_iter(0..items.len()), scores(items, question));
    places.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
    places
}

/// The places of the `items` that fit in `room` bytes and share most with `question`, in their order. Never none.
pub fn most_relevant(items: &[impl AsRef<str>], question: &str, room: usize) -> Vec<usize> {
    if items.iter().map(|item| item.as_ref().len()).sum::<usize>() <= room {
        return (0..items.len()).collect();
    }
    let mut ranked = ranked(items, question);
    let mut used = 0;
    ranked.retain(|at| {
        let is_first = used == 0;
        used += items[*at].as_ref().len();
        is_first || used <= room
    });
    ranked.sort_unstable();
    ranked
}

/// The places of the `documents`, each a name and a text, whose best passage is at least half as good as the best
/// of all. The best comes last.
pub fn contenders(documents: &[(&str, &str)], question: &str) -> Vec<usize> {
    let named = |(at, (name, text)): (usize, &(&str, &str))| -> Vec<_> {
        split(text).into_iter().map(|passage| (at, format!("{name} {passage}"))).collect()
    };
    let (owners, passages): (Vec<_>, Vec<_>) = documents.iter().enumerate().flat_map(named).unzip();
    let mut bests = vec![0.0; documents.len()];
    for (owner, score) in owners.into_iter().zip(scores(&passages, question)) {
        bests[owner] = score.max(bests[owner]);
    }
    let bar = bests.iter().copied().fold(0.0, f64::max) / 2.0;
    let mut places: Vec<_> = (0..documents.len()).filter(|at| bests[*at] >= bar).collect();
    places.sort_by(|a, b| bests[*a].total_cmp(&bests[*b]));
    places
}

/// Each of `texts`, with as much left out as it takes for all to fit in about `room` bytes. Each gap is marked.
/// None for a text of which nothing is left.
pub fn passages(texts: &[&str], question: &str, room: usize) -> Vec<Option<String>> {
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
        (text != GAP).then_some(text)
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
fn scores(items: &[impl AsRef<str>], question: &str) -> Vec<f64> {
    let wanted: BTreeSet<_> = stems(question).collect();
    let shared: Vec<BTreeSet<_>> =
        items.iter().map(|item| stems(item.as_ref()).filter(|stem| wanted.contains(stem)).collect()).collect();
    let mut holders = HashMap::<&str, f64>::new();
    shared.iter().flatten().for_each(|stem| *holders.entry(stem).or_default() += 1.0);
    let weight = |stem: &String| ((items.len() + 1) as f64 / holders[stem.as_str()]).ln();
    shared.iter().map(|stems| stems.iter().map(weight).sum()).collect()
}

fn stems(text: &str) -> impl Iterator<Item = String> {
    let words =
        text.split(|c: char| !c.is_alphanumeric()).flat_map(|run| run.split_inclusive(|c| c >= FIRST_IDEOGRAPH));
    let words = words.filter(|word| !ASKING_WORDS.iter().any(|asking| word.eq_ignore_ascii_case(asking)));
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
        assert_eq!(kept, [None, Some("[...]\nThe ferry OPENED in 1931.\n\n[...]\n".into())]);
    }

    #[test]
    fn documents_contend_by_name_and_text_in_any_script() {
        let documents = [
            ("ferry", "The route opened in 1931."),
            ("mill", "Who knows when?"),
            ("inn", "By the ferry."),
            ("港", "灯台は高い"),
        ];
        assert_eq!(contenders(&documents, "When was the ferry opened?"), [2, 0]);
        assert_eq!(contenders(&documents, "その灯台の高さは"), [3]);
        assert_eq!(contenders(&documents, "Summarise."), [0, 1, 2, 3]);
    }

    #[test]
    fn what_fits_is_whole_and_what_does_not_is_bounded() {
        let pieces = ["word ", "é", "検査", "\n", "\n\n", ". ", "x"];
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..200 {
            let pieces = &pieces[..random.usize(1..=pieces.len())];
            let text: String = (0..random.usize(..900)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert_eq!(passages(&[&text], "word", text.len()), [Some(text.clone())]);
            assert!(passages(&[&text], "word", 500)[0].as_ref().unwrap().replace(GAP, "").len() <= 500);
        }
    }
}
