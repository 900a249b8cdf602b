//! What a stage emits.

use serde::Serialize;

use crate::{Header, Message, Result, json};

/// A message for the next stage, or for a topic. Its key and headers are those of the message
/// being handled, unless they are changed here.
#[derive(Clone, Debug)]
#[must_use]
pub struct Output {
    pub(crate) value: Field,
    pub(crate) key: Field,
    pub(crate) headers: Headers,
    pub(crate) timestamp_ms: Option<i64>,
    pub(crate) route: Option<String>,
}

impl Output {
    /// One output with `value` as JSON. A `Vec` here is a JSON array, never a fan-out.
    pub fn json<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        Ok(Self::bytes(json::to_vec(value)?))
    }

    /// An output with exactly these bytes as its value.
    pub fn bytes(value: impl Into<Vec<u8>>) -> Self {
        Self::of(Field::Bytes(value.into()))
    }

    /// An output with the message's own value, which is not copied.
    pub fn keep() -> Self {
        Self::of(Field::Keep)
    }

    /// An output with a null value: a tombstone.
    pub fn null() -> Self {
        Self::of(Field::Null)
    }

    #[inline]
    fn of(value: Field) -> Self {
        Self {
            value,
            key: Field::Keep,
            headers: Headers::default(),
            timestamp_ms: None,
            route: None,
        }
    }

    /// Sends it to one of the stage's configured routes, past the rest of the chain.
    pub fn route(mut self, name: impl Into<String>) -> Self {
        self.route = Some(name.into());
        self
    }

    /// Gives it another key.
    pub fn key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.key = Field::Bytes(key.into());
        self
    }

    /// Gives it a null key.
    pub fn null_key(mut self) -> Self {
        self.key = Field::Null;
        self
    }

    /// Sets one header, in place of any of that name, and keeps the others.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.changes.push(Header::new(name, value));
        self
    }

    /// Replaces all headers.
    pub fn headers(mut self, headers: impl IntoIterator<Item = Header>) -> Self {
        self.headers = Headers {
            base: Some(headers.into_iter().collect()),
            changes: Vec::new(),
        };
        self
    }

    /// Sets its timestamp, which is otherwise the time of writing.
    pub fn timestamp_ms(mut self, since_epoch: i64) -> Self {
        self.timestamp_ms = Some(since_epoch);
        self
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Field {
    Keep,
    Null,
    Bytes(Vec<u8>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Headers {
    /// `None` stands for the message's own, which are fetched only if they must change.
    base: Option<Vec<Header>>,
    changes: Vec<Header>,
}

impl Headers {
    /// The full list, or `None` if it is the message's own.
    #[inline]
    pub(crate) fn resolve(self, message: &Message) -> Option<Vec<Header>> {
        if self.changes.is_empty() {
            return self.base;
        }
        let mut headers = self.base.unwrap_or_else(|| message.headers());
        for change in self.changes {
            headers.retain(|header| header.name != change.name);
            headers.push(change);
        }
        Some(headers)
    }
}

/// What a handler may return: [`Output`], `Option<Output>` to filter, `Vec<Output>` or an array
/// to fan out, or `()` for a stage that emits nothing.
#[diagnostic::on_unimplemented(
    note = "wrap a value in `Output::json(&value)` or `Output::bytes(value)`"
)]
pub trait Outputs {
    /// The outputs, in order.
    fn into_outputs(self) -> impl ExactSizeIterator<Item = Output>;
}

impl Outputs for Output {
    fn into_outputs(self) -> impl ExactSizeIterator<Item = Output> {
        std::iter::once(self)
    }
}

impl Outputs for Option<Output> {
    fn into_outputs(self) -> impl ExactSizeIterator<Item = Output> {
        self.into_iter()
    }
}

impl Outputs for Vec<Output> {
    fn into_outputs(self) -> impl ExactSizeIterator<Item = Output> {
        self.into_iter()
    }
}

impl<const N: usize> Outputs for [Output; N] {
    fn into_outputs(self) -> impl ExactSizeIterator<Item = Output> {
        self.into_iter()
    }
}

impl Outputs for () {
    fn into_outputs(self) -> impl ExactSizeIterator<Item = Output> {
        std::iter::empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Emitted, Stage};

    fn emit(outputs: impl Outputs + Clone + 'static) -> Vec<Emitted> {
        let message = Message::new("in")
            .with_key("k")
            .with_header("a", "1")
            .with_header("b", "2");
        let stage = Stage::new(move |_: &Message| Ok(outputs.clone()), "{}").unwrap();
        stage.handle(&message).unwrap()
    }

    #[test]
    fn unchanged_parts_are_the_messages_own() {
        let expected = Emitted {
            value: Some("in".into()),
            key: Some("k".into()),
            headers: vec![Header::new("a", "1"), Header::new("b", "2")],
            timestamp_ms: None,
            route: None,
        };
        assert_eq!(emit(Output::keep()), [expected]);
    }

    #[test]
    fn every_part_can_change() {
        let output = Output::null()
            .null_key()
            .headers([])
            .timestamp_ms(7)
            .route("side");
        let expected = Emitted {
            value: None,
            key: None,
            headers: vec![],
            timestamp_ms: Some(7),
            route: Some("side".into()),
        };
        assert_eq!(emit(output), [expected]);
        assert_eq!(
            emit(Output::keep().key("other"))[0].key,
            Some("other".into())
        );
    }

    #[test]
    fn setting_a_header_keeps_the_others() {
        let emitted = emit(Output::keep().header("a", "3"));
        assert_eq!(
            emitted[0].headers,
            [Header::new("b", "2"), Header::new("a", "3")]
        );
    }

    #[test]
    fn a_json_array_is_one_output_and_a_list_of_outputs_is_several() {
        let array = emit(Output::json(&vec![1, 2]).unwrap());
        assert_eq!(
            array.iter().map(Emitted::text).collect::<Vec<_>>(),
            ["[1,2]"]
        );
        let fan_out = emit(vec![Output::bytes("1"), Output::bytes("2")]);
        assert_eq!(
            fan_out.iter().map(Emitted::text).collect::<Vec<_>>(),
            ["1", "2"]
        );
    }

    #[test]
    fn none_and_unit_filter_the_message_out() {
        assert_eq!(emit(None), []);
        assert_eq!(emit(()), []);
    }
}
