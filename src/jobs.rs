//! Work that goes on outside the future that asked for it. It is told to stop when that future is dropped, and can be waited for.

use std::{
    io::{self, Read},
    sync::{Mutex, PoisonError},
    thread,
};

use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const MAX_THREADS: usize = 8;

#[derive(Default)]
pub struct Jobs {
    tracker: TaskTracker,
    closing: CancellationToken,
    held: Mutex<Vec<Box<dyn Send>>>,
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

    /// Drops `value` only once all work has ended.
    pub fn hold_until_shut_down(&self, value: impl Send + 'static) {
        self.held.lock().unwrap_or_else(PoisonError::into_inner).push(Box::new(value));
    }

    pub async fn shut_down(&self) {
        self.closing.cancel();
        self.tracker.close();
        self.tracker.wait().await;
        let held = std::mem::take(&mut *self.held.lock().unwrap_or_else(PoisonError::into_inner));
        if !held.is_empty() {
            tokio::task::spawn_blocking(move || drop(held)).await.ok();
        }
    }
}

/// Does blocking work that belongs to no team's tools. It is told to stop if the future is dropped.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce(&Stop) -> T + Send + 'static) -> T {
    Jobs::default().blocking(work).await
}

/// Runs `work` on this thread and on others, `wanted` in all if there are cores for them, and joins what they give.
pub fn side_by_side<T: Send>(wanted: usize, work: impl Fn() -> Vec<T> + Sync) -> Vec<T> {
    static CORES: std::sync::LazyLock<usize> =
        std::sync::LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    let threads = CORES.min(wanted).min(MAX_THREADS);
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

/// Does `work` on each item, on several threads if there are many, and keeps the order. Each thread has a state of its
/// own, and gets runs of neighbouring items.
pub fn map_in_parallel<T: Sync, S, R: Send>(
    items: &[T],
    new_state: impl Fn() -> io::Result<S> + Sync,
    work: impl Fn(&mut S, &T) -> io::Result<R> + Sync,
) -> io::Result<Vec<R>> {
    const RUN: usize = 16;
    let runs = Mutex::new(items.chunks(RUN).enumerate());
    let next_run = || runs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let take_runs = || {
        let (mut state, mut done) = (new_state()?, Vec::new());
        while let Some((number, run)) = next_run() {
            done.push((number, run.iter().map(|item| work(&mut state, item)).collect::<io::Result<Vec<_>>>()?));
        }
        Ok(done)
    };
    let threads = side_by_side(items.len() / RUN, || vec![take_runs()]);
    let mut done: Vec<_> = threads.into_iter().collect::<io::Result<Vec<_>>>()?.into_iter().flatten().collect();
    done.sort_unstable_by_key(|(number, _)| *number);
    Ok(done.into_iter().flat_map(|(_, results)| results).collect())
}
