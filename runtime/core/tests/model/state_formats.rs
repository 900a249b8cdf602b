//! The samples here are what topics already hold, and `docs/formats.md` shows. Never change one:
//! add a version.

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use wasmill_core::checkpoint::{Checkpoint, Lineage, Stored, Unreadable};
use wasmill_core::id::{MessageId, StageSalt, TopicId};
use wasmill_core::progress::Progress;
use wasmill_core::state::{Anchor, Expiry, Mark, Session, StageState, StateKey, Timer, dedup_id};

use crate::checkpoints::LINEAGE;
use crate::sessions::{bytes, session, timer};

/// The largest number that the formats hold, plus one.
const NUMBER_END: i64 = 1 << 56;
const NOON_MS: i64 = 1_767_268_800_000;
const ID: u128 = 0x0011_2233_4455_6677_8899_aabb_ccdd_eeff;

const ANCHOR: &str = "01 03 0f 776d313a666565643a383a383a333a 01 04 63617274";
const MARK: &str = "01 80acb7cbb733 8e81d355f7153573277dc0bb15388c50";
const SESSION: &str = "01 04 63617274 80acb7cbb733 \
    01 05 6974656d73 01 32 \
    02 06 657870697265 e080bbcbb733 c5b4039a2ebf31773f7717d31f9b0a39 01 03 616461 02 7b7d \
       05 6e75646765 80acb7cbb733 00000000000000000000000000000000 00 00";

pub fn unhex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    let pairs = (0..digits.len()).step_by(2);
    pairs
        .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
        .collect()
}

#[test]
fn keys_of_format_1_are_written_and_read_as_documented() {
    let session = Some(&b"ada"[..]);
    for (key, sample) in [
        (StateKey::Anchor, "01 61 00000102"),
        (StateKey::DoneSet, "01 64 00000102"),
        (StateKey::Session(b"ada"), "01 73 00000102 616461"),
        (
            StateKey::Mark { session, id: ID },
            "01 6d 00000102 00112233445566778899aabbccddeeff 616461",
        ),
        (
            StateKey::Mark {
                session: None,
                id: ID,
            },
            "01 6b 00000102 00112233445566778899aabbccddeeff",
        ),
    ] {
        assert_eq!(key.encode(258)[..], unhex(sample));
        assert_eq!(StateKey::decode(&unhex(sample)), Ok((258, key)));
    }
}

#[test]
fn an_anchor_of_format_1_is_written_and_read_as_documented() {
    let lineage = Lineage {
        stateful_partitions: Some(8),
        ..LINEAGE
    };
    let Checkpoint {
        watermark,
        metadata,
        ..
    } = Checkpoint::of(&Progress::starting_at(3), lineage);
    let stored = Stored::parse(watermark, metadata.as_bytes()).unwrap();
    assert_eq!(stored.unwrap().lineage, lineage);

    let anchor = Anchor {
        watermark,
        metadata,
        stages: ["cart".into()].into(),
    };
    assert_eq!(anchor.encode(), unhex(ANCHOR));
    assert_eq!(Anchor::decode(&unhex(ANCHOR)), Ok(anchor));
}

#[test]
fn a_mark_of_format_1_is_written_and_read_as_documented() {
    let mark = Mark::new(Some(b"paid"), NOON_MS);
    assert_eq!(mark.encode(), unhex(MARK));
    assert_eq!(Mark::decode(&unhex(MARK)), Ok(mark));
    assert_eq!(
        dedup_id([&b"e1"[..], b"42"]),
        0xf30e41d2dbbf654565a3462078f51c2c
    );
}

#[test]
fn a_session_of_format_1_is_written_and_read_as_documented() {
    let record = MessageId::of_partition("chat", "chat.in", TopicId(0xfeed), 3).record(42);
    let expire = Timer {
        due_ms: NOON_MS + 60_000,
        id: record.at_stage(StageSalt::new("cart")).timer("expire"),
        key: Some(b"ada"[..].into()),
        value: b"{}".into(),
    };
    let cart = StageState {
        stage: "cart".into(),
        last_seen_ms: NOON_MS,
        values: [("items".into(), b"2".into())].into(),
        timers: [("expire".into(), expire), ("nudge".into(), timer(NOON_MS))].into(),
    };
    let session = Session { stages: vec![cart] };
    assert_eq!(session.encode(), unhex(SESSION));
    assert_eq!(Session::decode(&unhex(SESSION)), Ok(session));
}

