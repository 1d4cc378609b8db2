//! Work that goes on outside the future that asked for it. It is told to stop when that future is dropped, and can be waited for.

use std::{
    io::{self, Read},
    thread,
};

use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const MAX_THREADS: usize = 8;

#[derive(Default)]
pub struct Jobs {
    tracker: TaskTracker,
    closing: CancellationToken,
}

/// The default one is never asked to stop.
#[derive(Clone, Default)]
pub struct Stop(CancellationToken);

impl Stop {
    pub fn check(&self) -> io::Result<()> {
        if self.0.is_cancelled() { Err(io::Error::other("interrupted")) } else { Ok(()) }
    }

    pub async fn asked(self) {
        self.0.cancelled().await;
    }

    /// For blocking work alone.
    pub fn wait_for<T>(&self, future: impl Future<Output = T>) -> io::Result<T> {
        let waited = tokio::runtime::Handle::current().block_on(self.0.run_until_cancelled(future));
        waited.ok_or_else(|| io::Error::other("interrupted"))
    }
}

/// A source that fails once its check does, so that a long read can be ended.
pub struct Checked<R, F>(pub R, pub F);

impl<R: Read, F: Fn() -> io::Result<()>> Read for Checked<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1()?;
        self.0.read(buffer)
    }
}

impl Jobs {
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Stop) -> T + Send + 'static) -> T {
        self.watch(|stop| self.tracker.spawn_blocking(move || work(&stop))).await
    }

    pub async fn task<F: Future<Output: Send + 'static> + Send + 'static>(
        &self,
        work: impl FnOnce(Stop) -> F,
    ) -> F::Output {
        self.watch(|stop| self.tracker.spawn(work(stop))).await
    }

    async fn watch<T>(&self, start: impl FnOnce(Stop) -> JoinHandle<T>) -> T {
        let token = self.closing.child_token();
        let _stop_when_dropped = token.clone().drop_guard();
        match start(Stop(token)).await.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(value) => value,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is going down, and takes the caller with it.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    pub async fn shut_down(&self) {
        self.closing.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

/// Runs `work` on this thread and on others, `wanted` in all if there are cores for them, and joins what they give.
pub fn side_by_side<T: Send>(wanted: usize, work: impl Fn() -> Vec<T> + Sync) -> Vec<T> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(wanted).min(MAX_THREADS);
    thread::scope(|scope| {
        let others: Vec<_> =
            (1..threads).filter_map(|_| thread::Builder::new().spawn_scoped(scope, &work).ok()).collect();
        let mut all = work();
        for other in others {
            all.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        all
    })
}
