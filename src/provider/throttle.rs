//! What all callers of one endpoint and key share: a pause, and a concurrency that adapts to rate limits.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use super::{Progress, lock};

/// A longer stated wait is cut to this, and the provider asked again.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The limit rises by one after as many successful replies as the limit itself, but at least this many.
const FEWEST_REPLIES_TO_RAISE: u32 = 4;
/// Once there are more throttles than this, the unused ones are dropped.
const REMEMBERED_GATES: usize = 256;

/// How long to wait after `failures` in a row. The jitter keeps callers that failed together from returning together.
pub fn backoff(failures: u32) -> Duration {
    const FIRST: Duration = Duration::from_millis(500);
    const LONGEST: Duration = Duration::from_secs(30);
    let full = FIRST.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST);
    full.mul_f64(0.5 + fastrand::f64() / 2.0)
}

#[derive(Default)]
pub struct Throttles(Mutex<HashMap<[u8; 32], Arc<Throttle>>>);

impl Throttles {
    pub fn get(&self, identity: [u8; 32]) -> Arc<Throttle> {
        let mut throttles = lock(&self.0);
        if throttles.len() >= REMEMBERED_GATES && !throttles.contains_key(&identity) {
            throttles.retain(|_, throttle| Arc::strong_count(throttle) > 1 || throttle.pause().is_some());
        }
        throttles.entry(identity).or_default().clone()
    }
}

#[derive(Default)]
pub struct Throttle {
    state: Mutex<State>,
    /// Held by the caller at the head of the queue, so that callers enter in order and a free slot wakes only one.
    head: tokio::sync::Mutex<()>,
    freed: Notify,
}

#[derive(Default)]
struct State {
    in_flight: u32,
    /// The concurrency limit learned from rate limits; `None` until the first one.
    limit: Option<u32>,
    replies_at_limit: u32,
    /// How often `limit` was lowered. Of the refusals to one burst of requests, only the first lowers it.
    cuts: u64,
    cuts_since_reply: u32,
    paused_until: Option<Instant>,
    has_answered: bool,
}

impl Throttle {
    /// Waits out any pause, and then for one of at most `max_concurrency` slots.
    pub async fn enter(&self, max_concurrency: u32, observe: &(dyn Fn(Progress<'_>) + Sync)) -> Slot<'_> {
        self.wait_out_pause(observe).await;
        let _head = match self.head.try_lock() {
            Ok(head) => head,
            Err(_) => {
                observe(Progress::Queued);
                self.head.lock().await
            }
        };
        loop {
            self.wait_out_pause(observe).await;
            if let Some(slot) = self.take_slot(max_concurrency) {
                return slot;
            }
            observe(Progress::Queued);
            self.freed.notified().await;
        }
    }

    /// Whether any request has had an HTTP answer.
    pub fn has_answered(&self) -> bool {
        lock(&self.state).has_answered
    }

    fn pause(&self) -> Option<Instant> {
        lock(&self.state).paused_until.filter(|until| *until > Instant::now())
    }

    async fn wait_out_pause(&self, observe: &(dyn Fn(Progress<'_>) + Sync)) {
        while let Some(until) = self.pause() {
            observe(Progress::RateLimited { wait: until - Instant::now() });
            sleep_until(until).await;
        }
    }

    fn take_slot(&self, max_concurrency: u32) -> Option<Slot<'_>> {
        let mut state = lock(&self.state);
        if state.in_flight >= max_concurrency.min(state.limit.unwrap_or(u32::MAX)) {
            return None;
        }
        state.in_flight += 1;
        Some(Slot { throttle: self, cuts: state.cuts })
    }
}

/// The right to have one request in flight.
pub struct Slot<'a> {
    throttle: &'a Throttle,
    cuts: u64,
}

impl Slot<'_> {
    pub fn answered(&self) {
        lock(&self.throttle.state).has_answered = true;
    }

    pub fn succeeded(self) {
        let mut state = lock(&self.throttle.state);
        state.cuts_since_reply = 0;
        // A request from before the last cut says nothing of the present limit.
        if let Some(limit) = state.limit.filter(|_| state.cuts == self.cuts) {
            state.replies_at_limit += 1;
            if state.replies_at_limit >= limit.max(FEWEST_REPLIES_TO_RAISE) {
                (state.limit, state.replies_at_limit) = (Some(limit + 1), 0);
            }
        }
    }

    /// Pauses all callers, for the `stated` time if there is one, and halves the concurrency.
    pub fn rate_limited(self, stated: Option<Duration>) {
        let mut state = lock(&self.throttle.state);
        if state.cuts == self.cuts {
            state.limit = Some((state.in_flight / 2).max(1));
            state.replies_at_limit = 0;
            state.cuts += 1;
            state.cuts_since_reply = state.cuts_since_reply.saturating_add(1);
        }
        let guess = backoff(state.cuts_since_reply.saturating_add(1));
        // A server that keeps saying "retry at once" must not be hammered.
        let wait = stated.map_or(guess, |stated| stated.clamp(guess / 20, LONGEST_PAUSE));
        state.paused_until = state.paused_until.max(Some(Instant::now() + wait));
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.throttle.state).in_flight -= 1;
        self.throttle.freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(throttle: &Throttle) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| throttle.take_slot(16)).collect()
    }

    #[test]
    fn backoff_doubles_up_to_a_limit_and_is_jittered() {
        for (failures, full) in [(1, 0.5), (2, 1.0), (5, 8.0), (7, 30.0), (u32::MAX, 30.0)] {
            let waits: Vec<_> = (0..50).map(|_| backoff(failures).as_secs_f64()).collect();
            assert!(waits.iter().all(|wait| (full / 2.0..=full).contains(wait)), "{waits:?}");
            assert!(waits.iter().any(|wait| *wait != waits[0]));
        }
    }

    #[test]
    fn one_burst_of_refusals_halves_the_concurrency_once_and_replies_raise_it_slowly() {
        let throttle = Throttle::default();
        take_all(&throttle).into_iter().for_each(|slot| slot.rate_limited(None));
        let mut rounds = Vec::new();
        for _ in 0..10 {
            let slots = take_all(&throttle);
            rounds.push(slots.len());
            slots.into_iter().for_each(Slot::succeeded);
        }
        assert_eq!(rounds, [8, 9, 10, 11, 12, 13, 14, 15, 16, 16]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_longest_stated_wait_holds_everyone() {
        let (throttle, start) = (Throttle::default(), Instant::now());
        for (slot, seconds) in take_all(&throttle).into_iter().zip([90, 5]) {
            slot.rate_limited(Some(Duration::from_secs(seconds)));
        }
        throttle.enter(16, &|_| {}).await;
        assert_eq!(start.elapsed().as_secs(), 90);
    }
}
