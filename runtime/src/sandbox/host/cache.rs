//! `wasmill:plugin/cache`: what one instance's `init` leaves for the stage's later instances.

use std::collections::HashMap;

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::{Denied, Host};
use crate::limits::CACHE_ENTRIES;
use crate::sandbox::bindings::wasmill::plugin::cache;

pub type StageCache = Mutex<HashMap<String, Vec<u8>>>;

impl cache::Host for Host {
    fn get(&mut self, name: String) -> wasmtime::Result<Option<Vec<u8>>> {
        Ok(self.blueprint.cache.lock().get(&name).cloned())
    }

    fn set(&mut self, name: String, value: Vec<u8>) -> wasmtime::Result<()> {
        // What a call put here would reach other sessions, and outlive a failure.
        if self.initialised {
            return Err(Denied(
                "only init may set the cache; keep what a message yields in state".into(),
            )
            .into());
        }
        let mut cache = self.blueprint.cache.lock();
        let others = cache.iter().filter(|(known, _)| **known != name);
        let sizes: Vec<usize> = others
            .chain([(&name, &value)])
            .map(|(name, value)| name.len() + value.len())
            .collect();
        let limit = self.blueprint.stage.memory;
        if sizes.len() > CACHE_ENTRIES || sizes.iter().sum::<usize>() > limit {
            let limit = ByteSize(limit as u64);
            return Err(Denied(format!("its cache is over the limit of {CACHE_ENTRIES} entries and {limit}, the stage's memory")).into());
        }
        cache.insert(name, value);
        Ok(())
    }
}
