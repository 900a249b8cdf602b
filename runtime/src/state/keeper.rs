//! The thread that writes a store's changes to disk and reads ahead in its timers.

use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::Store;
use crate::clock::now_ms;

const TICK: Duration = Duration::from_millis(250);
/// How long a change may stay in memory, and so how much a restart after a crash reads again.
const WRITE_DELAY: Duration = Duration::from_secs(5);
/// How long a departed partition's table is kept in case it comes back.
const DEPARTED_TABLE_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
const TIDY_INTERVAL: Duration = Duration::from_secs(60 * 60);

pub fn start(store: Weak<Store>) -> std::io::Result<Thread> {
    let keep = move || {
        let mut tidied = Instant::now();
        while let Some(store) = store.upgrade() {
            do_chores(&store);
            if tidied.elapsed() >= TIDY_INTERVAL {
                tidied = Instant::now();
                drop(store.forget_departed(now_ms() - DEPARTED_TABLE_LIFE.as_millis() as i64));
            }
            drop(store);
            thread::park_timeout(TICK);
        }
    };
    Ok(thread::Builder::new()
        .name("state-keeper".into())
        .spawn(keep)?
        .thread()
        .clone())
}

/// Writes one partition at most, so that the timers of all get a look in between.
/// The disk logs its own failures, after which its partitions are restored again.
fn do_chores(store: &Store) {
    let mut open = store.open.lock();
    open.retain(|_, state| Arc::strong_count(state) > 1 || state.unwritten().is_some());
    let partitions: Vec<_> = open.values().cloned().collect();
    drop(open);

    for state in partitions.iter().filter(|state| !state.is_unusable()) {
        if state.look_ahead(now_ms()).is_err() {
            store.shared.changed.notify_one();
        }
    }
    let unwritten = partitions
        .iter()
        .filter_map(|state| Some((state.unwritten()?, state)));
    let next = if store.shared.should_write() {
        unwritten.max_by_key(|((bytes, _), _)| *bytes)
    } else {
        unwritten
            .filter(|((_, since), _)| since.elapsed() >= WRITE_DELAY)
            .min_by_key(|((_, since), _)| *since)
    };
    if let Some((_, state)) = next {
        drop(state.flush());
        store.shared.wake_keeper();
    }
}
