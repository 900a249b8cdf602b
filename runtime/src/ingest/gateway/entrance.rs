//! Makes a topic's records from what senders give, keyed so that a session keeps to one partition.

use wasmill_core::message::{Header, Key, Message};

use crate::config::{RecordPart, SessionSource};
use crate::engine::json_session;
use crate::limits::SESSION_BYTES;
use crate::topics::{Destination, Shape};

pub struct Entrance {
    pub topic: Destination,
    pub session: SessionSource,
}

impl Entrance {
    /// `named` is the session in the URL. The error is for the sender.
    pub fn record(
        &self,
        value: Vec<u8>,
        named: Option<&str>,
        mut headers: Vec<Header>,
    ) -> Result<Message, String> {
        let named = named
            .filter(|session| !session.is_empty())
            .map(str::as_bytes);
        let key = match (&self.session, named) {
            (SessionSource::Part(RecordPart::Json(pointer)), named) => {
                let found =
                    json_session(&value, pointer).map_err(|why| format!("no session: {why}"))?;
                if named.is_some_and(|named| *named != *found) {
                    return Err(format!(
                        "the session at {pointer} is not the one in the URL"
                    ));
                }
                Some(found)
            }
            (SessionSource::None, None) => None,
            (_, None) => return Err("no session: add ?session=ID to the URL".into()),
            (source, Some(named)) => {
                if let SessionSource::Part(RecordPart::Header(name)) = source {
                    headers.push(Header::new(name, Some(named)));
                }
                Some(Key::from(named))
            }
        };
        if key.as_ref().is_some_and(|key| key.len() > SESSION_BYTES) {
            return Err(format!(
                "the session is longer than the limit of {SESSION_BYTES} bytes"
            ));
        }
        let message = Message {
            key,
            value: Some(value),
            headers,
            timestamp_ms: None,
        };
        self.topic
            .check(Shape::of(&message))
            .map_err(|why| format!("the record {why}"))?;
        Ok(message)
    }
}
