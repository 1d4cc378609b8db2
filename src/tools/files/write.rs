//! `write_file` and `edit_file`. A file is replaced whole or not at all.

use std::{
    fs::{File, Metadata},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, fchown},
    path::Path,
};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

use super::{FileCall, MAX_EDITED_BYTES, coverage::ReadCoverage, form::Text, run_blocking};
use crate::{
    classification::{DRAFT_PREFIX, Level, Refusal},
    spec::ToolGroup,
    tools::{
        arguments::Arguments,
        problem::{Problem, Result},
        tool::{Schema, Tool, string},
        workspace::{ResolvedPath, is_git, version},
    },
};

/// A file's next content, and what to tell the member.
struct Change {
    content: Vec<u8>,
    /// The member knows all of `content`.
    is_known: bool,
    report: String,
}

pub const WRITE_FILE: Tool = Tool {
    name: "write_file",
    group: ToolGroup::Write,
    has_side_effects: true,
    schema: |_, _| {
        Some(Schema {
            description: "Create a file, or replace one you have read.".into(),
            required: vec![string("path"), string("content")],
            optional: vec![],
        })
    },
    run: |call| Box::pin(run_blocking(call, |call, arguments| call.write_file(arguments))),
};

pub const EDIT_FILE: Tool = Tool {
    name: "edit_file",
    group: ToolGroup::Write,
    has_side_effects: true,
    schema: |_, _| {
        Some(Schema {
            description: "Replace old_text, which must occur exactly once in the file.".into(),
            required: vec![string("path"), string("old_text"), string("new_text")],
            optional: vec![],
        })
    },
    run: |call| Box::pin(run_blocking(call, |call, arguments| call.edit_file(arguments))),
};

