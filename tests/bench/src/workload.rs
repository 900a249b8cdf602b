//! What is measured.

use std::time::Duration;

use crate::peer::Peer::{self, Bare, Go, Parallel, ParallelTransactional, Streams, Wasmill};

/// Of a Zipf spread's sessions, those that may fall behind.
const HOT_SESSIONS: u32 = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Offer {
    /// All records are in the topic before the peer starts.
    Backlog,
    /// A backlog that is timed as a whole, then restarts with a little more to do.
    BacklogAndRestart,
    PerSecond(u64),
}

/// How the records are shared among the sessions.
#[derive(Clone, Copy, PartialEq)]
pub enum Spread {
    Even,
    /// The nth session gets 1/n as many as the first. Only the cold ones are timed.
    Zipf,
    /// The same records at the same times, but for those of the hot sessions.
    ZipfWithoutHot,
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
    pub peers: &'static [Peer],
    /// The workload that wasmill's result is also compared with.
    pub baseline: Option<&'static str>,
    pub sessions: u64,
    pub records_per_session: u64,
    pub spread: Spread,
    /// What each record's text is filled up or cut down to. `None` leaves it a sentence.
    pub text_bytes: Option<usize>,
    pub partitions: i32,
    pub handler: Handler,
    pub stages: usize,
    /// How long the handler waits for each record.
    pub wait_ms: u64,
    /// One first attempt in so many fails, and is repeated after 0.5 to 1 ms. 0 for none.
    pub fail_every: u64,
    pub offer: Offer,
    pub processes: usize,
    /// `None` leaves wasmill its default.
    pub workers: Option<usize>,
}

pub const PLAIN: Workload = Workload {
    name: "plain",
    peers: &[Bare, Streams, ParallelTransactional, Parallel, Go, Wasmill],
    baseline: None,
    sessions: 10_000,
    records_per_session: 800,
    spread: Spread::Even,
    text_bytes: None,
    partitions: 8,
    handler: Handler::Plain,
    stages: 1,
    wait_ms: 0,
    fail_every: 0,
    offer: Offer::Backlog,
    processes: 1,
    workers: None,
};

pub const STATEFUL: Workload = Workload {
    name: "stateful",
    peers: &[Streams, Wasmill],
    baseline: Some(PLAIN.name),
    records_per_session: 500,
    handler: Handler::Counter {
        state_bytes: 0,
        timer: false,
    },
    ..PLAIN
};

const SLOW: Workload = Workload {
    name: "slow-1000x100ms",
    peers: &[ParallelTransactional, Parallel, Go, Wasmill],
    sessions: 1_000,
    records_per_session: 150,
    wait_ms: 100,
    ..PLAIN
};

const HTTP: Workload = Workload {
    name: "http-1000x100ms",
    peers: &[ParallelTransactional, Go, Wasmill],
    handler: Handler::Http,
    ..SLOW
};

const LATENCY: Workload = Workload {
    name: "latency-28000",
    peers: &[Bare, Streams, Go, Wasmill],
    records_per_session: 56,
    offer: Offer::PerSecond(28_000),
    ..PLAIN
};

const RETRY: Workload = Workload {
    name: "retry",
    peers: &[ParallelTransactional, Go, Wasmill],
    sessions: 10,
    records_per_session: 120_000,
    fail_every: 10,
    ..PLAIN
};

const SKEW: Workload = Workload {
    name: "skew-cold-only",
    peers: &[Wasmill],
    records_per_session: 60,
    spread: Spread::ZipfWithoutHot,
    wait_ms: 10,
    offer: Offer::PerSecond(2_000),
    ..SLOW
};

