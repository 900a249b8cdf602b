//! What is measured.

use std::time::Duration;

pub const PARTITIONS: i32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Offer {
    /// All records are in the topic before the peer starts.
    Backlog,
    /// A backlog that is timed as a whole, then a clean restart with a little more to do.
    BacklogAndRestart,
    PerSecond(u64),
}

/// What is done with each record.
#[derive(Clone, Copy, PartialEq)]
pub enum Handler {
    /// Parse the JSON, wait, add a field.
    Plain,
    /// The same with a counter per session in durable state, padded to so many bytes, and maybe a timer.
    Counter { state_bytes: usize, timer: bool },
    /// The same, where the wait is a call to a server on loopback.
    Http,
    /// `builtin:nlu`.
    Nlu,
    /// The record is only stored.
    Nothing,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub sessions: u64,
    pub records_per_session: u64,
    pub handler: Handler,
    pub stages: usize,
    /// How long the handler waits for each record.
    pub wait_ms: u64,
    pub offer: Offer,
}

pub const PLAIN: Workload = Workload {
    name: "plain",
    sessions: 10_000,
    records_per_session: 800,
    handler: Handler::Plain,
    stages: 1,
    wait_ms: 0,
    offer: Offer::Backlog,
};

pub const STATEFUL: Workload = Workload {
    name: "stateful",
    handler: Handler::Counter {
        state_bytes: 0,
        timer: false,
    },
    ..PLAIN
};

const SLOW: Workload = Workload {
    name: "slow-1000x100ms",
    sessions: 1_000,
    records_per_session: 150,
    wait_ms: 100,
    ..PLAIN
};

const SESSIONS: Workload = Workload {
    name: "sessions-500k",
    sessions: 500_000,
    records_per_session: 1,
    handler: Handler::Counter {
        state_bytes: 200,
        timer: true,
    },
    offer: Offer::BacklogAndRestart,
    ..PLAIN
};

pub const WORKLOADS: &[Workload] = &[
    PLAIN,
    Workload {
        name: "chain",
        stages: 3,
        ..PLAIN
    },
    STATEFUL,
    Workload {
        name: "nlu",
        records_per_session: 100,
        handler: Handler::Nlu,
        ..PLAIN
    },
    SLOW,
    Workload {
        name: "slow-5000x100ms",
        sessions: 5_000,
        ..SLOW
    },
    Workload {
        name: "slow-5000x10ms",
        sessions: 5_000,
        wait_ms: 10,
        ..PLAIN
    },
    Workload {
        name: "http-1000x100ms",
        handler: Handler::Http,
        ..SLOW
    },
    Workload {
        name: "http-5000x100ms",
        sessions: 5_000,
        handler: Handler::Http,
        ..SLOW
    },
    Workload {
        name: "latency-1000",
        sessions: 1_000,
        records_per_session: 20,
        offer: Offer::PerSecond(1_000),
        ..PLAIN
    },
    Workload {
        name: "latency-28000",
        records_per_session: 56,
        offer: Offer::PerSecond(28_000),
        ..PLAIN
    },
    SESSIONS,
    Workload {
        name: "sessions-5m",
        sessions: 5_000_000,
        ..SESSIONS
    },
];

impl Workload {
    pub fn records(&self) -> u64 {
        self.sessions * self.records_per_session
    }

    /// The rate at which every session is always waiting in its handler.
    pub fn ideal_rate(&self) -> Option<f64> {
        (self.wait_ms > 0).then(|| self.sessions as f64 * 1000.0 / self.wait_ms as f64)
    }

    /// When a peer that has not finished is stopped.
    pub fn time_limit(&self) -> Duration {
        Duration::from_secs(match self.offer {
            Offer::BacklogAndRestart => 600,
            _ => 30,
        })
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self {
            records_per_session: ((self.records_per_session as f64 * factor) as u64).max(1),
            ..*self
        }
    }
}
