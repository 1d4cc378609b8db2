//! Queries. Each is bounded or indexed, so that the daemon can make it between two steps.

use std::{path::Path, sync::Arc};

use rusqlite::{Connection, OpenFlags, Params};
use uuid::Uuid;

use super::{Error, Key, Row, conversation_number};
use crate::team::{Event, MemberId, Seq, Team};

const PAGE_EVENTS: usize = 512;
const PAGE_BYTES: usize = 256 << 10;

pub struct Reader(Connection);

/// Enough of a team to name it.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub row: Row,
    pub id: Uuid,
    pub name: String,
}

impl Reader {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let connection =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.pragma_update(None, "cache_size", -512)?;
        Ok(Self(connection))
    }

    pub fn last_row(&self) -> Result<Row, Error> {
        Ok(self.first("SELECT coalesce(max(row), 0) FROM teams", [], |row| Ok(row.get(0)?))?.unwrap_or_default())
    }

    /// The teams that are not closed, oldest first.
    pub fn open_teams(&self) -> Result<Vec<Listing>, Error> {
        self.listings("SELECT row, id, name FROM teams WHERE closed_at IS NULL ORDER BY row", [])
    }

    /// Closed teams with rows below `below`, newest first.
    pub fn closed_teams(&self, below: Row, limit: u32) -> Result<Vec<Listing>, Error> {
        let sql = "SELECT row, id, name FROM teams WHERE row < ? AND closed_at IS NOT NULL ORDER BY row DESC LIMIT ?";
        self.listings(sql, (below, limit))
    }

    pub fn closed_by(&self, time: i64, limit: u32) -> Result<Vec<Listing>, Error> {
        self.listings("SELECT row, id, name FROM teams WHERE closed_at <= ? ORDER BY row LIMIT ?", (time, limit))
    }

    pub fn newest_named(&self, name: &str) -> Result<Option<Listing>, Error> {
        self.first("SELECT row, id, name FROM teams WHERE name = ? ORDER BY row DESC LIMIT 1", [name], listing)
    }

    pub fn with_id_prefix(&self, prefix: &str, limit: u32) -> Result<Vec<Listing>, Error> {
        // No character of an id sorts after `g`.
        self.listings("SELECT row, id, name FROM teams WHERE id >= ?1 AND id < ?1 || 'g' LIMIT ?2", (prefix, limit))
    }

    pub fn with_key(&self, creator: &str, name: &str) -> Result<Option<(Row, Key)>, Error> {
        let sql = "SELECT row, fingerprint FROM teams WHERE creator = ? AND key = ?";
        self.first(sql, [creator, name], |row| Ok((row.get(0)?, Key { name: name.into(), fingerprint: row.get(1)? })))
    }

    /// The team and the first event of a command that has been carried out.
    pub fn receipt(&self, id: Uuid) -> Result<Option<(Row, Seq)>, Error> {
        let sql = "SELECT team, seq FROM receipts WHERE id = ?";
        self.first(sql, [id.to_string()], |row| Ok((row.get(0)?, row.get::<_, i64>(1)? as Seq)))
    }

    pub fn team(&self, team: Row) -> Result<Option<Team>, Error> {
        let sql = "SELECT charter FROM teams WHERE row = ?";
        let Some(charter) = self.first(sql, [team], |row| Ok(serde_json::from_str(text(row, 0)?)?))? else {
            return Ok(None);
        };
        let mut parts = Vec::new();
        self.each("SELECT kind, number, json FROM parts WHERE team = ? ORDER BY kind, number", [team], |row| {
            parts.push(((row.get(0)?, row.get::<_, i64>(1)? as u64), row.get(2)?));
            Ok(true)
        })?;
        Ok(Some(Team::restore(Arc::new(charter), parts)?))
    }

    /// The plan and the variables of a team, unless it was closed without its conversations.
    pub fn plan(&self, team: Row) -> Result<Option<(String, String)>, Error> {
        self.first("SELECT plan, variables FROM plans WHERE team = ?", [team], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Gives `take` the events of each of a team's conversations since it last began, in order.
    pub fn conversations(&self, team: Row, mut take: impl FnMut(Event) -> Result<(), Error>) -> Result<(), Error> {
        let sql =
            "SELECT json FROM events CROSS JOIN conversations AS latest ON latest.team = ?1 AND number = conversation
            WHERE events.team = ?1 AND seq >= (SELECT min(first) FROM conversations WHERE team = ?1) AND seq >= first
            ORDER BY seq";
        self.each(sql, [team], |row| take(serde_json::from_str(text(row, 0)?)?).map(|()| true))
    }

    /// One page of all the events that one conversation has ever had, after `after`.
    pub fn conversation(
        &self,
        team: Row,
        member: MemberId,
        is_subagent: bool,
        after: Seq,
    ) -> Result<Vec<Event>, Error> {
        let (mut events, mut bytes) = (Vec::new(), 0);
        let sql = "SELECT json FROM events WHERE team = ? AND seq > ? AND conversation = ? ORDER BY seq";
        self.each(sql, (team, after as i64, conversation_number(member, is_subagent)), |row| {
            bytes += text(row, 0)?.len();
            events.push(serde_json::from_str(text(row, 0)?)?);
            Ok(events.len() < PAGE_EVENTS && bytes < PAGE_BYTES)
        })?;
        Ok(events)
    }

    pub fn event(&self, team: Row, seq: Seq) -> Result<Option<Event>, Error> {
        let sql = "SELECT json FROM events WHERE team = ? AND seq = ?";
        self.first(sql, (team, seq as i64), |row| Ok(serde_json::from_str(text(row, 0)?)?))
    }

    /// One page of the events after `after`, up to `last`, and how far it reaches. The minor ones come only if `full`.
    pub fn events(&self, team: Row, after: Seq, last: Seq, full: bool) -> Result<(Vec<Event>, Seq), Error> {
        let (mut events, mut bytes, mut reached) = (Vec::new(), 0, after);
        let missing = || Error::Damaged("some events are missing".into());
        let sql = "SELECT seq, iif(is_minor AND NOT ?4, '', json) FROM events
            WHERE team = ?1 AND seq > ?2 AND seq <= ?3 ORDER BY seq";
        self.each(sql, (team, after as i64, last as i64, full), |row| {
            reached += 1;
            if row.get::<_, i64>(0)? != reached as i64 {
                return Err(missing());
            }
            let json = text(row, 1)?;
            bytes += json.len();
            events.extend((!json.is_empty()).then(|| serde_json::from_str::<Event>(json)).transpose()?);
            Ok(reached - after < PAGE_EVENTS as Seq && bytes < PAGE_BYTES)
        })?;
        if reached == after { Err(missing()) } else { Ok((events, reached)) }
    }

    fn listings(&self, sql: &str, values: impl Params) -> Result<Vec<Listing>, Error> {
        let mut listings = Vec::new();
        self.each(sql, values, |row| listing(row).map(|found| listings.push(found)).map(|()| true))?;
        Ok(listings)
    }

    fn first<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl Fn(&rusqlite::Row) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let mut first = None;
        self.each(sql, values, |row| read(row).map(|value| first = Some(value)).map(|()| false))?;
        Ok(first)
    }

    /// Until `take` gives false.
    fn each(
        &self,
        sql: &str,
        values: impl Params,
        mut take: impl FnMut(&rusqlite::Row) -> Result<bool, Error>,
    ) -> Result<(), Error> {
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query(values)?;
        while let Some(row) = rows.next()?
            && take(row)?
        {}
        Ok(())
    }
}

fn listing(row: &rusqlite::Row) -> Result<Listing, Error> {
    let id = text(row, 1)?.parse().map_err(|_| Error::Damaged("a team's id is not one".into()))?;
    Ok(Listing { row: row.get(0)?, id, name: row.get(2)? })
}

fn text<'a>(row: &'a rusqlite::Row, column: usize) -> Result<&'a str, Error> {
    row.get_ref(column)?.as_str().map_err(|error| Error::Damaged(error.to_string()))
}
