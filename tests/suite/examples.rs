//! The stateful examples in `configs/` do what their comments say.

use crate::support::*;

/// The values that it prints, each with its topic, sorted.
fn run_sample(name: &str) -> Vec<String> {
    let file = |extension| repository().join(format!("configs/{name}.{extension}"));
    let mill = Invocation::new()
        .args(["run".into(), file("toml"), "--input".into(), file("jsonl")])
        .args(["--brokers", &closed_address()])
        .exits_with(0);
    let printed = mill.printed();
    let mut lines: Vec<_> = printed
        .iter()
        .map(|record| format!("{} {}", record.topic, record.text()))
        .collect();
    lines.sort();
    lines
}

#[test]
fn the_order_sample_awards_points_once_and_cancels_the_unpaid_order() {
    assert_eq!(
        run_sample("orders"),
        [
            r#"orders.refunds {"id":"e5","customer":"cy","type":"paid","order":"C-1"}"#,
            r#"orders.updates {"status":"cancelled","customer":"bo","order":"B-1","cents":999}"#,
            r#"orders.updates {"status":"open","customer":"ada","order":"A-1","cents":4200}"#,
            r#"orders.updates {"status":"open","customer":"ada","order":"A-2","cents":1550}"#,
            r#"orders.updates {"status":"open","customer":"bo","order":"B-1","cents":999}"#,
            r#"orders.updates {"status":"paid","customer":"ada","order":"A-1","cents":4200,"points":42}"#,
            r#"orders.updates {"status":"paid","customer":"ada","order":"A-2","cents":1550,"points":57}"#,
        ]
    );
}

#[test]
fn the_burst_sample_makes_one_turn_for_each_session() {
    assert_eq!(
        run_sample("burst"),
        [
            r#"chat.turns {"session":"ada","text":"hi\nmy parcel is late\norder A-1","messages":3}"#,
            r#"chat.turns {"session":"bo","text":"I need a flight to Rome\nsorry, make that Paris","messages":2}"#,
            r#"chat.turns {"session":"cy","text":"Are you open today?","messages":1}"#,
        ]
    );
}
