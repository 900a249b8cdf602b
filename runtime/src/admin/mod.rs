//! The admin server: metrics, health, the status API and the web page.

mod dead_letters;
mod log_ends;
mod prometheus;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Json};
use axum::routing::{get, post};
use parking_lot::Mutex;
use serde::Deserialize;

use self::log_ends::LogEnds;
use crate::config;
use crate::engine::Overview;
use crate::engine::status::Status;
use crate::metrics;
use crate::serve::{self, Access};
use crate::topics::kafka::Cluster;
use crate::topics::local::Log;
use crate::traces::Tracer;

pub const TOKEN_VARIABLE: &str = "WASMILL_ADMIN_TOKEN";

/// Each file's path, type and text. They hold no data, and so need no token.
const PAGE: [(&str, &str, &str); 5] = [
    (
        "/",
        "text/html; charset=utf-8",
        include_str!("page/index.html"),
    ),
    (
        "/style.css",
        "text/css; charset=utf-8",
        include_str!("page/style.css"),
    ),
    (
        "/app.js",
        "text/javascript; charset=utf-8",
        include_str!("page/app.js"),
    ),
    (
        "/dom.js",
        "text/javascript; charset=utf-8",
        include_str!("page/dom.js"),
    ),
    (
        "/pipeline.js",
        "text/javascript; charset=utf-8",
        include_str!("page/pipeline.js"),
    ),
];

/// Where the pipelines' topics are.
#[derive(Clone)]
pub enum Topics {
    Kafka(Arc<Cluster>),
    Local(Arc<Log>),
}

/// It serves until the process ends. The default one serves nothing.
#[derive(Clone, Default)]
pub struct Server(Option<Arc<Shared>>);

pub struct Shared {
    running: Mutex<Option<(Overview, Topics)>>,
    log_ends: LogEnds,
    /// One redrive fences another, so they take turns.
    ordering: tokio::sync::Mutex<()>,
    /// Takes secrets out of a text.
    redact: fn(&str) -> String,
}

#[derive(Deserialize)]
struct StatusQuery {
    session: Option<String>,
}

impl Server {
    pub fn start(settings: &config::Server, redact: fn(&str) -> String) -> anyhow::Result<Self> {
        let access = Access::new(
            settings,
            &format!("set token in [admin], or {TOKEN_VARIABLE}"),
        )?;
        let shared = Arc::new(Shared {
            running: Mutex::default(),
            log_ends: LogEnds::default(),
            ordering: Default::default(),
            redact,
        });
        let private = Router::new()
            .route("/metrics", get(metrics))
            .route("/api/status", get(status))
            .route("/api/dead-letters", get(dead_letters::list))
            .route("/api/redrive", post(dead_letters::redrive));
        let mut public = Router::new()
            .route("/healthz", get(health))
            .route("/readyz", get(readiness));
        for (path, kind, text) in PAGE {
            public = public.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)));
        }
        let address = serve::start(
            "admin",
            access,
            public.with_state(shared.clone()),
            private.with_state(shared.clone()),
        )?;
        tracing::info!("the admin page is at http://{address}/");
        metrics::watch();
        log_ends::follow(shared.clone())?;
        Ok(Self(Some(shared)))
    }

    /// Gives it the pipelines to tell of, in the place of any earlier ones.
    pub fn attach(&self, overview: &Overview, topics: Topics) {
        if let Some(shared) = &self.0 {
            *shared.running.lock() = Some((overview.clone(), topics));
        }
    }
}

impl Shared {
    fn running(&self) -> Option<(Overview, Topics)> {
        self.running.lock().clone()
    }

    async fn status(&self, session: Option<&str>) -> Status {
        let Some((overview, topics)) = self.running() else {
            return Status::idle("is starting").with_ingest(self.redact);
        };
        let log_end = |topic: &str, partition| match &topics {
            Topics::Kafka(_) => self.log_ends.get(topic, partition),
            Topics::Local(log) => Some(log.end(topic)),
        };
        let mut status = overview.status(session.map(str::as_bytes), log_end).await;
        status.problems.extend(
            self.log_ends
                .trouble()
                .map(|cause| format!("the lag is out of date: {}", (self.redact)(&cause))),
        );
        status.dropped_spans = Tracer::running().map_or(0, |tracer| tracer.dropped.get());
        status.with_ingest(self.redact)
    }
}

async fn status(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<StatusQuery>,
) -> Json<Status> {
    Json(shared.status(query.session.as_deref()).await)
}

async fn metrics(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    (
        [(CONTENT_TYPE, prometheus::CONTENT_TYPE)],
        prometheus::render(&shared.status(None).await),
    )
}

/// An outage of Kafka or an upstream leaves it healthy, since a restart would mend neither.
async fn health(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    verdict(shared.status(None).await.is_alive)
}

async fn readiness(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    verdict(shared.status(None).await.is_ready)
}

/// Gives no reason, since it needs no token.
fn verdict(is_good: bool) -> (StatusCode, &'static str) {
    if is_good {
        (StatusCode::OK, "ok\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "no; wasmill status says why\n",
        )
    }
}
