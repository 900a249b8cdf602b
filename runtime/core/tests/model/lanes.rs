use proptest::prelude::*;
use wasmill_core::lanes::Lanes;
use wasmill_core::routing::Router;

#[derive(Clone, Debug)]
enum Step {
    Push(u8),
    Start,
    Bypass(u8),
    Finish(prop::sample::Index),
}

/// Every unfinished item, in arrival order.
struct Item {
    session: u8,
    number: usize,
    ready_since: Option<usize>,
    running: bool,
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_lane_that_has_been_ready_longest_starts_its_oldest_item(steps in prop::collection::vec(
        prop_oneof![(0..6u8).prop_map(Step::Push), Just(Step::Start), (0..6u8).prop_map(Step::Bypass), any::<prop::sample::Index>().prop_map(Step::Finish)],
        1..400,
    )) {
        let lane = |session: u8| Router::new(7, 1).lane(0, Some(&[session]));
        let mut lanes = Lanes::default();
        let mut model: Vec<Item> = Vec::new();

        for (now, step) in steps.into_iter().enumerate() {
            match step {
                Step::Push(session) => {
                    lanes.push(lane(session), now);
                    model.push(Item { session, number: now, ready_since: None, running: false });
                }
                Step::Bypass(session) => {
                    let is_live = model.iter().any(|item| item.session == session);
                    prop_assert_eq!(lanes.is_live(lane(session)), is_live);
                    if !is_live {
                        lanes.occupy(lane(session));
                        model.push(Item { session, number: now, ready_since: None, running: true });
                    }
                }
                Step::Start => {
                    let waiting = model.iter_mut().filter(|item| item.ready_since.is_some() && !item.running);
                    let expected = waiting.min_by_key(|item| item.ready_since).map(|item| {
                        item.running = true;
                        (lane(item.session), item.number)
                    });
                    prop_assert_eq!(lanes.has_ready(), expected.is_some());
                    prop_assert_eq!(lanes.start(), expected);
                }
                Step::Finish(which) => {
                    let running: Vec<usize> = (0..model.len()).filter(|at| model[*at].running).collect();
                    if !running.is_empty() {
                        lanes.finish(lane(model.remove(*which.get(&running)).session));
                    }
                }
            }
            let mut live = 0;
            for session in 0..6 {
                if let Some(head) = model.iter_mut().find(|item| item.session == session) {
                    head.ready_since.get_or_insert(now);
                    live += 1;
                }
            }
            prop_assert_eq!(lanes.live(), live);
        }
    }
}
