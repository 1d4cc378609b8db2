//! `create`: everything that can be found wrong is found before the team exists.

use std::{collections::BTreeMap, rc::Rc, sync::Arc};

use jiff::Timestamp;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    plan::{Plan, Variables},
    registry::{Found, Registry},
    runner::{Order, Runner, remove_folder, scratch_folder, toolbox},
    services::Services,
    socket::{Socket, Unserved},
};
use crate::{
    agent::Briefing,
    classification::Clearance,
    environment::Environment,
    protocol::{Caller, Created, Error, NewTeam},
    provider::Facts,
    spec::TeamSpec,
    store::{self, Key, Row},
    team::{Charter, Team},
    worktree::Worktree,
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
    let key = new.key.clone().map(|name| Key { name, fingerprint: fingerprint(&new) });
    let lock = key.as_ref().map(|key| registry.key_lock(&caller.session, &key.name)).unwrap_or_default();
    let _alone = socket.while_wanted(lock.lock()).await?;
    if let Some(key) = &key
        && let Some((row, first)) = services.read(|store| store.with_key(&caller.session, &key.name))?
    {
        return socket.during(take_up(registry, row, first == *key, &new, caller)).await;
    }

    let NewTeam { mut spec, by_run, worktree, .. } = new;
    let variables = Variables::take(&spec, &caller.environment);
    let environment = variables.environment().clone();
    let facts = socket.while_wanted(inspect(services, &spec, &environment)).await??;
    let (worktree, mut notes) = match worktree {
        true => socket.during(check_out(services, id, &mut spec, &environment)).await?,
        false => (None, Vec::new()),
    };

    let founded = async {
        let (briefing, more_notes) = survey(services, id, spec, facts, &environment, caller.clearance, socket).await?;
        notes.extend(more_notes);
        if services.departure().is_some() {
            return Err(Unserved::Leaving);
        }
        let has_price = |model: &str| briefing.facts.get(model).is_some_and(|facts| facts.price.is_some());
        let mut charter = Charter::new(id, &briefing.spec, caller.session.clone(), Timestamp::now(), has_price);
        (charter.by_run, charter.branch) = (by_run, worktree.as_ref().map(|worktree| worktree.branch.clone()));
        let team = Team::new(Arc::new(charter), &briefing.spec);
        let plan = Rc::new(Plan { briefing, worktree: worktree.clone() });
        Ok(socket.during(Runner::found(services, registry.next_row(), team, plan, variables, key)).await?)
    };
    match founded.await {
        Ok((runner, handle)) => {
            let team = handle.view(caller.clearance);
            registry.start(runner, handle);
            Ok(Created { team, taken_up: false, notes })
        }
        Err(unserved) => {
            if let Some(worktree) = worktree {
                worktree.finish("", &environment).await.ok();
            }
            remove_folder(&scratch_folder(services, id)).await;
            Err(unserved)
        }
    }
}

/// Covers all that decides what the team does, but not which file the spec came from.
fn fingerprint(new: &NewTeam) -> String {
    let spec = TeamSpec { sources: Vec::new(), ..new.spec.clone() };
    format!("{:x}", Sha256::digest(store::json(&(spec, new.worktree))))
}

async fn take_up(
    registry: &Registry,
    row: Row,
    is_same: bool,
    new: &NewTeam,
    caller: &Caller,
) -> Result<Created, Unserved> {
    let team = registry.get(row)?;
    if !is_same {
        let id = team.view(caller.clearance).team_id;
        let difference = "whose spec, task, inputs, model, workspace or --worktree differ from these";
        let fix = "use another key to start a new team";
        return Err(Error::usage(format!("this key belongs to the team {id}, {difference}; {fix}")).into());
    }
    if let Found::Open(handle) = &team {
        let order = Order::TakeUp { by_run: new.by_run, environment: caller.environment.clone() };
        if handle.ask(order).await.transpose()?.is_none() && registry.services.departure().is_some() {
            return Err(Unserved::Leaving);
        }
    }
    Ok(Created { team: team.view(caller.clearance), taken_up: true, notes: Vec::new() })
}

async fn inspect(
    services: &Services,
    spec: &TeamSpec,
    environment: &Environment,
) -> Result<BTreeMap<String, Facts>, Error> {
    let mut all = BTreeMap::new();
    for (name, model) in &spec.models {
        let facts = services.providers.inspect(model, environment).await.map_err(Error::failed)?;
        if spec.budget.needs_prices && facts.price.is_none() {
            return Err(Error::usage(format!(
                "max_cost_usd can't be kept, as the price of {name} is unknown; set usd_per_million_tokens under \
                 [models.{name:?}], or use max_tokens"
            )));
        }
        all.insert(name.clone(), facts);
    }
    Ok(all)
}

/// Moves the spec's workspace to a new worktree.
async fn check_out(
    services: &Services,
    id: Uuid,
    spec: &mut TeamSpec,
    environment: &Environment,
) -> Result<(Option<Worktree>, Vec<String>), Error> {
    let folder = services.home.worktrees().join(id.to_string());
    let made = Worktree::create(&spec.workspace, &folder, &spec.name, id, environment).await;
    let (worktree, notes) = made.map_err(Error::failed)?;
    spec.move_to(&worktree.workspace);
    Ok((Some(worktree), notes))
}

async fn survey(
    services: &Services,
    id: Uuid,
    spec: TeamSpec,
    facts: BTreeMap<String, Facts>,
    environment: &Environment,
    clearance: Clearance,
    socket: &mut Socket,
) -> Result<(Briefing, Vec<String>), Unserved> {
    let (spec, is_guided) = (Arc::new(spec), facts.values().any(|facts| facts.guided));
    let tools = toolbox(services, id, &spec, environment);
    let look = async { (tools.survey(clearance).await, if is_guided { tools.preview().await } else { Vec::new() }) };
    let found = socket.while_wanted(look).await;
    socket.during(tools.shut_down()).await;
    let (survey, files) = found?;
    let (survey, notes) = survey.map_err(Error::failed)?;
    Ok((Briefing { spec, facts, survey, files }, notes))
}
