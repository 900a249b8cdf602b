//! A session's earlier turns, kept in its state.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Message, Result, state};

const STATE_NAME: &str = "history";
/// What an exchange costs beyond its text, so that many tiny ones cannot outgrow the budget.
const EXCHANGE_BYTES: usize = 32;

/// How many bytes of history to keep.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "usize")]
pub struct Budget(usize);

impl Budget {
    /// Fits in a state value even if JSON writes every byte as a six-byte escape.
    const MAX: usize = 160_000;
}

impl Default for Budget {
    fn default() -> Self {
        Self(8000)
    }
}

impl TryFrom<usize> for Budget {
    type Error = String;

    fn try_from(bytes: usize) -> Result<Self, String> {
        if bytes > Self::MAX {
            return Err(format!("{bytes} is more than the limit of {}", Self::MAX));
        }
        Ok(Self(bytes))
    }
}

/// Kept and forgotten whole, since some chat templates refuse roles that do not alternate.
#[derive(Deserialize, Serialize)]
pub struct Exchange {
    pub user: String,
    pub assistant: String,
}

impl Exchange {
    fn bytes(&self) -> usize {
        self.user.len() + self.assistant.len() + EXCHANGE_BYTES
    }
}

pub struct History {
    /// Oldest first.
    exchanges: VecDeque<Exchange>,
    /// `None` when nothing is remembered, and so state is not used.
    budget: Option<usize>,
}

impl History {
    pub fn load(message: &Message, Budget(bytes): Budget) -> Result<Self> {
        let budget = (bytes > 0 && message.session().is_some()).then_some(bytes);
        let exchanges = match budget {
            Some(_) => state::get(STATE_NAME)?.unwrap_or_default(),
            None => VecDeque::new(),
        };
        let mut history = Self { exchanges, budget };
        // The budget may have been lowered since it was saved.
        history.trim();
        Ok(history)
    }

    pub fn save(&self) -> Result<()> {
        match self.budget {
            Some(_) => state::set(STATE_NAME, &self.exchanges),
            None => Ok(()),
        }
    }

    pub fn exchanges(&self) -> impl Iterator<Item = &Exchange> {
        self.exchanges.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.exchanges.is_empty()
    }

    pub fn push(&mut self, user: &str, assistant: &str) {
        self.exchanges.push_back(Exchange {
            user: user.into(),
            assistant: assistant.into(),
        });
        self.trim();
    }

    pub fn forget_older_half(&mut self) {
        self.exchanges.drain(..self.exchanges.len().div_ceil(2));
    }

    fn trim(&mut self) {
        let mut bytes: usize = self.exchanges().map(Exchange::bytes).sum();
        while bytes > self.budget.unwrap_or(0)
            && let Some(oldest) = self.exchanges.pop_front()
        {
            bytes -= oldest.bytes();
        }
    }
}
