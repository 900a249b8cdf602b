//! `wasmill:plugin/timers`, kept in the same draft as the session's state.

use wasmill_core::state::{MAX_DELAY_MS, Timer};

use super::{Denied, Host};
use crate::clock::now_ms;
use crate::sandbox::bindings::wasmill::plugin::timers;

impl timers::Host for Host {
    fn set(&mut self, name: String, delay_ms: u64, value: Vec<u8>) -> wasmtime::Result<()> {
        if delay_ms > MAX_DELAY_MS {
            return Err(Denied(format!(
                "a timer's delay of {delay_ms} ms is over the limit of 100 years"
            ))
            .into());
        }
        let timer = Timer {
            due_ms: now_ms() + delay_ms.cast_signed(),
            id: self.call.id.timer(&name),
            key: self.call.message.key.clone(),
            value,
        };
        Ok(self.draft()?.set_timer(name, timer).map_err(Denied::from)?)
    }

    fn cancel(&mut self, name: String) -> wasmtime::Result<()> {
        self.draft()?.cancel_timer(&name);
        Ok(())
    }
}
