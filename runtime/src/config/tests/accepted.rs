//! What good configs mean.

use std::time::Duration;

use wasmill_core::retry::RetryPolicy;

use super::{FULL, MINIMAL, load_text, stage_with};
use crate::config::{HttpVersion, PluginSource, RecordPart, Route, SessionSource, Start};

fn policy(attempts: Option<u32>, base_ms: u64, cap_ms: u64) -> RetryPolicy {
    RetryPolicy {
        attempts,
        base: Duration::from_millis(base_ms),
        cap: Duration::from_millis(cap_ms),
    }
}

#[test]
fn absent_keys_take_their_defaults() {
    let config = load_text(MINIMAL).unwrap();
    assert_eq!(config.kafka.brokers, "localhost:9092");
    assert_eq!(config.runtime.memory, 1 << 30);
    assert_eq!(config.runtime.workers, 4);
    assert_eq!(config.runtime.drain_timeout, Duration::from_secs(5));

    let pipeline = &config.pipelines[0];
    assert_eq!(pipeline.output, None);
    assert_eq!(pipeline.dead_letter_topic(), "chat.dlq");
    assert_eq!(pipeline.start, Start::Earliest);
    assert_eq!(pipeline.session, SessionSource::Key);
    assert_eq!(pipeline.buffer, 16 << 20);

    let stage = &pipeline.stages[0];
    assert_eq!(stage.plugin, PluginSource::File("conf/reply.wasm".into()));
    assert_eq!(stage.place.to_string(), "conf/wasmill.toml:8:10");
    assert_eq!(stage.settings, "{}");
    assert_eq!(stage.timeout, Duration::from_secs(30));
    assert_eq!(stage.retry, policy(Some(10), 100, 5000));
    assert_eq!((stage.concurrency, stage.memory), (1000, 128 << 20));
    assert!(!stage.fresh_instance);
}

#[test]
fn an_empty_file_has_no_pipelines() {
    assert!(load_text("").unwrap().pipelines.is_empty());
}

#[test]
fn every_key_is_read() {
    let config = load_text(FULL).unwrap();
    assert_eq!(config.kafka.brokers, "a:9092,b:9092,[::1]:9092");
    assert_eq!(config.runtime.memory, 3 << 30);
    assert_eq!(config.runtime.workers, 7);
    assert_eq!(config.runtime.drain_timeout, Duration::ZERO);

    let [chat, triage] = &config.pipelines[..] else {
        panic!("expected two pipelines");
    };
    assert_eq!(chat.output.as_deref(), Some("hidden.topic"));
    assert_eq!(chat.state_topic(), "chat-v2.state");
    assert_eq!((chat.start, chat.buffer), (Start::Latest, 1));
    let pointer = "/user/id".parse().unwrap();
    assert_eq!(chat.session, SessionSource::Part(RecordPart::Json(pointer)));
    assert_eq!(
        triage.session,
        SessionSource::Part(RecordPart::Header("tenant".into()))
    );
    let absolute = PluginSource::File("/opt/triage.wasm".into());
    assert_eq!(triage.stages[0].plugin, absolute);

    let stage = &chat.stages[0];
    assert_eq!(stage.plugin, PluginSource::Builtin("reply".into()));
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&stage.settings).unwrap(),
        serde_json::json!({
            "auth": [{ "token": "Bearer correct \"horse\"" }],
            "on": "2030-01-02",
            "n": [-1, 1.5, true],
        })
    );
    assert_eq!(stage.timeout, Duration::from_secs(30 * 86_400));
    assert_eq!(stage.retry, policy(None, 1000, 90_000));
    assert_eq!((stage.concurrency, stage.memory), (1_000_000, 2 << 30));
    assert!(stage.fresh_instance);
    let (name, topic) = ("again".into(), "chat.in".into());
    assert_eq!(stage.routes, [Route { name, topic }]);
}

