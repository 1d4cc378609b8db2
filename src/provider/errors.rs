//! What a failure means. The body is read before the status, since providers give one status several meanings.

use std::time::{Duration, SystemTime};

use http::{HeaderMap, StatusCode, header};
use serde_json::Value;

/// Why an attempt failed.
#[derive(Debug)]
pub struct AttemptError {
    pub class: Class,
    /// The provider's message. It may contain the key, so only `Endpoint` turns it into text to show.
    pub words: String,
    /// How long the provider asked us to wait.
    pub wait: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Transient,
    /// Transient: the request got no answer at all.
    Unreachable,
    /// Transient: no content came in time.
    Silent,
    RateLimit,
    ContextFull,
    Permanent(Mistake),
}

/// What the user has to fix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    Key,
    Credit,
    Model,
    Address,
    NoTools,
    Certificate,
    Other,
}

/// Lower-case substrings of error bodies, and the class that each implies whatever the status. The first match wins.
const SIGNS: &[(Class, &[&str])] = &[
    // Matched by code, since Gemini words its per-minute limit as OpenAI words an account with no credit.
    (
        Class::Permanent(Mistake::Credit),
        &[
            "insufficient_quota",
            "spend_limit",
            "usage_limit_exceeded",
            "credit_balance",
            "billing_error",
            "billing_hard_limit",
            "perday",
            "credit balance is too low",
            "api usage limits",
        ],
    ),
    (
        Class::ContextFull,
        &[
            "context_length_exceeded",
            "exceed_context_size_error",
            "model_context_window_exceeded",
            "prompt is too long",
            "input is too long",
            "maximum context length",
            "maximum prompt length",
            "exceed context limit",
            "exceeds the context",
            "exceeds the available context",
            "longer than the context length",
            "exceeds the maximum number of tokens",
            // A request that exceeds the per-minute token limit by itself never succeeds, so waiting doesn't help.
            "request too large for",
        ],
    ),
    (Class::Permanent(Mistake::Key), &["api_key_invalid", "invalid_api_key", "authentication_error"]),
    (Class::Permanent(Mistake::Model), &["model_not_found", "invalid_model", "not a valid model", "model not exist"]),
    (Class::Permanent(Mistake::NoTools), &["does not support tools", "support tool use"]),
    (Class::Permanent(Mistake::Address), &["unexpected endpoint"]),
    (Class::RateLimit, &["rate_limit_e"]),
];

/// Codes by which an error inside a stream, which has no status, says that the request itself is refused.
const REFUSALS: [&str; 5] =
    ["invalid_request_error", "permission_error", "invalid_prompt", "_policy", "data_residency_mismatch"];

impl AttemptError {
    pub fn new(class: Class, words: impl Into<String>) -> Self {
        Self { class, words: words.into(), wait: None }
    }

    /// An answer whose status is not a success.
    pub fn of_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        if status.is_redirection() {
            let target = headers.get(header::LOCATION).and_then(|value| value.to_str().ok()).unwrap_or("elsewhere");
            let words = format!("{} redirects to {target}, and redirects are not followed", status.as_u16());
            return Self::new(Class::Permanent(Mistake::Address), words);
        }
        let body = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body.trim()));
        let found = Self::of_error(Some(status.as_u16()), &body);
        let words = if found.words.is_empty() { status.canonical_reason().unwrap_or_default() } else { &found.words };
        let code = format!("{} ", status.as_u16());
        Self {
            words: format!("{code}{}", words.trim_start_matches(&code)),
            wait: stated_wait(headers).or(found.wait),
            ..found
        }
    }

    /// An error in any provider's shape. One from inside a stream has no `status`, unless it names one.
    pub fn of_error(status: Option<u16>, body: &Value) -> Self {
        let places = ["/error", "/response/error", "/0/error"];
        let error =
            places.iter().find_map(|place| body.pointer(place).filter(|error| !error.is_null())).unwrap_or(body);
        let text = error.to_string().to_lowercase();
        let signed = SIGNS.iter().find(|(_, signs)| signs.iter().any(|sign| text.contains(sign)));
        let named = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let by_status = || match status.or(named) {
            Some(401 | 403) => Class::Permanent(Mistake::Key),
            Some(402) => Class::Permanent(Mistake::Credit),
            Some(404) if text.contains("model") && !text.contains("<html") => Class::Permanent(Mistake::Model),
            Some(404 | 405) => Class::Permanent(Mistake::Address),
            Some(408 | 409) => Class::Transient,
            Some(413) => Class::ContextFull,
            Some(429) => Class::RateLimit,
            Some(400..500) => Class::Permanent(Mistake::Other),
            None if REFUSALS.iter().any(|sign| text.contains(sign)) => Class::Permanent(Mistake::Other),
            _ => Class::Transient,
        };
        let mut details = error["details"].as_array().into_iter().flatten();
        let delay = details.find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'));
        Self {
            class: signed.map_or_else(by_status, |(class, _)| *class),
            words: words(error),
            wait: delay.and_then(seconds),
        }
    }
}

fn words(error: &Value) -> String {
    let message = error.as_str().or(error["message"].as_str()).or(error["detail"].as_str());
    // OpenRouter's own message says only that the provider behind it failed.
    match (message, error["metadata"]["raw"].as_str()) {
        (Some(message), Some(upstream)) => format!("{message}: {upstream}"),
        (Some(message), None) => message.to_owned(),
        (None, _) => error.to_string(),
    }
}

fn stated_wait(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let until =
        |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    let milliseconds = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
    milliseconds.or_else(|| header("retry-after").and_then(|value| seconds(value).or_else(|| until(value))))
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}
