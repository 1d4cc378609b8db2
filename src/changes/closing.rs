//! What becomes of a team's changes when it ends. Nothing of the team may still run.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use super::{
    Changes, Worktree,
    ledger::Ledger,
    record::{self, Change, Verified, WhyKept},
    set, undo,
};
use crate::{
    classification::{Clearance, Level, Text},
    files::{FolderKind, FolderRole, Kind, RelativePath, Snapshot, Visit, unless_missing},
    jobs::Stop,
    team::{ChangedFile, Ending, Status},
};

const MAX_SUBJECT_CHARS: usize = 72;
const MAX_BODY_BYTES: usize = 4000;

pub struct Delivery {
    pub changes: Vec<ChangedFile>,
    /// What is on a worktree's branch. `None` if there is no branch.
    pub diffstat: Option<Text>,
    /// What was kept, and where.
    pub notices: Vec<Text>,
    /// Some of the work itself is not on the branch.
    pub is_partial: bool,
}

impl Changes {
    /// After an error, a worktree stays as it is.
    pub fn close(&self, ending: &Ending, stop: &Stop) -> io::Result<Delivery> {
        let (is_closed, verified) = self.with_ledger(stop, |ledger| {
            ledger.scan(stop)?;
            Ok((ledger.record.is_closed, ledger.record.verified.clone()))
        })?;
        let verified = verified.filter(|_| ending.status() == Status::Completed);
        match &self.worktree {
            _ if is_closed => {}
            Some(worktree) => self.deliver(worktree, ending, verified, stop)?,
            None => self.tidy(verified, stop)?,
        }
        let record = self.with_ledger(stop, |ledger| Ok(ledger.record.clone()))?;
        let mut diffstat = None;
        if let Some(worktree) = &self.worktree {
            let level = self.level_of(&record.changes)?;
            diffstat = worktree.diffstat(&self.git(), stop)?.map(|stat| Text::new(level, stat.into()));
            // All is safe by now, so what can't be removed is only clutter.
            worktree.dismantle().ok();
        }
        let is_partial = record.kept.iter().any(|(_, why)| *why == WhyKept::InSubmodule);
        Ok(Delivery { changes: set::summary(&record)?, diffstat, notices: self.notices(&record.kept)?, is_partial })
    }

    /// In the user's own folder, takes out what must not stay there.
    fn tidy(&self, verified: Option<Verified>, stop: &Stop) -> io::Result<()> {
        let run = self.with_ledger(stop, |ledger| ledger.tool_starts(stop).map(|()| ledger.record.changes.clone()));
        let tidied = run.and_then(|changes| {
            let guarded = self.new_guarded(&changes, stop)?;
            if !guarded.is_empty() {
                self.move_aside(&guarded, stop)?;
            }
            let mut late = verified.map(|verified| record::between(&verified.changes, &changes)).unwrap_or_default();
            late.retain(|change| !change.is_overtaken && !guarded.iter().any(|it| change.path.starts_with(it)));
            let store = self.with_ledger(stop, |ledger| Ok(std::sync::Arc::clone(&ledger.store)))?;
            undo::revert(&self.spec.workspace, &late, &store, true, &self.kept_folder(), stop)?;
            Ok((!guarded.is_empty() || !late.is_empty(), late))
        });
        let (has_changed, late) = tidied?;
        self.with_ledger(stop, |ledger| {
            ledger.tool_ends();
            if has_changed {
                ledger.scan(stop)?;
            }
            let kept =
                late.iter().filter(|it| it.files()[1].is_some()).map(|it| (it.path.clone(), WhyKept::Unverified));
            let packages = self.changed_packages(ledger, stop)?.into_iter().map(|path| (path, WhyKept::Package));
            ledger.close(|record| record.kept.extend(kept.chain(packages)))
        })
    }

