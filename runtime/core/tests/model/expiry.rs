use proptest::prelude::*;
use wasmill_core::state::{Expiry, Mark, Session, Sighting, StageState, dedup_id};

use crate::sessions::session;

const END_MS: i64 = 400;

/// Stage `c` has no `state_ttl`.
fn expiry() -> Expiry {
    Expiry {
        dedup_window_ms: 70,
        ttls_ms: vec![("a".into(), 15), ("b".into(), 160)],
    }
}

fn has_expired(state: &StageState, now_ms: i64) -> bool {
    let idle_ms = now_ms - state.last_seen_ms;
    let too_long = match state.stage.as_str() {
        "a" => idle_ms > 15,
        "b" => idle_ms > 160 + 10,
        _ => false,
    };
    too_long && state.timers.is_empty()
}

fn needs_attention(session: &Session, now_ms: i64) -> bool {
    let timer_is_due =
        |state: &StageState| state.timers.values().any(|timer| timer.due_ms < now_ms);
    session
        .stages
        .iter()
        .any(|state| timer_is_due(state) || has_expired(state, now_ms))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn only_idle_state_with_no_timer_is_dropped(mut session in session(END_MS), now_ms in 0..2 * END_MS) {
        let before = session.stages.clone();
        let kept: Vec<_> = before.iter().filter(|state| !has_expired(state, now_ms)).cloned().collect();
        prop_assert_eq!(expiry().drop_expired(&mut session, now_ms), kept != before);
        prop_assert_eq!(session.stages, kept);
    }

    #[test]
    fn a_session_is_due_just_before_it_first_needs_attention(session in session(END_MS)) {
        let first = (0..2 * END_MS).find(|now_ms| needs_attention(&session, *now_ms));
        prop_assert_eq!(expiry().session_due_ms(&session).map(|due_ms| due_ms + 1), first);
    }

    #[test]
    fn a_mark_tells_a_repeat_from_a_conflict_whenever_it_was_made(
        values in prop::array::uniform2(prop::option::of("[ab]?")),
        times in prop::array::uniform2(0..END_MS),
    ) {
        let [stored, new] = [0, 1].map(|at| Mark::new(values[at].as_deref().map(str::as_bytes), times[at]));
        let expected = if values[0] == values[1] { Sighting::Repeat } else { Sighting::Conflict };
        prop_assert_eq!(new.compare(Some(stored)), expected);
        prop_assert_eq!(new.compare(None), Sighting::First);
        prop_assert_eq!(expiry().mark_due_ms(stored), times[0] + 70);
    }

    #[test]
    fn the_parts_of_a_dedup_id_never_run_together(lists in prop::array::uniform2(prop::collection::vec("a{0,2}", 1..4))) {
        let [one, other] = lists.each_ref().map(|parts| dedup_id(parts.iter().map(String::as_bytes)));
        prop_assert_eq!(one == other, lists[0] == lists[1]);
    }
}

#[test]
fn slack_is_a_sixteenth_of_the_ttl_and_at_most_a_minute() {
    let mut expiry = expiry();
    expiry.ttls_ms.push(("month".into(), 30 * 86_400_000));
    let slacks = ["a", "b", "month", "c"].map(|stage| expiry.slack_ms(stage));
    assert_eq!(slacks, [0, 10, 60_000, 60_000]);
}
