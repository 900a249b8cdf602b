use std::time::Duration;

use proptest::prelude::*;
use wasmill_core::retry::{Attempts, FailureKind, MAX_RETRY_AFTER, RetryPolicy, Verdict};

fn failures() -> impl Strategy<Value = Vec<(FailureKind, f64)>> {
    let after_ms = prop_oneof![8 => Just(0), 1 => 0..20_000u64, 1 => any::<u64>()];
    let kind = prop_oneof![
        60 => after_ms.prop_map(|ms| FailureKind::Transient { after: Duration::from_millis(ms) }),
        2 => Just(FailureKind::Crash),
        1 => Just(FailureKind::Permanent),
    ];
    prop::collection::vec((kind, 0.0..=1.0), 1..200)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn verdicts_and_waits_follow_the_policy(
        limit in prop::option::of(1..20u32),
        base_ms in 1..1000u64,
        cap_ms in 1000..100_000u64,
        failures in failures(),
    ) {
        let policy = RetryPolicy { attempts: limit, base: Duration::from_millis(base_ms), cap: Duration::from_millis(cap_ms) };
        let mut attempts = Attempts::default();
        let (mut longest_ms, mut crashes) = (base_ms, 0);

        for (number, (kind, jitter)) in (1..).zip(failures) {
            prop_assert_eq!(attempts.next(), number);
            crashes += u32::from(kind == FailureKind::Crash);
            let gives_up = match kind {
                FailureKind::Transient { .. } => limit.is_some_and(|limit| number >= limit),
                FailureKind::Crash => crashes == 2,
                FailureKind::Permanent => true,
            };
            match (attempts.fail(kind, &policy, jitter), kind) {
                (verdict, _) if gives_up => {
                    prop_assert_eq!(verdict, Verdict::DeadLetter);
                    break;
                }
                (Verdict::RetryAfter(wait), FailureKind::Transient { after }) => {
                    let half = longest_ms as f64 / 2000.0;
                    let expected = (half + half * jitter).max(after.min(MAX_RETRY_AFTER).as_secs_f64());
                    prop_assert!((wait.as_secs_f64() - expected).abs() < 1e-6);
                }
                other => prop_assert_eq!(other, (Verdict::RetryOnFreshInstance, FailureKind::Crash)),
            }
            longest_ms = cap_ms.min(longest_ms * 2);
        }
    }
}

#[test]
fn back_off_stays_at_its_cap_after_any_number_of_failures() {
    let policy = RetryPolicy {
        attempts: None,
        base: Duration::from_nanos(1),
        cap: Duration::from_secs(5),
    };
    assert_eq!(policy.back_off(u32::MAX, 1.0), policy.cap);
}