#[test]
fn a_newer_format_is_told_from_damage() {
    for (bytes, expected) in [
        ([2, 0], Unreadable::Newer("2".into())),
        (*b"{}", Unreadable::Damaged),
        ([1, 0], Unreadable::Damaged),
    ] {
        assert_eq!(StateKey::decode(&bytes).unwrap_err(), expected);
        assert_eq!(Anchor::decode(&bytes).unwrap_err(), expected);
        assert_eq!(Mark::decode(&bytes).unwrap_err(), expected);
        assert_eq!(Session::decode(&bytes).unwrap_err(), expected);
    }
}

#[test]
fn a_value_that_is_cut_short_or_runs_on_is_refused() {
    type Reads = fn(&[u8]) -> bool;
    let readers: [(_, Reads); 3] = [
        (ANCHOR, |bytes| Anchor::decode(bytes).is_ok()),
        (MARK, |bytes| Mark::decode(bytes).is_ok()),
        (SESSION, |bytes| Session::decode(bytes).is_ok()),
    ];
    for (sample, reads) in readers {
        let longer = unhex(&format!("{sample} 00"));
        let readable: Vec<_> = (2..=longer.len())
            .filter(|end| reads(&longer[..*end]))
            .collect();
        assert_eq!(readable, [longer.len() - 1], "{sample}");
    }
}

/// A sample with some bytes replaced, often by those that continue a number.
fn damaged() -> impl Strategy<Value = Vec<u8>> {
    let samples = prop::sample::select(&[
        ANCHOR,
        MARK,
        SESSION,
        "01 6d 00000102 00112233445566778899aabbccddeeff 61",
    ]);
    let edit = (
        any::<prop::sample::Index>(),
        prop_oneof![any::<u8>(), Just(0xff)],
        1..9usize,
    );
    (samples, vec(edit, 1..4)).prop_map(|(sample, edits)| {
        let mut bytes = unhex(sample);
        for (at, byte, count) in edits {
            let at = at.index(bytes.len());
            bytes.splice(at..=at, vec![byte; count]);
        }
        bytes
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn keys_are_read_back(partition in 0..=i32::MAX, session in bytes(), id in any::<u128>()) {
        for key in [
            StateKey::Anchor,
            StateKey::DoneSet,
            StateKey::Session(&session),
            StateKey::Mark { session: Some(&session), id },
            StateKey::Mark { session: None, id },
        ] {
            let encoded = key.encode(partition);
            prop_assert_eq!(StateKey::decode(&encoded), Ok((partition, key)));
        }
    }

    #[test]
    fn values_are_read_back(
        session in session(NUMBER_END),
        number in 0..NUMBER_END,
        metadata in ".*",
        stages in btree_set(".*", 0..4),
        value in prop::option::of(bytes()),
    ) {
        prop_assert_eq!(Session::decode(&session.encode()), Ok(session));
        let anchor = Anchor { watermark: number, metadata, stages };
        prop_assert_eq!(Anchor::decode(&anchor.encode()), Ok(anchor));
        let mark = Mark::new(value.as_deref(), number);
        prop_assert_eq!(Mark::decode(&mark.encode()), Ok(mark));
    }

    #[test]
    fn damaged_bytes_are_refused_or_read_as_something_usable(all in vec(damaged(), 16)) {
        let century_ms = wasmill_core::state::MAX_DELAY_MS as i64;
        let expiry = Expiry { dedup_window_ms: century_ms, ttls_ms: vec![("cart".into(), century_ms)] };
        for bytes in all {
            if let Ok((partition, key)) = StateKey::decode(&bytes) {
                prop_assert_eq!(&key.encode(partition)[..], &bytes);
            }
            if let Ok(anchor) = Anchor::decode(&bytes) {
                prop_assert_eq!(Anchor::decode(&anchor.encode()), Ok(anchor));
            }
            if let Ok(mark) = Mark::decode(&bytes) {
                prop_assert!(expiry.mark_due_ms(mark) >= century_ms);
            }
            if let Ok(session) = Session::decode(&bytes) {
                prop_assert!(expiry.session_due_ms(&session).is_none_or(|due_ms| due_ms >= 0));
                prop_assert!(Session::decode(&session.encode()).is_ok());
            }
        }
    }
}
