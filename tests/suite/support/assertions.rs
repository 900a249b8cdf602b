//! Checks that many tests share.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

use super::{Call, MIB, Mill, Record, span};

#[track_caller]
pub fn only<T: Debug>(items: &[T]) -> &T {
    match items {
        [item] => item,
        _ => panic!("expected exactly one: {items:#?}"),
    }
}

/// Every turn that was sent was received once, in its session's order, and nothing else was.
#[track_caller]
pub fn assert_once_in_order(sent: &[Record], received: &[Record]) {
    assert!(!sent.is_empty(), "nothing was sent");
    let (sent, received) = (by_session(sent), by_session(received));
    for session in sent.keys().chain(received.keys()) {
        let (received, sent) = (received.get(session), sent.get(session));
        assert!(
            received == sent,
            "session {session}\nreceived {:.2000}\n    sent {:.2000}",
            format!("{received:?}"),
            format!("{sent:?}"),
        );
    }
}

#[track_caller]
pub fn assert_dead_letter(letter: &Record, attempts: u32, reason: &str) {
    let error = letter.header("wasmill-error");
    assert!(error.contains(reason), "{error:?} lacks {reason:?}");
    let made = letter.header("wasmill-attempts");
    assert_eq!(made, attempts.to_string(), "attempts before {error:?}");
}

/// A client that backs off for a second at each refill stalls dozens of times. A busy machine may
/// cause a few such gaps by itself.
#[track_caller]
pub fn assert_no_repeated_stalls(calls: &[Call]) {
    let is_stall = |pair: &&[Call]| span(pair) > Duration::from_millis(800);
    let stalls = calls.windows(2).filter(is_stall).count();
    assert!(stalls <= 4, "{stalls} stalls of about a second or more");
}

/// The documented bound, for a pipeline with this many partitions and this `buffer`.
#[track_caller]
pub fn assert_memory_bounded(mill: &Mill, partitions: usize, buffer_mib: usize) {
    let (peak, bound) = (
        mill.peak_memory() / MIB,
        partitions * (buffer_mib + 8) + 512,
    );
    assert!(peak < bound, "{peak} MiB resident; the bound is {bound}");
}

fn by_session(records: &[Record]) -> BTreeMap<String, Vec<u64>> {
    let mut sessions = BTreeMap::<_, Vec<_>>::new();
    for (session, seq) in records.iter().map(Record::session_and_seq) {
        sessions.entry(session).or_default().push(seq);
    }
    sessions
}
