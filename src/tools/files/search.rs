//! `search_files`: by name or by content, on several threads, with the same results in the same order each time.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Arc, Mutex, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};

use super::{
    FileCall, PAGE_BYTES, run_blocking,
    walk::{Batch, Folder, Position, Walk, shown},
};
use crate::{
    classification::{Level, Subject},
    conversation::tool_names,
    jobs::{Checked, Stop, side_by_side},
    spec::ToolGroup,
    tools::{
        arguments::Arguments,
        problem::{Problem, Result},
        tool::{Schema, Tool, boolean, string},
        workspace::{Marks, Workspace, is_git, open_file},
    },
};

const MAX_RESULTS: usize = 200;
const MAX_SHOWN_LINE_BYTES: usize = 240;
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_PATTERN_BYTES: usize = 4096;
const TIME_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone)]
enum Query {
    Name(GlobMatcher),
    Content(RegexMatcher),
}

struct Search<'a> {
    workspace: &'a Workspace,
    subject: Subject,
    stop: &'a Stop,
    deadline: Instant,
    /// Loaded when the search first meets a file with hard links.
    marks: OnceLock<Option<Arc<Marks>>>,
}

#[derive(Default)]
struct Found {
    lines: Vec<String>,
    left_out: BTreeSet<Level>,
    unreadable: usize,
    binary: usize,
}

/// Adds one file's matches to what was found.
struct Matches<'a> {
    regex: &'a RegexMatcher,
    path: &'a Path,
    found: &'a mut Found,
}

pub const SEARCH_FILES: Tool = Tool {
    name: tool_names::SEARCH,
    group: ToolGroup::Read,
    has_side_effects: false,
    schema: |_, _| {
        Some(Schema {
            description: "Find files by name (glob), or with content_search, lines by regex.".into(),
            required: vec![string("pattern")],
            optional: vec![string("path"), boolean("content_search")],
        })
    },
    run: |call| Box::pin(run_blocking(call, |call, arguments| call.search_files(arguments))),
};

impl FileCall<'_> {
    fn search_files(&mut self, arguments: &Arguments) -> Result<String> {
        let pattern = arguments.text("pattern")?;
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(Problem::Failed(format!("A pattern can't be longer than {MAX_PATTERN_BYTES} bytes.")));
        }
        let typed = arguments.optional("path").unwrap_or_else(|| ".".into());
        let by_content = arguments.parsed("content_search", "true or false")?.unwrap_or(false);
        let failed = |error| Problem::io(&typed, &error);
        let mut found = Found::default();
        if let Some(input) = self.input(&typed)? {
            let search = self.search();
            search.lines(&mut searcher(), &regex(&pattern)?, typed.as_ref(), input.as_bytes(), &mut found)?;
            return Ok(self.report(found, &search, &pattern, true));
        }

        let place = self.workspace.read(&typed, self.subject, self.stop)?;
        if is_git(&place.path) {
            return Err(Problem::Refused(".git can't be searched. Search the workspace's files.".into()));
        }
        let search = self.search();
        if place.is_dir() {
            let query = if by_content { Query::Content(regex(&pattern)?) } else { Query::Name(glob(&pattern)?) };
            found =
                search.tree(Walk::new(self.workspace, &place.path, *self.subject, self.stop).map_err(failed)?, &query);
        } else {
            let file = self.workspace.file(&place.path).map_err(failed)?;
            let searched = search.lines(&mut searcher(), &regex(&pattern)?, &place.path, file, &mut found);
            found.unreadable += usize::from(searched.is_err());
        }
        Ok(self.report(found, &search, &pattern, by_content || !place.is_dir()))
    }

    fn search(&self) -> Search<'_> {
        let deadline = Instant::now() + TIME_LIMIT;
        Search { workspace: self.workspace, subject: *self.subject, stop: self.stop, deadline, marks: OnceLock::new() }
    }

    fn report(&self, found: Found, search: &Search, pattern: &str, by_content: bool) -> String {
        let Found { mut lines, left_out, unreadable, binary } = found;
        let mut bytes = 0;
        let fitting = lines.iter().take(MAX_RESULTS).take_while(|line| {
            bytes += line.len() + 1;
            bytes <= PAGE_BYTES
        });
        let fitting = fitting.count();
        if fitting < lines.len() {
            lines.truncate(fitting);
            lines.push("[There are more. Narrow the pattern or the path.]".into());
            return lines.join("\n");
        }
        if lines.is_empty() {
            let none =
                if by_content { "No line matches." } else { "No name matches. Set content_search to look inside." };
            lines.push(none.into());
            if binary > 0 {
                lines.push(format!("[Passed over as binary, or UTF-16 with no byte order mark: {binary}.]"));
            }
            if !pattern.is_ascii() {
                lines
                    .push("[Files may encode letters beyond ASCII another way. Try a wildcard in their place.]".into());
            }
        }
        if search.check().is_err() {
            lines.push(format!("[Stopped after {} s. Narrow the path.]", TIME_LIMIT.as_secs()));
        } else if unreadable > 0 {
            lines.push(format!("[{unreadable} files or folders could not be searched.]"));
        }
        lines.extend(self.left_out(&left_out));
        lines.join("\n")
    }
}

