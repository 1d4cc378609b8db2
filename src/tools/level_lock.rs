//! Keeps work at different levels from running at the same time. A sandbox hides only the files that existed when it
//! started, so no higher file may be created while it runs. Also, two commands that ran together could pass data
//! through a socket or a file lock.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{self, Arc, MutexGuard, PoisonError, Weak},
};

use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use crate::classification::Level;

/// By workspace. Teams may share one, and a resumed team has its old tools and its new ones for a while.
static LOCKS: sync::Mutex<BTreeMap<PathBuf, Weak<LevelLock>>> = sync::Mutex::new(BTreeMap::new());

#[derive(Default)]
pub struct LevelLock {
    /// The last level to enter, and its pass. Locked while waiting for `floor`, so that callers enter in arrival order.
    latest: Mutex<(Level, Weak<OwnedMutexGuard<()>>)>,
    floor: Arc<Mutex<()>>,
    writing: sync::Mutex<()>,
    /// How many wait for another level to leave.
    waiting: watch::Sender<usize>,
}

/// Shared by all work at one level.
pub type Pass = Arc<OwnedMutexGuard<()>>;

impl LevelLock {
    pub fn of(workspace: &Path) -> Arc<Self> {
        let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
        locks.get(workspace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            locks.retain(|_, lock| lock.strong_count() > 0);
            locks.insert(workspace.into(), Arc::downgrade(&lock));
            lock
        })
    }

    /// To be held from the check of a file's content until it is replaced. Blocks.
    pub fn write_alone(&self) -> MutexGuard<'_, ()> {
        self.writing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn enter(&self, level: Level) -> Pass {
        let mut latest = self.latest.lock().await;
        if let Some(pass) = latest.1.upgrade().filter(|_| latest.0 == level) {
            return pass;
        }
        let waiting = Waiting::at(self);
        let floor = self.floor.clone().lock_owned().await;
        drop(waiting);
        let pass = Arc::new(floor);
        *latest = (level, Arc::downgrade(&pass));
        pass
    }

    /// Returns once work at another level is waiting. A long-lived holder of a pass must release it then.
    pub async fn until_wanted(&self) {
        self.waiting.subscribe().wait_for(|waiting| *waiting > 0).await.ok();
    }
}

struct Waiting<'a>(&'a LevelLock);

impl<'a> Waiting<'a> {
    fn at(lock: &'a LevelLock) -> Self {
        lock.waiting.send_modify(|waiting| *waiting += 1);
        Self(lock)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.send_modify(|waiting| *waiting -= 1);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn one_level_shares_and_another_waits_its_turn() {
        let lock = LevelLock::default();
        let passes = [lock.enter(Level::Public).await, lock.enter(Level::Public).await];
        let mut higher = Box::pin(lock.enter(Level::Internal));
        assert!((&mut higher).now_or_never().is_none());
        assert!(lock.enter(Level::Public).now_or_never().is_none(), "it jumped the queue");
        drop(passes);
        assert!(higher.now_or_never().is_some());
    }
}
