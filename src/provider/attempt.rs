//! One request and its answer, bounded in time and size.

use std::time::Duration;

use http::{Method, header};
use reqwest::Response;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    Call, Completion, Progress, Tokens,
    endpoint::Endpoint,
    errors::{AttemptError, Class, Mistake},
    throttle::Slot,
    wire::{Decoder, Request, Wire},
};
use crate::{conversation::estimate_tokens, network::root_cause};

/// Streaming adds some hundred bytes for each token, so the longest valid reply is tens of megabytes.
const MAX_STREAM_BYTES: usize = 64 << 20;
const MAX_CONTENT_BYTES: usize = 4 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a finished reply waits for its body to close, without which the connection can't be used again.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Attempt<'a> {
    pub endpoint: &'a Endpoint,
    pub wire: &'a Wire,
    pub call: &'a Call,
    pub slot: &'a Slot<'a>,
    /// What the attempt may be billed is added here, however it ends.
    pub tokens: &'a mut Tokens,
}

impl Attempt<'_> {
    pub async fn run(self, request: Request) -> Result<Completion, AttemptError> {
        let Request { url, headers, body } = request;
        let deadline = Instant::now() + self.endpoint.spec.silence_timeout;
        let sending = self.endpoint.send(Method::POST, url, headers, body);
        let mut response = timeout_at(deadline, sending).await.map_err(|_| self.silence())??;
        self.slot.answered();
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        let content_type = response.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let mut decoder = Decoder::new(self.wire, content_type.unwrap_or_default())?;
        let read = self.read(&mut response, &mut decoder, deadline).await;
        let content_bytes = decoder.content_bytes();
        let estimate = || Tokens {
            input: estimate_tokens(self.call.prompt.size()),
            output: estimate_tokens(content_bytes),
            ..Tokens::default()
        };
        match read.and_then(|()| decoder.finish()) {
            Ok(answer) => {
                *self.tokens += answer.tokens(estimate);
                let _ = timeout(CLOSE_TIMEOUT, read_body(&mut response, MAX_ERROR_BYTES, &mut Vec::new())).await;
                answer.into_completion(self.wire, self.call)
            }
            Err(mut error) => {
                // A model that has begun to work is paid for, whether or not its reply arrives.
                if content_bytes > 0 || error.class == Class::Silent {
                    *self.tokens += estimate();
                }
                // A rate limit uses up no retries. One that comes after billed output could spend without end, so
                // it counts as transient instead.
                if content_bytes > 0 && error.class == Class::RateLimit {
                    error.class = Class::Transient;
                }
                Err(error)
            }
        }
    }

    /// Feeds `decoder` until the reply or the body ends. Only content moves the `deadline`.
    async fn read(
        &self,
        response: &mut Response,
        decoder: &mut Decoder,
        mut deadline: Instant,
    ) -> Result<(), AttemptError> {
        let on_text = |text: &str| (self.call.observe)(Progress::Text(text));
        let mut stream_bytes = 0;
        while !decoder.has_ended() {
            let chunk = timeout_at(deadline, response.chunk()).await.map_err(|_| self.silence())?.map_err(|error| {
                AttemptError::new(
                    Class::Transient,
                    format!("the reply broke off: {}", root_cause(&error.without_url())),
                )
            })?;
            let Some(chunk) = chunk else { return decoder.close(&on_text) };
            let before = decoder.weight();
            decoder.push(&chunk, &on_text)?;
            stream_bytes += chunk.len();
            if stream_bytes > MAX_STREAM_BYTES || decoder.weight() > MAX_CONTENT_BYTES {
                let words = "the reply has no end; limit its tokens in `params`, or use another model";
                return Err(AttemptError::new(Class::Permanent(Mistake::Other), words));
            }
            if decoder.weight() > before {
                deadline = Instant::now() + self.endpoint.spec.silence_timeout;
            } else if Instant::now() >= deadline && !decoder.has_ended() {
                return Err(self.silence());
            }
        }
        Ok(())
    }

    fn silence(&self) -> AttemptError {
        let seconds = self.endpoint.spec.silence_timeout.as_secs_f64();
        AttemptError::new(Class::Silent, format!("silent for {seconds} s"))
    }
}

/// What an answer that is not a success means, going by as much of its body as comes in time.
pub async fn refusal(mut response: Response) -> AttemptError {
    let mut body = Vec::new();
    let _ = timeout(ERROR_BODY_TIMEOUT, read_body(&mut response, MAX_ERROR_BYTES, &mut body)).await;
    AttemptError::of_response(response.status(), response.headers(), &String::from_utf8_lossy(&body))
}

/// Reads until the body ends, breaks off or passes `limit`.
pub async fn read_body(response: &mut Response, limit: usize, body: &mut Vec<u8>) {
    while body.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
}
