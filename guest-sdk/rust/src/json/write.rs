//! Writes JSON with at most one allocation.

use std::cell::Cell;

use serde::Serialize;

/// Holds most values at the first try.
const INITIAL_CAPACITY: usize = 512;
/// A larger buffer is handed over, so that one big value does not stay in every instance.
const RETAINED_CAPACITY: usize = 16 * 1024;

thread_local! {
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// The bindings shrink a value to fit, so an exact copy of a reused buffer is the cheapest form.
pub(crate) fn to_vec<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Vec<u8>> {
    let scratch = write(value)?;
    if scratch.capacity() > RETAINED_CAPACITY {
        return Ok(scratch);
    }
    let exact = scratch.clone();
    SCRATCH.set(scratch);
    Ok(exact)
}

/// For the host's imports, which only borrow their arguments.
pub(crate) fn lend<T: Serialize + ?Sized>(
    value: &T,
    to: impl FnOnce(&[u8]),
) -> serde_json::Result<()> {
    let scratch = write(value)?;
    to(&scratch);
    if scratch.capacity() <= RETAINED_CAPACITY {
        SCRATCH.set(scratch);
    }
    Ok(())
}

#[inline]
fn write<T: Serialize + ?Sized>(value: &T) -> serde_json::Result<Vec<u8>> {
    let mut scratch = SCRATCH.take();
    scratch.clear();
    scratch.reserve(INITIAL_CAPACITY);
    serde_json::to_writer(&mut scratch, value)?;
    Ok(scratch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_carries_over_between_values_of_any_size() {
        for length in [3, 1, RETAINED_CAPACITY * 2, 0, INITIAL_CAPACITY * 2, 2] {
            let text = "x".repeat(length);
            assert_eq!(to_vec(&text).unwrap(), format!("\"{text}\"").as_bytes());
        }
    }
}
