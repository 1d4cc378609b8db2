//! The daemon: the socket, one task a team, and the timers. It carries out what `team` decides.
//!
//! It all runs on one thread, and imports point down this list.

// One request.
mod connection;
mod create;
mod files;
mod follow;
mod key;
mod queries;
mod reopen;
mod socket;

// The teams.
mod registry;
mod runner;
mod views;

mod activity;
mod plan;
mod services;

// The process.
mod log;
mod process;

use std::{fs::File, io, rc::Rc, time::Duration};

use tokio::{
    net::{UnixListener, UnixStream},
    signal::unix::{SignalKind, signal},
    task::{LocalSet, yield_now},
    time::{Instant, MissedTickBehavior, interval_at, sleep, timeout},
};
use tokio_util::task::TaskTracker;

use self::{
    registry::Registry,
    services::{Services, ShutdownReason, explain},
};
use crate::{home::Home, protocol::Error, store};

const SWEEP_PERIOD: Duration = Duration::from_secs(30);
/// A daemon that a command started exits after this long with nothing to do.
const IDLE_LIFETIME: Duration = Duration::from_secs(300);
/// How often the log repeats that connections are being refused.
const WARNING_PERIOD: Duration = Duration::from_secs(600);
/// How long connections get to send their last lines.
const FAREWELL: Duration = Duration::from_secs(1);

/// Serves until it is stopped, replaced or has long had nothing to do. Builds its own runtime.
///
/// `detached` is for a daemon that a command started, as `daemon run --detached`.
pub fn run(home: Home, detached: bool) -> Result<(), Error> {
    let folder = home.state().display().to_string();
    let failed = |error: io::Error| Error::failed(format!("the daemon can't start in {folder}: {error}"));
    let Some(lock) = process::claim(&home, detached).map_err(failed)? else {
        let taken = Error::failed(format!("a daemon is already running in {folder}; `daemon stop` ends it"));
        return if detached { Ok(()) } else { Err(taken) };
    };
    log::start(&home, detached);
    let services = Rc::new(Services::open(home)?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
    let tasks = LocalSet::new();
    let served = tasks.block_on(&runtime, async {
        let registry = Registry::load(&services)?;
        serve(&registry, detached).await.map_err(failed)
    });
    drop(tasks);
    runtime.shutdown_background();
    let shutdown_reason = services.shutdown_reason();
    let lost =
        (shutdown_reason == Some(ShutdownReason::StateLost)).then(|| explain(&services.home, &store::Error::Vanished));
    if let Some(services) = Rc::into_inner(services) {
        services.close();
    }
    drop(lock);
    tracing::info!(?shutdown_reason, "exiting");
    lost.map_or(served, Err)
}

async fn serve(registry: &Rc<Registry>, detached: bool) -> io::Result<()> {
    let services = &registry.services;
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut listener = Listener { socket: services.home.listen()?, spare: spare_descriptor(), warned_at: None };
    if detached {
        process::report_ready()?;
    }
    tracing::info!(pid = std::process::id(), build = crate::protocol::BUILD, "serving");

    let connections = TaskTracker::new();
    let mut sweeps = interval_at(Instant::now() + SWEEP_PERIOD, SWEEP_PERIOD);
    sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last_needed = Instant::now();
    let mut drained = std::pin::pin!(services.drained());
    loop {
        tokio::select! {
            accepted = listener.socket.accept() => {
                let stream = match accepted {
                    Ok((stream, _)) => Some(stream),
                    Err(error) => listener.try_with_spare(&error).await,
                };
                if let Some(stream) = stream {
                    last_needed = Instant::now();
                    connections.spawn_local(connection::serve(Rc::clone(registry), stream));
                }
            }
            _ = sweeps.tick() => {
                registry.sweep();
                listener.restore(services);
                process::give_back_free_memory();
                if registry.has_work() || !connections.is_empty() {
                    last_needed = Instant::now();
                } else if detached && last_needed.elapsed() >= IDLE_LIFETIME {
                    services.leave(ShutdownReason::Quiet);
                }
            }
            _ = interrupt.recv() => services.leave(ShutdownReason::Stop),
            _ = terminate.recv() => services.leave(ShutdownReason::Stop),
            () = &mut drained => break,
        }
    }
    // With the state gone, the socket's path may be another daemon's by now.
    if services.shutdown_reason() != Some(ShutdownReason::StateLost) {
        std::fs::remove_file(services.home.socket()).ok();
    }
    drop(listener);
    connections.close();
    timeout(FAREWELL, connections.wait()).await.ok();
    Ok(())
}

struct Listener {
    socket: UnixListener,
    /// A descriptor in reserve, with which to tell a client that there are no others.
    spare: Option<File>,
    warned_at: Option<Instant>,
}

impl Listener {
    /// After a failed accept. Gives the next connection if a descriptor has come free by then, and else tells it why not.
    async fn try_with_spare(&mut self, cause: &io::Error) -> Option<UnixStream> {
        const PAUSE: Duration = Duration::from_millis(20);
        // First, because the log needs a descriptor too.
        self.spare = None;
        if self.warned_at.is_none_or(|at| at.elapsed() >= WARNING_PERIOD) {
            tracing::warn!(%cause, "can't accept connections");
            self.warned_at = Some(Instant::now());
        }
        let accepted = timeout(PAUSE, self.socket.accept()).await;
        // Lets the connections that have ended give theirs back.
        yield_now().await;
        self.spare = spare_descriptor();
        match accepted {
            Ok(Ok((stream, _))) if self.spare.is_some() => return Some(stream),
            Ok(Ok((stream, _))) => {
                let fix = "run fewer commands at once, or raise `ulimit -n` and restart it with `daemon stop`";
                socket::refuse(stream, Error::failed(format!("the daemon can't take a connection: {cause}; {fix}")));
                self.spare = spare_descriptor();
            }
            _ => sleep(PAUSE).await,
        }
        None
    }

    /// Puts back a socket that something has tidied away.
    fn restore(&mut self, services: &Services) {
        if services.shutdown_reason().is_none()
            && !services.home.socket().exists()
            && let Ok(listener) = services.home.listen()
        {
            self.socket = listener;
        }
    }
}

fn spare_descriptor() -> Option<File> {
    File::open("/dev/null").ok()
}
