use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use wasmill_core::id::MessageId;
use wasmill_core::state::{Session, StageState, Timer};

pub fn timer(due_ms: i64) -> Timer {
    Timer {
        due_ms,
        id: MessageId::default(),
        key: None,
        value: Vec::new(),
    }
}

pub fn bytes() -> impl Strategy<Value = Vec<u8>> {
    // Lengths from 128 on take a second byte.
    prop_oneof![4 => vec(any::<u8>(), 0..4), 1 => vec(any::<u8>(), 126..130)]
}

/// Of up to three stages, `a` to `c`, each of which keeps something. Times are below `end_ms`.
pub fn session(end_ms: i64) -> impl Strategy<Value = Session> {
    let timer = (0..end_ms, any::<u64>(), prop::option::of(bytes()), bytes()).prop_map(
        |(due_ms, position, key, value)| Timer {
            due_ms,
            id: MessageId::default().child(position),
            key: key.map(Into::into),
            value,
        },
    );
    let contents = (
        0..end_ms,
        btree_map(".{0,2}", bytes(), 0..3),
        btree_map("[x-z]", timer, 0..3),
    );
    btree_map("[a-c]", contents, 0..=3).prop_map(|stages| {
        let states = stages
            .into_iter()
            .rev()
            .map(|(stage, (last_seen_ms, values, timers))| StageState {
                stage,
                last_seen_ms,
                values,
                timers,
            });
        Session {
            stages: states.filter(|state| !state.is_empty()).collect(),
        }
    })
}

fn all_timers(session: &Session) -> Vec<(i64, String, String)> {
    let mut timers = Vec::new();
    for state in &session.stages {
        for (name, timer) in &state.timers {
            timers.push((timer.due_ms, state.stage.clone(), name.clone()));
        }
    }
    timers
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn due_timers_fire_once_each_by_time_then_stage_then_name(mut session in session(6), as_of_ms in 0..7i64) {
        let (mut due, later): (Vec<_>, Vec<_>) = all_timers(&session).into_iter().partition(|(due_ms, ..)| *due_ms < as_of_ms);
        due.sort();

        let mut fired = Vec::new();
        for (stage, name) in session.due_timers(as_of_ms) {
            let timer = session.take_due_timer(&stage, &name, as_of_ms).unwrap();
            prop_assert_eq!(session.take_due_timer(&stage, &name, as_of_ms), None);
            fired.push((timer.due_ms, stage, name));
        }
        prop_assert_eq!(fired, due);
        for (_, stage, name) in &later {
            prop_assert_eq!(session.take_due_timer(stage, name, as_of_ms), None);
        }
        prop_assert_eq!(all_timers(&session), later);
    }

    #[test]
    fn a_stage_that_keeps_nothing_is_not_stored(mut session in session(6)) {
        let without = session.encode();
        prop_assert_eq!(without.is_empty(), session.stages.is_empty());
        session.stages.insert(0, StageState { stage: "idle".into(), ..StageState::default() });
        prop_assert_eq!(session.encode(), without);
    }
}