impl FileCall<'_> {
    fn write_file(&mut self, arguments: &Arguments) -> Result<String> {
        let (typed, new) = (arguments.text("path")?, arguments.text("content")?);
        self.change(&typed, |old, coverage| {
            let content = match old.filter(|old| !old.is_empty()) {
                None => new.into_bytes(),
                Some(old) => {
                    let text = Text::decode(old)?;
                    let content = text.replace(text.whole(), &new)?;
                    match coverage {
                        _ if content == old => {}
                        ReadCoverage::Whole => {}
                        ReadCoverage::Part { .. } => {
                            return Err("you have read only part of it. Read the rest, or use edit_file".into());
                        }
                        ReadCoverage::Outdated => {
                            return Err("it has changed since you read it. Read it again first".into());
                        }
                        ReadCoverage::Never => {
                            return Err("it exists, and you haven't read it. Use read_file first, or edit_file".into());
                        }
                    }
                    content
                }
            };
            Ok(Change { report: format!("Wrote {typed} ({} bytes).", content.len()), content, is_known: true })
        })
    }

    /// Needs no earlier read: it replaces only text that the member quotes, as the file has it now.
    fn edit_file(&mut self, arguments: &Arguments) -> Result<String> {
        let (typed, old_text) = (arguments.text("path")?, arguments.text("old_text")?);
        let new_text = arguments.text("new_text")?;
        if old_text.is_empty() {
            return Err(Problem::Failed("`old_text` is empty. Quote what to replace, or use write_file.".into()));
        }
        self.change(&typed, |old, coverage| {
            let text = Text::decode(old.ok_or("it does not exist. Use write_file to create it")?)?;
            let range = text.find(&old_text).map_err(|count| match count {
                0 => "old_text is not in it. Read the file, and quote it exactly, with its indentation".to_owned(),
                _ => format!("old_text is in it {count} times. Quote more of the lines around the one you mean"),
            })?;
            let report = format!("Edited {typed} at line {}.", text.line_of(range.start));
            Ok(Change { content: text.replace(range, &new_text)?, is_known: coverage == ReadCoverage::Whole, report })
        })
    }

    fn change(
        &mut self,
        typed: &str,
        make: impl FnOnce(Option<&[u8]>, ReadCoverage) -> std::result::Result<Change, String>,
    ) -> Result<String> {
        let unchanged = |why: &str| Problem::Failed(format!("{typed} was not changed: {why}."));
        let failed = |error: io::Error| unchanged(&error.to_string());
        let (place, level) = self.place_to_write(typed)?;
        // A write at or below the default level needs no lock: every command may see such a file anyway.
        let enter = || self.stop.wait_for(self.workspace.lock.enter(level));
        let _pass = (level > self.spec.labels.default).then(enter).transpose()?;
        let _alone = self.workspace.lock.write_alone();

        let old = self.current(&place.path).map_err(failed)?;
        let key = place.path.to_string_lossy().into_owned();
        let coverage = old
            .as_ref()
            .map_or(ReadCoverage::Never, |(content, _)| ReadCoverage::of(self.seen, &key, &version(content)));
        let change = make(old.as_ref().map(|(content, _)| &**content), coverage).map_err(|why| unchanged(&why))?;
        if change.content.len() as u64 > MAX_EDITED_BYTES {
            return Err(failed(too_large()));
        }
        self.stop.check()?;
        self.workspace.note_own(&place.path, &change.content).map_err(failed)?;
        self.changes.note_written(&place.path, self.stop).map_err(failed)?;
        let run = self.changes.tool_starts(self.stop).map_err(failed)?;
        let saved = self.save(&place.path, level, &change.content, old.map(|(_, metadata)| metadata));
        run.end(self.stop);
        saved.map_err(failed)?;
        *self.saw = change.is_known.then(|| (key, version(&change.content)));
        Ok(change.report)
    }

    /// Checks that the write is allowed, and raises the subject's taint to the file's level. A refusal leaves the taint
    /// as it was.
    fn place_to_write(&mut self, typed: &str) -> Result<(ResolvedPath, Level)> {
        if typed.trim().starts_with("input:") && !self.spec.inputs.is_empty() {
            return Err(Problem::Failed(format!("{typed} can only be read. Write to a path in the workspace.")));
        }
        let place = self.workspace.resolve(typed, self.subject)?;
        if is_git(&place.path) || self.workspace.is_spec(&place.path) {
            let what = if is_git(&place.path) { "part of .git" } else { "part of this team's definition" };
            return Err(Problem::Refused(format!("{typed} is {what}. Say what the user should change there.")));
        }
        if let Err(why) = self.changes.permit(self.writes, self.stop)?.check(&place.path, false) {
            return Err(Problem::Refused(format!("you can't write {typed}: {why}. Say what should change there.")));
        }
        let labels = &self.workspace.labels;
        let naming = labels.naming(&place.path, place.is_dir());
        self.subject.may_read(naming.label).map_err(|refusal| self.unwritable(typed, refusal))?;
        let grade = self.workspace.grade_of(&place, self.stop)?;
        if naming.suspicion.is_some() && self.subject.may_read(grade.level).is_err() {
            return Err(Problem::Refused(format!(
                "{typed} counts as a secret, so it is RESTRICTED, above your ceiling. Write {typed}.example for the \
                 user to copy, or ask them to label the path in the spec."
            )));
        }
        let allowed = self.subject.may_write(grade.floor).and(self.subject.may_read(grade.level));
        allowed.map_err(|refusal| self.unwritable(typed, refusal))?;
        if grade.level > grade.floor && place.metadata.is_some() {
            return Err(Problem::Refused(format!(
                "{typed} is {} by its content or by another name for it, and a change could leave that in a {} file. \
                 Ask the user to label it in the spec, under each of its names.",
                grade.level, grade.floor
            )));
        }
        for new in place.path.ancestors().take_while(|path| !self.workspace.exists(path)) {
            let holder = new.parent().unwrap_or(new);
            if !labels.spells_out(new, &place.path) {
                let what = format!("a new name to the folder that would hold {}", new.display());
                self.subject.may_write(labels.floor_of(holder)).map_err(|refusal| self.unwritable(&what, refusal))?;
            }
        }
        self.subject.raise(grade.level).map_err(|refusal| self.unwritable(typed, refusal))?;
        if place.is_dir() || typed.trim().ends_with('/') {
            return Err(Problem::Failed(format!("{typed} is a folder. Name a file; its folders are made for you.")));
        }
        Ok((place, grade.level))
    }

    fn unwritable(&self, what: &str, refusal: Refusal) -> Problem {
        let is_open = |level: &Level| self.subject.may_write(*level).and(self.subject.may_read(*level)).is_ok();
        let rules = &self.spec.labels;
        let labelled = Level::ALL.into_iter().filter(is_open).flat_map(|level| rules.patterns_at(level));
        let places: Vec<_> =
            is_open(&rules.default).then_some("unlabelled paths").into_iter().chain(labelled).collect();
        let advice = match places.is_empty() {
            true => "No path is open to you: put the text in your answer instead".into(),
            false => format!("You may write to: {}", places.join(", ")),
        };
        Problem::Refused(format!("you can't write {what}: {refusal}. {advice}."))
    }

    fn current(&self, path: &Path) -> io::Result<Option<(Vec<u8>, Metadata)>> {
        let file = match self.workspace.file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let (metadata, mut content) = (file.metadata()?, Vec::new());
        if metadata.permissions().readonly() {
            return Err(io::Error::other("it is marked read-only"));
        }
        if metadata.len() > MAX_EDITED_BYTES
            || file.take(MAX_EDITED_BYTES + 1).read_to_end(&mut content)? as u64 > MAX_EDITED_BYTES
        {
            return Err(too_large());
        }
        Ok(Some((content, metadata)))
    }

    fn save(&self, path: &Path, level: Level, content: &[u8], old: Option<Metadata>) -> io::Result<()> {
        let (holder, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::IsADirectory)?;
        let folder = self.workspace.make_folder(holder)?;
        // The draft's name includes its level, so that it stays hidden in a folder of a lower level.
        let draft = format!("{DRAFT_PREFIX}{level}-{:016x}", fastrand::u64(..));
        let saved = write_new(&folder, &draft, content, old).and_then(|()| folder.rename(&draft, &folder, name));
        saved.inspect_err(|_| drop(folder.remove_file(&draft)))
    }
}

fn write_new(folder: &Dir, name: &str, content: &[u8], like: Option<Metadata>) -> io::Result<()> {
    let mode = if like.is_some() { 0o600 } else { 0o666 };
    let mut file: File = folder.open_with(name, OpenOptions::new().write(true).create_new(true).mode(mode))?.into_std();
    file.write_all(content)?;
    if let Some(like) = like {
        // Only root can give a file away; for anyone else it becomes their own, as with any editor.
        fchown(&file, Some(like.uid()), Some(like.gid())).ok();
        file.set_permissions(like.permissions())?;
    }
    file.sync_data()
}

fn too_large() -> io::Error {
    io::Error::other(format!("these tools change no file over {} MiB", MAX_EDITED_BYTES >> 20))
}
