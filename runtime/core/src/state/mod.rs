//! What the state topic holds. `docs/formats.md` describes the bytes.

mod anchor;
mod draft;
mod expiry;
mod hold;
mod key;
mod mark;
mod session;

pub use self::anchor::Anchor;
pub use self::draft::{
    Draft, MAX_DELAY_MS, MAX_NAME_BYTES, MAX_SESSION_BYTES, MAX_VALUE_BYTES, TooLarge,
};
pub use self::expiry::Expiry;
pub use self::hold::{Hold, Next, Parked};
pub use self::key::StateKey;
pub use self::mark::{Mark, Sighting, dedup_id};
pub use self::session::{Session, StageState, Timer};
use crate::checkpoint::Unreadable;

/// The first byte of every key and value.
const VERSION: u8 = 1;

/// Reads a whole key or value with `read`, which is given what follows the version.
fn open<'a, T>(
    bytes: &'a [u8],
    read: impl FnOnce(&mut &'a [u8]) -> Option<T>,
) -> Result<T, Unreadable> {
    match bytes.split_first() {
        Some((&VERSION, mut rest)) => read(&mut rest)
            .filter(|_| rest.is_empty())
            .ok_or(Unreadable::Damaged),
        Some((version @ 2..32, _)) => Err(Unreadable::Newer(version.to_string())),
        _ => Err(Unreadable::Damaged),
    }
}
