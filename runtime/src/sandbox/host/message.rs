//! `wasmill:plugin/message`: the parts of a message that a plugin asks for.

use super::Host;
use crate::sandbox::OutputHeader;
use crate::sandbox::bindings::wasmill::plugin::message::{self, Position};

impl message::Host for Host {
    fn id(&mut self) -> String {
        self.call.id.to_string()
    }

    fn session(&mut self) -> Option<Vec<u8>> {
        self.call.session.as_deref().map(Vec::from)
    }

    fn key(&mut self) -> Option<Vec<u8>> {
        self.call.message.key.as_deref().map(Vec::from)
    }

    fn headers(&mut self) -> Vec<OutputHeader> {
        let headers = self.call.message.headers.iter().map(|header| OutputHeader {
            name: String::from_utf8_lossy(&header.name).into_owned(),
            value: header.value.clone(),
        });
        headers.collect()
    }

    fn timestamp_ms(&mut self) -> i64 {
        *self
            .call
            .message
            .timestamp_ms
            .get_or_insert_with(crate::clock::now_ms)
    }

    fn attempt(&mut self) -> u32 {
        self.call.attempt
    }

    fn origin(&mut self) -> Option<Position> {
        let origin = self.call.origin;
        Some(Position {
            topic: self.blueprint.input.clone(),
            partition: origin.partition,
            offset: origin.offset?,
        })
    }
}
