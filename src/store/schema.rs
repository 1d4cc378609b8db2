//! The tables, and how one format becomes the next.

use std::{fs, os::unix::fs::OpenOptionsExt, path::Path};

use rusqlite::Connection;

use super::{Error, from_format_1};

/// Each takes the format of its index to the next. A released one never changes: a change to the tables, or to a type
/// that is stored as JSON in a way that old JSON doesn't fit, adds one.
const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE teams (
        row INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        name TEXT NOT NULL,
        key TEXT,
        fingerprint TEXT,
        creator TEXT NOT NULL,
        closed_at INTEGER,
        charter TEXT NOT NULL
    );
    CREATE INDEX teams_by_name ON teams (name);
    CREATE UNIQUE INDEX teams_by_key ON teams (creator, key) WHERE key IS NOT NULL;
    -- A row for each team that is not closed.
    CREATE TABLE plans (team INTEGER PRIMARY KEY, variables TEXT, plan TEXT NOT NULL);
    CREATE TABLE parts (
        team INTEGER, kind INTEGER, number INTEGER, json TEXT NOT NULL, PRIMARY KEY (team, kind, number)
    ) WITHOUT ROWID;
    CREATE TABLE history (
        team INTEGER, lane INTEGER, place INTEGER, json TEXT NOT NULL, PRIMARY KEY (team, lane, place)
    ) WITHOUT ROWID;
    CREATE TABLE events (team INTEGER, seq INTEGER, json TEXT NOT NULL, PRIMARY KEY (team, seq)) WITHOUT ROWID;
    CREATE TABLE receipts (id TEXT PRIMARY KEY, team INTEGER NOT NULL, seq INTEGER NOT NULL) WITHOUT ROWID;
",
    "
    -- The journal. `conversation` and `is_minor` repeat what the JSON says, so that a row can be passed over unread.
    ALTER TABLE events RENAME TO old_events;
    CREATE TABLE events (
        team INTEGER, seq INTEGER, conversation INTEGER, is_minor INTEGER NOT NULL, json TEXT NOT NULL,
        PRIMARY KEY (team, seq)
    ) WITHOUT ROWID;
    INSERT INTO events SELECT team, seq, NULL, 0, json FROM old_events;
    DROP TABLE old_events;
    -- The event at which each conversation last began.
    CREATE TABLE conversations (
        team INTEGER, number INTEGER, first INTEGER NOT NULL, PRIMARY KEY (team, number)
    ) WITHOUT ROWID;
    -- A closed team now keeps its plan, to be continued.
    CREATE INDEX open_teams ON teams (row) WHERE closed_at IS NULL;
",
];

/// The format that this build writes.
pub const FORMAT: u32 = MIGRATIONS.len() as u32;

pub fn open_for_writing(path: &Path) -> Result<Connection, Error> {
    // SQLite gives its other files the mode of this one.
    fs::OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    let mut connection = Connection::open(path)?;
    let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if format > FORMAT {
        return Err(Error::Newer(format));
    }
    // `fullfsync` is for macOS, whose plain fsync leaves data in the drive's cache. `secure_delete` is because
    // people prune to be rid of what a team read.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -1024; PRAGMA secure_delete = ON;",
    )?;
    if format < FORMAT {
        let transaction = connection.transaction()?;
        MIGRATIONS[format as usize..].iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        if format < 2 {
            from_format_1::move_histories(&transaction)?;
        }
        transaction.pragma_update(None, "user_version", FORMAT)?;
        transaction.commit()?;
    }
    Ok(connection)
}
