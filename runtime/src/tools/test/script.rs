//! Plays a test's steps against the running engine.

use futures_util::FutureExt;
use humantime::format_duration;
use tokio::time::timeout;
use wasmill_core::dead_letter::{Action, DeadLetter, Order};
use wasmill_core::id::MessageId;

use super::Fault;
use super::check::Check;
use super::journal::Journal;
use super::mocks::Mocks;
use crate::clock;
use crate::config::cases::{Entry, Sent, Step, Test};
use crate::config::{Config, Pipeline, Place, RecordPart, SessionSource};
use crate::engine::{Overview, json_session};
use crate::topics::local::Log;

pub struct Script<'a> {
    pub config: &'a Config,
    pub log: &'a Log,
    pub journal: &'a Journal,
    pub mocks: &'a Mocks,
}

impl Script<'_> {
    /// Ends at the first step that fails, since the later ones build on it.
    pub async fn play(&self, test: &Test, engine: &Overview) -> Vec<Fault> {
        // The step before the first `[[test.step]]` is often empty, and must not take what `init` logged.
        let is_empty =
            |step: &Step| step.send.is_empty() && step.advance.is_none() && step.expect.is_empty();
        for step in &test.steps {
            for (upstream, replies) in &step.mocks {
                self.mocks.set(upstream, replies);
            }
            if is_empty(step) {
                continue;
            }
            let faults = match self.act(step, engine).await {
                Ok(()) => Check::new(self.config, self.journal).step(step),
                Err(fault) => vec![*fault],
            };
            if !faults.is_empty() {
                return faults;
            }
        }
        Vec::new()
    }

    async fn act(&self, step: &Step, engine: &Overview) -> Result<(), Box<Fault>> {
        for sent in &step.send {
            self.send(sent);
            self.settle(step, &sent.place, "this record", engine)
                .await?;
        }
        if let Some(duration) = step.advance {
            let passing = timeout(duration, self.wait_until(&step.place, || false)).await;
            passing.unwrap_or(Ok(()))?;
            self.settle(step, &step.place, "a timer", engine).await?;
        }
        Ok(())
    }

    fn send(&self, sent: &Sent) {
        let mut message = sent.message.clone();
        let mut pipelines = self.config.pipelines.iter();
        let reader = pipelines.find(|pipeline| pipeline.input == sent.topic);
        if let Some(SessionSource::Part(RecordPart::Json(pointer))) =
            reader.map(|reader| &reader.session)
            && sent.keyed_by_session
        {
            message.key = json_session(message.value.as_deref().unwrap_or_default(), pointer).ok();
        }
        let Some(Entry {
            stage,
            session,
            timer,
        }) = &sent.entry
        else {
            return self.log.feed(&sent.topic, message);
        };
        message.timestamp_ms.get_or_insert_with(clock::now_ms);
        let letter = DeadLetter {
            id: MessageId::default().record(fastrand::i64(..)),
            stage: stage.clone(),
            session: session.as_deref().map(Into::into),
            message,
            timer: timer.clone(),
            ..DeadLetter::default()
        };
        let has_stage = |pipeline: &&Pipeline| {
            pipeline.input == sent.topic && pipeline.stages.iter().any(|known| known.name == *stage)
        };
        for pipeline in self.config.pipelines.iter().filter(has_stage) {
            self.log.order(
                &pipeline.name,
                Order {
                    action: Action::Redrive,
                    letter: letter.clone(),
                },
            );
        }
    }

    /// Waits until no record is unfinished and no timer is due.
    async fn settle(
        &self,
        step: &Step,
        place: &Place,
        what: &str,
        engine: &Overview,
    ) -> Result<(), Box<Fault>> {
        let is_idle = || self.log.drained().now_or_never().is_some() && engine.has_no_due_timers();
        let settled = timeout(step.within, self.wait_until(place, is_idle)).await;
        settled.unwrap_or_else(|_| {
            let within = format_duration(step.within);
            let message = format!("{what} had not finished after {within} of simulated time");
            let help = "a stage that retries for ever, or an upstream that stays down, holds its \
                        session; if it only needs longer, raise the step's within";
            Err(Fault::new(place, message, Vec::new())
                .with_help(help)
                .into())
        })
    }

    /// Looks after each commit, since a sleep between two looks would move the clock.
    async fn wait_until(
        &self,
        place: &Place,
        condition: impl Fn() -> bool,
    ) -> Result<(), Box<Fault>> {
        loop {
            if let Some((reason, help)) = self.journal.halted() {
                return Err(Fault::new(place, reason, Vec::new()).with_help(help).into());
            }
            if condition() {
                return Ok(());
            }
            self.journal.changed.notified().await;
        }
    }
}
