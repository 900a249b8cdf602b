//! Orders go from an outbox through Kafka and a stage to a points service, while sends are cut, a
//! broker is killed and the process is killed again and again. The control meets the same faults.

use std::ops::Range;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;
use wasmill_cluster::{Cluster, Postgres, output_of};

use crate::check::check;
use crate::job::{Every, Job, Protocol, Worker};
use crate::points::Points;
use crate::sender::Sender;
use crate::{Findings, wait_until};

const SESSIONS: usize = 500;
/// Clients batch their sends, so cuts are counted by the order.
const ORDERS_PER_CUT: usize = 1_000;
const EVERY: Every = Every {
    delivery: 1,
    timer: 1_000_000,
};

#[derive(Clone, Copy)]
pub struct Orders {
    /// Rounded up to give each session the same number between two kills.
    pub count: usize,
    pub kills: usize,
    pub seed: u64,
}

impl Orders {
    pub fn through_wasmill(self, cluster: &mut Cluster, wasmill: &Path) -> Result<Findings> {
        let (job, points, postgres) = (
            Job::new(cluster, "orders")?,
            Points::start()?,
            Postgres::start(None)?,
        );
        let (topic, url) = (job.topic("in"), postgres.url());
        let outbox = format!("outbox = {{ name = 'shop', url = '{url}', topics = ['{topic}'] }}");
        job.configure(Protocol::Classic, &points.address, EVERY, &outbox)?;
        postgres.run(&output_of(&mut job.command(
            wasmill,
            "a",
            "outbox ddl wasmill.toml",
        ))?)?;
        let place = |seqs: Range<usize>| {
            let insert = format!(
                "INSERT INTO wasmill_outbox (topic, session, value)
                 SELECT '{topic}', session, json_build_object('session', session, 'seq', seq)
                 FROM generate_series({}, {} - 1) AS seq, generate_series(0, {SESSIONS} - 1) AS session ORDER BY seq",
                seqs.start, seqs.end
            );
            postgres.run(&insert).map(drop)
        };
        let mut worker = job.start(wasmill, "a", "run wasmill.toml")?;
        let sent = self.endure(cluster, &mut worker, &points, place)?;
        worker.stop()?;
        job.drain(wasmill, "a")?;
        check(&job, &sent, Some(EVERY), &points.ledger.lock())
    }

    /// `program` runs [`control::consume`](crate::control::consume).
    pub fn through_ordinary_clients(
        self,
        cluster: &mut Cluster,
        program: &Path,
    ) -> Result<Findings> {
        let (job, points) = (Job::new(cluster, "control")?, Points::start()?);
        let (topic, sender) = (job.topic("in"), Sender::ordinary(job.client())?);
        let place = |mut seqs: Range<usize>| {
            seqs.try_for_each(|seq| {
                (0..SESSIONS).try_for_each(|session| sender.order(&topic, session, seq))
            })
        };
        let mut worker = job.start(
            program,
            "a",
            &format!("consume {} {} {}", job.brokers, job.name, points.address),
        )?;
        let sent = self.endure(cluster, &mut worker, &points, place)?;
        worker.kill()?;
        check(&job, &sent, None, &points.ledger.lock())
    }

    /// Returns the number of orders in each session.
    fn endure(
        self,
        cluster: &mut Cluster,
        worker: &mut Worker,
        points: &Points,
        place: impl Fn(Range<usize>) -> Result<()>,
    ) -> Result<Vec<usize>> {
        let (mut random, step) = (
            Rng::with_seed(self.seed),
            self.count.div_ceil(self.kills * SESSIONS),
        );
        // Whatever is lost, each step ends: some session has come that far, and requests have stopped.
        let settle = |worker: &mut Worker, placed: usize| {
            let mut requests = 0;
            let settled = wait_until("the orders to get their points", || {
                worker.supervise()?;
                let ledger = points.ledger.lock();
                let has_last = (0..SESSIONS)
                    .filter(|session| ledger.awarded.contains_key(&(*session, placed - 1)))
                    .count();
                Ok(
                    std::mem::replace(&mut requests, ledger.requests) == ledger.requests
                        && has_last > SESSIONS / 2,
                )
            });
            settled.with_context(|| worker.last_words())
        };
        let cut_before = cluster.network.cut_sends();

        place(0..1)?;
        settle(worker, 1)?;
        for kill in 0..self.kills {
            let seqs = 1 + kill * step..1 + (kill + 1) * step;
            let cuts = ((kill + 1) * step * SESSIONS).div_ceil(ORDERS_PER_CUT) as u64;
            cluster
                .network
                .cut_next_sends((cut_before + cuts).saturating_sub(cluster.network.cut_sends()));
            place(seqs.clone())?;
            sleep(Duration::from_millis(random.u64(..400)));
            if kill == self.kills / 2 {
                cluster.broker(0).kill()?;
            }
            worker.kill()?;
            worker.start_again()?;
            settle(worker, seqs.end)?;
        }
        // One more order for each session, so that all before it have had their chance.
        let placed = 2 + self.kills * step;
        place(placed - 1..placed)?;
        wait_until("the last orders", || {
            worker.supervise()?;
            let ledger = points.ledger.lock();
            Ok((0..SESSIONS).all(|session| ledger.awarded.contains_key(&(session, placed - 1))))
        })?;
        cluster.network.cut_next_sends(0);
        cluster.broker(0).restart()?;
        eprintln!(
            "{} orders, with {} sends to Kafka cut",
            placed * SESSIONS,
            cluster.network.cut_sends() - cut_before
        );
        Ok(vec![placed; SESSIONS])
    }
}
