//! Reads a response.

use serde::Deserialize;

use super::find_header;
use crate::{Failure, Result};

/// A response with its whole body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Response {
    /// Such as 200.
    pub status: u16,
    /// A name may repeat.
    pub headers: Vec<(String, String)>,
    /// Empty for none.
    pub body: Vec<u8>,
}

impl Response {
    /// A response with no headers, for a mock to give.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
        }
    }

    /// Appends a header.
    #[must_use]
    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// The value of the first header called `name`, in any case.
    pub fn get_header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }

    /// The body as text. One that is not UTF-8 is a permanent failure.
    pub fn text(&self) -> Result<&str> {
        str::from_utf8(&self.body)
            .map_err(|error| Failure::permanent(format!("the response is not UTF-8: {error}")))
    }

    /// The body, parsed as JSON. One that is not a `T` is a permanent failure.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(self.text()?).map_err(|error| {
            Failure::permanent(format!("the response is not the expected JSON: {error}"))
        })
    }
}
