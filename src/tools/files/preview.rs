//! A few files with their first words, for guided mode.

use std::path::Path;

use super::{FileCall, walk::Walk};
use crate::{
    classification::{Level, Subject},
    conversation::FilePreview,
    jobs::Stop,
    tools::{Seen, Setup, workspace::Workspace},
};

const MAX_FILES: usize = 200;
const MAX_TRIED: usize = 400;
const WORDS: usize = 24;
const MAX_CHARACTERS: usize = 200;

/// Reads as a member with a `PUBLIC` ceiling would, so that anyone may be shown the result.
pub fn preview(Setup { spec, changes, .. }: &Setup, workspace: &Workspace, stop: &Stop) -> Vec<FilePreview> {
    let (mut subject, seen) = (Subject::new(Level::Public), Seen::new());
    let Ok(walk) = Walk::new(workspace, Path::new(""), subject, stop) else { return Vec::new() };
    let files = std::iter::from_fn(|| walk.next_batch()).flat_map(|(_, batch)| {
        let names = batch.entries.into_iter().filter(|(_, kind)| kind.is_file()).map(|(name, _)| name);
        let shown = names.filter(|name| batch.folder.shows(workspace, name.as_ref(), false));
        shown.map(|name| batch.folder.path.join(name)).collect::<Vec<_>>()
    });
    let is_material = |path: &std::path::PathBuf| {
        let hidden = path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
        !hidden && !workspace.is_spec(path)
    };
    let files = files.take(MAX_TRIED).filter(is_material).filter_map(|path| path.to_str().map(String::from));
    let mut call =
        FileCall { spec, changes, writes: None, workspace, stop, subject: &mut subject, seen: &seen, saw: &mut None };
    let previews = spec.inputs.keys().map(|name| format!("input:{name}")).chain(files).filter_map(|path| {
        let text = call.read_lines(&path, 1, u64::MAX).ok()?;
        let words = text.split_whitespace().take(WORDS).collect::<Vec<_>>().join(" ");
        Some(FilePreview { path, first_words: words.chars().take(MAX_CHARACTERS).collect() })
    });
    previews.take(MAX_FILES).collect()
}
