//! Keeps a team's record up to date, and tells its changes from those of the user and of other teams.
//!
//! A change is the team's if it was made while one of its tools ran. A small folder is scanned before and after each
//! tool. A large one is scanned less often, and whenever its tools rest; in between, a file's time decides.

use std::{
    collections::BTreeMap,
    fs, io,
    ops::Range,
    os::unix::fs::FileExt,
    sync::Arc,
    time::{Duration, Instant},
};

use uuid::Uuid;

use super::{
    checkpoint::{self, Tracking},
    record::{Change, Record, Scope, are_same},
    store::Store,
};
use crate::{
    files::{Entry, Kind, RelativePath, Snapshot, now, unless_missing},
    git::Git,
    jobs::Stop,
};

/// A scan of this many entries takes less time than a sandbox does to start.
const SMALL: usize = 500;
/// For each entry of a larger folder, the time between two scans. That keeps them to about a twentieth of the time.
const PAUSE_FOR_AN_ENTRY: Duration = Duration::from_micros(50);

pub struct Ledger {
    pub store: Arc<Store>,
    pub record: Record,
    /// Rises whenever the record changes.
    pub revision: u64,
    team: Uuid,
    /// Runs in the folder.
    git: Option<Git>,
    /// Read from the store when first needed.
    current: Option<Arc<Snapshot>>,
    /// When the last scan began, by the file system's clock, and when it ended.
    scanned: (i64, Instant),
    /// When tools have run since then.
    tool_times: Vec<Range<i64>>,
    running_tools: usize,
}

impl Ledger {
    /// Saves the folder as it is now, as the team's start.
    pub fn begin(store: Arc<Store>, team: Uuid, scope: Scope, git: Option<Git>, stop: &Stop) -> io::Result<Self> {
        let (began, tracking) = (now(), Tracking::new(&scope.folder, git.as_ref(), stop));
        let (record, snapshot) = store.session(|session| {
            let latest = session.latest()?.filter(|_| scope.is_shared);
            let earlier = latest.map(|id| session.snapshot(id)).transpose()?.unwrap_or_default();
            let mut snapshot = checkpoint::scan(&scope, &Snapshot::default(), &tracking, stop)?;
            // What is too large for a worktree's checkpoint is safe in git.
            let unsaved = if scope.is_shared { checkpoint::trim(&mut snapshot, &tracking)? } else { Vec::new() };
            checkpoint::save_contents(&mut snapshot, &earlier, &scope, session, stop)?;
            settle(&mut snapshot, began);
            let start = latest.filter(|_| snapshot == earlier).map_or_else(|| session.save_snapshot(&snapshot), Ok)?;
            if scope.is_shared {
                session.set_latest(start)?;
            }
            let (drift, changes, set_up, verified, written_unseen, kept) = Default::default();
            let left_out = snapshot.iter().filter(|(_, entry)| matches!(entry.kind, Kind::LeftOut(_)));
            let scope = Scope { left_out: left_out.map(|(path, _)| path.clone()).collect(), ..scope.clone() };
            let record = Record {
                scope,
                start,
                unsaved,
                drift,
                changes,
                set_up,
                verified,
                written_unseen,
                kept,
                is_closed: false,
            };
            session.save_record(team, &record).map(|()| (record, snapshot))
        })?;
        let (current, scanned) = (Some(Arc::new(snapshot)), (began, Instant::now()));
        Ok(Self { store, record, revision: 0, team, git, current, scanned, tool_times: Vec::new(), running_tools: 0 })
    }

    pub fn load(store: Arc<Store>, team: Uuid, git: Option<Git>) -> io::Result<Option<Self>> {
        let Some(record) = store.session(|session| session.record(team))? else { return Ok(None) };
        // The marker is blank while a tool runs. After a crash in one, it is not known when that ended.
        let marker = unless_missing(fs::read_to_string(store.busy_marker(team)))?;
        let tool_times = Vec::from_iter(marker.map(|ended| 0..ended.trim().parse().unwrap_or_else(|_| now())));
        Ok(Some(Self {
            store,
            record,
            revision: 0,
            team,
            git,
            current: None,
            scanned: (0, Instant::now()),
            tool_times,
            running_tools: 0,
        }))
    }

    pub fn git(&self) -> Option<&Git> {
        self.git.as_ref()
    }

    pub fn start(&self) -> io::Result<Snapshot> {
        self.store.session(|session| session.snapshot(self.record.start))
    }

    /// The folder as the last scan found it.
    pub fn current(&mut self) -> io::Result<Arc<Snapshot>> {
        if let Some(current) = &self.current {
            return Ok(Arc::clone(current));
        }
        let current = self.start()?.with(self.record.drift.iter().map(|(path, entry)| (path, entry.as_ref())));
        Ok(Arc::clone(self.current.insert(Arc::new(current))))
    }

    pub fn tool_starts(&mut self, stop: &Stop) -> io::Result<()> {
        self.scan_if_cheap(stop);
        if self.running_tools == 0 {
            self.mark_busy("")?;
            self.tool_times.push(now()..i64::MAX);
        }
        self.running_tools += 1;
        Ok(())
    }

    pub fn tool_ends(&mut self) {
        self.running_tools -= 1;
        if let Some(last) = self.tool_times.last_mut().filter(|_| self.running_tools == 0) {
            last.end = now();
            self.mark_busy(&now().to_string()).ok();
        }
    }

