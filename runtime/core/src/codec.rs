//! The pieces that stored formats are made of. Readers return `None` on damage, and never panic.

/// LEB128. `number` must not be negative.
pub fn put_number(bytes: &mut Vec<u8>, mut number: i64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// Reads at most 56 bits, so that sums with an offset or a time cannot overflow.
pub fn take_number(bytes: &mut &[u8]) -> Option<i64> {
    let mut number = 0;
    for shift in (0..56).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= i64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// A length, then that many bytes.
pub fn put_bytes(bytes: &mut Vec<u8>, part: &[u8]) {
    put_number(bytes, part.len() as i64);
    bytes.extend_from_slice(part);
}

pub fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = take_number(bytes)?;
    bytes.split_off(..usize::try_from(length).ok()?)
}

pub fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take_bytes(bytes)?).ok()
}

pub fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// 0 for none, or 1 and then the bytes with their length.
pub fn put_optional(bytes: &mut Vec<u8>, part: Option<&[u8]>) {
    put_number(bytes, part.is_some().into());
    part.inspect(|part| put_bytes(bytes, part));
}

pub fn take_optional<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match take_number(bytes)? {
        0 => Some(None),
        _ => take_bytes(bytes).map(Some),
    }
}
