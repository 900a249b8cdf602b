//! Threads that read the cache, so that no worker ever waits for the disk.

use std::sync::{Arc, mpsc};
use std::thread;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use wasmill_core::message::Key;

use super::store::Shared;
use super::{PartitionState, Value};

/// Enough to keep a disk busy when the state is larger than the page cache.
const THREADS: usize = 4;

pub struct Lookup {
    pub key: Key,
    pub answer: oneshot::Sender<Option<Value>>,
}

pub struct Loaders(mpsc::Sender<(Arc<PartitionState>, Vec<Lookup>)>);

impl Loaders {
    pub fn start(shared: Arc<Shared>) -> std::io::Result<Self> {
        let (sender, requests) = mpsc::channel();
        let requests = Arc::new(Mutex::new(requests));
        for _ in 0..THREADS {
            let (requests, shared) = (requests.clone(), shared.clone());
            thread::Builder::new()
                .name("state-loader".into())
                .spawn(move || {
                    let next = || requests.lock().recv();
                    while let Ok((state, lookups)) = next() {
                        if answer(state, lookups).is_err() {
                            shared.changed.notify_one();
                        }
                    }
                })?;
        }
        Ok(Self(sender))
    }

    pub fn send(&self, state: Arc<PartitionState>, lookups: Vec<Lookup>) {
        drop(self.0.send((state, lookups)));
    }
}

/// Answers together, so that the worker is woken once.
pub(super) fn answer(state: Arc<PartitionState>, lookups: Vec<Lookup>) -> anyhow::Result<()> {
    let values = lookups
        .iter()
        .map(|lookup| state.read(&lookup.key))
        .collect::<anyhow::Result<Vec<_>>>()?;
    lookups
        .into_iter()
        .zip(values)
        .for_each(|(lookup, value)| drop(lookup.answer.send(value)));
    Ok(())
}
