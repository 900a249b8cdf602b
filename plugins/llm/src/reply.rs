//! Reads a completion, which may be a success in status alone.

use serde::{Deserialize, Serialize};
use wasmill_sdk::http::Response;
use wasmill_sdk::{Failure, Result, Retry};

const REFUSAL: &str = "refusal";

pub struct Reply {
    pub text: String,
    pub finish_reason: String,
    pub usage: Option<Usage>,
}

#[derive(Deserialize, Serialize)]
pub struct Usage {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    total_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct Completion {
    choices: Vec<Choice>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Choice {
    message: Generated,
    finish_reason: Option<String>,
}

#[derive(Deserialize)]
struct Generated {
    content: Option<String>,
    refusal: Option<String>,
}

impl Reply {
    pub fn read(response: &Response, refusal_reply: &str) -> Result<Self> {
        // A garbled or empty completion is the server's fault, not the message's.
        let Completion { choices, usage } = response.json().transient()?;
        let choice = choices
            .into_iter()
            .next()
            .ok_or("the completion has no choices")
            .transient()?;
        let [content, refusal] = [choice.message.content, choice.message.refusal]
            .map(|text| text.filter(|text| !text.trim().is_empty()));

        let (text, finish_reason) = match (refusal, content, choice.finish_reason.as_deref()) {
            (Some(refusal), ..) => (refusal, REFUSAL),
            // Any content is only the part that came before the filter struck.
            (None, _, Some("content_filter")) => (refusal_reply.into(), REFUSAL),
            (None, Some(content), reason) => (content, reason.unwrap_or("stop")),
            // Another attempt would pay for the same tokens again.
            (None, None, Some("length")) => {
                return Err(Failure::permanent(
                    "the model reached its token limit before it wrote any reply; raise the limit in `options`",
                ));
            }
            (None, None, _) => return Err(Failure::transient("the model's reply is empty")),
        };
        Ok(Self {
            text,
            finish_reason: finish_reason.into(),
            usage,
        })
    }

    pub fn is_refusal(&self) -> bool {
        self.finish_reason == REFUSAL
    }
}
