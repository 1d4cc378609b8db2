//! Random things to do to a tree. There are few names, so that moves meet, and no link leads out of the tree.

use fastrand::Rng;

use super::{shell, write};
use crate::harness::*;

const NAMES: [&[u8]; 10] =
    [b"a", b"b", b"out", b"x.log", b"two words", b"line\nbreak", b":colon", b"-dash", b"\xff\xfe", "水\"*".as_bytes()];
const PATTERNS: [&str; 6] = ["*.log", "out/", "/a", "!x.log", "two*", "*"];
const MODES: [&str; 5] = ["600", "644", "700", "755", "775"];
/// These keep the owner out, unless that is root.
const TIGHT_MODES: [&str; 4] = ["000", "200", "444", "555"];

/// Who makes a move. What a move leaves says whose it was.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// The user, before the commit.
    History,
    /// The user, since. These files hold the word `uncommitted`, and only these links lack a leading `./`.
    Uncommitted,
    Member,
}

/// A script of so many moves, any of which may fail.
pub fn script(author: Author, moves: usize, random: &mut Rng) -> String {
    (0..moves).map(|_| command(author, random) + "\n").collect::<String>() + "true"
}

/// A member's command, or its use of a file tool.
pub fn reply(random: &mut Rng) -> Reply {
    let path = String::from_utf8_lossy(&path(random)).into_owned();
    let read = call("read_file", json!({ "path": path }));
    match random.u8(..5) {
        0 => read.and(write(&path, &format!("line {}\n", random.u32(..)))),
        1 => read.and(call("edit_file", json!({ "path": path, "old_text": "line", "new_text": "edited line" }))),
        _ => shell(&script(Author::Member, 5, random)),
    }
}

fn command(author: Author, random: &mut Rng) -> String {
    let (this, that) = (path(random), path(random));
    let (start, stamp) = if author == Author::Uncommitted { ("", "uncommitted") } else { ("./", "") };
    let (at, other, target) = (word("./", &this), word("./", &that), word(start, &that));
    let holder = word("./", this.split(|byte| *byte == b'/').next().unwrap());
    let make_room = if this.contains(&b'/') { format!("mkdir -p {holder};") } else { String::new() };
    // All are of one length, so that a file's size doesn't give a change away.
    let text = format!("line {:08x} {stamp}", random.u32(..));
    match random.u8(..13) {
        0 => format!("rm -rf {at}"),
        1 if author == Author::Member => format!("mv -f {at} {other}"),
        2 if author == Author::Member => format!("chmod {} {at}", random.choice(TIGHT_MODES).unwrap()),
        3 => format!("test -d {at} || chmod {} {at}", random.choice(MODES).unwrap()),
        4 => format!("{make_room} rm -rf {at}; ln -s -- {target} {at}"),
        5 => format!("rm -rf {holder}; mkdir {holder} && echo '{text}' > {holder}/a"),
        6 => format!("rm -rf {holder}; echo '{text}' > {holder}"),
        7 => format!("mkdir -p -m 750 {at}"),
        8 => {
            let folder = if random.bool() { "." } else { &holder };
            format!("echo '{}' >> {folder}/.gitignore", random.choice(PATTERNS).unwrap())
        }
        9 => format!("{make_room} printf '\\0\\377\\r\\n{text}' >> {at}"),
        _ => format!("{make_room} echo '{text}' > {at}"),
    }
}

fn path(random: &mut Rng) -> Vec<u8> {
    (0..random.usize(1..=2)).map(|_| random.choice(NAMES).unwrap()).collect::<Vec<_>>().join(&b'/')
}

/// Any bytes, as one word for `sh`.
fn word(start: &str, bytes: &[u8]) -> String {
    let escaped: String = bytes.iter().map(|byte| format!("\\{byte:03o}")).collect();
    format!("\"$(printf '{start}{escaped}')\"")
}
