//! The thread that writes.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
};

use rusqlite::{Connection, Params, params};
use tokio::sync::oneshot;

use super::{Commit, Error, Founding, HistoryWrite, Row, json};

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
    pub(super) fn start(mut connection: Connection, path: &Path) -> Result<Self, Error> {
        let (file, (jobs, queue)) = (Identity::of(path)?, mpsc::channel::<Job>());
        let same_file = file.clone();
        connection.set_prepared_statement_cache_capacity(32);
        let thread = thread::Builder::new().name("store".into()).spawn(move || {
            while let Ok(first) = queue.recv() {
                let group: Vec<_> = [first].into_iter().chain(queue.try_iter()).collect();
                let mut store = |jobs: &[Job]| transact(&mut connection, jobs).and_then(|()| same_file.check());
                let (shared, was_alone) = (store(&group), group.len() == 1);
                for job in group {
                    // One team's trouble must not fail the others in its group.
                    let own = if shared.is_ok() || was_alone || shared == Err(Error::Vanished) {
                        shared.clone()
                    } else {
                        store(std::slice::from_ref(&job))
                    };
                    job.done.send(own).ok();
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

fn transact(connection: &mut Connection, jobs: &[Job]) -> Result<(), Error> {
    let transaction = connection.transaction()?;
    for job in jobs {
        match &job.change {
            Change::Commit(commit) => write(&transaction, commit)?,
            Change::Remove(teams) => remove(&transaction, teams)?,
        }
    }
    transaction.commit()?;
    if jobs.iter().any(|job| matches!(job.change, Change::Remove(_))) {
        // The write-ahead log still holds the pages as they were.
        connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").ok();
    }
    Ok(())
}

fn run(connection: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<()> {
    connection.prepare_cached(sql)?.execute(values).map(drop)
}

/// Every statement can be repeated: a commit whose sync failed may be on disk all the same, and is tried again.
fn write(db: &Connection, commit: &Commit) -> rusqlite::Result<()> {
    let team = commit.team;
    if let Some(Founding { charter, plan, key }) = &commit.founding {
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
    for change in &commit.history {
        match change {
            HistoryWrite::Append { lane, place, json } => {
                run(db, "REPLACE INTO history VALUES (?, ?, ?, ?)", params![team, lane.number(), *place as i64, json])?;
            }
            HistoryWrite::Clear(lane) => {
                run(db, "DELETE FROM history WHERE team = ? AND lane = ?", (team, lane.number()))?
            }
        }
    }
    for event in &commit.events {
        run(db, "REPLACE INTO events VALUES (?, ?, ?)", (team, event.seq as i64, json(event)))?;
    }
    if let Some((id, seq)) = commit.receipt {
        run(db, "REPLACE INTO receipts VALUES (?, ?, ?)", (id.to_string(), team, seq as i64))?;
    }
    if let Some(closed_at) = commit.closed_at {
        run(db, "UPDATE teams SET closed_at = ? WHERE row = ?", (closed_at, team))?;
        run(db, "DELETE FROM plans WHERE team = ?", [team])?;
        run(db, "DELETE FROM history WHERE team = ?", [team])?;
    }
    Ok(())
}

fn remove(db: &Connection, teams: &[Row]) -> rusqlite::Result<()> {
    for team in teams {
        run(db, "DELETE FROM teams WHERE row = ?", [team])?;
        run(db, "DELETE FROM parts WHERE team = ?", [team])?;
        run(db, "DELETE FROM events WHERE team = ?", [team])?;
    }
    run(db, "DELETE FROM receipts WHERE team NOT IN (SELECT row FROM teams)", [])
}
