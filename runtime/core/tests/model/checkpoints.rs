use proptest::prelude::*;
use wasmill_core::checkpoint::{Checkpoint, DoneSet, Lineage, MAX_METADATA, Stored, Unreadable};
use wasmill_core::id::TopicId;
use wasmill_core::progress::Progress;

pub const LINEAGE: Lineage = Lineage {
    topic_id: TopicId(0xfeed),
    first_partitions: 8,
    stateful_partitions: None,
};

pub fn reopen(checkpoint: &Checkpoint) -> Progress {
    assert!(checkpoint.metadata.is_ascii() && checkpoint.metadata.len() <= MAX_METADATA);
    let stored = Stored::parse(checkpoint.watermark, checkpoint.metadata.as_bytes())
        .unwrap()
        .unwrap();
    assert_eq!(stored.lineage, LINEAGE);
    match stored.done_set {
        DoneSet::Inline(progress) => progress,
        DoneSet::Overflowed(overflow) => overflow
            .open(checkpoint.overflow.as_ref().unwrap())
            .unwrap(),
    }
}

fn checkpoint(end: i64, is_finished: impl Fn(i64) -> bool) -> Checkpoint {
    let mut progress = Progress::starting_at(0);
    (0..end).for_each(|offset| assert!(progress.read(offset)));
    (0..end)
        .filter(|offset| is_finished(*offset))
        .for_each(|offset| progress.finish(offset));
    Checkpoint::of(&progress, LINEAGE)
}

fn left_to_run(mut progress: Progress, end: i64) -> Vec<i64> {
    (0..end).filter(|offset| progress.read(*offset)).collect()
}

#[test]
fn format_1_is_written_and_read_as_documented() {
    let metadata = "wm1:feed:8:0:3:BwABCAAAAAAAAAA";
    let sample = Checkpoint {
        watermark: 3,
        metadata: metadata.into(),
        overflow: None,
    };
    assert_eq!(checkpoint(12, |offset| offset != 3 && offset < 10), sample);
    assert_eq!(left_to_run(reopen(&sample), 12), [3, 10, 11]);

    let overflowed = Checkpoint {
        watermark: 3,
        metadata: "wm1:feed:8:0:3:@69c7a55107f36adcfdbaf8ba138371a3".into(),
        overflow: Some(vec![1, 7, 0, 1, 8, 0, 0, 0, 0, 0, 0, 0]),
    };
    assert_eq!(left_to_run(reopen(&overflowed), 12), [3, 10, 11]);
}

#[test]
fn a_large_done_set_overflows_and_opens_only_from_its_own_record() {
    let committed = checkpoint(50_000, |offset| offset % 2 == 1);
    assert_eq!(
        left_to_run(reopen(&committed), 50_000),
        (0..50_000).step_by(2).collect::<Vec<_>>()
    );

    let aborted = checkpoint(50_002, |offset| offset % 2 == 1);
    let stored = Stored::parse(0, committed.metadata.as_bytes())
        .unwrap()
        .unwrap();
    let DoneSet::Overflowed(overflow) = stored.done_set else {
        panic!("it fitted")
    };
    assert!(overflow.open(&aborted.overflow.unwrap()).is_none());
}

#[test]
fn metadata_fits_on_both_sides_of_the_overflow_point() {
    let overflowed: Vec<bool> = (24_000..25_000)
        .step_by(50)
        .map(|end| checkpoint(end, |offset| offset % 2 == 1))
        .inspect(|checkpoint| drop(reopen(checkpoint)))
        .map(|checkpoint| checkpoint.overflow.is_some())
        .collect();
    assert!(overflowed.contains(&true) && overflowed.contains(&false));
}

#[test]
fn foreign_metadata_is_ignored_and_our_own_is_never_guessed_at() {
    for foreign in [
        &b""[..],
        b"AgAAAYx",
        b"\xff\xfe",
        b"wmx:1",
        b"wm1:feed:8:0:99:",
    ] {
        assert!(Stored::parse(3, foreign).unwrap().is_none());
    }
    assert_eq!(
        Stored::parse(3, b"wm2:anything").unwrap_err(),
        Unreadable::Newer("2".into())
    );
    assert_eq!(
        Stored::parse(3, b"wm1:feed:8:0:3:BwAB").unwrap_err(),
        Unreadable::Damaged
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_done_set_is_refused_or_stays_consistent(
        edits in prop::collection::vec((0..40usize, any::<u8>()), 1..6),
        length in 1..=40usize,
    ) {
        let mut progress = reopen(&checkpoint(600, |offset| offset % 200 != 5));
        let mut bytes = progress.done_set();
        bytes.resize(40, 0xff);
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        if let Some(resumed) = Progress::resume(5, &bytes[..length]) {
            progress = resumed;
        }
        prop_assert_eq!(progress.watermark(), 5);
        prop_assert_eq!(left_to_run(progress, 2000)[0], 5);
    }
}

#[test]
fn the_signed_sample_opens_and_names_its_writer() {
    let sample = "wm1:feed:8:0:3:BwABCAAAAAAAAAA 0000000000000000000000000000002a";
    let stored = Stored::parse(3, sample.as_bytes()).unwrap().unwrap();
    let DoneSet::Inline(progress) = stored.done_set else {
        panic!("the done-set is inline");
    };
    let checkpoint = Checkpoint::of(&progress, stored.lineage);
    assert_eq!(checkpoint.signed(42), sample);
    assert_eq!(
        wasmill_core::checkpoint::signer(sample.as_bytes()),
        Some(42)
    );
    assert_eq!(
        wasmill_core::checkpoint::signer(checkpoint.metadata.as_bytes()),
        None
    );
}
