//! Which teams there are, and which one a name stands for.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, HashMap, HashSet},
    fs,
    rc::{Rc, Weak},
};

use futures::future::join_all;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::{
    runner::{Handle, Runner, Snapshot, TeamRequest, remove_folder},
    services::Services,
};
use crate::{
    classification::Clearance,
    files::discard,
    protocol::{Caller, Error, TeamView},
    spec::plain_name,
    store::Row,
};

/// How many teams an error lists.
const MAX_LISTED: usize = 10;

/// A creator's session and one of its `--key`s.
type SessionKey = (String, String);

pub struct Registry {
    pub services: Rc<Services>,
    /// The teams that have a task.
    open: RefCell<BTreeMap<Row, Handle>>,
    /// The teams that ought to have one, and why they don't.
    broken: RefCell<BTreeMap<Row, Error>>,
    last_row: Cell<Row>,
    /// A lock for each creator's key that a `create` is busy with.
    keys: RefCell<HashMap<SessionKey, Weak<Mutex<()>>>>,
    /// Held while an ended team is undone or continued.
    pub reviving: Mutex<()>,
}

pub enum Found {
    Open(Handle),
    Closed(Row, Snapshot),
}

impl Found {
    pub fn view(&self, clearance: Clearance) -> TeamView {
        match self {
            Self::Open(handle) => handle.view(clearance),
            Self::Closed(_, snapshot) => snapshot.view(&[], clearance),
        }
    }
}

