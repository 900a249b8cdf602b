//! Holds against a plain queue, and the stored forms of holds, parked messages and orders.

use std::collections::{BTreeMap, VecDeque};

use wasmill_core::dead_letter::{Action, DeadLetter, Order};
use wasmill_core::id::MessageId;
use wasmill_core::message::{Header, Message};
use wasmill_core::state::{Hold, Next, Parked, StateKey};
use wasmill_core::trace::TraceParent;

use crate::state_formats::unhex;

fn id() -> MessageId {
    MessageId::parse(b"000102030405060708090a0b0c0d0e0f").unwrap()
}

fn bytes(random: &mut fastrand::Rng) -> Option<Vec<u8>> {
    random
        .bool()
        .then(|| (0..random.usize(..4)).map(|_| random.u8(..)).collect())
}

fn message(random: &mut fastrand::Rng) -> Message {
    let names = ["a", "wasmill-format", "wasmill-order", "wasmill-id"];
    let headers = (0..random.usize(..3))
        .map(|_| Header::new(names[random.usize(..4)], bytes(random).as_deref()))
        .collect();
    Message {
        key: bytes(random).map(Into::into),
        value: bytes(random),
        headers,
        timestamp_ms: random.bool().then(|| random.i64(..)),
    }
}

#[test]
fn a_hold_gives_places_back_as_a_queue_would_but_none_while_it_is_blocked() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut hold, mut stored, mut model) = (Hold::default(), BTreeMap::new(), VecDeque::new());
        for item in 0..200 {
            match random.u8(..6) {
                0 => {
                    (
                        assert_eq!(stored.insert(hold.push_back(), item), None),
                        model.push_back(item),
                    )
                        .0
                }
                1 => {
                    (
                        assert_eq!(stored.insert(hold.push_front(), item), None),
                        model.push_front(item),
                    )
                        .0
                }
                2 => hold.blockers = vec![id(); random.usize(..2)],
                _ => {
                    let expected = hold
                        .blockers
                        .is_empty()
                        .then(|| model.pop_front())
                        .flatten();
                    assert_eq!(
                        hold.pop().map(|place| stored.remove(&place).unwrap()),
                        expected,
                        "seed {seed}"
                    );
                }
            }
            hold = Hold::decode(&hold.encode()).unwrap();
            assert_eq!(hold.parked(), model.len() as u64);
        }
    }
}

#[test]
fn parked_messages_and_orders_come_back_whole_and_damage_does_not_panic() {
    let random = &mut fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let next = random
            .choice([
                Next::Chain,
                Next::Stage("s".into()),
                Next::Refusal("no".into()),
            ])
            .unwrap();
        let parked = Parked {
            next,
            id: id(),
            offset: random.bool().then(|| random.i64(0..)),
            message: message(random),
        };
        let mut stored = parked.encode();
        assert_eq!(Parked::decode(&stored), Ok(parked));
        stored.truncate(random.usize(1..=stored.len()));
        *random.choice(&mut stored).unwrap() = random.u8(..);
        drop((Parked::decode(&stored), Hold::decode(&stored)));

        let letter = DeadLetter {
            id: id(),
            session: bytes(random).map(Into::into),
            message: message(random),
            partition: random.i32(0..),
            origin: random.bool().then(|| ("in".into(), random.i64(0..))),
            timer: random.bool().then(String::new),
            ..DeadLetter::default()
        };
        let order = Order {
            action: Action::Redrive,
            letter,
        };
        let mut record = order.clone().encode();
        assert_eq!(Order::decode(record.clone()), Ok(order));
        random.choice(&mut record.headers).unwrap().value = bytes(random);
        drop(Order::decode(record));
    }
}

#[test]
fn holds_of_format_1_are_written_and_read_as_documented() {
    let hold = Hold {
        blockers: vec![id()],
        places: 1 << 40..(1 << 40) + 2,
    };
    let sample = unhex("01 808080808020 02 000102030405060708090a0b0c0d0e0f");
    assert_eq!((Hold::decode(&sample), hold.encode()), (Ok(hold), sample));

    let message = Message {
        key: None,
        value: Some(b"hi".into()),
        headers: vec![Header::new("h", None)],
        timestamp_ms: None,
    };
    let parked = Parked {
        next: Next::Stage("nlu".into()),
        id: id(),
        offset: Some(7),
        message,
    };
    let sample = unhex(
        "01 73 036e6c75 000102030405060708090a0b0c0d0e0f 01080000000000000007 00 00 01026869 016800",
    );
    assert_eq!(
        (Parked::decode(&sample), parked.encode()),
        (Ok(parked), sample)
    );

    for (key, sample) in [
        (StateKey::Hold(Some(b"ada")), "01 68 00000002 616461"),
        (StateKey::Hold(None), "01 69 00000002"),
        (
            StateKey::Parked {
                session: Some(b"ada"),
                place: 5,
            },
            "01 70 00000002 0000000000000005 616461",
        ),
        (
            StateKey::Parked {
                session: None,
                place: 5,
            },
            "01 71 00000002 0000000000000005",
        ),
    ] {
        assert_eq!(key.encode(2)[..], unhex(sample));
        assert_eq!(StateKey::decode(&unhex(sample)), Ok((2, key)));
    }
}

#[test]
fn a_traceparent_is_read_as_the_standard_says() {
    let good = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let parse = |text: &str| TraceParent::parse(text.as_bytes()).map(TraceParent::text);
    assert_eq!(parse(good).unwrap(), good);
    assert_eq!(parse(&format!("cc{}-more", &good[2..])).unwrap(), good);
    for bad in [
        format!("{good}-more"),
        format!("ff{}", &good[2..]),
        good.to_uppercase(),
        good.replace("00f067aa0ba902b7", &"0".repeat(16)),
        good.replace("4b", "+b"),
        good[..54].into(),
    ] {
        assert_eq!(parse(&bad), None, "{bad}");
    }
}
