//! `create`: everything that can be found wrong is found before the team exists.

use std::{io, path::PathBuf, rc::Rc, sync::Arc};

use jiff::Timestamp;
use uuid::Uuid;

use super::{
    files,
    key::Fingerprint,
    plan::{Plan, Variables, inspect},
    registry::{Found, Registry},
    runner::{Runner, TeamRequest, changes, remove_folder, scratch_folder, toolbox},
    services::Services,
    socket::{Socket, Unserved},
    views,
};
use crate::{
    agent::Briefing,
    changes::{Changes, Start, Worktree},
    classification::{Clearance, Text},
    environment::Environment,
    git::Git,
    jobs::off_thread,
    protocol::{Caller, Created, Error, NewTeam},
    spec::TeamSpec,
    store::{self, Key, Row},
    team::{Charter, Team},
    tools::{McpCatalogue, Toolbox},
};

pub async fn create(
    registry: &Rc<Registry>,
    id: Uuid,
    new: NewTeam,
    caller: &Caller,
    socket: &mut Socket,
) -> Result<Created, Unserved> {
    let services = &registry.services;
    new.spec.check_shape().map_err(Error::usage)?;
    if let [stored] = &services.read(|store| store.with_id_prefix(&id.to_string(), 1))?[..] {
        // The last daemon stored it, and died before it could say so.
        return Ok(Created {
            team: registry.get(stored.row)?.view(caller.clearance),
            taken_up: false,
            notes: Vec::new(),
        });
    }
    let variables = Variables::take(&new.spec, &caller.environment);
    let (environment, clearance) = (variables.environment().clone(), caller.clearance);
    let start = socket.while_wanted(starting_point(&new, &environment)).await??;
    let fingerprint = || Fingerprint::of(&new.spec, start.as_ref().map(|start| &*start.commit));
    let key = new.key.clone().map(|name| Key { name, fingerprint: store::json(&fingerprint()) });
    let lock = key.as_ref().map(|key| registry.key_lock(&caller.session, &key.name)).unwrap_or_default();
    let _alone = socket.while_wanted(lock.lock()).await?;
    if let Some(key) = &key
        && let Some((row, first)) = services.read(|store| store.with_key(&caller.session, &key.name))?
    {
        let differing = fingerprint().differing_files(&first.fingerprint);
        return socket.during(take_up(registry, row, differing, &new, caller)).await;
    }

    let NewTeam { mut spec, model_settings, by_run, .. } = new;
    let model_info = socket.while_wanted(inspect(&services.providers, &spec, &environment)).await??;
    let (worktree, early_notes) = match start {
        Some(start) => socket.during(check_out(services, id, start, &mut spec, &environment)).await?,
        None => (None, Vec::new()),
    };
    let spec = Arc::new(spec);
    let changes = changes(services, id, &spec, worktree.as_ref(), &environment);

    let founded = async {
        let tools = toolbox(services, id, &spec, &changes, &environment);
        let is_guided = model_info.values().any(|model_info| model_info.guided);
        let look = async {
            let (catalogue, notes) = prepare(&tools, &changes, spec.setup.is_some(), clearance).await?;
            Ok::<_, Error>((catalogue, notes, if is_guided { tools.preview().await } else { Vec::new() }))
        };
        let found = socket.while_wanted(look).await;
        socket.during(tools.shut_down()).await;
        let (catalogue, notes, files) = found??;
        if services.shutdown_reason().is_some() {
            return Err(Unserved::Leaving);
        }
        let briefing = Briefing { spec, model_info, catalogue, files };
        let has_price =
            |model: &str| briefing.model_info.get(model).is_some_and(|model_info| model_info.price.is_some());
        let mut charter = Charter::new(id, &briefing.spec, caller.session.clone(), Timestamp::now(), has_price);
        (charter.by_run, charter.branch) = (by_run, worktree.as_ref().map(|worktree| worktree.branch.clone()));
        charter.origin = worktree.as_ref().and_then(Worktree::origin);
        let team = Team::new(Arc::new(charter), &briefing.spec);
        let (plan, changes) =
            (Rc::new(Plan { briefing, worktree, model_settings: Some(model_settings) }), Arc::clone(&changes));
        Ok((
            socket.during(Runner::found(services, registry.next_row(), team, plan, changes, variables, key)).await?,
            notes,
        ))
    };
    match founded.await {
        Ok(((runner, handle), notes)) => {
            let team = handle.view(clearance);
            registry.start(runner, handle);
            let notes = early_notes.iter().map(|note| views::text(note, clearance)).chain(notes).collect();
            Ok(Created { team, taken_up: false, notes })
        }
        Err(mut unserved) => {
            let kept = socket.during(off_thread(move |stop| changes.abandon(stop))).await;
            socket.during(remove_folder(&scratch_folder(services, id))).await;
            if let (Unserved::Error(error), Ok(Some(kept))) = (&mut unserved, kept) {
                error.message += &format!(
                    "\nThe files that setup changed are back as they were; its versions are in {}",
                    kept.display()
                );
            }
            Err(unserved)
        }
    }
}

