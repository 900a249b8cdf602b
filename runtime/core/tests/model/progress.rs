use std::collections::BTreeSet;

use proptest::prelude::*;
use wasmill_core::checkpoint::Checkpoint;
use wasmill_core::progress::Progress;

use crate::checkpoints::{LINEAGE, reopen};

#[derive(Clone, Debug)]
enum Step {
    Read(usize),
    Finish {
        count: usize,
        seed: u64,
    },
    ReachEnd,
    /// Commit, lose all memory, let compaction remove some records, and resume.
    Restart {
        compact_one_in: usize,
    },
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        4 => (1..400usize).prop_map(Step::Read),
        4 => (1..300usize, any::<u64>()).prop_map(|(count, seed)| Step::Finish { count, seed }),
        1 => Just(Step::ReachEnd),
        2 => (2..200usize).prop_map(|compact_one_in| Step::Restart { compact_one_in }),
    ];
    prop::collection::vec(step, 1..40)
}

/// Offsets that are mostly adjacent, with the small and huge gaps of markers and compaction.
fn logs() -> impl Strategy<Value = Vec<i64>> {
    let gap = prop_oneof![20 => Just(1i64), 3 => 2..5i64, 1 => 60..5000i64];
    (0..1i64 << 40, prop::collection::vec(gap, 1..3000)).prop_map(|(first, gaps)| {
        let offsets = gaps.into_iter().scan(first, |offset, gap| {
            *offset += gap;
            Some(*offset)
        });
        offsets.collect()
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn each_record_runs_until_it_finishes_and_never_after(mut log in logs(), mut steps in steps()) {
        let end = log[log.len() - 1] + 2;
        let mut progress = Progress::starting_at(log[0]);
        let (mut finished, mut running, mut cursor) = (BTreeSet::new(), Vec::new(), 0);
        steps.extend([Step::Read(usize::MAX), Step::Finish { count: usize::MAX, seed: 0 }, Step::ReachEnd]);

        for step in steps {
            match step {
                Step::Read(count) => {
                    for &offset in log[cursor..].iter().take(count) {
                        prop_assert_eq!(progress.read(offset), !finished.contains(&offset));
                        prop_assert!(!progress.read(offset), "a repeated delivery ran");
                        running.extend((!finished.contains(&offset)).then_some(offset));
                        cursor += 1;
                    }
                }
                Step::Finish { count, seed } => {
                    fastrand::Rng::with_seed(seed).shuffle(&mut running);
                    for offset in running.drain(..count.min(running.len())) {
                        progress.finish(offset);
                        finished.insert(offset);
                    }
                }
                Step::ReachEnd if cursor == log.len() => drop(progress.skip_to(end)),
                Step::ReachEnd => {}
                Step::Restart { compact_one_in } => {
                    progress = reopen(&Checkpoint::of(&progress, LINEAGE));
                    log.retain(|offset| !(*offset as usize).is_multiple_of(compact_one_in));
                    cursor = log.partition_point(|offset| *offset < progress.position());
                    running.clear();
                }
            }
            let first_unfinished = log.iter().copied().find(|offset| !finished.contains(offset));
            prop_assert!(progress.watermark() <= first_unfinished.unwrap_or(end));
            if let Some(oldest) = running.iter().min() {
                prop_assert_eq!(progress.watermark(), *oldest);
            }
        }
        prop_assert_eq!(progress.watermark(), end);
        prop_assert!(progress.done_set().is_empty());
    }

    #[test]
    fn deleted_input_counts_as_lost_unless_it_had_finished(
        finished in prop::collection::btree_set(0..500i64, 0..400),
        log_start in 0..700i64,
    ) {
        let mut progress = Progress::starting_at(0);
        (0..500).for_each(|offset| assert!(progress.read(offset)));
        finished.iter().for_each(|offset| progress.finish(*offset));
        let mut resumed = reopen(&Checkpoint::of(&progress, LINEAGE));

        let lost = (0..log_start).filter(|offset| !finished.contains(offset)).count();
        prop_assert_eq!(resumed.skip_to(log_start), lost as u64);
    }
}

#[test]
fn a_stuck_record_keeps_the_done_set_small_however_far_the_partition_runs() {
    let mut progress = Progress::starting_at(0);
    progress.read(0);
    for offset in 1..1_000_000 {
        progress.read(offset);
        progress.finish(offset);
    }
    assert_eq!(progress.watermark(), 0);
    assert!(progress.done_set().len() < 16);
}
