//! A thousand WebSocket sessions: their rate beside a bare producer's, and their time to delivery.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;

use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use wasmill::topics::kafka::client::Writer;
use wasmill_chaos::wait_until;
use wasmill_cluster::free_port;

use crate::bench::Bench;
use crate::check::Checker;
use crate::latency::p50_and_p99_ms;
use crate::load::{self, Chat, SECOND_US, SENTENCES, now_us};
use crate::report::rounded;
use crate::workload::{Handler, PLAIN, Workload};
use crate::{peer, stage};

pub const NAME: &str = "gateway";

const SESSIONS: u64 = 1_000;
/// Unacknowledged messages of each session, at full speed. They share its system calls.
const WINDOWS: [u64; 2] = [10, 100];
const FLOOD: Duration = Duration::from_secs(60);
/// In which each session sends one message a second.
const CHAT: Duration = Duration::from_secs(30);
const BARE: Workload = Workload {
    sessions: SESSIONS,
    records_per_session: 12_000,
    handler: Handler::Nothing,
    ..PLAIN
};

#[derive(Clone, Copy)]
enum Pace {
    /// So many messages are kept unacknowledged.
    Window(u64),
    EverySecond,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    acknowledged: u64,
}

pub fn run(bench: &mut Bench, scale: f64) -> Result<()> {
    println!("\n| `{NAME}`: {SESSIONS} sessions | bare producer | WebSocket | share |");
    println!("| --- | --: | --: | --: |");
    for window in WINDOWS {
        let bare = bare_rate(bench, &BARE.scaled(scale), window)?;
        let rate = socket_rate(bench, FLOOD.mul_f64(scale), window)?;
        let (share, bare, rate) = (100.0 * rate / bare, rounded(bare), rounded(rate));
        println!("| {window} in flight each | {bare}/s | {rate}/s | {share:.0}% |");
    }
    let [p50, p99] = time_to_delivery(bench, CHAT.mul_f64(scale))?;
    println!("| to delivery, one a second each | | p50 {p50:.1} ms, p99 {p99:.1} ms | |");
    Ok(())
}

fn socket_rate(bench: &mut Bench, time: Duration, window: u64) -> Result<f64> {
    let topic = bench.new_topic("input")?;
    let acknowledged = with_sessions(bench, &topic, "", time, Pace::Window(window), |_| Ok(()))?;
    let stored: usize = Checker::new(bench, &BARE, &topic)?
        .read_to_end()?
        .iter()
        .map(Vec::len)
        .sum();
    ensure!(
        stored as u64 == acknowledged,
        "{acknowledged} were acknowledged, and Kafka has {stored}"
    );
    bench.delete_topic(&topic)?;
    Ok(acknowledged as f64 / time.as_secs_f64())
}

fn bare_rate(bench: &mut Bench, workload: &Workload, window: u64) -> Result<f64> {
    let (topic, mut config) = (
        bench.new_topic("input")?,
        bench.cluster.settings.writer(&[]),
    );
    config.set("linger.ms", "2").set(
        "queue.buffering.max.messages",
        (SESSIONS * window).to_string(),
    );
    let (writer, mut began) = (Writer::new(&config, [&*topic])?, None);
    // The first half warms the broker up.
    load::send(&writer, workload, 0, |number| {
        began = began.or((number == workload.records() / 2).then(Instant::now));
        now_us()
    })?;
    let rate = (workload.records() / 2) as f64
        / began.context("nothing was sent")?.elapsed().as_secs_f64();
    bench.delete_topic(&topic)?;
    Ok(rate)
}