    /// A command's new guarded files are moved aside when it ends. These are from one that never did, or a server's.
    fn new_guarded(&self, changes: &[Change], stop: &Stop) -> io::Result<Vec<PathBuf>> {
        let named: Vec<_> =
            self.spec.members.iter().flat_map(|member| member.writes.iter().flatten().cloned()).collect();
        let permit = self.permit(Some(&named), stop)?;
        let is_due = |change: &&Change| {
            let is_content = change.after.as_ref().is_some_and(|entry| entry.kind != Kind::Folder);
            let guard = permit.guard_of(&change.path).filter(|_| change.before.is_none() && is_content);
            !change.is_overtaken && guard.is_some_and(|guard| !permit.names(guard, &change.path, false))
        };
        Ok(changes.iter().filter(is_due).map(|change| change.path.to_path_buf()).collect())
    }

    fn deliver(&self, worktree: &Worktree, ending: &Ending, verified: Option<Verified>, stop: &Stop) -> io::Result<()> {
        let (changes, snapshot, unseen) = self.with_ledger(stop, |ledger| {
            Ok((ledger.record.changes.clone(), ledger.current()?, self.unseen_changes(ledger, stop)?))
        })?;
        let git = self.git();
        fs::create_dir_all(&self.scratch)?;
        let mut sorted =
            worktree.sort(&changes, &snapshot, &self.scratch.canonicalize()?.join("staging"), &git, stop)?;
        if let Some(Verified { changes, tree: Some(tree) }) = verified {
            let late = record::between(&changes, &sorted.delivered);
            sorted.left_out.extend(late.into_iter().map(|change| (change, WhyKept::Unverified)));
            (sorted.tree, sorted.delivered) = (tree, changes);
        }
        let is_worth_naming =
            |(change, why): &&(Change, WhyKept)| change.files()[1].is_some() || *why != WhyKept::Ignored;
        let kept = sorted.left_out.iter().filter(is_worth_naming).map(|(change, why)| (change.path.clone(), *why));
        let kept: Vec<_> = kept.chain(unseen).collect();
        let paths: Vec<_> = kept.iter().map(|(path, _)| path.to_path_buf()).collect();
        undo::copy_aside(&worktree.workspace, &paths, &self.kept_folder(), stop)?;

        let level = self.level_of(&sorted.delivered)?;
        let words = ending.result.shown_to(Clearance(level)).filter(|_| ending.status() == Status::Completed);
        let message = self.commit_message(words.map(|words| &**words), Some(ending.status()));
        worktree.deliver(&worktree.commit(&sorted.tree, &message, &git, stop)?, &git, stop)?;
        self.with_ledger(stop, |ledger| {
            ledger.close(|record| {
                record.changes = sorted.delivered;
                record.kept.extend(kept);
            })
        })
    }

    /// What members have written in the folders that snapshots leave out, but for caches that commands filled. A folder
    /// of build output counts as one.
    pub(super) fn unseen_changes(&self, ledger: &mut Ledger, stop: &Stop) -> io::Result<Vec<(RelativePath, WhyKept)>> {
        let marker = unless_missing(fs::metadata(self.provided_marker()))?;
        let provided_at = marker.map_or(0, |marker| marker.ctime() * 1_000_000_000 + marker.ctime_nsec());
        let (current, mut paths) = (ledger.current()?, BTreeSet::new());
        let judge = |_: &Path, kind: Option<FolderKind>| match kind {
            Some(FolderKind { role: FolderRole::Cache, .. }) => Visit::Skip,
            _ => Visit::Enter,
        };
        let is_wanted = |kind: &Kind| matches!(kind, Kind::LeftOut(Some(FolderRole::Packages | FolderRole::Output)));
        for (folder, _) in current.iter().filter(|(_, entry)| is_wanted(&entry.kind)) {
            let kind = folder.file_name().and_then(FolderKind::by_name);
            let is_output = kind.is_some_and(|kind| kind.role == FolderRole::Output);
            if is_output && self.worktree.is_none() {
                continue;
            }
            let found = Snapshot::scan_parts(&self.spec.workspace, &[folder.to_path_buf()], &judge, stop)?;
            // Package managers keep their locks and their own state in hidden files at the top.
            let is_state = |path: &Path| {
                path.parent() == Some(folder)
                    && path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
            };
            let mut changed =
                found.iter().filter(|(path, it)| it.is_file_or_link() && it.changed > provided_at && !is_state(path));
            match is_output {
                true => paths.extend(changed.next().map(|_| (folder.clone(), WhyKept::Output))),
                false => paths.extend(changed.map(|(path, _)| (path.clone(), WhyKept::Ignored))),
            }
        }
        let written = ledger.record.written_unseen.iter().filter(|path| current.get(path).is_none());
        let written = written.filter(|path| self.spec.workspace.join(path).symlink_metadata().is_ok());
        paths.extend(written.map(|path| (path.clone(), WhyKept::Ignored)));
        Ok(paths.into_iter().collect())
    }

