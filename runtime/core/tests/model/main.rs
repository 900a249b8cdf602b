//! Seeded property tests: each rule beside a naive model that shares no code with it.

mod canaries;
mod checkpoints;
mod drafts;
mod expiry;
mod holds;
mod ids;
mod lanes;
mod outbox;
mod packs;
mod progress;
mod retries;
mod routing;
mod sessions;
mod state_formats;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run. `PROPTEST_RNG_SEED` and `PROPTEST_CASES` explore others.
fn seeded() -> Config {
    let mut config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    if matches!(config.rng_seed, RngSeed::Random) {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}
