//! The note that an outbox relay commits together with a batch of rows.

const VERSION: u8 = 1;
const UUID_TEXT_BYTES: usize = 36;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The first row's, as text. Ids begin again in a table that is made anew, and this does not.
    pub first_uid: String,
    pub ids: Vec<i64>,
}

impl Batch {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [&[VERSION], self.first_uid.as_bytes()].concat();
        bytes.extend(self.ids.iter().flat_map(|id| id.to_be_bytes()));
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (uid, ids) = bytes
            .strip_prefix(&[VERSION])?
            .split_at_checked(UUID_TEXT_BYTES)?;
        let (ids, []) = ids.as_chunks() else {
            return None;
        };
        Some(Self {
            first_uid: str::from_utf8(uid).ok()?.into(),
            ids: ids.iter().copied().map(i64::from_be_bytes).collect(),
        })
    }
}
