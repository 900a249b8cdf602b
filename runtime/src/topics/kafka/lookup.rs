//! Questions about partitions, asked on threads of their own so that the reader never waits.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak, mpsc};
use std::thread;
use std::time::Duration;

use tokio::sync::Notify;
use wasmill_core::id::TopicId;

use crate::topics::Resume;

/// Marks an error that asking again will not cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unrecoverable(pub String);

pub enum Answer {
    Resume(Box<Resume>),
    Located { topic_id: TopicId, log_start: i64 },
    LogEnd(i64),
}

/// Held by a partition that waits for an answer. Dropping it withdraws the question.
pub type Interest = Arc<()>;

pub struct Reply {
    pub partition: i32,
    pub interest: Weak<()>,
    pub answer: anyhow::Result<Answer>,
}

pub struct Question {
    pub unanswered: BTreeMap<i32, Weak<()>>,
    pub replies: mpsc::Sender<Reply>,
    pub bell: Arc<Notify>,
}

impl Question {
    /// The partitions that still wait for an answer.
    pub fn partitions(&self) -> Vec<i32> {
        self.unanswered
            .keys()
            .copied()
            .filter(|partition| self.is_open(*partition))
            .collect()
    }

    pub fn is_open(&self, partition: i32) -> bool {
        self.unanswered
            .get(&partition)
            .is_some_and(|interest| interest.strong_count() > 0)
    }

    pub fn answer(&mut self, partition: i32, answer: anyhow::Result<Answer>) {
        if let Some(interest) = self.unanswered.remove(&partition) {
            // Nobody listens once the pipeline has stopped.
            drop(self.replies.send(Reply {
                partition,
                interest,
                answer,
            }));
            self.bell.notify_one();
        }
    }

    /// Calls `find` again and again, until every partition has its answer or has stopped waiting.
    pub fn ask(
        mut self,
        pipeline: String,
        find: impl Fn(&mut Self) -> anyhow::Result<()> + Send + 'static,
    ) -> std::io::Result<()> {
        let keep_asking = move || {
            let mut pause = Duration::from_millis(50);
            while let Some(&first) = self.partitions().first() {
                match find(&mut self) {
                    Ok(()) => {}
                    Err(error) if error.is::<Unrecoverable>() => {
                        let waiting = self.partitions().first().copied();
                        return self.answer(waiting.unwrap_or(first), Err(error));
                    }
                    Err(error) => {
                        tracing::warn!(%pipeline, "{error:#}; trying again");
                        thread::sleep(pause);
                        pause = (pause * 2).min(Duration::from_secs(5));
                    }
                }
            }
        };
        thread::Builder::new()
            .name("kafka-lookup".into())
            .spawn(keep_asking)
            .map(drop)
    }
}
