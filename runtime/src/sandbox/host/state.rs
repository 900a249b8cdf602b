//! `wasmill:plugin/state`: a draft of the session, which stands only if the call succeeds.

use wasmill_core::state::{Draft, TooLarge};

use super::{Denied, Host};
use crate::sandbox::bindings::wasmill::plugin::state;

impl From<TooLarge> for Denied {
    fn from(limit: TooLarge) -> Self {
        Self(limit.to_string())
    }
}

impl Host {
    pub(super) fn draft(&mut self) -> Result<&mut Draft, Denied> {
        let cause = if self.initialised {
            "and the message has none; give records a key, or set the pipeline's session"
        } else {
            "so init cannot use them"
        };
        self.call
            .state
            .as_deref_mut()
            .ok_or_else(|| Denied(format!("state and timers need a session, {cause}")))
    }
}

impl state::Host for Host {
    fn get(&mut self, name: String) -> wasmtime::Result<Option<Vec<u8>>> {
        Ok(self.draft()?.get(&name).map(Vec::from))
    }

    fn set(&mut self, name: String, value: Vec<u8>) -> wasmtime::Result<()> {
        Ok(self.draft()?.set(name, value).map_err(Denied::from)?)
    }

    fn delete(&mut self, name: String) -> wasmtime::Result<()> {
        self.draft()?.delete(&name);
        Ok(())
    }

    fn names(&mut self) -> wasmtime::Result<Vec<String>> {
        Ok(self.draft()?.names().cloned().collect())
    }
}
