//! What a config takes from the process and machine that load it.

use std::ffi::OsString;
use std::{env, thread};

use bytesize::GIB;
use sysinfo::System;

/// Assumed where the system does not tell, as when `/proc` is not mounted.
const FALLBACK_MEMORY: u64 = 2 * GIB;

pub struct Host {
    /// Looks up an environment variable.
    pub variable: fn(&str) -> Option<OsString>,
    /// Bytes: the smaller of the machine's memory and the cgroup's limit.
    pub memory: u64,
    pub cores: usize,
}

impl Host {
    pub fn detect() -> Self {
        Self {
            variable: |name| env::var_os(name),
            memory: usable_memory(),
            cores: thread::available_parallelism().map_or(1, usize::from),
        }
    }
}

fn usable_memory() -> u64 {
    let Ok(mut system) = System::new() else {
        return FALLBACK_MEMORY;
    };
    system.refresh_memory();
    match system.total_memory() {
        // `cgroup_limits` would panic.
        0 => FALLBACK_MEMORY,
        machine => system
            .cgroup_limits()
            .map_or(machine, |cgroup| cgroup.total_memory.min(machine)),
    }
}
