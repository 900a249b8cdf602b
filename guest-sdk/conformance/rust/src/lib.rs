//! The conformance guest. ../../suite.toml says what each case must do.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;
use serde_json::{Value, json};
use wasmill_sdk::http::Request;
use wasmill_sdk::{
    Failure, Header, Message, Object, Output, Result, Timer, cache, log, state, timers,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    greeting: String,
    always: Option<String>,
}

#[derive(Deserialize)]
#[serde(try_from = "Written")]
struct Settings {
    written: Written,
    model: String,
}

impl TryFrom<Written> for Settings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let mut how = "cached";
        let shared = cache::get_or_build("model", || {
            how = "built";
            Ok(written.greeting.clone().into())
        })?;
        let model = format!("{how} {}", String::from_utf8_lossy(&shared));
        Ok(Self { written, model })
    }
}

wasmill_sdk::stage!(dispatch, on_timer = summarize);

fn count(message: &Message) -> Result<()> {
    let clicks = state::update("clicks", |clicks: &mut u64| *clicks += 1)?;
    timers::set("idle", Duration::from_secs(600), &clicks)?;
    match message.text()? {
        "spam" => Err(Failure::permanent("spam does not count")),
        _ => Ok(()),
    }
}

fn summarize(timer: &Timer) -> Result<Output> {
    let clicks = state::take::<u64>("clicks")?;
    Output::json(&json!({timer.name(): timer.json::<u64>()?, "clicks": clicks}))
}

fn post(message: &Message) -> Result<Output> {
    let response = Request::post("http://api/orders")
        .header("idempotency-key", message.id())
        .json(&message.json::<Value>()?)?
        .send()?;
    Output::json(&response.json::<Value>()?)
}

fn dispatch(message: &Message, settings: &Settings) -> Result<Vec<Output>> {
    let asked;
    let name = match &settings.written.always {
        Some(name) => name,
        None => {
            asked = String::from_utf8(message.header("do").unwrap_or_default())?;
            &asked
        }
    };
    match name.as_str() {
        "drop" => Ok(Vec::new()),
        "count" => count(message).map(|()| Vec::new()),
        "speak" => {
            for write in [log::debug, log::info, log::warn, log::error] {
                write(message.text()?);
            }
            println!("printed");
            Ok(Vec::new())
        }
        "split" => {
            let items: Vec<String> = message.json()?;
            Ok(items.into_iter().map(Output::bytes).collect())
        }
        "shape" => Ok(shape()),
        name => Ok(vec![one_output(name, message, settings)?]),
    }
}

fn one_output(name: &str, message: &Message, settings: &Settings) -> Result<Output> {
    static CALLS: AtomicU64 = AtomicU64::new(1);
    let store = || {
        state::set_bytes("blob", message.value().unwrap_or_default());
        state::get_bytes("blob").map_or(Output::null(), Output::bytes)
    };
    match name {
        "keep" => Ok(Output::keep()),
        "copy" => Ok(message.value().map_or(Output::null(), Output::bytes)),
        "greet" => {
            let mut chat: Object = message.json()?;
            let name: String = chat.get("session").ok_or("it has no session")?.parse()?;
            chat.set("text", &format!("{}, {name}!", settings.written.greeting))?;
            Output::json(&chat)
        }
        "text" => Ok(Output::bytes(message.text()?)),
        "model" => Ok(Output::bytes(settings.model.clone())),
        "random" => Output::json(&RandomState::new().hash_one(())),
        "describe" => describe(message),
        "flaky" if message.attempt() < message.json()? => Err(Failure::transient("not yet")),
        "flaky" => Output::json(&message.attempt()),
        "later" if message.attempt() == 1 => Err(Failure::retry_after(
            Duration::from_secs(3600),
            "come back later",
        )),
        "later" => minutes_waited(message),
        "explode" => explode(),
        "store" => Ok(store()),
        "churn" => Ok(store().header("trace", CALLS.fetch_add(1, Relaxed).to_string())),
        "forget" => {
            state::delete("clicks");
            timers::cancel("idle");
            Output::json(&state::names())
        }
        "post" => post(message),
        "put" => {
            let request = Request::new("PUT", "http://api/blob");
            let response = request.body(message.value().unwrap_or_default()).send()?;
            let kind = response.get_header("X-Kind").unwrap_or_default().to_owned();
            Ok(Output::bytes(response.body).header("kind", kind))
        }
        "get" => {
            Request::get(message.text()?).send()?;
            minutes_waited(message)
        }
        "unchecked" => match Request::get(message.text()?).send_unchecked()? {
            response if response.status == 404 => Output::json(&404),
            response => Output::json(&response.check_retrying(&[409])?.status),
        },
        "sleep" => {
            std::thread::sleep(Duration::from_millis(message.json()?));
            Ok(Output::keep())
        }
        _ => Err(Failure::permanent("there is no such case")),
    }
}

#[inline(never)]
fn explode() -> ! {
    panic!("boom")
}

fn minutes_waited(message: &Message) -> Result<Output> {
    let now_ms = UNIX_EPOCH.elapsed()?.as_millis() as i64;
    Output::json(&((now_ms - message.timestamp_ms()) / 60_000))
}

fn describe(message: &Message) -> Result<Output> {
    let text = |bytes: Option<Vec<u8>>| bytes.and_then(|bytes| String::from_utf8(bytes).ok());
    let names = message.headers().into_iter().map(|header| header.name);
    let origin = message.origin();
    Output::json(&json!({
        "id": message.id(),
        "session": text(message.session()),
        "key": text(message.key()),
        "headers": names.collect::<Vec<_>>(),
        "trace": text(message.header("trace")),
        "timestamp_ms": message.timestamp_ms(),
        "attempt": message.attempt(),
        "origin": origin.map(|at| format!("{}/{}/{}", at.topic, at.partition, at.offset)),
    }))
}

fn shape() -> Vec<Output> {
    let null = Header {
        name: "twice".into(),
        value: None,
    };
    vec![
        Output::bytes("a").key("other"),
        Output::null().null_key(),
        Output::keep().header("trace", "new"),
        Output::keep().headers([Header::new("twice", "1"), null]),
        Output::keep().timestamp_ms(1_893_456_000_123),
        Output::keep().route("side"),
    ]
}
