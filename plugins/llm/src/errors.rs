//! The API's errors that the status alone would misjudge.
//!
//! Servers agree on neither the shape of an error nor its status, so these look at the body's text.

use std::time::Duration;

use wasmill_sdk::http::Response;
use wasmill_sdk::{Failure, Result};

const OVERFLOW_SIGNS: [&str; 7] = [
    // OpenAI.
    "context_length_exceeded",
    // OpenAI, as a 429, for a request that is larger than a whole minute's allowance.
    "request too large",
    // vLLM.
    "maximum context length",
    "maximum model length",
    "max_tokens must be at least 1, got -",
    // llama.cpp, as a 400 or a 500.
    "exceed_context_size_error",
    "exceeds the available context size",
];

const FIRST_QUOTA_WAIT: Duration = Duration::from_secs(60);
const LONGEST_QUOTA_WAIT: Duration = Duration::from_secs(60 * 60);

/// Whether a shorter prompt might be accepted.
pub fn is_overflow(response: &Response) -> bool {
    response.status == 413 || says(response, &OVERFLOW_SIGNS)
}

pub fn check(response: Response, attempt: u32) -> Result<Response> {
    if response.status == 402 || says(&response, &["insufficient_quota"]) {
        let wait = quota_wait(attempt).max(response.retry_after().unwrap_or_default());
        let reason = format!(
            "the account's quota is used up: {}",
            response.failure().reason()
        );
        return Err(Failure::retry_after(wait, reason));
    }
    // A conflict is between requests, and says nothing against this one.
    response.check_retrying(&[409])
}

/// A person must add credit, so the attempts have to last for hours, not seconds.
fn quota_wait(attempt: u32) -> Duration {
    let doubling = 2u32.saturating_pow(attempt.saturating_sub(1));
    (FIRST_QUOTA_WAIT * doubling).min(LONGEST_QUOTA_WAIT)
}

fn says(response: &Response, signs: &[&str]) -> bool {
    if response.is_success() {
        return false;
    }
    let body = String::from_utf8_lossy(&response.body).to_ascii_lowercase();
    signs.iter().any(|sign| body.contains(sign))
}
