//! What flows between topics and stages.

use smallvec::SmallVec;

/// A key or a session. Most are short enough to need no allocation.
pub type Key = SmallVec<u8, 24>;

/// The contents of a record, or of a stage's output. Null and empty differ throughout.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub key: Option<Key>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<Header>,
    /// `None` on an output means the time of writing.
    pub timestamp_ms: Option<i64>,
}

/// Names are bytes, since nothing stops a producer from writing one that is not UTF-8.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

impl Header {
    /// The most that Kafka spends on the lengths of a name and a value.
    pub const FRAMING: usize = 10;

    pub fn new(name: &str, value: Option<&[u8]>) -> Self {
        Self {
            name: name.into(),
            value: value.map(Vec::from),
        }
    }

    pub fn size(&self) -> usize {
        Self::FRAMING + self.name.len() + self.value.as_ref().map_or(0, Vec::len)
    }
}

impl Message {
    /// Bytes of key, value and headers: never fewer than they take in a topic.
    pub fn size(&self) -> usize {
        self.key.as_ref().map_or(0, Key::len)
            + self.value.as_ref().map_or(0, Vec::len)
            + self.headers.iter().map(Header::size).sum::<usize>()
    }

    /// Roughly the memory that holding this message takes, its place in a queue included.
    pub fn footprint(&self) -> usize {
        const BOOKKEEPING: usize = 176;
        BOOKKEEPING + self.size() + self.headers.len() * size_of::<Header>()
    }

    /// Takes the place of any others of that name.
    pub fn set_header(&mut self, name: &str, value: &[u8]) {
        self.headers.retain(|header| header.name != name.as_bytes());
        self.headers.push(Header::new(name, Some(value)));
    }

    /// The last header of that name, which is the one that Kafka's clients take.
    pub fn header(&self, name: &str) -> Option<&Header> {
        self.headers
            .iter()
            .rfind(|header| header.name == name.as_bytes())
    }
}
