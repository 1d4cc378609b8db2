//! The signals that ask a command to stop.

use std::time::{Duration, Instant};

use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::error::{Error, Result};

/// `timeout` and a closing terminal signal both a process and its group. That is one request, not two.
const ECHO: Duration = Duration::from_millis(300);

pub struct Signals {
    listeners: Vec<(SignalKind, Signal)>,
    first: Option<(SignalKind, Instant)>,
}

impl Signals {
    pub fn listen() -> Result<Self> {
        let hangup = (!under_nohup()).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        let listeners = kinds.map(|kind| Ok((kind, signal(kind)?))).collect::<std::io::Result<_>>();
        Ok(Self { listeners: listeners.map_err(|error| Error::io("listen for signals", &error))?, first: None })
    }

    /// Ready at once if a signal has come already. Safe to cancel.
    pub async fn first(&mut self) -> SignalKind {
        if let Some((kind, _)) = self.first {
            return kind;
        }
        let kind = self.next().await;
        self.first.insert((kind, Instant::now())).0
    }

    /// Safe to cancel.
    pub async fn second(&mut self) {
        self.first().await;
        loop {
            self.next().await;
            if self.first.is_some_and(|(_, at)| at.elapsed() > ECHO) {
                return;
            }
        }
    }

    async fn next(&mut self) -> SignalKind {
        let (_, index, _) = select_all(self.listeners.iter_mut().map(|(_, signal)| Box::pin(signal.recv()))).await;
        self.listeners[index].0
    }
}

/// Listening for SIGHUP would undo `nohup`, and logging out would then disband the team.
#[expect(unsafe_code, reason = "no safe call asks how a signal is handled")]
fn under_nohup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills in the current one.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    }
}
