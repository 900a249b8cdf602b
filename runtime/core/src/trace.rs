//! W3C Trace Context: the `traceparent` header.

use crate::id::MessageId;

pub const HEADER: &str = "traceparent";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    pub trace: u128,
    pub span: u64,
    pub is_sampled: bool,
}

impl TraceParent {
    pub const TEXT_LEN: usize = 55;

    /// `None` if it is not valid, in which case the standard has a new trace begin.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(text).ok()?.split('-');
        let mut hex = |digits| {
            let is_hex = |field: &&str| {
                field.len() == digits
                    && field
                        .bytes()
                        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
            };
            u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)?);
        // Later versions may add fields.
        let is_whole = version != 0xff && (version > 0 || fields.next().is_none());
        (is_whole && trace != 0 && span != 0).then_some(Self {
            trace,
            span,
            is_sampled: flags & 1 == 1,
        })
    }

    /// The trace that a message with no parent begins, if it is in the sampled `share`.
    /// Every attempt and replay gets the same.
    pub fn root(id: MessageId, share: f64) -> Option<u128> {
        let trace = u128::from_be_bytes(id.to_bytes());
        (((trace >> 96) as f64) < share * 2f64.powi(32)).then_some(trace)
    }

    pub fn text(self) -> String {
        format!(
            "00-{:032x}-{:016x}-{:02x}",
            self.trace,
            self.span,
            u8::from(self.is_sampled)
        )
    }
}
