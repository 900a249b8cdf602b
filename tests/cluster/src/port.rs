//! Loopback ports for brokers.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};

// Below the ephemeral range, or an outgoing connection could take the port of a stopped broker.
const FIRST: u32 = 12_000;
const COUNT: u32 = 20_000;

/// A loopback port on which nothing listens, and which no other caller in this process is given.
pub fn free_port() -> Result<u16> {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..COUNT)));
    (0..COUNT)
        .map(|_| (FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16)
        .find(|&port| is_free(port))
        .context("no loopback port is free")
}

pub(crate) fn is_free(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()
}