async fn starting_point(new: &NewTeam, environment: &Environment) -> Result<Option<Start>, Error> {
    let Some(from) = new.worktree.as_ref().map(|worktree| worktree.from.clone()) else { return Ok(None) };
    let (workspace, git) = (new.spec.workspace.clone(), git(&new.spec, environment));
    off_thread(move |stop| Start::find(&workspace, from.as_deref(), &git, stop)).await.map(Some).map_err(failed)
}

fn git(spec: &TeamSpec, environment: &Environment) -> Git {
    Git::as_user(environment, &[std::slice::from_ref(&spec.workspace), &spec.sandbox.write_paths].concat())
}

fn failed(error: io::Error) -> Error {
    Error::failed(error.to_string())
}

async fn take_up(
    registry: &Registry,
    row: Row,
    differing_files: Option<Vec<PathBuf>>,
    new: &NewTeam,
    caller: &Caller,
) -> Result<Created, Unserved> {
    let team = registry.get(row)?;
    let is_same = match differing_files {
        Some(paths) if paths.is_empty() => true,
        Some(paths) => files::were_changed_by(registry, &team, paths).await,
        None => false,
    };
    if !is_same {
        let id = team.view(caller.clearance).team_id;
        let difference = "whose spec, task, inputs, model, workspace, --worktree or first commit differ from these";
        let fix = "use another key to start a new team";
        return Err(Error::usage(format!("this key belongs to the team {id}, {difference}; {fix}")).into());
    }
    if let Found::Open(handle) = &team {
        let request = TeamRequest::TakeUp { by_run: new.by_run, environment: caller.environment.clone() };
        if handle.ask(request).await.transpose()?.is_none() && registry.services.shutdown_reason().is_some() {
            return Err(Unserved::Leaving);
        }
    }
    Ok(Created { team: team.view(caller.clearance), taken_up: true, notes: Vec::new() })
}

/// Moves the spec's workspace to a new worktree.
async fn check_out(
    services: &Services,
    id: Uuid,
    start: Start,
    spec: &mut TeamSpec,
    environment: &Environment,
) -> Result<(Option<Worktree>, Vec<Text>), Error> {
    let (folder, scratch) = (services.home.worktrees().join(id.to_string()), scratch_folder(services, id));
    let (original, git, state) = (spec.clone(), git(spec, environment), services.home.state().to_owned());
    let made = off_thread(move |stop| {
        // A daemon may have died halfway through this before.
        crate::changes::forget_unstored(&state, &original.workspace, id)?;
        crate::files::remove_folder(&scratch)?;
        Worktree::create(&start, &original, &folder, id, &git, stop)
    });
    let (worktree, notes) = made.await.map_err(failed)?;
    spec.move_to(&worktree.workspace);
    Ok((Some(worktree), notes))
}

/// Does all that comes before the first model call. Gives notes for the creator too.
async fn prepare(
    tools: &Toolbox,
    changes: &Arc<Changes>,
    has_setup: bool,
    clearance: Clearance,
) -> Result<(McpCatalogue, Vec<String>), Error> {
    let mut notes = tools.try_sandbox(clearance).await.map_err(Error::failed)?;
    let checkpoint = async || {
        let changes = Arc::clone(changes);
        let saved = off_thread(move |stop| changes.seal(stop).and_then(|()| changes.checkpoint(stop))).await;
        saved.map_err(|error| {
            Error::failed(format!("the files could not be saved before the team, so it has not started: {error}"))
        })
    };
    // `setup` could destroy something in the user's own folder. In a worktree, what it leaves is part of the start.
    let is_in_place = changes.worktree().is_none();
    let note = if is_in_place && changes.is_tracked() { checkpoint().await? } else { None };
    notes.extend(note.map(|note| views::text(&note, clearance)));
    tools.set_up().await.map_err(|output| {
        Error::failed(format!(
            "setup failed, so the team has not started:\n{}",
            views::text(&output.map(Into::into), clearance)
        ))
    })?;
    if !is_in_place {
        checkpoint().await?;
    } else if has_setup {
        let changes = Arc::clone(changes);
        off_thread(move |stop| changes.note_set_up(stop)).await.map_err(failed)?;
    }
    Ok((tools.catalogue().await.map_err(Error::failed)?, notes))
}
