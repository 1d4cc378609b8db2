//! The thread that writes.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use rusqlite::{Connection, Params, params};
use tokio::sync::oneshot;

use super::{Commit, Creation, Error, Reserve, Row, conversation_number, json};
use crate::team::Entry;

/// How often an idle writer sees whether there is room for the reserve again.
const REFILL_PERIOD: Duration = Duration::from_secs(30);
/// How many rows are deleted in one transaction when the disk is full.
const ROWS_AT_A_TIME: u32 = 8;

pub struct Writer {
    jobs: mpsc::Sender<Job>,
    thread: thread::JoinHandle<()>,
    file: Identity,
}

struct Job {
    change: Change,
    done: oneshot::Sender<Result<(), Error>>,
}

enum Change {
    Commit(Arc<Commit>),
    Remove(Vec<Row>),
}

impl Change {
    /// Only what lets a user clear up after a full disk.
    fn may_use_reserve(&self) -> bool {
        match self {
            Self::Commit(commit) => commit.ends_team(),
            Self::Remove(_) => true,
        }
    }
}

/// Which file the database is. SQLite would go on writing to one that has been deleted.
#[derive(Clone, PartialEq)]
struct Identity {
    path: PathBuf,
    inode: (u64, u64),
}

impl Identity {
    fn of(path: &Path) -> std::io::Result<Self> {
        fs::metadata(path).map(|file| Self { path: path.into(), inode: (file.dev(), file.ino()) })
    }

    fn check(&self) -> Result<(), Error> {
        match Self::of(&self.path) {
            Ok(now) if now == *self => Ok(()),
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Err(Error::Vanished),
        }
    }
}

