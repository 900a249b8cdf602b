use std::collections::BTreeMap;

use proptest::prelude::*;
use wasmill_core::state::{Draft, Session, Timer, TooLarge};

use crate::sessions::timer;

const MIB: usize = 1 << 20;
const STAGES: [&str; 2] = ["first", "second"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Value,
    Timer,
}

/// Sets an entry to that many bytes, or removes it.
type Change = (Kind, String, Option<usize>);

/// Each entry's size, by stage, kind and name.
type Model = BTreeMap<(String, Kind, String), usize>;

fn change() -> impl Strategy<Value = Change> {
    let name =
        prop_oneof![8 => "[a-d]", 1 => (256..=257usize).prop_map(|length| "n".repeat(length))];
    let size = prop_oneof![1 => 0..4usize, 3 => MIB - 120..=MIB, 1 => MIB..=MIB + 1];
    (
        prop::sample::select(&[Kind::Value, Kind::Timer]),
        name,
        prop::option::weighted(0.8, size),
    )
}

fn apply(draft: &mut Draft, (kind, name, size): Change) -> Result<(), TooLarge> {
    match (kind, size.map(|size| vec![0; size])) {
        (Kind::Value, Some(value)) => return draft.set(name, value),
        (Kind::Timer, Some(value)) => return draft.set_timer(name, Timer { value, ..timer(1) }),
        (Kind::Value, None) => draft.delete(&name),
        (Kind::Timer, None) => draft.cancel_timer(&name),
    }
    Ok(())
}

fn apply_naively(
    model: &mut Model,
    stage: &str,
    (kind, name, size): Change,
) -> Result<(), TooLarge> {
    let entry = (stage.into(), kind, name.clone());
    let Some(size) = size else {
        model.remove(&entry);
        return Ok(());
    };
    let mut changed = model.clone();
    changed.insert(entry, size);
    let total: usize = changed
        .iter()
        .map(|((_, _, name), size)| 48 + name.len() + size)
        .sum();
    if name.len() > 256 {
        Err(TooLarge::Name(name.len()))
    } else if size > MIB {
        Err(TooLarge::Value(name, size))
    } else if total > 4 * MIB {
        Err(TooLarge::Session(name))
    } else {
        *model = changed;
        Ok(())
    }
}

fn entries(session: &Session) -> Model {
    let mut model = Model::new();
    for state in &session.stages {
        let values = state
            .values
            .iter()
            .map(|(name, value)| (Kind::Value, name, value));
        let timers = state
            .timers
            .iter()
            .map(|(name, timer)| (Kind::Timer, name, &timer.value));
        model.extend(
            values.chain(timers).map(|(kind, name, value)| {
                ((state.stage.clone(), kind, name.clone()), value.len())
            }),
        );
    }
    model
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn calls_change_a_session_as_they_would_a_map(
        calls in prop::collection::vec(
            (prop::sample::select(&STAGES), prop::collection::vec(change(), 0..6), prop::bool::weighted(0.8)),
            1..10,
        ),
    ) {
        let (mut session, mut committed) = (Session::default(), Model::new());
        for (stage, changes, succeeds) in calls {
            let (mut draft, mut model) = (Draft::new(session.clone(), stage), committed.clone());
            for change in changes {
                prop_assert_eq!(apply(&mut draft, change.clone()), apply_naively(&mut model, stage, change));
                let own = || model.iter().filter(|((owner, ..), _)| owner == stage);
                let values = own().filter(|((_, kind, _), _)| *kind == Kind::Value);
                let seen = draft.names().map(|name| (name, draft.get(name).unwrap().len()));
                prop_assert!(seen.eq(values.map(|((.., name), size)| (name, *size))));
                prop_assert_eq!(draft.keeps_anything(), own().next().is_some());
            }
            if succeeds {
                (session, committed) = (draft.finish(0, 0).unwrap_or(session), model);
            }
            prop_assert_eq!(&entries(&session), &committed);
        }
        let stored = session.encode();
        prop_assert!(stored.len() <= 4 * MIB);
        prop_assert_eq!(entries(&Session::decode(&stored).unwrap()), committed);
    }
}

#[test]
fn a_session_takes_its_last_byte_and_no_more() {
    let mut draft = Draft::new(Session::default(), "first");
    for name in ["a", "b", "c"] {
        draft.set(name.into(), vec![0; MIB]).unwrap();
    }
    let mut draft = Draft::new(draft.finish(0, 0).unwrap(), "second");
    let key = b"a timer's key counts";
    let room = MIB - 4 * (48 + 1) - key.len();
    let mut set = |size| {
        draft.set_timer(
            "t".into(),
            Timer {
                key: Some(key[..].into()),
                value: vec![0; size],
                ..timer(1)
            },
        )
    };
    assert_eq!(set(room), Ok(()));
    assert_eq!(set(room + 1), Err(TooLarge::Session("t".into())));
    assert_eq!(set(room), Ok(()), "the timer that is replaced makes room");
}

#[test]
fn a_call_that_only_reads_is_written_once_its_slack_has_passed() {
    let mut draft = Draft::new(Session::default(), "first");
    draft.set("a".into(), vec![]).unwrap();
    let session = draft.finish(1_000, 50).unwrap();
    let read_at = |stage, now_ms| {
        let mut draft = Draft::new(session.clone(), stage);
        draft.delete("absent");
        draft.cancel_timer("absent");
        draft
            .finish(now_ms, 50)
            .map(|session| session.stages[0].last_seen_ms)
    };
    assert_eq!(read_at("first", 1_050), None);
    assert_eq!(read_at("first", 1_051), Some(1_051));
    assert_eq!(read_at("second", 9_000), None, "it keeps nothing");
}
