//! Runs several processes of the real engine, with real plugins, through faults drawn from a seed.
//!
//! All share one thread and a simulated clock, so a seed always gives the same run.
//! `WASMILL_SEEDS=FIRST..END` explores other seeds, or repeats one that failed.

mod broker;
mod client;
mod group;
mod model;
mod process;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::broker::{Broker, Flaw, Shared};
use self::model::Model;
use self::process::{Command, Fleet, Machine};
use crate::clock;

const PARTITIONS: usize = 4;
const SEEDS: Range<u64> = 0..300;
const RECORDS: usize = 120;
const MOST_PROCESSES: usize = 3;
/// With no more faults, a run that has not finished by then is stuck.
const PATIENCE: Duration = Duration::from_secs(300);
/// Long enough for any open transaction to end, and any timer to fire again.
const AFTERMATH: Duration = Duration::from_secs(20);

/// How often each kind of thing happened.
type Tally = BTreeMap<&'static str, usize>;

fn simulate(machine: &Machine, seed: u64, flaw: Option<Flaw>) -> (Result<(), String>, Shared) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        clock::simulate();
        fastrand::seed(seed);
        let mut random = Rng::with_seed(!seed);
        let broker = Arc::new(Mutex::new(Broker::new(random.fork(), flaw)));
        (
            play(Fleet::new(machine, broker.clone()), &broker, random).await,
            broker,
        )
    })
}

async fn play(mut fleet: Fleet<'_>, broker: &Shared, mut random: Rng) -> Result<(), String> {
    let mut model = Model::default();
    while model.sent() < RECORDS {
        for _ in 0..random.usize(..6) {
            let (partition, message) = model.next_record(&mut random);
            broker.lock().append(partition, message);
        }
        fleet
            .run_for(Duration::from_millis(random.u64(..60)))
            .await?;
        if let Some(fault) = strike(&mut fleet, broker, &mut random) {
            broker.lock().count(fault);
        }
        broker.lock().tick();
        let longest = if random.u8(..6) == 0 { 6_000 } else { 200 };
        fleet
            .run_for(Duration::from_millis(random.u64(..longest)))
            .await?;
        broker.lock().tick();
    }

    broker.lock().is_faulty = false;
    fleet.start();
    let (began, mut pause) = (Instant::now(), Duration::from_millis(250));
    while broker.lock().written.len() < model.expected() && began.elapsed() < PATIENCE {
        fleet.run_for(pause).await?;
        broker.lock().tick();
        pause += pause / 8;
    }
    for _ in 0..4 {
        fleet.run_for(AFTERMATH / 4).await?;
        broker.lock().tick();
    }
    model.check(&broker.lock().written)
}

fn strike(fleet: &mut Fleet<'_>, broker: &Shared, random: &mut Rng) -> Option<&'static str> {
    let (victim, dice) = (random.choice(fleet.ids()), random.u8(..20));
    let Some(victim) = victim.filter(|_| dice >= 5 || fleet.ids().len() == MOST_PROCESSES) else {
        fleet.start();
        return Some("join");
    };
    Some(match dice {
        5 => {
            fleet.crash(victim);
            "crash"
        }
        6 => {
            fleet.tell(victim, Command::Stop);
            "stop"
        }
        7 | 8 => {
            fleet.freeze(victim, Duration::from_millis(random.u64(..15_000)));
            "freeze"
        }
        9 | 10 => {
            fleet.tell(victim, Command::Reload);
            "reload"
        }
        11..=14 => {
            broker.lock().group.revoke_some(victim, random);
            "rebalance"
        }
        _ => return None,
    })
}

fn seeds() -> Range<u64> {
    std::env::var("WASMILL_SEEDS").map_or(SEEDS, |range| {
        let (first, end) = range
            .split_once("..")
            .expect("write WASMILL_SEEDS=FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    })
}

#[test]
fn every_seed_keeps_the_promises() {
    let (machine, mut tally) = (Machine::new(), Tally::new());
    for seed in seeds() {
        let (verdict, broker) = simulate(&machine, seed, None);
        assert_eq!(verdict, Ok(()), "with WASMILL_SEEDS={seed}..{}", seed + 1);
        for (what, count) in &broker.lock().tally {
            *tally.entry(what).or_default() += count;
        }
    }
    println!("{tally:#?}");
    let wanted = "crash freeze rebalance reload stop expelled fenced aborted timed-out ambiguous-landed ambiguous-lost";
    for what in wanted.split(' ').filter(|_| seeds() == SEEDS) {
        assert!(
            tally.get(what) >= Some(&20),
            "{what} hardly happened: {tally:?}"
        );
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let machine = Machine::new();
    let run = |seed| simulate(&machine, seed, None).1.lock().written.clone();
    for seed in 0..10 {
        assert!(run(seed) == run(seed), "seed {seed} gave two runs");
    }
    assert!(run(0) != run(1));
}

#[test]
fn the_model_notices_a_broken_watermark_fence_or_restore() {
    let machine = Machine::new();
    for flaw in [Flaw::WatermarkAhead, Flaw::NoFencing, Flaw::PartialRestore] {
        let is_noticed = |seed| simulate(&machine, seed, Some(flaw)).0.is_err();
        assert!(SEEDS.into_iter().any(is_noticed), "{flaw:?} went unnoticed");
    }
}