/// Those that set wasmill beside its peers.
pub const CONTESTS: &[Workload] = &[
    PLAIN,
    Workload {
        name: "chain",
        peers: &[Streams, Wasmill],
        baseline: Some(PLAIN.name),
        records_per_session: 400,
        stages: 3,
        ..PLAIN
    },
    STATEFUL,
    SLOW,
    Workload {
        name: "slow-5000x100ms",
        peers: &[Streams, ParallelTransactional, Parallel, Go, Wasmill],
        sessions: 5_000,
        ..SLOW
    },
    Workload {
        name: "slow-5000x10ms",
        sessions: 5_000,
        records_per_session: 800,
        wait_ms: 10,
        ..SLOW
    },
    HTTP,
    Workload {
        name: "http-5000x100ms",
        sessions: 5_000,
        records_per_session: 100,
        ..HTTP
    },
    Workload {
        name: "latency-1000",
        sessions: 1_000,
        records_per_session: 20,
        offer: Offer::PerSecond(1_000),
        ..LATENCY
    },
    LATENCY,
    RETRY,
    Workload {
        name: "retry-10000",
        peers: &[Go, Wasmill],
        records_per_session: 15_000,
        offer: Offer::PerSecond(10_000),
        ..RETRY
    },
    SKEW,
    Workload {
        name: "skew",
        peers: &[Go, Wasmill],
        baseline: Some(SKEW.name),
        spread: Spread::Zipf,
        ..SKEW
    },
];

const USUAL: Workload = Workload {
    name: "shape-usual",
    peers: &[Wasmill],
    records_per_session: 150,
    ..PLAIN
};

const SHAPE: Workload = Workload {
    baseline: Some(USUAL.name),
    ..USUAL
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
    ..USUAL
};

/// Those that show what wasmill makes of other inputs and set-ups.
pub const STUDIES: &[Workload] = &[
    USUAL,
    Workload {
        name: "shape-100b",
        text_bytes: Some(40),
        ..SHAPE
    },
    Workload {
        name: "shape-10kb",
        text_bytes: Some(10_000),
        records_per_session: 10,
        ..SHAPE
    },
    Workload {
        name: "shape-1mb",
        text_bytes: Some(1_000_000),
        sessions: 100,
        records_per_session: 10,
        ..SHAPE
    },
    Workload {
        name: "shape-1-session",
        sessions: 1,
        records_per_session: 1_500_000,
        ..SHAPE
    },
    Workload {
        name: "shape-1m-sessions",
        sessions: 1_000_000,
        records_per_session: 2,
        ..SHAPE
    },
    Workload {
        name: "shape-1-partition",
        partitions: 1,
        ..SHAPE
    },
    Workload {
        name: "shape-256-partitions",
        partitions: 256,
        ..SHAPE
    },
    Workload {
        name: "shape-1-worker",
        workers: Some(1),
        ..SHAPE
    },
    Workload {
        name: "shape-3-processes",
        processes: 3,
        records_per_session: 400,
        ..SHAPE
    },
    Workload {
        name: "shape-10-times-the-backlog",
        records_per_session: 1_500,
        ..SHAPE
    },
    Workload {
        name: "nlu",
        records_per_session: 50,
        handler: Handler::Nlu,
        ..SHAPE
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

    /// The session of each record, in a seeded random order.
    pub fn order(&self) -> Vec<u32> {
        let mut random = fastrand::Rng::with_seed(1);
        if self.spread == Spread::Even {
            let mut order: Vec<_> = (0..self.records())
                .map(|record| (record % self.sessions) as u32)
                .collect();
            random.shuffle(&mut order);
            return order;
        }
        let mut total = 0.0;
        let mut bound = |rank: u64| {
            total += 1.0 / rank as f64;
            total
        };
        let bounds: Vec<f64> = (1..=self.sessions).map(&mut bound).collect();
        let mut draw = |_| {
            let point = random.f64() * total;
            bounds.partition_point(|bound| *bound < point) as u32
        };
        (0..self.records()).map(&mut draw).collect()
    }

    pub fn is_sent(&self, session: u32) -> bool {
        self.spread != Spread::ZipfWithoutHot || self.is_timed(session)
    }

    pub fn is_timed(&self, session: u32) -> bool {
        self.spread == Spread::Even || session >= HOT_SESSIONS
    }

    /// The rate at which every session is always waiting in its handler.
    pub fn ideal_rate(&self) -> Option<f64> {
        (self.wait_ms > 0 && self.offer == Offer::Backlog)
            .then(|| self.sessions as f64 * 1000.0 / self.wait_ms as f64)
    }

    /// When a peer that has not finished is stopped.
    pub fn time_limit(&self) -> Duration {
        Duration::from_secs(match self.offer {
            _ if self.peers == [Wasmill] => 600,
            Offer::PerSecond(rate) => 30 + self.records() / rate,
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
