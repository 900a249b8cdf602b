//! Takes records over HTTP and WebSocket, and answers once every in-sync replica has them.

mod entrance;
mod post;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Json, Response};
use axum::routing::post;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::sync::oneshot::error::RecvError;

use self::entrance::Entrance;
use crate::config;
use crate::limits::{GATEWAY_BYTES, SERVER_CONNECTIONS};
use crate::serve::{self, Access};
use crate::topics::Destination;
use crate::topics::kafka::client::Trouble;
use crate::topics::kafka::{self, Cluster, Forwarder};

/// For the last answers to be written, once Kafka has given them.
const FAREWELL: Duration = Duration::from_millis(100);

pub struct Gateway {
    forwarder: Forwarder,
    entrances: Vec<Entrance>,
    /// A permit for each byte that may wait for Kafka. Closed once the process is stopping.
    room: Arc<Semaphore>,
    /// An upgraded connection has left the server's own count.
    sockets: Arc<Semaphore>,
}

/// Where a request's records go.
struct Target {
    gateway: Arc<Gateway>,
    topic: usize,
    session: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Options {
    session: Option<String>,
}

struct Refusal(StatusCode, String);

impl Gateway {
    pub async fn start(
        cluster: &Cluster,
        settings: &config::Gateway,
        create_topics: bool,
    ) -> anyhow::Result<Arc<Self>> {
        let access = Access::new(&settings.server, "set token in [gateway]")?;
        let mut entrances = Vec::new();
        for (name, session) in settings.topics.iter().cloned() {
            let rules = kafka::prepare_topic(cluster, &name, create_topics).await?;
            let topic = Destination { name, rules };
            entrances.push(Entrance { topic, session });
        }
        let topics: Vec<_> = entrances
            .iter()
            .map(|entrance| entrance.topic.clone())
            .collect();
        let gateway = Arc::new(Self {
            forwarder: Forwarder::new(cluster, &topics)?,
            entrances,
            room: Semaphore::new(GATEWAY_BYTES).into(),
            sockets: Semaphore::new(SERVER_CONNECTIONS).into(),
        });
        let routes = Router::new().route("/topics/{topic}", post(post::accept).get(socket::accept));
        let address = serve::start(
            "gateway",
            access,
            Router::new(),
            routes.with_state(gateway.clone()),
        )?;
        tracing::info!("the gateway is at http://{address}/topics/");
        Ok(gateway)
    }

    pub async fn stop(&self) {
        self.room.close();
        while self.room.available_permits() < GATEWAY_BYTES {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        tokio::time::sleep(FAREWELL).await;
    }
}

impl FromRequestParts<Arc<Gateway>> for Target {
    type Rejection = Refusal;

    async fn from_request_parts(
        request: &mut Parts,
        gateway: &Arc<Gateway>,
    ) -> Result<Self, Refusal> {
        let bad = |why| Refusal(StatusCode::BAD_REQUEST, why);
        let Path(name) = Path::<String>::from_request_parts(request, gateway)
            .await
            .map_err(|error| bad(error.body_text()))?;
        let Query(Options { session }) =
            Query::try_from_uri(&request.uri).map_err(|error| bad(error.body_text()))?;
        let topic = gateway
            .entrances
            .iter()
            .position(|entrance| entrance.topic.name == name);
        let unlisted = || {
            Refusal(
                StatusCode::NOT_FOUND,
                "the gateway may not write that topic; add it to topics in [gateway]".into(),
            )
        };
        Ok(Self {
            gateway: gateway.clone(),
            topic: topic.ok_or_else(unlisted)?,
            session,
        })
    }
}

impl Target {
    fn entrance(&self) -> &Entrance {
        &self.gateway.entrances[self.topic]
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let retry = (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(RETRY_AFTER, "1")]);
        (status, retry, Json(json!({"error": error}))).into_response()
    }
}

/// The error is for the sender.
fn verdict(answer: Result<Result<(), Trouble>, RecvError>) -> Result<(), String> {
    answer
        .map_err(|_| "the producer is gone".to_owned())?
        .map_err(|trouble| trouble.reason)
}