    /// In the user's own folder: the packages that were changed or deleted.
    fn changed_packages(&self, ledger: &mut Ledger, stop: &Stop) -> io::Result<Vec<RelativePath>> {
        let was_packages =
            |it: &&Change| it.before.as_ref().is_some_and(|it| it.kind == Kind::LeftOut(Some(FolderRole::Packages)));
        let mut paths: Vec<_> = ledger.record.changes.iter().filter(was_packages).map(|it| it.path.clone()).collect();
        if self.provided_marker().exists() {
            paths.extend(self.unseen_changes(ledger, stop)?.into_iter().map(|(path, _)| path));
        }
        Ok(paths)
    }

    fn level_of(&self, changes: &[Change]) -> io::Result<Level> {
        let labels = set::compile(&self.spec.labels)?;
        Ok(changes.iter().map(|change| labels.naming(&change.path, false).label).max().unwrap_or_default())
    }

    /// From the lead's result if that is prose, and else from the task.
    pub(super) fn commit_message(&self, result: Option<&str>, status: Option<Status>) -> String {
        let result = result.map(str::trim).filter(|result| !result.is_empty() && self.spec.result_schema.is_none());
        let words = result.unwrap_or(&self.spec.task);
        let first = words.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']);
        let sentence = first.split(". ").next().unwrap_or(first).trim_end_matches(['.', ':']);
        let is_unfinished = status.is_some_and(|status| status != Status::Completed);
        let sentence = format!("{}{sentence}", if is_unfinished { "Unfinished: " } else { "" });
        let subject = match textwrap::wrap(&sentence, MAX_SUBJECT_CHARS).as_slice() {
            [start, _, ..] => format!("{start}…"),
            _ => sentence.clone(),
        };
        let body = &words[..words.floor_char_boundary(MAX_BODY_BYTES)];
        let body = if subject.ends_with(body.trim_end_matches('.')) { String::new() } else { format!("{body}\n\n") };
        let message = format!("{subject}\n\n{body}Team: {} ({})", self.spec.name, self.team);
        message.replace(|c: char| c.is_control() && !"\n\t".contains(c), "")
    }

    fn notices(&self, kept: &[(RelativePath, WhyKept)]) -> io::Result<Vec<Text>> {
        let mut groups = BTreeMap::<_, BTreeSet<&Path>>::new();
        kept.iter().for_each(|(path, why)| _ = groups.entry(*why).or_default().insert(path));
        let notice = |(why, paths): (WhyKept, BTreeSet<&Path>)| {
            let words = match why {
                WhyKept::Ignored => "not on the branch, being ignored files or packages",
                WhyKept::Output => "not on the branch, being build output",
                WhyKept::Package => "packages were changed or deleted, which `diff` and `undo` don't cover",
                WhyKept::InSubmodule => "not on the branch, being inside a submodule",
                WhyKept::Guarded => "moved aside, as git, a shell or an editor would have run them",
                WhyKept::Withheld => "left out, being outside a member's `writes` or changed by another meanwhile",
                WhyKept::Unverified => "left out, being changed after verify had started",
            };
            let place = Text::plain(match why {
                WhyKept::Package => "; install them again to be sure of them".into(),
                _ => format!("; kept in {}", self.kept_folder().display()),
            });
            let names = set::names(&self.spec.labels, paths);
            names
                .map(|names| names.map(|names| Text::concat([&names.prefixed(format!("{words}: ")), &place])))
                .transpose()
        };
        groups.into_iter().filter_map(notice).collect()
    }
}
