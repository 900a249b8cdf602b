//! Short forms of `cargo xtask chaos`.

use std::path::Path;

use wasmill_chaos::orders::Orders;
use wasmill_chaos::storm::{Protocol, Storm, faults};
use wasmill_chaos::{Findings, start_cluster};

fn wasmill() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_wasmill"))
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn each_kind_of_fault_breaks_no_promise() {
    let (mut cluster, mut deck) = (start_cluster().unwrap(), faults());
    for protocol in [Protocol::Classic, Protocol::Kip848] {
        let storm = Storm {
            wasmill: wasmill(),
            protocol,
            records: 20_000,
            faults: deck.by_ref().take(4).collect(),
            seed: 1,
        };
        assert_eq!(
            storm.run(&mut cluster).unwrap(),
            Findings::default(),
            "{protocol:?}"
        );
    }
}

#[test]
#[ignore = "needs Kafka and PostgreSQL: run `cargo xtask test`"]
fn orders_from_an_outbox_get_their_points_once() {
    let orders = Orders {
        count: 3_000,
        kills: 3,
        seed: 1,
    };
    let findings = orders.through_wasmill(&mut start_cluster().unwrap(), wasmill());
    assert_eq!(findings.unwrap(), Findings::default());
}
