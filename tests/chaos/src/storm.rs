//! Three processes run a pipeline with state, timers, dedup and HTTP calls, through one fault after another.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use fastrand::Rng;
use wasmill_cluster::{Cluster, Signal};

use crate::check::check;
pub use crate::job::Protocol;
use crate::job::{Every, Job, SESSION_TIMEOUT, Worker};
use crate::points::Points;
use crate::sender::Sender;
use crate::{BROKERS, Findings, wait_until};

const MACHINES: [&str; 3] = ["a", "b", "c"];
const MOST_SESSIONS: usize = 5_000;
const RESEND_EVERY: usize = 50;
const EVERY: Every = Every {
    delivery: 50,
    timer: 40,
};
/// Longer than the stage's timers.
const TIMER_WAIT: Duration = Duration::from_millis(1_500);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillProcess,
    KillProcessAndItsCache,
    FreezeProcess,
    RestartEachProcess,
    CutConnections,
    KillBroker,
    FreezeBroker,
    RestartNextBroker,
}

/// Every kind first, and then more of those that are quick to recover from.
pub fn faults() -> impl Iterator<Item = Fault> {
    use Fault::*;
    let all = [
        KillProcess,
        FreezeProcess,
        KillBroker,
        CutConnections,
        RestartEachProcess,
        FreezeBroker,
        KillProcessAndItsCache,
        RestartNextBroker,
    ];
    let quick = [
        KillProcess,
        CutConnections,
        KillProcess,
        FreezeProcess,
        CutConnections,
    ];
    all.into_iter().chain(quick).cycle()
}

pub struct Storm<'a> {
    pub wasmill: &'a Path,
    pub protocol: Protocol,
    pub records: usize,
    pub faults: Vec<Fault>,
    pub seed: u64,
}

struct Run<'a> {
    cluster: &'a mut Cluster,
    job: Job,
    workers: Vec<Worker>,
    sender: Sender,
    random: Rng,
    /// Orders of each session.
    sent: Vec<usize>,
    /// With those that were sent again.
    records: i64,
    next_broker: usize,
}

impl Storm<'_> {
    pub fn run(mut self, cluster: &mut Cluster) -> Result<Findings> {
        let (job, points) = (
            Job::new(cluster, &format!("storm-{:?}", self.protocol))?,
            Points::start()?,
        );
        job.configure(self.protocol, &points.address, EVERY, "")?;
        let workers = MACHINES
            .iter()
            .map(|machine| job.start(self.wasmill, machine, "run wasmill.toml"));
        let mut run = Run {
            cluster,
            workers: workers.collect::<Result<_>>()?,
            sender: Sender::careful(job.client())?,
            job,
            random: Rng::with_seed(self.seed),
            sent: vec![0; (self.records / 200).clamp(1, MOST_SESSIONS)],
            records: 0,
            next_broker: 0,
        };
        run.send_to_each_session()?;
        run.catch_up(run.records)?;
        run.random.shuffle(&mut self.faults);
        let began = Instant::now();
        for fault in &self.faults {
            let before = run.records;
            run.send(self.records.div_ceil(self.faults.len()))?;
            sleep(Duration::from_millis(run.random.u64(..300)));
            eprintln!(
                "{:>4} s, {} records: {fault:?}",
                began.elapsed().as_secs(),
                run.records
            );
            run.strike(*fault)?;
            // Only up to the last fault's records, so that the next one may strike during a recovery.
            run.catch_up(before)?;
        }
        run.sender.flush()?;
        run.catch_up(run.records)?;
        run.workers.iter_mut().try_for_each(Worker::stop)?;

        // A machine that has no cache shows the state that Kafka holds.
        run.send_to_each_session()?;
        run.sender.flush()?;
        run.job.drain(self.wasmill, "new")?;
        sleep(TIMER_WAIT);
        run.job.drain(self.wasmill, "new")?;
        check(&run.job, &run.sent, Some(EVERY), &points.ledger.lock())
    }
}

impl Run<'_> {
    fn send(&mut self, count: usize) -> Result<()> {
        let topic = self.job.topic("in");
        (0..count).try_for_each(|_| {
            let session = self.random.usize(..self.sent.len());
            self.send_next(&topic, session)
        })
    }

    fn send_to_each_session(&mut self) -> Result<()> {
        let topic = self.job.topic("in");
        (0..self.sent.len()).try_for_each(|session| self.send_next(&topic, session))
    }

    fn send_next(&mut self, topic: &str, session: usize) -> Result<()> {
        let seq = self.sent[session];
        let again = (self.random.usize(..RESEND_EVERY) == 0).then(|| self.random.usize(..=seq));
        for seq in [seq].into_iter().chain(again) {
            self.sender.order(topic, session, seq)?;
            self.records += 1;
        }
        self.sent[session] += 1;
        Ok(())
    }

    fn catch_up(&mut self, records: i64) -> Result<()> {
        let caught_up = wait_until("the pipeline to catch up", || {
            self.cluster.check_alive()?;
            self.workers.iter_mut().try_for_each(Worker::supervise)?;
            Ok(self.job.committed() >= Some(records))
        });
        caught_up.with_context(|| {
            self.workers
                .iter()
                .map(Worker::last_words)
                .collect::<Vec<_>>()
                .join("\n\n")
        })
    }

    fn strike(&mut self, fault: Fault) -> Result<()> {
        let victim = self.random.usize(..MACHINES.len());
        let (worker, broker) = (&mut self.workers[victim], self.random.usize(..BROKERS));
        let past_timeout = SESSION_TIMEOUT + Duration::from_millis(self.random.u64(1_000..2_000));
        match fault {
            Fault::KillProcess | Fault::KillProcessAndItsCache => {
                worker.kill()?;
                if let Fault::KillProcessAndItsCache = fault {
                    self.job.delete_state_cache(MACHINES[victim]);
                }
                worker.start_again()
            }
            Fault::FreezeProcess => {
                worker.signal(Signal::Freeze)?;
                sleep(past_timeout);
                worker.signal(Signal::Thaw)
            }
            Fault::RestartEachProcess => self
                .workers
                .iter_mut()
                .try_for_each(|worker| worker.stop().and_then(|()| worker.start_again())),
            Fault::CutConnections => {
                for _ in 0..3 {
                    self.cluster.network.cut_connections();
                    sleep(Duration::from_millis(self.random.u64(..500)));
                }
                Ok(())
            }
            Fault::KillBroker => {
                self.cluster.broker(broker).kill()?;
                self.cluster.broker(broker).restart()
            }
            Fault::FreezeBroker => {
                self.cluster.broker(broker).freeze()?;
                sleep(past_timeout);
                self.cluster.broker(broker).thaw()
            }
            Fault::RestartNextBroker => {
                self.next_broker = (self.next_broker + 1) % BROKERS;
                self.cluster.broker(self.next_broker).stop()?;
                self.cluster.broker(self.next_broker).restart()
            }
        }
    }
}
