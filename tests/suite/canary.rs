//! A second plugin for a share of a stage's sessions.

use std::collections::BTreeSet;

use crate::support::*;

/// The canary marks its outputs as the version `canary`.
fn with_canary(percent: impl Into<Value>) -> Stage {
    versioned("probe", "first")
        .untraced()
        .back_off("1ms", "1ms")
        .set("canary.percent", percent)
        .set(
            "canary.settings.always.headers",
            json!([["version", "canary"]]),
        )
}

fn sessions_on(side: &str, outputs: &[Record]) -> BTreeSet<String> {
    let outputs = outputs
        .iter()
        .filter(|output| output.header("version") == side);
    outputs.map(|output| output.session_and_seq().0).collect()
}

fn figure(mill: &Mill, name: &str) -> usize {
    let log = mill.stderr();
    let totals = log
        .lines()
        .rfind(|line| line.contains("canary totals"))
        .unwrap();
    let figure = totals
        .split(' ')
        .find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    figure.unwrap().parse().unwrap()
}

#[test]
fn a_session_stays_on_its_side_in_every_process_and_as_the_share_grows() {
    let sent = round_robin(400, 2);
    let mill = serving(&Config::new(with_canary(10))).start();
    let outputs = mill.answers(&sent);
    let few = sessions_on("canary", &outputs);
    assert!((20..=60).contains(&few.len()), "{} of 400", few.len());
    assert!(few.is_disjoint(&sessions_on("first", &outputs)));

    let elsewhere = run_local(&Config::new(with_canary(10)).runtime("workers", 5), &sent);
    assert_eq!(sessions_on("canary", elsewhere.clean_outputs()), few);

    mill.switch_to(&Config::new(with_canary(49.5)));
    let many = sessions_on("canary", &mill.answers(&sent));
    assert!(
        many.is_superset(&few) && (160..=240).contains(&many.len()),
        "{} of 400",
        many.len()
    );

    // Its figures run on through the reload, and are logged when it ends.
    mill.switch_to(&Config::new(versioned("probe", "promoted").untraced()));
    let taken = 2 * (few.len() + many.len());
    assert_eq!(
        (
            figure(&mill, "canary_messages"),
            figure(&mill, "first_messages")
        ),
        (taken, 1_600 - taken)
    );
    assert_eq!(sessions_on("promoted", &mill.answers(&sent)).len(), 400);
}

#[test]
fn a_second_plugin_takes_its_share_of_messages_that_have_no_session() {
    let stage = Stage::new("stamp", "one.wasm")
        .set("canary.plugin", "two.wasm")
        .set("canary.percent", 25);
    let invocation = local(&Config::new(stage).pipeline("session", "none"));
    let invocation = invocation
        .file("one.wasm", stamp_plugin(1))
        .file("two.wasm", stamp_plugin(2));
    let outcome = Outcome::of_local(invocation.records(&turns("a", 0..1_000)));
    let taken = outcome
        .clean_outputs()
        .iter()
        .filter(|output| stamp_of(output) == 2)
        .count();
    assert!((150..=350).contains(&taken), "{taken} of 1,000");
}

#[test]
fn a_canary_that_fails_is_withdrawn_and_costs_no_record() {
    let sent = round_robin(200, 5);
    for (order, value) in [
        ("permanent", json!("no")),
        ("trap", json!(true)),
        ("transient", json!("later")),
        ("route", json!("nowhere")),
    ] {
        let stage = with_canary(20)
            .set("retry.attempts", "forever")
            .set(&format!("canary.settings.always.{order}"), value);
        let outcome = run_local(&Config::new(stage), &sent);
        assert_once_in_order(&sent, outcome.clean_outputs());
        assert!(outcome.mill.has_error("the canary is withdrawn"), "{order}");
        assert!(figure(&outcome.mill, "canary_messages") < 100, "{order}");
    }
}

#[test]
fn a_withdrawn_canary_comes_back_only_when_it_has_changed() {
    let broken =
        |percent| Config::new(with_canary(percent).set("canary.settings.always.permanent", "no"));
    let (mill, sent) = (serving(&broken(20)).start(), round_robin(300, 1));
    mill.answers(&sent);
    assert!(mill.has_error("the canary is withdrawn"));

    let news = mill.switch_to(&broken(30));
    assert!(news.contains("stays withdrawn"), "{news}");
    mill.switch_to(&Config::new(with_canary(30)));
    assert!(!sessions_on("canary", &mill.answers(&sent)).is_empty());
}

#[test]
fn records_that_both_plugins_reject_are_not_held_against_the_canary() {
    let bad = round_robin(300, 1)
        .into_iter()
        .map(|turn| turn.ordering(json!({"permanent": "bad record"})));
    let outcome = run_local(&Config::new(with_canary(50)), &bad.collect::<Vec<_>>());
    assert_eq!(outcome.dead_letters.len(), 300);
    assert_dead_letter(&outcome.dead_letters[0], 1, "bad record");
    assert!(!outcome.mill.has_error("withdrawn"));
    assert!(figure(&outcome.mill, "handed_back") > 100);
    assert_eq!(figure(&outcome.mill, "canary_failed"), 0);
}

#[test]
fn both_sides_share_a_sessions_state_and_a_failed_call_leaves_none() {
    let stage = counter()
        .set("canary.percent", 100)
        .set("canary.settings.always.count", true)
        .set("canary.settings.hold", true);
    let refused_by_canary = turn("a", 1).ordering(json!({"hold": "fail"}));
    let outcome = run_local(
        &Config::new(stage.back_off("1ms", "1ms")),
        &[turn("a", 0), refused_by_canary, turn("a", 2)],
    );
    let counts: Vec<_> = outcome
        .clean_outputs()
        .iter()
        .map(|output| output.json()["count"].clone())
        .collect();
    assert_eq!(counts, [1, 2, 3]);
    assert_eq!(
        offsets(&outcome.mill.calls()),
        [1],
        "only the first plugin traces its calls"
    );
}

#[test]
fn a_canary_needs_a_share_and_a_difference() {
    for (stage, cause) in [
        (
            probe().set("canary.plugin", "builtin:fault"),
            "has no percent",
        ),
        (probe().set("canary.percent", 5), "the same as its stage"),
        (with_canary(101), "out of range"),
        (with_canary("nan"), "out of range"),
        (with_canary(0.001), "more than two decimals"),
    ] {
        offline("check", &Config::new(stage))
            .exits_with(2)
            .assert_says(cause);
    }
}
