//! Gives a future a thread of its own, and reports how it ended. Under a simulated clock, all
//! share the thread that has it.

use std::thread;

use anyhow::anyhow;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::oneshot;

use crate::clock;

#[derive(Default)]
pub struct Threads(FuturesUnordered<oneshot::Receiver<anyhow::Result<()>>>);

impl Threads {
    pub fn spawn<F>(
        &mut self,
        name: &str,
        start: impl FnOnce() -> F + Send + 'static,
    ) -> anyhow::Result<()>
    where
        F: Future<Output = anyhow::Result<()>> + 'static,
    {
        let (report, end) = oneshot::channel();
        if clock::is_simulated() {
            let future = tokio::task::unconstrained(start());
            tokio::task::spawn_local(async move { report.send(future.await) });
            self.0.push(end);
            return Ok(());
        }
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        // Each future here shares out its own time. Tokio's budget would fail polls of parked calls.
        thread::Builder::new()
            .name(name.into())
            .spawn(move || report.send(runtime.block_on(tokio::task::unconstrained(start()))))?;
        self.0.push(end);
        Ok(())
    }

    /// `None` once all have ended.
    pub async fn next_end(&mut self) -> Option<anyhow::Result<()>> {
        let end = self.0.next().await?;
        Some(end.unwrap_or_else(|_| Err(anyhow!("a thread panicked; this is a bug in wasmill"))))
    }

    /// Waits for all, and gives the first error.
    pub async fn all_ends(&mut self) -> anyhow::Result<()> {
        let mut first = Ok(());
        while let Some(end) = self.next_end().await {
            first = first.and(end);
        }
        first
    }
}
