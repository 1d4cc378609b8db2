//! One connection: a request, and its answer.

use std::rc::Rc;

use serde::Serialize;
use tokio::net::UnixStream;
use uuid::Uuid;

use super::{
    create, files, follow, queries,
    registry::{Found, Registry},
    reopen,
    runner::TeamRequest,
    services::{Services, ShutdownReason, explain},
    socket::{self, Socket, Unserved},
};
use crate::{
    protocol::{BUILD, Caller, Command, Done, Error, Frame, Request, Submission},
    store,
};

pub async fn serve(registry: Rc<Registry>, stream: UnixStream) {
    let (mut socket, services) = (Socket::new(stream), &registry.services);
    let served = match socket.read_request().await.and_then(|line| admit(&line, services)) {
        Ok(submission) => answer(&registry, submission, &mut socket).await,
        Err(unserved) => Err(unserved),
    };
    let frame = match (served, services.shutdown_reason()) {
        (Ok(Farewell::Now) | Err(Unserved::HungUp), _) => return,
        (Ok(Farewell::AtExit), _) => return socket.hold_until_exit(),
        (Err(Unserved::Error(error)), _) => Frame::<()>::Error(error),
        (Err(Unserved::Leaving), Some(ShutdownReason::StateLost)) => {
            Frame::Error(explain(&services.home, &store::Error::Vanished))
        }
        (Err(Unserved::Leaving), shutdown_reason) => {
            Frame::Leaving { for_good: shutdown_reason == Some(ShutdownReason::Stop) }
        }
    };
    if socket.send(&frame).await.is_ok()
        && matches!(frame, Frame::Leaving { .. })
        && services.shutdown_reason().is_some()
        && socket.while_wanted(services.drained()).await.is_ok()
    {
        socket.hold_until_exit();
    }
}

/// When the connection is to end.
enum Farewell {
    Now,
    AtExit,
}

/// Reads a request, unless it is for another daemon than this one.
fn admit(line: &[u8], services: &Services) -> Result<Submission, Unserved> {
    let envelope = socket::open_envelope(line)?;
    let is_same_build = envelope.build == BUILD;
    if !is_same_build && envelope.replace {
        if envelope.format < store::FORMAT {
            return Err(
                Error::failed(format!("the daemon and its state are of a newer version ({BUILD}); upgrade")).into()
            );
        }
        tracing::info!("making way for another build");
        services.leave(ShutdownReason::Quiet);
        return Err(Unserved::Leaving);
    }
    let submission: Submission = serde_json::from_str(envelope.body.get()).map_err(|_| match is_same_build {
        true => Error::usage("the request is malformed"),
        false => Error::failed(format!("the daemon is of another version ({BUILD}); start this command again")),
    })?;
    match submission.request {
        Request::DaemonStatus | Request::Stop => Ok(submission),
        _ if services.shutdown_reason().is_some() => Err(Unserved::Leaving),
        _ => Ok(submission),
    }
}

async fn answer(registry: &Rc<Registry>, submission: Submission, socket: &mut Socket) -> Result<Farewell, Unserved> {
    let (Submission { caller, request }, services) = (submission, &registry.services);
    socket.heartbeat = request.heartbeat();
    if !matches!(request, Request::Stop | Request::DaemonStatus | Request::LiveNames) {
        socket.during(registry.supply_creators_teams(&caller)).await;
    }
    match request {
        Request::Create { id, team } => {
            let created =
                services.work.track_future(Box::pin(create::create(registry, id, *team, &caller, socket))).await?;
            give(created, socket).await
        }
        Request::Command { id, team, command } => {
            give(socket.during(carry_out(registry, id, &team, command, caller)).await?, socket).await
        }
        Request::Continue { id, team, text, models } => {
            let reopened =
                services.work.track_future(Box::pin(reopen::reopen(registry, id, &team, &text, &models, &caller)));
            give(socket.during(reopened).await?, socket).await
        }
        Request::Status { team } => give(registry.find(&team)?.view(caller.clearance), socket).await,
        Request::List { all } => {
            give(socket.while_wanted(queries::list(registry, all, caller.clearance)).await??, socket).await
        }
        Request::Follow { team, follow } => {
            follow::serve(registry, &team, &follow, caller, socket).await.map(|()| Farewell::Now)
        }
        Request::Diff { team, stat } => {
            give(socket.while_wanted(files::diff(registry, &team, stat, caller.clearance)).await??, socket).await
        }
        Request::Undo { id, team, force } => {
            let undo = services.work.track_future(files::undo(registry, id, &team, force, &caller));
            give(socket.during(undo).await?, socket).await
        }
        Request::Prune { older_than } => give(socket.during(queries::prune(services, older_than)).await?, socket).await,
        Request::LiveNames => give(queries::live_names(registry), socket).await,
        Request::DaemonStatus => give(queries::daemon(registry), socket).await,
        Request::Stop => {
            services.leave(ShutdownReason::Stop);
            socket.while_wanted(services.drained()).await?;
            if let Some(error) = services.unstored.borrow().clone() {
                return Err(
                    Error::failed(format!("the daemon has stopped, but not every team is paused: {error}")).into()
                );
            }
            give((), socket).await.map(|_| Farewell::AtExit)
        }
    }
}

async fn give<T: Serialize>(value: T, socket: &mut Socket) -> Result<Farewell, Unserved> {
    socket.send(&Frame::Value(value)).await.map(|()| Farewell::Now)
}

async fn carry_out(
    registry: &Registry,
    id: Uuid,
    team: &str,
    command: Command,
    caller: Caller,
) -> Result<Done, Unserved> {
    let clearance = caller.clearance;
    if let Some((row, seq)) = registry.services.read(|store| store.receipt(id))? {
        let mut team = registry.get(row)?;
        if let Found::Open(handle) = &mut team {
            // A disband that a crash cut short returns, like any other, once the team is cleared away.
            handle.ask(TeamRequest::Sweep).await;
        }
        return Ok(Done { team: team.view(clearance), seq });
    }
    let handle = match registry.find(team)? {
        Found::Open(handle) => handle,
        Found::Closed(_, snapshot) => return Err(refusal(&snapshot.team)),
    };
    match handle.ask(TeamRequest::Command { id, command, caller }).await {
        Some(seq) => Ok(Done { seq: seq?, team: handle.view(clearance) }),
        None => Err(refusal(&handle.snapshot.borrow().team)),
    }
}

/// Why a team has no task to take a command.
fn refusal(team: &crate::team::Team) -> Unserved {
    team.require_live().err().map_or(Unserved::Leaving, |ended| Error::failed(ended).into())
}
