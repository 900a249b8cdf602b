//! Holds one instance's memories and tables, together, to its stage's limit and to the budget.

use bytesize::ByteSize;
use wasmtime::ResourceLimiter;

use super::budget::Reservation;
use crate::limits::KIB;

/// What the host spends on an instance outside its linear memory, for its stack above all.
const HOST_BYTES: usize = 64 * KIB;

/// Why an instance was not allowed to grow.
#[derive(Debug, thiserror::Error)]
pub enum Overrun {
    #[error("it needed more than the stage's memory limit of {0}")]
    StageLimit(ByteSize),
    #[error("the process had no memory to spare")]
    Budget,
}

pub struct Limiter {
    pub reservation: Reservation,
    used: usize,
    limit: usize,
}

impl Limiter {
    pub fn new(reservation: Reservation, limit: usize) -> Self {
        Self {
            reservation,
            used: HOST_BYTES,
            limit,
        }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    /// Returns what was reserved in advance and not needed.
    pub fn settle(&mut self) {
        self.reservation.shrink_to(self.used);
    }

    /// Makes sure of room for `bytes` beyond what is used, until the next [`Self::settle`].
    pub fn set_aside(&mut self, bytes: usize) -> wasmtime::Result<()> {
        let wanted = self.used.saturating_add(bytes);
        if wanted > self.limit {
            return Err(Overrun::StageLimit(ByteSize(self.limit as u64)).into());
        }
        if !self.reservation.grow_to(wanted) {
            return Err(Overrun::Budget.into());
        }
        Ok(())
    }

    /// Counts bytes that the host keeps for the rest of the instance's life.
    pub fn hold(&mut self, bytes: usize) -> wasmtime::Result<()> {
        self.grow(bytes).map(drop)
    }

    /// Traps rather than refuses, as guests report a failed allocation in a hundred ways.
    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        self.set_aside(bytes)?;
        self.used += bytes;
        Ok(true)
    }
}

impl ResourceLimiter for Limiter {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(
            desired
                .saturating_sub(current)
                .saturating_mul(size_of::<usize>()),
        )
    }
}
