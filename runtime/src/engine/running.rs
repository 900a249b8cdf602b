//! The pipelines of a process. Each has a life of its own, from its start to its last commit.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use super::commit::CommitLoop;
use super::plan::Plan;
use super::reader::Reader;
use super::stages::Stages;
use super::survey::Enquiry;
use super::threads::Threads;
use super::worker::{Mail, Worker};
use crate::clock;
use crate::config::{Config, Pipeline};
use crate::limits::LAST_COMMIT_WAIT;
use crate::topics::{Connection, Sink, Source};

/// Time to leave the group, on top of the drain and the last commit.
const LEAVE_WAIT: Duration = Duration::from_secs(4);
const CANARY_REPORT_INTERVAL: Duration = Duration::from_secs(60);

pub enum News {
    /// A pipeline's life, which must be awaited.
    Started(BoxFuture<'static, ()>),
    /// Stops the process.
    Fault(anyhow::Error),
}

/// Gives a worker thread its part in a pipeline.
type Engagement = (
    Arc<Plan>,
    UnboundedReceiver<Mail>,
    UnboundedReceiver<Enquiry>,
);

pub struct Running {
    /// `None` once the process is stopping.
    members: Mutex<Option<Vec<Member>>>,
    workers: Vec<UnboundedSender<Engagement>>,
    news: UnboundedSender<News>,
}

struct Member {
    plan: Arc<Plan>,
    stop: watch::Sender<bool>,
    /// Closes when its life has ended.
    ended: oneshot::Receiver<()>,
}

impl Running {
    pub fn start(
        count: usize,
        threads: &mut Threads,
        news: UnboundedSender<News>,
    ) -> anyhow::Result<Arc<Self>> {
        let mut workers = Vec::new();
        for index in 0..count {
            let (sender, engagements) = mpsc::unbounded_channel();
            threads.spawn("worker", move || work(index, engagements))?;
            workers.push(sender);
        }
        Ok(Arc::new(Self {
            members: Mutex::new(Some(Vec::new())),
            workers,
            news,
        }))
    }

    pub fn is_stopping(&self) -> bool {
        self.members.lock().is_none()
    }

    pub fn plans(&self) -> Vec<Arc<Plan>> {
        let members = self.members.lock();
        members
            .iter()
            .flatten()
            .map(|member| member.plan.clone())
            .collect()
    }

    /// If a pipeline `on_probation` fails before its first record is committed, the others go on.
    pub fn add<In: Source, Out: Sink>(
        self: &Arc<Self>,
        config: &Config,
        pipeline: &Pipeline,
        stages: Stages,
        Connection {
            source,
            sink,
            destinations,
            store,
        }: Connection<In, Out>,
        on_probation: bool,
    ) -> anyhow::Result<()> {
        let mut members = self.members.lock();
        let Some(members) = &mut *members else {
            source.leave();
            bail!("the process is stopping");
        };
        let (to_commit, finished) = mpsc::unbounded_channel();
        let plan = Arc::new(Plan::new(
            config,
            pipeline,
            stages,
            store,
            destinations,
            to_commit,
        ));
        let inboxes = self.workers.iter().map(|worker| {
            let (sender, inbox) = mpsc::unbounded_channel();
            let (enquirer, enquiries) = mpsc::unbounded_channel();
            plan.enquirers.lock().push(enquirer);
            // A worker ends only by a panic, which is already stopping the process.
            drop(worker.send((plan.clone(), inbox, enquiries)));
            sender
        });
        let (stop, stopping) = watch::channel(false);
        let reader = Reader::new(plan.clone(), source, inboxes.collect(), stopping);
        let commit_loop = CommitLoop::new(plan.clone(), sink, finished);
        let ((alive, ended), (commits_wanted, commits_unwanted)) =
            (oneshot::channel(), oneshot::channel());
        let mut life = Life {
            running: self.clone(),
            plan: plan.clone(),
            stop: stop.clone(),
            reader: Threads::default(),
            commit_loop: Threads::default(),
            on_probation,
            _closed_at_end: [alive, commits_wanted],
        };
        life.commit_loop.spawn("commit", || async {
            tokio::select! {
                fault = commit_loop.run() => fault,
                _ = commits_unwanted => Ok(()),
            }
        })?;
        life.reader.spawn("reader", || reader.run())?;
        members.push(Member { plan, stop, ended });
        drop(self.news.send(News::Started(Box::pin(life.run()))));
        Ok(())
    }

    /// Starts to drain the pipeline. What is returned closes once it has left its group.
    pub fn remove(&self, plan: &Arc<Plan>) -> Option<oneshot::Receiver<()>> {
        let mut members = self.members.lock();
        let members = members.as_mut()?;
        let position = members
            .iter()
            .position(|member| Arc::ptr_eq(&member.plan, plan))?;
        let Member { stop, ended, .. } = members.remove(position);
        stop.send_replace(true);
        Some(ended)
    }

    pub fn stop(&self) {
        for member in self.members.lock().take().into_iter().flatten() {
            member.stop.send_replace(true);
        }
    }

    fn has_removed(&self, plan: &Arc<Plan>) -> bool {
        let members = self.members.lock();
        members
            .as_ref()
            .is_some_and(|members| !members.iter().any(|member| Arc::ptr_eq(&member.plan, plan)))
    }
}

async fn work(index: usize, mut engagements: UnboundedReceiver<Engagement>) -> anyhow::Result<()> {
    let mut workers = FuturesUnordered::new();
    loop {
        tokio::select! {
            engagement = engagements.recv() => match engagement {
                Some((plan, inbox, enquiries)) => workers.push(Worker::new(index, plan, inbox, enquiries).run()),
                None => return Ok(()),
            },
            Some(()) = workers.next() => {}
        }
    }
}

struct Life {
    running: Arc<Running>,
    plan: Arc<Plan>,
    stop: watch::Sender<bool>,
    reader: Threads,
    commit_loop: Threads,
    on_probation: bool,
    _closed_at_end: [oneshot::Sender<()>; 2],
}

impl Life {
    async fn run(mut self) {
        let mut stopping = self.stop.subscribe();
        let cause = loop {
            tokio::select! {
                _ = stopping.wait_for(|stop| *stop) => break Ok(()),
                Some(ended) = self.reader.next_end() => break ended,
                Some(ended) = self.commit_loop.next_end() => break ended,
                // A test may pass through years, a minute at a time.
                () = sleep(CANARY_REPORT_INTERVAL), if !clock::is_simulated() => self.plan.log_canaries(),
            }
        };
        if cause.is_err() && self.on_probation && self.plan.metrics.committed.get() == 0 {
            self.running.remove(&self.plan);
        }
        self.report(cause);
        self.stop.send_replace(true);
        let grace = self.plan.drain_timeout + LAST_COMMIT_WAIT + LEAVE_WAIT;
        let drained = timeout(grace, self.reader.all_ends()).await;
        self.plan.log_totals();
        self.plan.store.close();
        self.report(drained.unwrap_or_else(|_| {
            Err(anyhow!(
                "gave up on stopping cleanly; uncommitted records will run again"
            ))
        }));
    }

    fn report(&self, result: anyhow::Result<()>) {
        match result {
            Ok(()) => {}
            Err(fault) if self.running.has_removed(&self.plan) => {
                tracing::error!(
                    "pipeline {} is not running, and the others go on: {fault:#}",
                    self.plan.name()
                );
            }
            Err(fault) => drop(self.running.news.send(News::Fault(fault))),
        }
    }
}
