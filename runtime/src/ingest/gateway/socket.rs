//! A WebSocket, on which each message is a record. Answers count the messages that Kafka has.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::FutureExt;
use serde_json::json;
use tokio::time::{Instant, interval_at, timeout};
use wasmill_core::message::Message as Record;

use super::{Refusal, Target, verdict};
use crate::limits::{GATEWAY_RECORD_BYTES, KIB, REQUEST_BYTES, SERVER_CONNECTIONS, SOCKET_WINDOW};
use crate::metrics::INGEST;
use crate::topics::kafka::client::Acknowledgement;

/// Makes TCP notice a peer that is gone, and keeps proxies from closing a quiet socket.
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// For the peer to answer a close. To leave sooner could reset the connection under the last answer.
const CLOSE_WAIT: Duration = Duration::from_secs(5);

/// Messages that have arrived together are acknowledged together, up to about so many bytes.
const BATCH_BYTES: usize = 64 * KIB;

/// Why a socket ends, with its close code. `None` if the peer is gone.
type Ending = Option<(u16, String)>;

/// Each batch of messages that Kafka has yet to answer for, with their number.
type Unanswered = VecDeque<(Acknowledgement, usize)>;

struct Connection {
    socket: WebSocket,
    target: Target,
    unanswered: Unanswered,
    forwarded: usize,
    acknowledged: usize,
}

pub async fn accept(target: Target, upgrade: WebSocketUpgrade) -> Result<Response, Refusal> {
    let seat = target
        .gateway
        .sockets
        .clone()
        .try_acquire_owned()
        .map_err(|_| {
            Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the gateway has {SERVER_CONNECTIONS} sockets, which is its limit"),
            )
        })?;
    let largest = target
        .entrance()
        .topic
        .rules
        .max_batch_bytes
        .min(REQUEST_BYTES);
    let upgrade = upgrade
        .read_buffer_size(4 * KIB)
        .max_message_size(largest)
        .max_frame_size(largest);
    Ok(upgrade.on_upgrade(async move |socket| {
        let connection = Connection {
            socket,
            target,
            unanswered: VecDeque::new(),
            forwarded: 0,
            acknowledged: 0,
        };
        connection.serve().await;
        drop(seat);
    }))
}

impl Connection {
    async fn serve(mut self) {
        let Err(Some((mut code, mut error))) = self.relay().await else {
            return;
        };
        // So that the count says exactly where to go on.
        while !self.unanswered.is_empty() {
            let first = next_answer(&mut self.unanswered).await;
            if let Err(Some(failure)) = self.count(first) {
                (code, error) = failure;
            }
        }
        let last = json!({"acknowledged": self.acknowledged, "error": error});
        let farewell = async {
            self.send(last.to_string().into()).await?;
            self.send(Message::Close(Some(CloseFrame {
                code,
                reason: "".into(),
            })))
            .await?;
            while let Some(Ok(_)) = self.socket.recv().await {}
            Ok::<_, Ending>(())
        };
        drop(timeout(CLOSE_WAIT, farewell).await);
    }

    async fn relay(&mut self) -> Result<(), Ending> {
        let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
        loop {
            let has_room = self.window() > 0;
            tokio::select! {
                biased;
                first = next_answer(&mut self.unanswered) => {
                    self.count(first)?;
                    while let Some(next) = next_answer(&mut self.unanswered).now_or_never() {
                        self.count(next)?;
                    }
                    self.send(format!(r#"{{"acknowledged":{}}}"#, self.acknowledged).into()).await?;
                }
                first = self.socket.recv(), if has_room => {
                    let mut records = Vec::new();
                    let collected = self.collect(first, &mut records);
                    self.forward(&records).await.and(collected)?;
                }
                _ = pings.tick() => self.send(Message::Ping(Default::default())).await?,
            }
        }
    }

    fn window(&self) -> usize {
        SOCKET_WINDOW - (self.forwarded - self.acknowledged)
    }

    /// Makes records of `first`, and of the messages that have arrived with it.
    fn collect(
        &mut self,
        first: Option<Result<Message, axum::Error>>,
        records: &mut Vec<Record>,
    ) -> Result<(), Ending> {
        let (mut next, mut bytes) = (Some(first), 0);
        while let Some(message) = next {
            let unreadable = |error| {
                Some((
                    close_code::POLICY,
                    format!("cannot read the next message: {error}"),
                ))
            };
            let message @ (Message::Text(_) | Message::Binary(_)) =
                message.ok_or(None)?.map_err(unreadable)?
            else {
                break;
            };
            let (value, session) = (message.into_data().to_vec(), self.target.session.as_deref());
            let record = self.target.entrance().record(value, session, Vec::new());
            bytes += records
                .push_mut(record.map_err(|why| Some((close_code::POLICY, why)))?)
                .size();
            let has_room = records.len() < self.window() && bytes < BATCH_BYTES;
            next = has_room
                .then(|| self.socket.recv().now_or_never())
                .flatten();
        }
        Ok(())
    }

    /// Waits for room, and so reads no more meanwhile.
    async fn forward(&mut self, records: &[Record]) -> Result<(), Ending> {
        if records.is_empty() {
            return Ok(());
        }
        let Target { gateway, topic, .. } = &self.target;
        let bytes: usize = records
            .iter()
            .map(|record| record.size() + GATEWAY_RECORD_BYTES)
            .sum();
        let room = gateway.room.clone().acquire_many_owned(bytes as u32).await;
        let room =
            room.map_err(|_| Some((close_code::RESTART, "the gateway is stopping".into())))?;
        self.unanswered
            .push_back((gateway.forwarder.send(*topic, records, room), records.len()));
        self.forwarded += records.len();
        Ok(())
    }

    fn count(&mut self, answer: Result<usize, String>) -> Result<(), Ending> {
        let count = answer.map_err(|why| {
            // The count must stop before the first that failed.
            self.unanswered.clear();
            Some((
                close_code::ERROR,
                format!("{why}; later messages may be written"),
            ))
        })?;
        self.acknowledged += count;
        INGEST.gateway_records.add(count);
        Ok(())
    }

    async fn send(&mut self, message: Message) -> Result<(), Ending> {
        self.socket.send(message).await.map_err(|_| None)
    }
}

/// Loses nothing if it is cancelled.
async fn next_answer(unanswered: &mut Unanswered) -> Result<usize, String> {
    let Some((first, count)) = unanswered.front_mut() else {
        return pending().await;
    };
    let answer = verdict(first.await).map(|()| *count);
    unanswered.pop_front();
    answer
}
