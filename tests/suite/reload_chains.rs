//! What becomes of a record that is in the middle of a chain when the chain changes.

use crate::support::*;

fn chain(stages: impl IntoIterator<Item = Stage>) -> Config {
    let mut stages = stages.into_iter();
    let first = Config::new(stages.next().unwrap());
    stages.fold(first, Config::then)
}

fn stuck(name: &str) -> Stage {
    probe_named(name)
        .holding()
        .always("hold", "fail")
        .back_off("20ms", "20ms")
}

/// Leaves `record` retrying in the stage `b`, and then changes the chain.
fn change_under(record: Record, old: &Config, new: &Config) -> Mill {
    let mill = serving(old).start();
    mill.feed(&[record]);
    mill.wait_until("a retry", || {
        mill.calls_where(|call| call.stage == "b").len() > 1
    });
    mill.switch_to(new);
    mill
}

fn stages_called(mill: &Mill) -> String {
    let mut stages: Vec<_> = mill.calls().into_iter().map(|call| call.stage).collect();
    stages.dedup();
    stages.concat()
}

#[test]
fn a_record_goes_on_in_the_new_chain_and_neither_skips_nor_repeats_a_stage() {
    let old = chain([probe_named("a"), stuck("b"), probe_named("c")]);
    for (new, route) in [
        ("axbcy", "abxbcy"),
        ("ac", "abc"),
        ("ax", "abx"),
        ("cba", "abc"),
    ] {
        let stages = new.chars().map(|name| probe_named(&name.to_string()));
        let mill = change_under(turn("s", 0), &old, &chain(stages));
        mill.wait_for_printed(1);
        assert_eq!(stages_called(&mill), route, "in {new}");

        mill.answer(turn("s", 1));
        let next: String = mill
            .calls_for(1)
            .into_iter()
            .map(|call| call.stage)
            .collect();
        assert_eq!(next, new);
        assert!(
            mill.printed()
                .iter()
                .all(|output| output.topic == "local.out")
        );
    }
}

#[test]
fn messages_that_waited_for_a_removed_last_stage_become_outputs_in_order() {
    let record = turn("s", 0).with("a", json!({"copies": 3, "number_copies": true}));
    let mill = change_under(
        record,
        &chain([probe_named("a"), stuck("b")]),
        &chain([probe_named("a")]),
    );
    mill.finish_typing();
    let outputs = mill.printed();
    let copies: Vec<_> = outputs
        .iter()
        .map(|output| output.json()["copy"].clone())
        .collect();
    assert_eq!(copies, [0, 1, 2]);
    let ids: std::collections::BTreeSet<_> = outputs
        .iter()
        .map(|output| output.header("wasmill-id"))
        .collect();
    assert_eq!(ids.len(), 3);
}

#[test]
fn state_and_timers_stay_with_their_stage_through_a_change_of_chain() {
    let counting = || keeper("count").always("count", true);
    let mill = serving(&chain([counting()])).start();
    let timer = json!({"timers": [{"name": "t", "delay_ms": 3_600_000, "value": {}}]});
    assert_eq!(
        mill.answer(turn("s", 0).with("count", timer)).json()["count"],
        1
    );

    mill.switch_to(&chain([
        probe_named("before"),
        counting().set("timeout", "9s"),
        stamp(),
    ]));
    assert_eq!(mill.answer(turn("s", 1)).json()["count"], 2);
    mill.finish_typing();
    assert_eq!(
        mill.printed()[2].json(),
        json!({"count": 3, "timer": "t", "stamped": true})
    );
}

#[test]
fn a_retrying_record_finds_its_state_when_its_stage_starts_to_keep_some() {
    let counting = keeper("b").always("count", true);
    let [old, new] = [stuck("b"), counting].map(|stage| chain([stage]).dedup("json:/seq"));
    let mill = change_under(turn("s", 0), &old, &new);
    assert_eq!(mill.wait_for_printed(1)[0].json()["count"], 1);
    assert_eq!(mill.answer(turn("s", 1)).json()["count"], 2);
}
