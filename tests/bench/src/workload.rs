//! What is measured.

pub const PARTITIONS: i32 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Offer {
    /// All records are in the topic before the peer starts.
    Backlog,
    PerSecond(u64),
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub sessions: u64,
    pub records_per_session: u64,
    pub stages: usize,
    /// How long the handler waits for each record.
    pub wait_ms: u64,
    pub offer: Offer,
}

const PLAIN: Workload = Workload {
    name: "plain",
    sessions: 10_000,
    records_per_session: 800,
    stages: 1,
    wait_ms: 0,
    offer: Offer::Backlog,
};

pub const WORKLOADS: &[Workload] = &[
    PLAIN,
    Workload {
        name: "chain",
        stages: 3,
        ..PLAIN
    },
    Workload {
        name: "slow-1000x100ms",
        sessions: 1_000,
        records_per_session: 150,
        wait_ms: 100,
        ..PLAIN
    },
    Workload {
        name: "slow-5000x100ms",
        sessions: 5_000,
        records_per_session: 150,
        wait_ms: 100,
        ..PLAIN
    },
    Workload {
        name: "slow-5000x10ms",
        sessions: 5_000,
        records_per_session: 800,
        wait_ms: 10,
        ..PLAIN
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
];

impl Workload {
    pub fn records(&self) -> u64 {
        self.sessions * self.records_per_session
    }

    /// The rate at which every session is always waiting in its handler.
    pub fn ideal_rate(&self) -> Option<f64> {
        (self.wait_ms > 0).then(|| self.sessions as f64 * 1000.0 / self.wait_ms as f64)
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self {
            records_per_session: ((self.records_per_session as f64 * factor) as u64).max(1),
            ..*self
        }
    }
}
