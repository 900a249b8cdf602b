use proptest::prelude::*;
use wasmill_core::routing::Router;

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn one_more_worker_takes_sessions_only_for_itself(seed: u64, session: Vec<u8>, workers in 1..64usize) {
        let (before, after) = (Router::new(seed, workers), Router::new(seed, workers + 1));
        let lane = before.lane(3, Some(&session));
        prop_assert_eq!(lane, after.lane(3, Some(&session)));
        prop_assert!(before.worker(lane) < workers);
        prop_assert!([before.worker(lane), workers].contains(&after.worker(lane)));
    }

    #[test]
    fn different_sessions_get_different_lanes(seed: u64, a: Option<Vec<u8>>, b: Option<Vec<u8>>) {
        let router = Router::new(seed, 2);
        prop_assert_eq!(router.lane(0, a.as_deref()) == router.lane(0, b.as_deref()), a == b);
        prop_assert_ne!(router.lane(0, None), router.lane(0, Some(b"")));
    }
}

#[test]
fn sessions_spread_evenly() {
    let router = Router::new(1, 7);
    let mut load = [0; 7];
    for session in 0..70_000 {
        load[router.worker(router.lane(0, Some(session.to_string().as_bytes())))] += 1;
    }
    assert!(
        load.iter()
            .all(|sessions| (9_500..10_500).contains(sessions)),
        "{load:?}"
    );
}