/// Through three stages, of which the second fails one call in ten and backs off as it does by default.
fn time_to_delivery(bench: &mut Bench, time: Duration) -> Result<[f64; 2]> {
    let (topic, url) = (bench.new_topic("input")?, bench.service.url("deliveries"));
    let pipeline = format!(
        "[upstreams.app]\nurl = '{url}'
         [[pipeline]]\nname = '{topic}'\ninput = '{topic}'
         [[pipeline.stage]]\nname = 'measure'\nplugin = 'stage.wasm'
         [[pipeline.stage]]\nname = 'flaky'\nplugin = 'builtin:fault'\nsettings.rate = 0.1
         [[pipeline.stage]]\nname = 'deliver'\nplugin = 'builtin:deliver'\nupstreams = ['app']"
    );
    let deliveries = &bench.service.deliveries;
    with_sessions(bench, &topic, &pipeline, time, Pace::EverySecond, |sent| {
        wait_until("every delivery", || {
            Ok(deliveries.lock().len() as u64 >= sent)
        })
    })?;
    let (mut next_seq, mut latencies_us) = (vec![0; SESSIONS as usize], Vec::new());
    for (body, at_us) in deliveries.lock().drain(..) {
        let Chat {
            session, seq, sent, ..
        } = serde_json::from_slice(&body)?;
        let expected = &mut next_seq[session[1..].parse::<usize>()?];
        ensure!(
            seq == *expected,
            "session {session} has {seq} where {expected} belongs"
        );
        *expected += 1;
        latencies_us.push(at_us.saturating_sub(sent));
    }
    // The first quarter includes joining the group.
    let warm_up = latencies_us.len() / 4;
    Ok(p50_and_p99_ms(&mut latencies_us[warm_up..]))
}

/// Returns the number of messages, which `finish` is given while wasmill still runs.
fn with_sessions(
    bench: &Bench,
    topic: &str,
    pipeline: &str,
    time: Duration,
    pace: Pace,
    finish: impl FnOnce(u64) -> Result<()>,
) -> Result<u64> {
    let address = format!("127.0.0.1:{}", free_port()?);
    let config = format!("[gateway]\nlisten = '{address}'\ntopics = ['{topic}']\n{pipeline}");
    let _wasmill = peer::run_config(bench, &config, stage::PLAIN)?;
    wait_until("the gateway", || {
        Ok(std::net::TcpStream::connect(&address).is_ok())
    })?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let start_us = now_us();
    let during_us = start_us..start_us + time.as_micros() as u64;
    let session = |number| talk(&address, topic, number, &during_us, pace);
    let sent = runtime
        .block_on(try_join_all((0..SESSIONS).map(session)))?
        .into_iter()
        .sum();
    finish(sent)?;
    Ok(sent)
}

/// Returns the number of messages.
async fn talk(
    address: &str,
    topic: &str,
    number: u64,
    during_us: &Range<u64>,
    pace: Pace,
) -> Result<u64> {
    let (session, stream) = (format!("s{number}"), TcpStream::connect(address).await?);
    stream.set_nodelay(true)?;
    let url = format!("ws://{address}/topics/{topic}?session={session}");
    let config = WebSocketConfig::default().read_buffer_size(1_024);
    let (mut socket, _) =
        tokio_tungstenite::client_async_with_config(url, stream, Some(config)).await?;
    // The client shares the cores, so it spends no time on a serialiser.
    let text = serde_json::to_string(SENTENCES[number as usize % SENTENCES.len()])?;
    let (mut seq, mut acknowledged) = (0, 0);
    loop {
        let now = now_us();
        let (sent, window) = match pace {
            Pace::Window(window) => (now, window),
            Pace::EverySecond => (
                during_us.start + number * SECOND_US / SESSIONS + seq * SECOND_US,
                1,
            ),
        };
        while seq < acknowledged + window && now < during_us.end {
            if sent > now {
                tokio::time::sleep(Duration::from_micros(sent - now)).await;
            }
            let chat =
                format!(r#"{{"session":"{session}","seq":{seq},"sent":{sent},"text":{text}}}"#);
            socket.feed(chat.into()).await?;
            seq += 1;
        }
        if acknowledged == seq {
            return Ok(seq);
        }
        socket.flush().await?;
        let answer = socket
            .next()
            .await
            .context("the gateway closed a socket")??;
        if answer.is_text() {
            acknowledged = serde_json::from_slice::<Answer>(&answer.clone().into_data())
                .with_context(|| answer.to_string())?
                .acknowledged;
        }
    }
}
