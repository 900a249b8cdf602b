//! OpenTelemetry traces, as a collector on loopback receives them.

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const PARENT: &str = "00f067aa0ba902b7";

struct Traced {
    outcome: Outcome,
    spans: Vec<Value>,
    /// The `traceparent` of each request that a stage made.
    passed_on: Vec<String>,
}

fn with_parent(record: Record, flags: &str) -> Record {
    record.with_header("traceparent", &format!("00-{TRACE}-{PARENT}-{flags}"))
}

/// Two pipelines with a topic between them. The second calls an upstream, and replaces its headers.
fn run(runner: Runner, sample: Option<f64>, sent: &[Record]) -> Traced {
    let (collector, api) = (Mock::ok(), Mock::ok());
    let calling = probe_named("call")
        .granted("api")
        .always("http.url", "http://api/")
        .always("headers", json!([]));
    let mut config =
        Config::new(probe())
            .linked_to("second", calling)
            .upstream("api", "url", api.url("/"));
    if let Some(sample) = sample {
        config = config
            .top("traces.url", collector.url("/v1/traces"))
            .top("traces.sample", sample)
            .top("traces.headers.x-key", "hunter22");
    }
    let outcome = runner(&config, sent);
    let batches = collector.requests().into_iter().map(|request| {
        assert_eq!([request.header("content-type"), request.header("x-key")], ["application/json", "hunter22"]);
        serde_json::from_slice::<Value>(request.body.as_ref()).unwrap()["resourceSpans"][0]["scopeSpans"][0]["spans"].take()
    });
    let parents = api
        .requests()
        .into_iter()
        .filter_map(|request| Some(request.headers.get("traceparent")?.to_str().unwrap().into()));
    Traced {
        outcome,
        spans: batches
            .flat_map(|spans| spans.as_array().unwrap().clone())
            .collect(),
        passed_on: parents.collect(),
    }
}

fn on_kafka(config: &Config, sent: &[Record]) -> Outcome {
    let job = Job::new(1);
    job.kafka.create_topic(&job.topic("second"), 1, &[]);
    job.run(config, sent)
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_trace_is_followed_through_retries_across_topics_and_into_upstream_calls() {
    let flaky = with_parent(
        turn("a", 0).ordering(json!({"fail_until_attempt": 2})),
        "01",
    );
    let Traced {
        outcome,
        spans,
        passed_on,
    } = run(on_kafka, Some(0.0), &[flaky, turn("unsampled", 0)]);
    let [failed, retried, called] = &spans[..] else {
        panic!("{spans:#?}")
    };
    assert!(spans.iter().all(|span| span["traceId"] == TRACE));
    assert_eq!(
        [&failed["name"], &called["name"]],
        ["main/probe", "second/call"]
    );
    assert_eq!(
        [&failed["parentSpanId"], &retried["parentSpanId"]],
        [PARENT; 2]
    );
    assert_eq!(
        (&failed["status"]["code"], &retried["status"]),
        (&json!(2), &json!({}))
    );
    assert_eq!(called["parentSpanId"], retried["spanId"]);

    let last = format!("00-{TRACE}-{}-01", called["spanId"].as_str().unwrap());
    assert_eq!(passed_on, [last.as_str()]);
    let traced = outcome
        .outputs
        .iter()
        .filter(|output| output.headers.len() > 1);
    assert_eq!(
        traced
            .map(|output| output.header("traceparent"))
            .collect::<Vec<_>>(),
        [last]
    );
}

#[test]
fn a_share_of_records_begins_a_trace_and_a_parents_choice_stands() {
    let sent = [round_robin(400, 1), vec![with_parent(turn("no", 0), "00")]].concat();
    let Traced {
        spans, passed_on, ..
    } = run(run_local, Some(0.25), &sent);
    let roots = spans
        .iter()
        .filter(|span| span["parentSpanId"] == "" && span["name"] == "main/probe")
        .count();
    assert!((60..=140).contains(&roots), "{roots} of 400");
    assert!(spans.iter().all(|span| span["traceId"] != TRACE));
    assert!(passed_on.contains(&format!("00-{TRACE}-{PARENT}-00")));
}

#[test]
fn with_traces_off_nothing_is_added() {
    let Traced {
        outcome,
        spans,
        passed_on,
    } = run(run_local, None, &[with_parent(turn("a", 0), "01")]);
    assert_eq!(
        (
            spans.len(),
            passed_on.len(),
            only(&outcome.outputs).headers.len()
        ),
        (0, 0, 1)
    );
}

#[test]
fn a_dead_letter_keeps_its_parent_and_a_dead_collector_costs_no_record() {
    let config = Config::new(probe()).top(
        "traces.url",
        format!("http://{}/v1/traces", closed_address()),
    );
    let sent = [
        turn("a", 0).ordering(json!({"permanent": "no"})),
        turn("a", 1),
    ]
    .map(|turn| with_parent(turn, "01"));
    let outcome = run_local(&config, &sent);
    assert_eq!(only(&outcome.dead_letters).headers[0], sent[0].headers[0]);
    assert_eq!(labels(&outcome.outputs), ["a/1"]);
    outcome.mill.assert_says("cannot send traces");
}
