use wasmill_core::canary::{Judge, LEAST_FAILURES, Score, Share};

/// Plays messages that each side fails at its rate. Gives the canary's failures up to its withdrawal.
fn play(percent: f64, rates: impl Fn(u64) -> [f64; 2], messages: u64, seed: u64) -> Option<u64> {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut judge, mut score) = (Judge::default(), Score::default());
    (0..messages).find_map(|number| {
        let on_canary = random.f64() < percent / 100.0;
        let fails = random.f64() < rates(number)[usize::from(on_canary)];
        let side = if on_canary {
            &mut score.canary
        } else {
            &mut score.first
        };
        side.messages += 1;
        side.failed += u64::from(fails);
        (on_canary && fails).then(|| judge.hear_failure(score))??;
        Some(score.canary.failed)
    })
}

#[test]
fn a_canary_that_fails_like_the_first_plugin_stays() {
    for (seed, percent) in (0..).zip([1.0, 10.0, 50.0, 95.0]) {
        for rate in [0.02, 0.3, 1.0] {
            let messages = (100_000.0 / (rate * percent)) as u64;
            assert_eq!(
                play(percent, |_| [rate; 2], messages, seed),
                None,
                "{percent}% at {rate}"
            );
        }
    }
}

#[test]
fn a_canary_that_seldom_fails_stays_beside_a_flawless_plugin() {
    assert_eq!(play(50.0, |_| [0.0, 0.001], 400_000, 1), None);
}

#[test]
fn a_canary_that_fails_much_more_is_withdrawn_soon() {
    for (percent, rates, most_failures) in [
        (5.0, [0.0, 1.0], LEAST_FAILURES as u64),
        (5.0, [0.0, 0.05], LEAST_FAILURES as u64),
        (50.0, [0.0, 1.0], 60),
        (10.0, [0.05, 0.5], 50),
    ] {
        let failures = play(percent, |_| rates, 100_000, 2);
        let soon = LEAST_FAILURES as u64..=most_failures;
        assert!(
            failures.is_some_and(|count| soon.contains(&count)),
            "{percent}% at {rates:?}: {failures:?}"
        );
    }
}

#[test]
fn a_long_good_run_does_not_hide_a_canary_that_turns_bad() {
    let rates = |number| [0.0, if number < 1_000_000 { 0.0 } else { 1.0 }];
    assert_eq!(
        play(10.0, rates, 1_001_000, 3),
        Some(LEAST_FAILURES as u64 + 1)
    );
}

#[test]
fn a_share_is_as_large_as_it_says_and_keeps_its_sessions_as_it_grows() {
    let taken = |basis_points| {
        let share = Share::new("reply", basis_points);
        let is_taken = |session: &u32| share.includes(session.to_string().as_bytes());
        (0..20_000)
            .filter(is_taken)
            .collect::<std::collections::BTreeSet<_>>()
    };
    let shares = [0, 50, 1_000, 5_000, 10_000].map(taken);
    assert!(shares.windows(2).all(|pair| pair[0].is_subset(&pair[1])));
    let expected = [
        0..=0,
        60..=140,
        1_850..=2_150,
        9_750..=10_250,
        20_000..=20_000,
    ];
    for (share, expected) in shares.iter().zip(expected) {
        assert!(expected.contains(&share.len()), "{} sessions", share.len());
    }
    // Processes of different releases must agree on these.
    assert_eq!(
        shares[2].iter().take(4).collect::<Vec<_>>(),
        [&4, &21, &24, &27]
    );
}