#[test]
fn client_properties_are_flat_text_in_file_order() {
    let client = load_text(FULL).unwrap().kafka.client;
    let pairs: Vec<_> = client.iter().map(|p| (&*p.name, &*p.value)).collect();
    assert_eq!(
        pairs,
        [
            ("sasl.password", "correct \"horse\""),
            ("ssl.key.password", "written-out"),
            ("ssl.key.location", "conf/tls/key.pem"),
            ("ssl.crl.location", "/etc/crl.pem"),
            ("ssl.ca.location", "probe"),
            ("linger.ms", "0.5"),
            ("batch.size", "1024"),
            ("check.crcs", "true"),
            ("group.instance.id", "one"),
        ]
    );
    assert!(!format!("{client:?}").contains("written-out"));
}

#[test]
fn secrets_cover_variables_and_written_passwords_but_not_defaults() {
    let config = load_text(FULL).unwrap();
    let line = "correct \"horse\" written-out hidden.topic [::1]:9092 7";
    assert_eq!(
        config.secrets.redact(line),
        "${PASSWORD} <ssl.key.password> ${TOPIC} [::1]:9092 7"
    );
    let dump = format!("{config:?}");
    assert!(!config.secrets.redact(&dump).contains("horse"));
}

#[test]
fn defaults_give_way_to_what_is_written() {
    let retry = |keys| stage_with(keys).retry;
    assert_eq!(retry("retry.base = '1m'"), policy(Some(10), 60_000, 60_000));
    assert_eq!(retry("retry.cap = '10ms'"), policy(Some(10), 10, 10));
    assert_eq!(stage_with("[runtime]\nmemory = '8MiB'").memory, 8 << 20);
}

#[test]
fn placeholders_expand_once() {
    for (written, expanded) in [
        ("a${SEVEN}b${SEVEN}", "a7b7"),
        ("${SEVEN:-1}", "7"),
        ("${UNSET:-a:-b}", "a:-b"),
        ("${UNSET:-}", ""),
        ("${EMPTY:-1}", "1"),
        ("${EMPTY}", ""),
        ("${INDIRECT}", "${PASSWORD}"),
        ("$${SEVEN} $${ ${SEVEN}", "${SEVEN} ${ 7"),
        ("$SEVEN $$ {} $", "$SEVEN $$ {} $"),
    ] {
        let settings = stage_with(&format!("settings.'${{KEY}}' = '{written}'")).settings;
        assert_eq!(settings, format!(r#"{{"${{KEY}}":"{expanded}"}}"#));
    }
}

#[test]
fn outputs_may_meet_again_without_being_a_cycle() {
    let links = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("d", "e")];
    let pipelines = links.map(|(input, output)| {
        format!(
            "[[pipeline]]\nname = '{input}{output}'\ninput = '{input}'\noutput = '{output}'\n\
             stage = [{{ name = 's', plugin = 's.wasm' }}]\n"
        )
    });
    assert_eq!(load_text(&pipelines.concat()).unwrap().pipelines.len(), 5);
}

#[test]
fn the_keys_of_upstreams_and_state_are_read() {
    let config = load_text(FULL).unwrap();
    let (api, chat) = (&config.upstreams[0], &config.pipelines[0]);
    assert_eq!(api.url, "https://api.example.com/v1");
    assert_eq!(api.headers["authorization"], "Bearer correct \"horse\"");
    assert_eq!(api.signing_keys, [[1, 2, 3]]);
    let rate = api.rate.unwrap();
    assert_eq!((rate.interval.as_millis(), rate.burst), (500, 7));
    assert_eq!((api.max_response, api.version), (1024, HttpVersion::Two));
    let seconds = [api.connect_timeout, api.patience].map(|time| time.as_secs());
    assert_eq!(seconds, [2, 3600]);
    assert_eq!(chat.stages[0].upstreams, ["api"]);

    let days = |count: u64| Duration::from_secs(count * 24 * 60 * 60);
    let dedup = chat.dedup.as_ref().unwrap();
    assert_eq!((dedup.id.len(), dedup.window), (2, days(7)));
    assert!(dedup.drop_conflicts);
    assert_eq!(chat.stages[0].state_ttl, Some(days(90)));
}
