//! The ingest gateway, over HTTP and WebSocket.

use std::net::TcpStream;
use std::thread;

use tungstenite::{Message, WebSocket};

use crate::support::*;

const LINES: (&str, &str) = ("content-type", "application/x-ndjson; charset=utf-8");

fn with_gateway(config: Config) -> Config {
    config
        .top("gateway.listen", "127.0.0.1:0")
        .top("gateway.topics", ["{job}.in"])
}

fn by_json() -> Config {
    with_gateway(Config::new(stamp()).pipeline("session", "json:/session"))
}

struct Client {
    address: String,
    path: String,
}

impl Client {
    fn of(job: &Job, mill: &Mill) -> Self {
        Self {
            address: mill.address_of("gateway"),
            path: format!("/topics/{}", job.input),
        }
    }

    fn post(&self, query: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        ask(
            &self.address,
            &format!("POST {}{query}", self.path),
            headers,
            body,
        )
    }

    fn socket(&self, query: &str) -> WebSocket<TcpStream> {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(DEADLINE)).unwrap();
        let url = format!("ws://{}{}{query}", self.address, self.path);
        tungstenite::client(url, stream).unwrap().0
    }
}

/// The first answer that reaches `count`, or has an error.
fn answer_for(socket: &mut WebSocket<TcpStream>, count: usize) -> Value {
    loop {
        if let Message::Text(text) = socket.read().unwrap() {
            let answer: Value = serde_json::from_str(&text).unwrap();
            if answer["acknowledged"] == count && count > 0 || answer["error"].is_string() {
                return answer;
            }
        }
    }
}

fn lines(records: &[Record]) -> String {
    records.iter().map(|record| record.text() + "\n").collect()
}

