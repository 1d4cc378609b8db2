//! One model call: attempts, until one gives a reply or the policy gives up.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{
    Call, Completion, Failure, ModelInfo, Outcome, Progress, Tokens,
    attempt::Attempt,
    endpoint::Endpoint,
    errors::{AttemptError, Class},
    lock,
    throttle::{Throttle, backoff},
    wire::{Encoder, Wire},
};
use crate::{conversation::Message, spec::ModelSpec};

/// An endpoint that has never answered is more likely a mistake than an outage: it gets few retries, and no late ones.
const UNPROVEN_RETRIES: u32 = 2;
const UNPROVEN_PATIENCE: Duration = Duration::from_secs(10);
/// The longest that a `retry-after` on a transient error is obeyed.
const LONGEST_RETRY_WAIT: Duration = Duration::from_secs(60);

/// A model, for one conversation at a time. Clones share the conversation as it was last encoded.
#[derive(Clone)]
pub struct Model(Arc<Shared>);

struct Shared {
    endpoint: Endpoint,
    throttle: Arc<Throttle>,
    wire: Wire,
    encoder: Mutex<Encoder>,
}

impl Model {
    pub(super) fn new(
        spec: &ModelSpec,
        info: &ModelInfo,
        endpoint: Endpoint,
        throttle: Arc<Throttle>,
    ) -> Result<Self, String> {
        let wire = Wire::new(spec, info)?;
        Ok(Self(Arc::new(Shared { endpoint, throttle, wire, encoder: Mutex::default() })))
    }

    /// Makes one model call, with as many attempts as the policy allows. Dropping the future ends it.
    pub async fn complete(&self, call: Call) -> Outcome {
        let (mut tokens, mut attempts) = (Tokens::default(), 0);
        // Boxed, so that the task of a member that is not calling doesn't hold room for a call.
        let result = Box::pin(self.attempts(&call, &mut tokens, &mut attempts)).await;
        Outcome { tokens, attempts, result }
    }

    async fn attempts(&self, call: &Call, tokens: &mut Tokens, attempts: &mut u32) -> Result<Completion, Failure> {
        let Shared { endpoint, throttle, wire, encoder, .. } = &*self.0;
        let mut retries = 0;
        let mut first_start = None;
        loop {
            let slot = unless_withdrawn(call, throttle.enter(endpoint.spec.max_concurrency, &*call.observe)).await?;
            let request = lock(encoder).encode(wire, call).map_err(|cause| {
                Failure::Final(format!("The request to {} could not be written: {cause}", endpoint.spec.name))
            })?;
            let started = *first_start.get_or_insert_with(Instant::now);
            *attempts += 1;
            (call.observe)(Progress::Attempt);
            let error = match (Attempt { endpoint, wire, call, slot: &slot, tokens }).run(request).await {
                Ok(completion) => {
                    slot.succeeded();
                    return Ok(completion);
                }
                Err(error) => error,
            };
            match error.class {
                Class::RateLimit => slot.rate_limited(error.wait),
                Class::ContextFull => return Err(Failure::ContextFull(endpoint.cause(&error))),
                Class::Permanent(_) => return Err(self.give_up(&error, 0)),
                Class::Transient | Class::Unreachable | Class::Silent => {
                    drop(slot);
                    let allowed = self.retries_allowed(call, started);
                    if retries >= allowed {
                        return Err(self.give_up(&error, retries));
                    }
                    retries += 1;
                    let wait = backoff(retries).max(error.wait.unwrap_or_default().min(LONGEST_RETRY_WAIT));
                    let cause = &endpoint.cause(&error);
                    (call.observe)(Progress::Retrying { attempt: retries, of: allowed, wait, cause });
                    unless_withdrawn(call, sleep(wait)).await?;
                }
            }
        }
    }

    fn retries_allowed(&self, call: &Call, started: Instant) -> u32 {
        let max_retries = self.0.endpoint.spec.max_retries;
        // A reply in the history shows that the endpoint answered before the daemon last started.
        let has_replied = call.prompt.messages.iter().any(|message| matches!(**message, Message::Assistant(_)));
        if has_replied || self.0.throttle.has_answered() {
            max_retries
        } else if started.elapsed() < UNPROVEN_PATIENCE {
            max_retries.min(UNPROVEN_RETRIES)
        } else {
            0
        }
    }

    fn give_up(&self, error: &AttemptError, retries: u32) -> Failure {
        let explanation = self.0.endpoint.explain(error, self.0.wire.model());
        Failure::Final(match retries {
            0 => explanation,
            _ => format!("{explanation} (tried {} times)", retries + 1),
        })
    }
}

async fn unless_withdrawn<T>(call: &Call, waiting: impl Future<Output = T>) -> Result<T, Failure> {
    tokio::select! {
        biased;
        () = call.withdraw.cancelled() => Err(Failure::Withdrawn),
        value = waiting => Ok(value),
    }
}
