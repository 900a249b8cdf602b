//! Runs pipelines. A record's path:
//!
//! ```text
//! reader ──batches──▶ worker ──▶ lane ──▶ chain of stages ──finished──▶ commit loop
//! ```
//!
//! Each pipeline has one reader, one commit loop, and a worker on each worker thread.

mod activity;
mod alarm;
mod arrivals;
mod assignment;
mod attempt;
mod canary;
mod catch_up;
mod chain;
mod commit;
mod dead_letter;
mod effects;
mod gauge;
mod hold;
mod intake;
mod lease;
mod outputs;
mod overview;
mod parked;
mod plan;
mod reader;
mod recent;
mod redrive;
mod reload;
mod round;
mod running;
mod session;
mod share;
#[cfg(test)]
mod simulation;
mod stages;
pub mod status;
mod survey;
mod swap;
mod threads;
mod version;
mod wake;
mod worker;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;

pub use self::overview::Overview;
pub use self::reload::{Home, Reloader, Triggers};
use self::running::{News, Running};
pub use self::session::{find as find_part, json_session, session_of};
pub use self::stages::Stages;
use self::threads::Threads;
use crate::config::Config;
use crate::topics::{Connection, Sink, Source};

/// Runs until `stop` or a fault, then drains. `pipelines` are in the config's order.
///
/// Fails if finished work could not be committed. Threads that are stuck on a dead broker are
/// left behind, so the process should exit afterwards.
pub async fn run<In: Source, Out: Sink>(
    config: &Config,
    pipelines: Vec<(Stages, Connection<In, Out>)>,
    stop: impl AsyncFnOnce(Overview) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (reports, mut news) = mpsc::unbounded_channel();
    let mut workers = Threads::default();
    let running = Running::start(config.runtime.workers, &mut workers, reports)?;
    for (pipeline, (stages, connection)) in config.pipelines.iter().zip(pipelines) {
        running.add(config, pipeline, stages, connection, false)?;
    }

    let mut lives = FuturesUnordered::new();
    let cause = {
        let mut stop = std::pin::pin!(stop(Overview(running.clone())));
        loop {
            tokio::select! {
                biased;
                Some(news) = news.recv() => match news {
                    News::Started(life) => lives.push(life),
                    News::Fault(fault) => break Err(fault),
                },
                cause = &mut stop => break cause,
                Some(ended) = workers.next_end() => break ended,
                Some(()) = lives.next() => {}
            }
        }
    };
    running.stop();
    let mut result = cause;
    loop {
        match news.try_recv() {
            Ok(News::Started(life)) => lives.push(life),
            Ok(News::Fault(fault)) => result = result.and(Err(fault)),
            Err(_) if lives.next().await.is_none() => return result,
            Err(_) => {}
        }
    }
}