impl Registry {
    /// Starts a task for each team that is not closed. One that can't be read doesn't hold up the others.
    pub fn load(services: &Rc<Services>) -> Result<Rc<Self>, Error> {
        let (open, broken, keys, reviving) = Default::default();
        let last_row = Cell::new(services.read(|store| store.last_row())?);
        let registry = Rc::new(Self { services: Rc::clone(services), open, broken, last_row, keys, reviving });
        let teams = services.read(|store| store.open_teams())?;
        for team in &teams {
            match Runner::load(services, team.row) {
                Ok((runner, handle)) => registry.start(runner, handle),
                Err(error) => registry.set_aside(team.row, error),
            }
        }
        let in_use: HashSet<_> = teams.iter().map(|team| team.id).collect();
        let scratch = fs::read_dir(services.home.scratch()).into_iter().flatten().flatten();
        let is_in_use = |folder: &fs::DirEntry| {
            folder
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok())
                .is_some_and(|team: Uuid| in_use.contains(&team))
        };
        // Renamed at once, since a `create` that a crash cut short is about to use the same name.
        for left_over in
            scratch.filter(|folder| !is_in_use(folder)).flat_map(|folder| discard(&folder.path())).collect::<Vec<_>>()
        {
            tokio::task::spawn_local(async move { remove_folder(&left_over).await });
        }
        Ok(registry)
    }

    pub fn next_row(&self) -> Row {
        self.last_row.update(|row| row + 1);
        self.last_row.get()
    }

    pub fn start(self: &Rc<Self>, runner: Runner, handle: Handle) {
        let (registry, row) = (Rc::clone(self), handle.row);
        self.open.borrow_mut().insert(row, handle);
        self.services.work.spawn_local(async move {
            if let Err(error) = runner.run().await {
                registry.set_aside(row, error);
            }
            registry.open.borrow_mut().remove(&row);
        });
    }

    fn set_aside(&self, row: Row, error: Error) {
        tracing::error!(row, %error, "a team is set aside");
        self.broken.borrow_mut().insert(row, error);
    }

    /// Oldest first.
    pub fn open_teams(&self) -> Vec<Handle> {
        self.open.borrow().values().cloned().collect()
    }

    pub fn has_work(&self) -> bool {
        self.open.borrow().values().any(|handle| handle.snapshot.borrow().has_work)
    }

    /// Makes each team take a step, which stores its clocks and restarts any member in a turn that has no work.
    pub fn sweep(&self) {
        if self.services.check_state().is_ok() {
            self.open.borrow().values().for_each(|handle| handle.tell(TeamRequest::Sweep));
        }
    }

    /// Gives the caller's own teams the keys that a restart lost.
    pub async fn supply_creators_teams(&self, caller: &Caller) {
        let needy = self.select(|team| !team.missing.is_empty() && team.team.charter().created_by == caller.session);
        join_all(needy.iter().map(|handle| supply(handle, caller))).await;
    }

    /// One lock for all who ask for the same key at the same time.
    pub fn key_lock(&self, creator: &str, key: &str) -> Rc<Mutex<()>> {
        let mut keys = self.keys.borrow_mut();
        keys.retain(|_, lock| lock.strong_count() > 0);
        let slot = keys.entry((creator.into(), key.into())).or_default();
        let lock = slot.upgrade().unwrap_or_default();
        *slot = Rc::downgrade(&lock);
        lock
    }

    pub fn get(&self, row: Row) -> Result<Found, Error> {
        if let Some(error) = self.broken.borrow().get(&row) {
            return Err(error.clone());
        }
        if let Some(handle) = self.open.borrow().get(&row) {
            return Ok(Found::Open(handle.clone()));
        }
        match self.services.read(|store| store.team(row))? {
            Some(team) if team.status().has_ended() => Ok(Found::Closed(row, Snapshot::of(team))),
            _ => Err(Error::failed("that team is being created or removed")),
        }
    }

    /// By id, by name (the live team, else the newest), or by a unique prefix of the id.
    pub fn find(&self, typed: &str) -> Result<Found, Error> {
        let (name, prefix) = (&*plain_name(typed), typed.trim().to_ascii_lowercase());
        if Uuid::try_parse(name).is_err() {
            let live = self.select(|team| team.team.charter().name == name && !team.team.status().has_ended());
            match &live[..] {
                [] => {}
                [only] => return Ok(Found::Open(only.clone())),
                several => return Err(ambiguous(name, several.iter().map(|team| describe(&team.snapshot.borrow())))),
            }
            if let Some(newest) = self.services.read(|store| store.newest_named(name))? {
                return self.get(newest.row);
            }
        }
        let matches = self.services.read(|store| store.with_id_prefix(&prefix, MAX_LISTED as u32 + 1))?;
        let matches: Vec<_> = matches.iter().filter(|team| team.id.to_string().starts_with(&prefix)).collect();
        match matches[..] {
            [only] if !name.is_empty() => self.get(only.row),
            [_, _, ..] if !name.is_empty() => {
                Err(ambiguous(name, matches.iter().map(|team| format!("{} {}", team.id, team.name))))
            }
            _ => Err(Error::failed(format!("there is no team {name:?}; `list` shows those there are"))),
        }
    }

    fn select(&self, wanted: impl Fn(&Snapshot) -> bool) -> Vec<Handle> {
        self.open.borrow().values().filter(|handle| wanted(&handle.snapshot.borrow())).cloned().collect()
    }
}

/// Gives a team those of its missing variables that the caller has.
pub async fn supply(handle: &Handle, caller: &Caller) {
    let offered = caller.environment.only(handle.snapshot.borrow().missing.iter().map(String::as_str));
    if offered.iter().next().is_some() {
        handle.ask(TeamRequest::Supply(offered)).await;
    }
}

fn describe(snapshot: &Snapshot) -> String {
    let charter = snapshot.team.charter();
    format!("{} {}, created {:.0} by {}", charter.id, snapshot.team.status(), charter.created_at, charter.created_by)
}

fn ambiguous(name: &str, teams: impl Iterator<Item = String>) -> Error {
    let mut lines: Vec<_> = teams.take(MAX_LISTED + 1).collect();
    if let Some(one_too_many) = lines.get_mut(MAX_LISTED) {
        *one_too_many = "and more".into();
    }
    Error::failed(format!("{name:?} fits several teams; use an id:\n{}", lines.join("\n")))
}
