//! `continue`: an ended team goes on. All that can fail is done before anything of it is stored.

use std::{rc::Rc, sync::Arc};

use uuid::Uuid;

use super::{
    plan::Plan,
    registry::{Found, Registry},
    runner::{Runner, changes, remove_folder, scratch_folder, toolbox},
    socket::Unserved,
    views,
};
use crate::{
    classification::Clearance,
    environment::Environment,
    jobs::off_thread,
    protocol::{Caller, Done, Error},
    spec::ModelChange,
    team::Team,
};

pub async fn reopen(
    registry: &Rc<Registry>,
    id: Uuid,
    team: &str,
    text: &str,
    models: &ModelChange,
    caller: &Caller,
) -> Result<Done, Unserved> {
    let (services, clearance) = (&registry.services, caller.clearance);
    if let Some((row, seq)) = services.read(|store| store.receipt(id))? {
        return Ok(Done { team: registry.get(row)?.view(clearance), seq });
    }
    let _alone = registry.reviving.lock().await;
    let mut found = registry.find(team)?;
    if let Found::Open(handle) = &found
        && handle.snapshot.borrow().team.status().has_ended()
    {
        // It is still being cleared away.
        let mut snapshots = handle.snapshot.clone();
        while snapshots.changed().await.is_ok() {}
        found = registry.get(handle.row)?;
    }
    let (row, ended) = match found {
        Found::Closed(row, snapshot) => (row, Team::clone(&snapshot.team)),
        Found::Open(handle) => (handle.row, Team::clone(&handle.snapshot.borrow().team)),
    };
    let name = &ended.charter().name;
    ended.charter().require_creator(&caller.session, "continue").map_err(Error::failed)?;
    ended.clone().reopen(text).map_err(Error::failed)?;
    let stored = services.read(|store| store.plan(row)?.map(Plan::from_stored).transpose())?;
    let gone = "did not keep its conversations (`keep_conversations = false`, or an earlier version ran it)";
    let (plan, variables) = stored.ok_or_else(|| Error::failed(format!("{name} {gone}, so it can't be continued")))?;
    let mut plan =
        plan.with_models(models, &variables, &caller.environment, &services.providers).await?.unwrap_or(plan);
    let variables = variables.renewed(&plan.briefing.spec, &caller.environment);
    if !variables.missing().is_empty() {
        return Err(Error::usage(format!(
            "the team needs {}; set it, and continue again",
            variables.missing().join(", ")
        ))
        .into());
    }
    let mut switched = ended.clone();
    switched.change_models(&plan.briefing.spec, |model| plan.has_price(model)).map_err(Error::failed)?;
    switched.check_prices_since(&ended).map_err(Error::failed)?;

    let team_id = ended.charter().id;
    if let Err(error) = prepare_files(registry, team_id, &mut plan, variables.environment(), clearance).await {
        remove_folder(&scratch_folder(services, team_id)).await;
        return Err(error.into());
    }
    if services.shutdown_reason().is_some() {
        return Err(Unserved::Leaving);
    }
    let (runner, handle, seq) = Runner::reopen(services, row, ended, Rc::new(plan), variables, (id, text)).await?;
    let team = handle.view(clearance);
    registry.start(runner, handle);
    Ok(Done { team, seq })
}

/// The team's scratch folder and its worktree went when it ended, so they are made again, and `setup` runs again.
async fn prepare_files(
    registry: &Registry,
    team: Uuid,
    plan: &mut Plan,
    environment: &Environment,
    clearance: Clearance,
) -> Result<(), Error> {
    let (services, spec) = (&registry.services, Arc::clone(&plan.briefing.spec));
    let failed = |error| Error::failed(format!("the team's files could not be made ready: {error}"));
    remove_folder(&scratch_folder(services, team)).await;
    let earlier = changes(services, team, &spec, plan.worktree.as_ref(), environment);
    plan.worktree = off_thread(move |stop| earlier.reopen(stop)).await.map_err(failed)?;

    let changes = changes(services, team, &spec, plan.worktree.as_ref(), environment);
    let tools = toolbox(services, team, &spec, &changes, environment);
    let ran = tools.set_up().await;
    tools.shut_down().await;
    let is_set_up = ran.is_ok();
    off_thread(move |stop| if is_set_up { changes.go_on(stop) } else { changes.stay_closed(stop) })
        .await
        .map_err(failed)?;
    ran.map_err(|output| {
        Error::failed(format!(
            "setup failed, so the team has not gone on:\n{}",
            views::text(&output.map(Into::into), clearance)
        ))
    })
}
