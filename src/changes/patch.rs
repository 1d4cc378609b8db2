//! Changes as text, in the form that `git apply` reads.

use std::{fmt::Write, io, os::unix::ffi::OsStrExt, path::Path, time::Duration};

use similar::{ChangeTag, TextDiff};

use super::{record::Change, store::Store};
use crate::files::{Entry, Kind};

/// Nobody reads a longer one, and it would hold up the rest.
const MAX_COMPARED_BYTES: u64 = 8 << 20;
/// After this, the result is longer than it need be, and still right.
const COMPARING_TIME: Duration = Duration::from_secs(2);
const LINK_MODE: &str = "120000";

pub fn of_file(change: &Change, store: &Store) -> io::Result<String> {
    match change.files() {
        // Git has no change of kind: the one goes, and the other comes.
        [Some(old), Some(new)] if old.is_file() != new.is_file() => {
            Ok(part(&change.path, [Some(old), None], store)? + &part(&change.path, [None, Some(new)], store)?)
        }
        sides => part(&change.path, sides, store),
    }
}

fn part(path: &Path, sides: [Option<&Entry>; 2], store: &Store) -> io::Result<String> {
    let [a, b] = ["a/", "b/"].map(|side| quoted(side, path));
    let mut patch = format!("diff --git {a} {b}\n");
    patch += &match sides.map(|side| side.map(mode)) {
        [None, Some(new)] => format!("new file mode {new}\n"),
        [Some(old), None] => format!("deleted file mode {old}\n"),
        [Some(old), Some(new)] if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    let or_null = |side: Option<&Entry>, name: String| if side.is_some() { name } else { "/dev/null".into() };
    let (a, b) = (or_null(sides[0], a), or_null(sides[1], b));
    match texts(sides, store)? {
        Some([old, new]) if old == new => {}
        Some([old, new]) => {
            // The tab tells where a name with spaces ends.
            let end = |name: &str| if name.contains(' ') { "\t" } else { "" };
            patch += &format!("--- {a}{}\n+++ {b}{}\n", end(&a), end(&b));
            let [old, new] = [&old, &new].map(|text| lines(text));
            for hunk in compare(&old, &new).unified_diff().iter_hunks() {
                writeln!(patch, "{}", hunk.header()).ok();
                for line in hunk.iter_changes() {
                    let end = if line.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
                    write!(patch, "{}{}{end}", line.tag(), line.value()).ok();
                }
            }
        }
        None => patch += &format!("Binary files {a} and {b} differ\n"),
    }
    Ok(patch)
}

pub fn stat(changes: &[&Change], store: &Store) -> io::Result<String> {
    let (mut rows, mut totals) = (Vec::new(), [0, 0]);
    for change in changes {
        let counts = texts(change.files(), store)?.map(|[old, new]| {
            let [old, new] = [&old, &new].map(|text| lines(text));
            let diff = compare(&old, &new);
            [ChangeTag::Insert, ChangeTag::Delete]
                .map(|tag| diff.iter_all_changes().filter(|it| it.tag() == tag).count())
        });
        let [gained, lost] = counts.unwrap_or_default();
        totals = [totals[0] + gained, totals[1] + lost];
        rows.push((
            quoted("", &change.path),
            if counts.is_some() { format!("+{gained} -{lost}") } else { "binary".into() },
        ));
    }
    let Some(width) = rows.iter().map(|(name, _)| name.chars().count().min(60)).max() else { return Ok(String::new()) };
    let lines: String = rows.iter().map(|(name, counts)| format!(" {name:width$} | {counts}\n")).collect();
    let files = if rows.len() == 1 { "file" } else { "files" };
    Ok(format!("{lines} {} {files} changed, +{} -{}\n", rows.len(), totals[0], totals[1]))
}

/// Only a line feed ends a line, as for git.
fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

fn compare<'a>(old: &'a [&'a str], new: &'a [&'a str]) -> TextDiff<'a, 'a, 'a, str> {
    TextDiff::configure().timeout(COMPARING_TIME).diff_slices(old, new)
}

/// `None` unless both sides were saved, and are UTF-8 text.
fn texts(sides: [Option<&Entry>; 2], store: &Store) -> io::Result<Option<[String; 2]>> {
    let text = |side: Option<&Entry>| {
        let bytes = match side.map(|entry| (&entry.kind, entry.size)) {
            None => Vec::new(),
            Some((Kind::Link(target), _)) => target.as_os_str().as_bytes().into(),
            Some((Kind::File(Some(content)), ..=MAX_COMPARED_BYTES)) => store.content(*content)?,
            Some(_) => return io::Result::Ok(None),
        };
        Ok(String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
    };
    Ok(text(sides[0])?.zip(text(sides[1])?).map(Into::into))
}

fn mode(entry: &Entry) -> &'static str {
    match entry.kind {
        Kind::Link(_) => LINK_MODE,
        _ if entry.mode & 0o100 != 0 => "100755",
        _ => "100644",
    }
}

/// An odd name is written as a string in C.
fn quoted(prefix: &str, path: &Path) -> String {
    if let Some(plain) = path.to_str().filter(|name| !name.contains(|c: char| c.is_control() || "\"\\".contains(c))) {
        return format!("{prefix}{plain}");
    }
    let escape = |byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{prefix}{}\"", path.as_os_str().as_bytes().iter().map(escape).collect::<String>())
}