    fn mark_busy(&self, until: &str) -> io::Result<()> {
        // Truncating a file with data in it would make ext4 write it out at once.
        let marker =
            fs::File::options().write(true).create(true).truncate(false).open(self.store.busy_marker(self.team))?;
        marker.write_all_at(format!("{until:20}").as_bytes(), 0)
    }

    /// How long no tool has run, if one has since the last scan.
    pub fn unscanned_for(&self) -> Option<Duration> {
        let ended = self.tool_times.last().filter(|_| !self.record.is_closed)?.end;
        Some(Duration::from_nanos(now().saturating_sub(ended).max(0).unsigned_abs()))
    }

    /// A scan that fails, as on a full disk, must not keep a member from making room. The next one catches up.
    pub fn scan_if_cheap(&mut self, stop: &Stop) {
        let entries = self.current.as_ref().map_or(0, |current| current.iter().len());
        if entries <= SMALL || self.scanned.1.elapsed() >= PAUSE_FOR_AN_ENTRY * entries as u32 {
            self.scan(stop).ok();
        }
    }

    pub fn scan(&mut self, stop: &Stop) -> io::Result<()> {
        if self.record.is_closed {
            return Ok(());
        }
        let (began, earlier, scope) = (now(), self.current()?, &self.record.scope);
        let mut snapshot =
            checkpoint::scan(scope, &earlier, &Tracking::new(&scope.folder, self.git.as_ref(), stop), stop)?;
        let record = self.store.session(|session| {
            checkpoint::save_contents(&mut snapshot, &earlier, scope, session, stop)?;
            let differences: Vec<_> =
                earlier.beside(&snapshot).filter(|(_, then, now)| !are_same(*then, *now)).collect();
            if differences.is_empty() {
                return Ok(None);
            }
            let record = self.with(differences, began);
            session.save_record(self.team, &record).map(|()| Some(record))
        })?;
        if let Some(record) = record {
            (self.record, self.revision) = (record, self.revision + 1);
        }
        settle(&mut snapshot, began);
        (self.current, self.scanned) = (Some(Arc::new(snapshot)), (began, Instant::now()));
        let was_busy = !self.tool_times.is_empty();
        self.tool_times.retain(|time| time.end == i64::MAX);
        if was_busy && self.tool_times.is_empty() {
            unless_missing(fs::remove_file(self.store.busy_marker(self.team)))?;
        }
        Ok(())
    }

    /// Changes the record, on disk first.
    pub fn amend(&mut self, change: impl FnOnce(&mut Record)) -> io::Result<()> {
        let mut record = self.record.clone();
        change(&mut record);
        self.store.session(|session| session.save_record(self.team, &record))?;
        (self.record, self.revision) = (record, self.revision + 1);
        Ok(())
    }

    /// Makes a last change to the record. From then on, the folder is no longer looked at.
    pub fn close(&mut self, change: impl FnOnce(&mut Record)) -> io::Result<()> {
        self.amend(|record| {
            change(record);
            (record.verified, record.is_closed) = (None, true);
        })?;
        unless_missing(fs::remove_file(self.store.busy_marker(self.team))).map(drop)
    }

    /// The record with what a scan has found.
    fn with(&self, differences: Vec<(&RelativePath, Option<&Entry>, Option<&Entry>)>, seen_at: i64) -> Record {
        let mut record = self.record.clone();
        let mut drift: BTreeMap<_, _> = record.drift.into_iter().collect();
        let mut changes: BTreeMap<_, _> = record.changes.into_iter().map(|it| (it.path.clone(), it)).collect();
        for (path, then, now) in differences {
            let mut seen = now.cloned();
            seen.iter_mut().for_each(|entry| entry.distrust_if_fresh(seen_at));
            drift.insert(path.clone(), seen);
            if !self.is_the_teams(now) {
                changes.entry(path.clone()).and_modify(|change| change.is_overtaken = true);
                // As after an `undo`.
                if changes.get(path).is_some_and(|change| are_same(change.before.as_ref(), now)) {
                    changes.remove(path);
                }
                continue;
            }
            // Once the user has changed a file, it is their version that `undo` goes back to.
            let before = changes.remove(path).filter(|it| !it.is_overtaken).map_or(then.cloned(), |it| it.before);
            if !are_same(before.as_ref(), now) {
                changes.insert(
                    path.clone(),
                    Change { path: path.clone(), before, after: now.cloned(), is_overtaken: false },
                );
            }
        }
        (record.drift, record.changes) = (drift.into_iter().collect(), changes.into_values().collect());
        record
    }

    /// When in doubt it is, since `undo` saves whatever it replaces.
    fn is_the_teams(&self, entry: Option<&Entry>) -> bool {
        if !self.record.scope.is_shared {
            return true;
        }
        // Nothing tells when a file was deleted, or moved with its folder, and a folder's time is that of its entries.
        match entry.filter(|entry| entry.is_file_or_link() && (self.scanned.0..now()).contains(&entry.changed)) {
            Some(entry) => {
                self.tool_times.iter().any(|time| (time.start - entry.clock_tick()..=time.end).contains(&entry.changed))
            }
            None => !self.tool_times.is_empty(),
        }
    }
}

/// Drops what changes all the time and tells nothing, so that an unchanged folder gives an equal snapshot.
fn settle(snapshot: &mut Snapshot, seen_at: i64) {
    for (_, entry) in snapshot.iter_mut() {
        match entry.kind {
            Kind::File(_) | Kind::Link(_) => entry.distrust_if_fresh(seen_at),
            _ => (entry.size, entry.modified, entry.changed) = (0, 0, 0),
        }
    }
}
