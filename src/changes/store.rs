//! Where checkpoints are kept: one SQLite file for each of the user's folders, which its teams share. Content is
//! stored once, under its hash.

use std::{
    collections::{BTreeMap, HashSet},
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
};

use rusqlite::{Connection, OptionalExtension};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::record::Record;
use crate::files::{ContentId, Entry, Snapshot, remove_folder, unless_missing};

const SCHEMA: &str = "
    PRAGMA page_size = 16384; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA cache_size = -8192;
    BEGIN;
    CREATE TABLE IF NOT EXISTS contents (id BLOB NOT NULL UNIQUE, data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS teams (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    -- The newest snapshot of the folder, which spares the next checkpoint reading the files again.
    CREATE TABLE IF NOT EXISTS latest (only INTEGER PRIMARY KEY, snapshot BLOB NOT NULL);
    COMMIT;";

static OPEN: Mutex<BTreeMap<PathBuf, Weak<Store>>> = Mutex::new(BTreeMap::new());

pub struct Store {
    folder: PathBuf,
    connection: Mutex<Connection>,
}

/// One transaction, which several threads may use.
pub struct Session<'a>(Mutex<&'a mut Connection>);

fn checkpoints(state: &Path) -> PathBuf {
    state.join("checkpoints")
}

fn folder_of(state: &Path, origin: &Path) -> PathBuf {
    checkpoints(state).join(format!("{:032x}", u128::from_be_bytes(content_id(origin.as_os_str().as_bytes()))))
}

pub fn content_id(bytes: &[u8]) -> ContentId {
    let mut id = ContentId::default();
    id.iter_mut().zip(Sha256::digest(bytes)).for_each(|(byte, hashed)| *byte = hashed);
    id
}

impl Store {
    pub fn of(state: &Path, origin: &Path) -> io::Result<Arc<Self>> {
        Self::open(&mut lock(&OPEN), folder_of(state, origin))
    }

    pub fn exists(state: &Path, origin: &Path) -> bool {
        folder_of(state, origin).exists()
    }

    fn open(open: &mut BTreeMap<PathBuf, Weak<Self>>, folder: PathBuf) -> io::Result<Arc<Self>> {
        open.retain(|_, store| store.strong_count() > 0);
        if let Some(store) = open.get(&folder).and_then(Weak::upgrade) {
            return Ok(store);
        }
        fs::create_dir_all(&folder)?;
        let connection = Connection::open(folder.join("files.db")).map_err(failed)?;
        connection.execute_batch(SCHEMA).map_err(failed)?;
        let store = Arc::new(Self { folder: folder.clone(), connection: Mutex::new(connection) });
        open.insert(folder, Arc::downgrade(&store));
        Ok(store)
    }

    /// A file that exists while a team's tools may have changed what its record doesn't yet show.
    pub fn busy_marker(&self, team: Uuid) -> PathBuf {
        self.folder.join(format!("{team}.busy"))
    }

    /// All that `work` stores is synced to disk, or none of it.
    pub fn session<T>(&self, work: impl FnOnce(&Session) -> io::Result<T>) -> io::Result<T> {
        let mut connection = lock(&self.connection);
        // What a panic left open is dropped.
        connection
            .execute_batch(if connection.is_autocommit() { "BEGIN" } else { "ROLLBACK; BEGIN" })
            .map_err(failed)?;
        let value = work(&Session(Mutex::new(&mut connection)));
        let value = value.and_then(|value| connection.execute_batch("COMMIT").map(|()| value).map_err(failed));
        if value.is_err() {
            connection.execute_batch("ROLLBACK").ok();
        }
        connection.execute_batch("PRAGMA shrink_memory").ok();
        value
    }

    pub fn content(&self, id: ContentId) -> io::Result<Vec<u8>> {
        Session(Mutex::new(&mut lock(&self.connection))).content(id)
    }

    /// Removes what belongs to the teams that `is_wanted` doesn't name, in every folder's store.
    pub fn prune(state: &Path, is_wanted: &dyn Fn(Uuid) -> bool) -> io::Result<()> {
        let mut shared = Vec::new();
        // Whole stores go first: that takes no space, and on a full disk it makes some.
        for folder in unless_missing(fs::read_dir(checkpoints(state)))?.into_iter().flatten() {
            let (folder, mut open) = (folder?.path(), lock(&OPEN));
            let store = Self::open(&mut open, folder.clone())?;
            let teams = if Arc::strong_count(&store) == 1 { Some(store.session(|it| it.teams())?) } else { None };
            if teams.is_some_and(|teams| !teams.into_iter().any(is_wanted)) {
                drop(store);
                remove_folder(&folder)?;
            } else {
                shared.push(folder);
            }
        }
        shared.into_iter().try_for_each(|folder| {
            let store = Self::open(&mut lock(&OPEN), folder)?;
            store.sweep(is_wanted)
        })
    }

    pub fn sweep(&self, is_wanted: &dyn Fn(Uuid) -> bool) -> io::Result<()> {
        self.session(|session| {
            let (wanted, unwanted): (Vec<_>, Vec<_>) = session.teams()?.into_iter().partition(|team| is_wanted(*team));
            if unwanted.is_empty() {
                return Ok(());
            }
            let mut needed = HashSet::new();
            for team in wanted {
                let Some(record) = session.record(team)? else { continue };
                needed.extend(record.entries().filter_map(Entry::content));
                if needed.insert(record.start) {
                    needed.extend(session.snapshot(record.start)?.iter().filter_map(|(_, entry)| entry.content()));
                }
            }
            for team in unwanted {
                session.run("DELETE FROM teams WHERE id = ?", [team.to_string()])?;
                unless_missing(fs::remove_file(self.busy_marker(team)))?;
            }
            session.run("DELETE FROM latest", [])?;
            let mut stored = session.column::<ContentId>("SELECT id FROM contents")?.into_iter();
            stored.try_for_each(|id| match needed.contains(&id) {
                true => Ok(()),
                false => session.run("DELETE FROM contents WHERE id = ?", [id]),
            })
        })
    }
}

impl Session<'_> {
    pub fn save(&self, bytes: &[u8]) -> io::Result<ContentId> {
        let id = content_id(bytes);
        self.run("INSERT OR IGNORE INTO contents VALUES (?, ?)", (id, bytes)).map(|()| id)
    }

    pub fn content(&self, id: ContentId) -> io::Result<Vec<u8>> {
        self.first("SELECT data FROM contents WHERE id = ?", [id])?.ok_or_else(|| damaged("a file is missing"))
    }

    pub fn save_snapshot(&self, snapshot: &Snapshot) -> io::Result<ContentId> {
        self.save(&postcard::to_stdvec(snapshot).map_err(io::Error::other)?)
    }

    pub fn snapshot(&self, id: ContentId) -> io::Result<Snapshot> {
        postcard::from_bytes(&self.content(id)?).map_err(damaged)
    }

    pub fn latest(&self) -> io::Result<Option<ContentId>> {
        self.first("SELECT snapshot FROM latest", [])
    }

    pub fn set_latest(&self, snapshot: ContentId) -> io::Result<()> {
        self.run("REPLACE INTO latest VALUES (0, ?)", [snapshot])
    }

    pub fn record(&self, team: Uuid) -> io::Result<Option<Record>> {
        let json: Option<String> = self.first("SELECT record FROM teams WHERE id = ?", [team.to_string()])?;
        json.map(|json| serde_json::from_str(&json).map_err(|_| damaged("a record can't be read"))).transpose()
    }

    pub fn save_record(&self, team: Uuid, record: &Record) -> io::Result<()> {
        self.run("REPLACE INTO teams VALUES (?, ?)", [team.to_string(), serde_json::to_string(record)?])
    }

    fn teams(&self) -> io::Result<Vec<Uuid>> {
        self.column::<String>("SELECT id FROM teams")?.iter().map(|id| id.parse().map_err(damaged)).collect()
    }

    fn run(&self, sql: &str, values: impl rusqlite::Params) -> io::Result<()> {
        lock(&self.0).prepare_cached(sql).and_then(|mut it| it.execute(values)).map(drop).map_err(failed)
    }

    fn first<T: rusqlite::types::FromSql>(&self, sql: &str, values: impl rusqlite::Params) -> io::Result<Option<T>> {
        lock(&self.0)
            .prepare_cached(sql)
            .and_then(|mut it| it.query_row(values, |row| row.get(0)).optional())
            .map_err(failed)
    }

    fn column<T: rusqlite::types::FromSql>(&self, sql: &str) -> io::Result<Vec<T>> {
        lock(&self.0).prepare(sql).and_then(|mut it| it.query_map([], |row| row.get(0))?.collect()).map_err(failed)
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn failed(error: rusqlite::Error) -> io::Error {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::DiskFull) => {
            io::Error::new(io::ErrorKind::StorageFull, "the state folder's disk is full")
        }
        _ => io::Error::other(format!("the checkpoints in the state folder can't be used: {error}")),
    }
}

fn damaged(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the checkpoints in the state folder are damaged: {cause}"))
}
