//! Where a message goes on when the chain changes under it.

/// The place in `new` for a message that has passed `old[..next]`, and waits for `old[next]`.
/// `new.len()` is the output.
///
/// `None` if each place would make it skip or repeat a stage of both chains, or if neither the
/// stage behind it nor the one ahead is left to tell the place by.
pub fn resume_at<Name: PartialEq>(old: &[Name], next: usize, new: &[Name]) -> Option<usize> {
    let find = |name: &Name| new.iter().position(|known| known == name);
    let (passed, ahead) = old.split_at(next);
    let place = match passed.last() {
        None => 0,
        Some(last) => find(last)
            .map(|at| at + 1)
            .or_else(|| find(ahead.first()?))?,
    };
    let repeats = passed.iter().filter_map(find).any(|at| at >= place);
    let skips = ahead.iter().filter_map(find).any(|at| at < place);
    (!repeats && !skips).then_some(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a stage, and `|` is where the message stands.
    fn moved(old: &str, new: &str) -> Option<String> {
        let (next, old) = (old.find('|').unwrap(), old.replace('|', ""));
        let place = resume_at(old.as_bytes(), next, new.as_bytes())?;
        Some(format!("{}|{}", &new[..place], &new[place..]))
    }

    #[test]
    fn a_message_goes_on_after_the_stage_that_it_last_passed() {
        for (old, expected) in [
            ("a|b", "a|b"),
            ("a|b", "a|xb"),
            ("a|b", "xa|by"),
            ("a|b", "a|x"),
            ("a|b", "a|"),
            ("a|bc", "a|cb"),
            ("a|b", "x|b"),
            ("a|b", "|b"),
            ("|ab", "|ba"),
            ("|a", "|x"),
        ] {
            let new = expected.replace('|', "");
            assert_eq!(moved(old, &new).as_deref(), Some(expected), "{old}");
        }
    }

    #[test]
    fn it_has_no_place_where_it_would_skip_or_repeat_a_stage() {
        for (old, new) in [
            ("a|b", "ba"),
            ("ab|c", "bac"),
            ("a|bc", "cab"),
            ("a|b", "xy"),
        ] {
            assert_eq!(moved(old, new), None, "{old} in {new}");
        }
    }
}