impl Writer {
    pub(super) fn start(mut connection: Connection, path: &Path, reserve: Reserve) -> Result<Self, Error> {
        let (file, (jobs, queue)) = (Identity::of(path)?, mpsc::channel::<Job>());
        let same_file = file.clone();
        connection.set_prepared_statement_cache_capacity(32);
        let thread = thread::Builder::new().name("store".into()).spawn(move || {
            loop {
                match queue.recv_timeout(REFILL_PERIOD) {
                    Ok(first) => {
                        let group = [first].into_iter().chain(queue.try_iter()).collect();
                        store_group(&mut connection, group, &same_file, &reserve);
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                // After the answers, so that nobody waits for it.
                if same_file.check().is_ok() {
                    reserve.refill().ok();
                }
            }
        })?;
        Ok(Self { jobs, thread, file })
    }

    /// Returns once the commit would survive a power cut.
    pub async fn commit(&self, commit: Arc<Commit>) -> Result<(), Error> {
        self.submit(Change::Commit(commit)).await
    }

    /// Removes closed teams for good.
    pub async fn remove(&self, teams: Vec<Row>) -> Result<(), Error> {
        self.submit(Change::Remove(teams)).await
    }

    /// Whether the database is still where it was opened.
    pub fn check(&self) -> Result<(), Error> {
        self.file.check()
    }

    /// Returns once the database is closed.
    pub fn close(self) {
        drop(self.jobs);
        self.thread.join().ok();
    }

    async fn submit(&self, change: Change) -> Result<(), Error> {
        let (done, result) = oneshot::channel();
        self.jobs.send(Job { change, done }).ok();
        result.await.unwrap_or_else(|_| Err(Error::Other("its writer has stopped".into())))
    }
}

fn store_group(connection: &mut Connection, group: Vec<Job>, file: &Identity, reserve: &Reserve) {
    let (shared, was_alone) = (transact(connection, &group).and_then(|()| file.check()), group.len() == 1);
    for job in group {
        // One team's trouble must not fail the others in its group.
        let mut own = if shared.is_ok() || was_alone || shared == Err(Error::Vanished) {
            shared.clone()
        } else {
            transact(connection, std::slice::from_ref(&job)).and_then(|()| file.check())
        };
        if job.change.may_use_reserve() && own.as_ref().is_err_and(Error::may_be_lack_of_room) {
            own = store_in_little_room(connection, &job.change, reserve).and_then(|()| file.check());
        }
        job.done.send(own).ok();
    }
}

/// Deleting a row overwrites it, by way of the write-ahead log, so it needs as much room as the row took. Here the
/// bulk of a team goes a few rows at a time, and the log's space is used over and over.
fn store_in_little_room(connection: &mut Connection, change: &Change, reserve: &Reserve) -> Result<(), Error> {
    let mut step = |work: &dyn Fn(&Connection) -> rusqlite::Result<usize>| {
        let attempt = |connection: &mut Connection| {
            let transaction = connection.transaction()?;
            let count = work(&transaction)?;
            transaction.commit().map(|()| count)
        };
        reserve.spend_on(|| {
            let after_checkpoint = |connection: &mut Connection| {
                connection.execute_batch("PRAGMA wal_checkpoint(RESTART)").ok();
                attempt(connection)
            };
            Ok(attempt(connection).or_else(|_| after_checkpoint(connection))?)
        })
    };
    let delete_some = |db: &Connection, team: Row| {
        let some = format!("SELECT seq FROM events WHERE team = ?1 LIMIT {ROWS_AT_A_TIME}");
        db.execute(&format!("DELETE FROM events WHERE team = ?1 AND seq IN ({some})"), [team])
    };
    match change {
        Change::Commit(commit) => {
            step(&|db| write(db, commit).map(|()| 0))?;
            // The team's end is stored by now. What can't be deleted here goes when the team is pruned.
            let forget_some = |db: &Connection| drop_conversations(db, commit.team, ROWS_AT_A_TIME as i64);
            while commit.closed_at.is_some()
                && commit.drops_conversations
                && step(&forget_some).is_ok_and(|count| count > 0)
            {}
        }
        Change::Remove(teams) => {
            for team in teams {
                while step(&|db| delete_some(db, *team))? > 0 {}
                step(&|db| remove(db, &[*team]).map(|()| 0))?;
            }
            empty_log(connection);
        }
    }
    Ok(())
}

/// After a removal, the write-ahead log still holds the pages as they were.
fn empty_log(connection: &Connection) {
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
}

fn transact(connection: &mut Connection, jobs: &[Job]) -> Result<(), Error> {
    let transaction = connection.transaction()?;
    for job in jobs {
        match &job.change {
            Change::Commit(commit) => {
                write(&transaction, commit)?;
                if commit.closed_at.is_some() && commit.drops_conversations {
                    drop_conversations(&transaction, commit.team, i64::MAX)?;
                }
            }
            Change::Remove(teams) => remove(&transaction, teams)?,
        }
    }
    transaction.commit()?;
    if jobs.iter().any(|job| matches!(job.change, Change::Remove(_))) {
        empty_log(connection);
    }
    Ok(())
}

fn run(connection: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.execute(values).map(drop)
}

/// Every statement can be repeated: a commit whose sync failed may be on disk all the same, and is tried again.
fn write(db: &Connection, commit: &Commit) -> rusqlite::Result<()> {
    let team = commit.team;
    if let Some(Creation { charter, plan, key }) = &commit.creation {
        let (key, fingerprint) = key.as_ref().map(|key| (&key.name, &key.fingerprint)).unzip();
        let row =
            params![team, charter.id.to_string(), charter.name, key, fingerprint, charter.created_by, json(charter)];
        run(db, "REPLACE INTO teams VALUES (?, ?, ?, ?, ?, ?, NULL, ?)", row)?;
        run(db, "REPLACE INTO plans VALUES (?, ?, ?)", params![team, commit.variables, plan])?;
    } else if let Some(variables) = &commit.variables {
        run(db, "UPDATE plans SET variables = ? WHERE team = ?", params![variables, team])?;
    }
    for part in &commit.parts {
        let (kind, number) = (part.key.0, part.key.1 as i64);
        match &part.json {
            Some(json) => run(db, "REPLACE INTO parts VALUES (?, ?, ?, ?)", params![team, kind, number, json])?,
            None => run(db, "DELETE FROM parts WHERE team = ? AND kind = ? AND number = ?", (team, kind, number))?,
        }
    }
    if let Some((charter, plan)) = &commit.revision {
        run(db, "UPDATE teams SET charter = ?, closed_at = NULL WHERE row = ?", (json(charter), team))?;
        run(db, "UPDATE plans SET plan = ? WHERE team = ?", (plan, team))?;
    }
    for event in &commit.events {
        let (seq, owned) = (event.seq as i64, event.member.zip(event.detail.as_ref()));
        let conversation = owned.map(|(member, detail)| conversation_number(member, detail.is_subagent));
        let is_minor = owned.is_some_and(|(_, detail)| detail.is_minor);
        run(db, "REPLACE INTO events VALUES (?, ?, ?, ?, ?)", (team, seq, conversation, is_minor, json(event)))?;
        match (event.entry(), event.member) {
            (Some(Entry::Start { .. } | Entry::Restart { .. }), _) => {
                run(db, "REPLACE INTO conversations VALUES (?, ?, ?)", (team, conversation, seq))?;
            }
            (Some(Entry::Result { ends_subagent: true, .. }), Some(member)) => {
                run(
                    db,
                    "DELETE FROM conversations WHERE team = ? AND number = ?",
                    (team, conversation_number(member, true)),
                )?;
            }
            _ => {}
        }
    }
    if let Some((id, seq)) = commit.receipt {
        run(db, "REPLACE INTO receipts VALUES (?, ?, ?)", (id.to_string(), team, seq as i64))?;
    }
    if let Some(closed_at) = commit.closed_at {
        run(db, "UPDATE teams SET closed_at = ? WHERE row = ?", (closed_at, team))?;
        if commit.drops_conversations {
            run(db, "DELETE FROM plans WHERE team = ?", [team])?;
            run(db, "DELETE FROM conversations WHERE team = ?", [team])?;
        }
    }
    Ok(())
}

/// Leaves of some of a closed team's events only what plain `logs` shows of them. Gives how many it changed.
fn drop_conversations(db: &Connection, team: Row, at_most: i64) -> rusqlite::Result<usize> {
    let sql = "UPDATE events SET conversation = NULL, json = json_set(json_remove(json, '$.detail.entry'), '$.text.value',
            iif(is_minor, '', iif(length(json ->> '$.text.value') <= 2000, json ->> '$.text.value',
                substr(json ->> '$.text.value', 1, 1000) || char(10) || '[…]' || char(10) || substr(json ->> '$.text.value', -900))))
        WHERE team = ?1 AND seq IN (SELECT seq FROM events WHERE team = ?1 AND conversation IS NOT NULL LIMIT ?2)";
    db.execute(sql, (team, at_most))
}

fn remove(db: &Connection, teams: &[Row]) -> rusqlite::Result<()> {
    for team in teams {
        run(db, "DELETE FROM teams WHERE row = ?", [team])?;
        run(db, "DELETE FROM parts WHERE team = ?", [team])?;
        run(db, "DELETE FROM plans WHERE team = ?", [team])?;
        run(db, "DELETE FROM conversations WHERE team = ?", [team])?;
        run(db, "DELETE FROM events WHERE team = ?", [team])?;
    }
    run(db, "DELETE FROM receipts WHERE team NOT IN (SELECT row FROM teams)", [])
}