#[track_caller]
fn assert_refused(answer: &Answer, status: u16, why: &str) {
    assert_eq!(answer.status, status, "{}", answer.body);
    assert!(answer.body.contains(why), "{}", answer.body);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn what_is_acknowledged_is_in_kafka_keyed_by_session_and_in_order() {
    let job = Job::new(4);
    let mill = job.start_with_admin(&by_json());
    let (client, sent) = (Client::of(&job, &mill), round_robin(20, 50));
    assert_eq!(
        client.post("", &[], &sent[0].text()).json(),
        json!({"acknowledged": 1})
    );
    let as_saved = format!("\u{feff}{}", lines(&sent[1..]).replace('\n', "\r\n \r\n"));
    assert_eq!(
        client.post("", &[LINES], &as_saved).json(),
        json!({"acknowledged": 999})
    );
    assert_eq!(mill.metric("gateway_records_total"), Some(1000.0));
    mill.kill();

    let written = job.kafka.read(&job.input);
    assert_once_in_order(&sent, &written);
    for record in written {
        let (session, seq) = record.session_and_seq();
        assert_eq!(record.text(), turn(&session, seq as usize).text());
        assert_eq!(record.key, Some(session.into_bytes()));
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_bad_request_names_its_cause_and_writes_nothing() {
    let job = Job::new(1);
    let mill = job.start(&by_json());
    let (client, good) = (Client::of(&job, &mill), turn("a", 0).text());
    let post = |body: &str| client.post("", &[LINES], body);
    assert_refused(&post(&format!("{good}\n\n{{}}")), 400, "line 3: no session");
    assert_refused(
        &post(&turn("a", 0).padded(2 * MIB).text()),
        400,
        "too large for topic",
    );
    assert_refused(
        &post(&"{\"session\":1}\n".repeat(100_001)),
        413,
        "100000 records",
    );
    assert_refused(
        &client.post("?session=b", &[], &good),
        400,
        "not the one in the URL",
    );
    assert_refused(&client.post("?sesion=a", &[], &good), 400, "unknown field");
    let unlisted = ask(
        &client.address,
        &format!("POST /topics/{}", job.output),
        &[],
        &good,
    );
    assert_refused(&unlisted, 404, "may not write that topic");
    assert_refused(
        &client.post("", &[("origin", "http://elsewhere.test")], &good),
        403,
        "other origins",
    );
    assert_eq!(
        (
            job.kafka.end_offset(&job.input, 0),
            job.kafka.end_offset(&job.output, 0)
        ),
        (0, 0)
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_resent_request_is_dropped_by_its_idempotency_key() {
    let job = Job::new(2);
    let config = Config::new(stamp())
        .pipeline("session", "header:user")
        .dedup("header:idempotency-key");
    let mill = job.start(&with_gateway(config));
    let (client, sent) = (Client::of(&job, &mill), turns("a", 0..3));
    assert_refused(&client.post("", &[], "{}"), 400, "?session=ID");
    for _ in 0..2 {
        client
            .post(
                "?session=a%20b",
                &[LINES, ("idempotency-key", "k")],
                &lines(&sent),
            )
            .json();
    }
    job.wait_until_caught_up(&mill);
    assert_once_in_order(&sent, &job.outputs());
    assert_eq!(job.outputs()[0].header("user"), "a b");
    assert_eq!(job.dead_letters().len(), 0);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn it_runs_with_no_pipeline_and_needs_a_token_beyond_loopback() {
    const TOKEN: &str = "0123456789abcdef-token";
    let job = Job::new(1);
    let config = |more: &str| {
        let text = format!(
            "kafka.brokers = '{}'\n[gateway]\ntopics = '{}'\n{more}",
            job.kafka.bootstrap, job.input
        );
        Invocation::with_config("run", &text)
    };
    config("listen = '0.0.0.0:0'")
        .exits_with(2)
        .assert_says("needs a token");

    let mill = config(&format!("listen = '127.0.0.1:0'\ntoken = '{TOKEN}'")).start();
    let client = Client::of(&job, &mill);
    assert_refused(&client.post("?session=a", &[], "x"), 401, "token");
    client
        .post(
            "?session=a",
            &[("authorization", &format!("Bearer {TOKEN}"))],
            "y",
        )
        .json();
    mill.stop();
    mill.assert_never_prints(TOKEN);
    assert_eq!(only(&job.kafka.read(&job.input)).text(), "y");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn sockets_keep_their_order_and_stop_at_a_bad_message() {
    let job = Job::new(4);
    let mill = job.start(&by_json());
    let client = Client::of(&job, &mill);
    let sent: Vec<_> = (0..8)
        .map(|session| turns(&format!("s{session}"), 0..1_500))
        .collect();
    thread::scope(|scope| {
        for turns in &sent {
            scope.spawn(|| {
                let mut socket = client.socket("");
                for turn in turns.iter() {
                    socket.send(turn.text().into()).unwrap();
                }
                socket.send("no session".into()).unwrap();
                socket.send(turns[0].text().into()).unwrap();
                let last = answer_for(&mut socket, 0);
                assert_eq!(last["acknowledged"], turns.len());
                assert!(
                    last["error"].as_str().unwrap().contains("not JSON"),
                    "{last}"
                );
                assert!(socket.read().unwrap().is_close());
            });
        }
    });
    job.wait_until_caught_up(&mill);
    assert_once_in_order(&sent.concat(), &job.outputs());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn while_kafka_is_away_it_acknowledges_nothing_pushes_back_and_loses_nothing() {
    let mut cluster = private_cluster();
    let job = Job::on(Kafka::at(cluster.bootstrap()), 2);
    let mill = job.start_with_admin(&with_gateway(
        Config::new(stamp())
            .pipeline("input", "{job}.out")
            .without_output(),
    ));
    let client = Client::of(&job, &mill);
    client
        .post("?session=first", &[], &turn("first", 0).text())
        .json();
    let mut socket = client.socket("?session=socket");
    mill.wait_for_partitions(2);
    cluster.broker(0).freeze().unwrap();
    socket.send(turn("socket", 0).text().into()).unwrap();

    // Twelve of these are more than the gateway holds.
    let batch = |number: usize| -> Vec<_> {
        (0..24)
            .map(|seq| turn(&number.to_string(), seq).padded(MIB / 2))
            .collect()
    };
    let mut accepted = vec![turn("first", 0), turn("socket", 0)];
    thread::scope(|scope| {
        let client = &client;
        let post = |number: usize| {
            scope.spawn(move || {
                client.post(
                    &format!("?session={number}"),
                    &[LINES],
                    &lines(&batch(number)),
                )
            })
        };
        let requests: Vec<_> = (0..12).map(post).collect();
        mill.wait_until("a push-back", || {
            mill.metric("gateway_pushbacks_total") > Some(0.0)
        });
        assert_eq!(mill.metric("gateway_records_total"), Some(1.0));
        cluster.broker(0).thaw().unwrap();
        for (number, request) in requests.into_iter().enumerate() {
            let answer = request.join().unwrap();
            if answer.status == 200 {
                accepted.extend(batch(number));
            } else {
                assert_refused(&answer, 503, "is full");
                assert!(answer.head.contains("retry-after: 1"));
            }
        }
    });
    assert_eq!(answer_for(&mut socket, 1), json!({"acknowledged": 1}));
    assert_once_in_order(&accepted, &job.kafka.read(&job.input));
}
