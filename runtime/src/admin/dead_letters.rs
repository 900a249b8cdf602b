//! The page's list of dead letters, and its redrive button.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::Json;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use wasmill_core::dead_letter::{Action, DeadLetter};
use wasmill_core::id::MessageId;

use super::{Shared, Topics};
use crate::config::Pipeline;
use crate::limits::{PAGE_DEAD_LETTERS, PAGE_VALUE_BYTES};
use crate::text::{Printable, shortened};
use crate::tools::dlq::{self, Filter};
use crate::topics::kafka::Inspection;

type Answer<T> = Result<Json<T>, (StatusCode, String)>;

#[derive(Deserialize)]
pub struct ListQuery {
    pipeline: String,
}

#[derive(Default, Serialize)]
pub struct Listing {
    count: usize,
    /// The latest, and of those the last first.
    letters: VecDeque<Listed>,
}

#[derive(Serialize)]
struct Listed {
    id: String,
    time_ms: i64,
    stage: String,
    session: Option<String>,
    attempts: u32,
    error: String,
    value: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Redrive {
    pipeline: String,
    #[serde(default)]
    ids: Vec<String>,
    #[serde(default)]
    all: bool,
}

#[derive(Serialize)]
pub struct Redriven {
    count: usize,
}

impl Listing {
    fn add(&mut self, letter: &DeadLetter, time_ms: i64, redact: fn(&str) -> String) {
        self.count += 1;
        let place = self
            .letters
            .partition_point(|listed| listed.time_ms > time_ms);
        if place == PAGE_DEAD_LETTERS {
            return;
        }
        // Twice as much is redacted, so that no secret is cut in two first.
        let show = |bytes: &[u8]| {
            shortened(
                &redact(&Printable(&bytes[..bytes.len().min(2 * PAGE_VALUE_BYTES)]).to_string()),
                PAGE_VALUE_BYTES,
            )
        };
        let listed = Listed {
            id: letter.id.to_string(),
            time_ms,
            stage: letter.stage.clone(),
            session: letter.session.as_deref().map(show),
            attempts: letter.attempts,
            error: letter.error.clone(),
            value: letter.message.value.as_deref().map(show),
        };
        self.letters.insert(place, listed);
        self.letters.truncate(PAGE_DEAD_LETTERS);
    }
}

pub async fn list(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<ListQuery>,
) -> Answer<Listing> {
    let redact = shared.redact;
    with_pipeline(&shared, &query.pipeline, move |pipeline, topics| {
        let mut listing = Listing::default();
        match topics {
            Topics::Kafka(cluster) => {
                let inspection =
                    Handle::current().block_on(Inspection::open(cluster, &pipeline))?;
                dlq::visit(&inspection, &Filter::default(), |found| {
                    listing.add(&found.letter, found.at_ms, redact);
                    Ok(())
                })?;
            }
            Topics::Local(log) => log.visit_dead_letters(&pipeline.name, |letter, at_ms| {
                listing.add(letter, at_ms, redact);
                None
            }),
        }
        Ok(listing)
    })
    .await
}

pub async fn redrive(
    State(shared): State<Arc<Shared>>,
    Json(asked): Json<Redrive>,
) -> Answer<Redriven> {
    let ids: Option<Vec<_>> = asked
        .ids
        .iter()
        .map(|id| MessageId::parse(id.as_bytes()))
        .collect();
    let Some(ids) = ids.filter(|ids| ids.is_empty() == asked.all) else {
        return Err((
            StatusCode::BAD_REQUEST,
            "give either ids, each of 32 hex digits, or \"all\": true".into(),
        ));
    };
    let (filter, _turn) = (
        Filter {
            ids,
            ..Filter::default()
        },
        shared.ordering.lock().await,
    );
    with_pipeline(&shared, &asked.pipeline, move |pipeline, topics| {
        let mut count = 0;
        match topics {
            Topics::Kafka(cluster) => {
                count = Handle::current().block_on(async {
                    let inspection = Inspection::open(cluster, &pipeline).await?;
                    dlq::order(&inspection, &filter, Action::Redrive, |_| Ok(())).await
                })?;
            }
            Topics::Local(log) => log.visit_dead_letters(&pipeline.name, |letter, at_ms| {
                filter.accepts(letter, at_ms).then_some(Action::Redrive).inspect(|_| count += 1)
            }),
        }
        tracing::info!(pipeline = %pipeline.name, count, "dead letters were redriven from the admin page");
        Ok(Redriven { count })
    })
    .await
}

/// Runs `work` on a thread that may wait for Kafka.
async fn with_pipeline<T: Send + 'static>(
    shared: &Shared,
    name: &str,
    work: impl FnOnce(Pipeline, Topics) -> anyhow::Result<T> + Send + 'static,
) -> Answer<T> {
    let found = shared.running().and_then(|(overview, topics)| {
        Some((
            overview
                .pipelines()
                .into_iter()
                .find(|pipeline| pipeline.name == name)?,
            topics,
        ))
    });
    let (pipeline, topics) = found.ok_or_else(|| {
        (
            StatusCode::NOT_FOUND,
            format!("no pipeline {name:?} is running"),
        )
    })?;
    let result = tokio::task::spawn_blocking(|| work(pipeline, topics)).await;
    let result = result.map_err(anyhow::Error::from).flatten();
    result.map(Json).map_err(|error| {
        (
            StatusCode::BAD_GATEWAY,
            (shared.redact)(&format!("{error:#}")),
        )
    })
}
