//! The work that every benchmark stage does: parse, maybe wait, add a field.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Message, Result};

#[derive(Deserialize, Serialize)]
pub struct Chat<'a> {
    #[serde(borrow)]
    session: Cow<'a, str>,
    pub seq: u64,
    sent: u64,
    #[serde(borrow)]
    text: Cow<'a, str>,
    #[serde(skip_deserializing)]
    length: usize,
}

impl<'a> Chat<'a> {
    pub fn measure(message: &'a Message, wait_ms: u64) -> Result<Self> {
        let mut chat: Self = message.json()?;
        if wait_ms > 0 {
            std::thread::sleep(Duration::from_millis(wait_ms));
        }
        chat.length = chat.text.len();
        Ok(chat)
    }
}
