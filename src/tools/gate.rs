//! Keeps work at different levels apart in time. A sandbox hides what was there when it started, so nothing higher
//! may appear while it runs; and two that ran together could talk through a socket or a lock.

use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::classification::Level;

#[derive(Default)]
pub struct Gate {
    /// Held while waiting for the floor, so that everyone gets in in the order in which they came.
    latest: Mutex<(Level, Weak<OwnedMutexGuard<()>>)>,
    floor: Arc<Mutex<()>>,
}

/// Shared by all work at one level.
pub type Pass = Arc<OwnedMutexGuard<()>>;

impl Gate {
    pub async fn enter(&self, level: Level) -> Pass {
        let mut latest = self.latest.lock().await;
        if let Some(pass) = latest.1.upgrade().filter(|_| latest.0 == level) {
            return pass;
        }
        let pass = Arc::new(self.floor.clone().lock_owned().await);
        *latest = (level, Arc::downgrade(&pass));
        pass
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn one_level_shares_and_another_waits_its_turn() {
        let gate = Gate::default();
        let passes = [gate.enter(Level::Public).await, gate.enter(Level::Public).await];
        let mut higher = Box::pin(gate.enter(Level::Internal));
        assert!((&mut higher).now_or_never().is_none());
        assert!(gate.enter(Level::Public).now_or_never().is_none(), "it jumped the queue");
        drop(passes);
        assert!(higher.now_or_never().is_some());
    }
}
