//! Builds and sends a request.

use serde::Serialize;

use super::{Response, find_header};
use crate::{Result, host, json};

/// A request with its whole body.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// `http://NAME/path`, for the upstream called NAME.
    pub url: String,
    /// The upstream's configured headers win over these.
    pub headers: Vec<(String, String)>,
    /// Empty for none.
    pub body: Vec<u8>,
}

impl Request {
    /// A request with no headers and no body.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    /// A `GET` request.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// A `POST` request.
    pub fn post(url: impl Into<String>) -> Self {
        Self::new("POST", url)
    }

    /// Sets a header, in place of any of that name.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        self.headers
            .retain(|(existing, _)| !existing.eq_ignore_ascii_case(&name));
        self.headers.push((name, value.into()));
        self
    }

    /// Sets the body to exactly these bytes.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets the body to `value` as JSON, with its content type.
    pub fn json<T: Serialize + ?Sized>(self, value: &T) -> Result<Self> {
        Ok(self
            .header("content-type", "application/json")
            .body(json::to_vec(value)?))
    }

    /// The value of the first header called `name`, in any case.
    pub fn get_header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name)
    }

    /// Sends it. A status other than 2xx is the failure that [`Response::failure`] gives.
    pub fn send(self) -> Result<Response> {
        self.send_unchecked()?.check()
    }

    /// Sends it, and returns a response of any status. A network fault is still a transient
    /// failure, and a URL that is not granted a permanent one.
    pub fn send_unchecked(self) -> Result<Response> {
        host::send(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Stage;
    use crate::{Failure, Message};

    fn stage() -> Stage {
        let post = |_: &Message| {
            let request = Request::post("http://app/a").header("Content-Type", "text/plain");
            request.json(&[1])?.send().map(drop)
        };
        Stage::new(post, "{}").unwrap()
    }

    #[test]
    fn the_mock_sees_the_request_and_its_status_decides_the_call() {
        let stage = stage().mock_http(|_| Ok(Response::new(404, "")));
        assert_eq!(
            stage.handle(&Message::null()),
            Err(Failure::permanent("HTTP 404"))
        );
        let expected = Request::post("http://app/a").header("content-type", "application/json");
        assert_eq!(stage.requests(), [expected.body("[1]")]);
    }

    #[test]
    fn with_no_mock_nothing_is_granted() {
        let expected = Failure::permanent("this stage is granted no upstream");
        assert_eq!(stage().handle(&Message::null()), Err(expected));
    }
}