impl Search<'_> {
    fn check(&self) -> io::Result<()> {
        if Instant::now() > self.deadline { Err(io::ErrorKind::TimedOut.into()) } else { self.stop.check() }
    }

    fn tree(&self, walk: Walk, query: &Query) -> Found {
        let earliest = Mutex::new(BTreeMap::new());
        let work = || {
            let (query, mut searcher, mut own) = (query.clone(), searcher(), Found::default());
            while self.check().is_ok()
                && let Some((position, batch)) = walk.next_batch()
            {
                self.batch(&batch, &query, &mut searcher, &mut own);
                if !own.lines.is_empty() {
                    let mut earliest = earliest.lock().unwrap_or_else(PoisonError::into_inner);
                    earliest.insert(position, std::mem::take(&mut own.lines));
                    keep_enough(&mut earliest).inspect(|last| walk.end_after(last));
                }
            }
            vec![own]
        };
        let (parts, missed) = (side_by_side(usize::MAX, work), walk.missed());
        let lines = earliest.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().flatten().collect();
        let mut all = Found { lines, left_out: missed.levels, unreadable: missed.unreadable, binary: 0 };
        for part in parts {
            all.left_out.extend(part.left_out);
            all.unreadable += part.unreadable;
            all.binary += part.binary;
        }
        all
    }

    fn batch(&self, batch: &Batch, query: &Query, searcher: &mut Searcher, found: &mut Found) {
        let folder = &batch.folder;
        for (name, kind) in &batch.entries {
            let is_shown = || folder.shows(self.workspace, name.as_ref(), kind.is_dir());
            match query {
                Query::Name(glob) => {
                    let path = folder.path.join(name);
                    if glob.is_match(&path) && is_shown() {
                        let level = self.workspace.grade(&path, kind.is_dir(), self.stop).level;
                        let tag = if self.subject.knows(level) { String::new() } else { format!(" [{level}]") };
                        found.lines.push(shown(&path, kind.is_dir()) + &tag);
                    }
                }
                Query::Content(regex) if kind.is_file() && found.lines.len() <= MAX_RESULTS && is_shown() => {
                    let searched = self.file(searcher, regex, folder, name.as_ref(), found);
                    found.unreadable += usize::from(searched.is_err());
                }
                Query::Content(_) => {}
            }
        }
    }

    fn file(
        &self,
        searcher: &mut Searcher,
        regex: &RegexMatcher,
        folder: &Folder,
        name: &Path,
        found: &mut Found,
    ) -> io::Result<()> {
        let path = folder.path.join(name);
        let mut grade = self.workspace.grade(&path, false, self.stop);
        if self.subject.knows(grade.level) {
            let (file, metadata) = open_file(&folder.dir, name)?;
            if metadata.nlink() > 1 {
                let marks = self.marks.get_or_init(|| self.workspace.marks(self.stop).ok());
                grade = grade.with_other_names(marks.as_ref().ok_or(io::ErrorKind::Interrupted)?, &path);
            }
            if self.subject.knows(grade.level) {
                // Knowing the length saves the final read that would only find the end of the file.
                return self.lines(searcher, regex, &path, file.take(metadata.len()), found);
            }
        }
        found.left_out.insert(grade.level);
        Ok(())
    }

    fn lines(
        &self,
        searcher: &mut Searcher,
        regex: &RegexMatcher,
        path: &Path,
        source: impl Read,
        found: &mut Found,
    ) -> io::Result<()> {
        searcher.search_reader(regex, Checked(source, || self.check()), Matches { regex, path, found })
    }
}

impl Sink for Matches<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        let (number, text) = (line.line_number().unwrap_or_default(), String::from_utf8_lossy(line.bytes()));
        self.found.lines.push(format!("{}:{number}: {}", shown(self.path, false), excerpt(self.regex, &text)));
        Ok(self.found.lines.len() <= MAX_RESULTS)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.found.binary += 1;
        Ok(false)
    }
}

/// Once there are more lines than can be shown, drops the batches that add none of those, and gives the last one kept.
fn keep_enough(batches: &mut BTreeMap<Position, Vec<String>>) -> Option<&Position> {
    let mut count = 0;
    batches.retain(|_, lines| {
        let is_needed = count <= MAX_RESULTS;
        count += lines.len();
        is_needed
    });
    batches.keys().next_back().filter(|_| count > MAX_RESULTS)
}

fn searcher() -> Searcher {
    SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).heap_limit(Some(MAX_LINE_BYTES)).build()
}

/// A pattern that is no regular expression, such as `main(`, is taken as plain text.
fn regex(pattern: &str) -> Result<RegexMatcher> {
    let mut builder = RegexMatcherBuilder::new();
    builder.case_smart(true).multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    let built = builder.build(pattern).or_else(|_| builder.fixed_strings(true).build(pattern));
    built.map_err(|error| Problem::Failed(format!("Bad pattern: {error}. It must match within one line.")))
}

/// A pattern with no wildcard may be any part of a name.
fn glob(pattern: &str) -> Result<GlobMatcher> {
    let pattern = pattern.trim().trim_start_matches("./").trim_matches('/');
    let wild = pattern.contains(['*', '?', '{']);
    let glob = if wild { format!("**/{pattern}") } else { format!("**/*{}*", globset::escape(pattern)) };
    let built = GlobBuilder::new(&glob).case_insensitive(true).literal_separator(true).build();
    Ok(built.map_err(|error| Problem::Failed(format!("Bad pattern: {}.", error.kind())))?.compile_matcher())
}

/// The line, or the part of a long one around its match.
fn excerpt(regex: &RegexMatcher, line: &str) -> String {
    if line.trim().len() <= MAX_SHOWN_LINE_BYTES {
        return line.trim().into();
    }
    let at = regex.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
    let start = line.floor_char_boundary(at.saturating_sub(MAX_SHOWN_LINE_BYTES / 3));
    let end = line.floor_char_boundary(start + MAX_SHOWN_LINE_BYTES);
    format!("{}{}…", if start > 0 { "…" } else { "" }, line[start..end].trim())
}
