//! A dead letter as a config test, which fails for as long as its stage does.

use base64::prelude::{BASE64_STANDARD, Engine};
use toml::{Table, Value};
use wasmill_core::dead_letter::DeadLetter;
use wasmill_core::message::Message;

use crate::config::Pipeline;
use crate::text::{Printable, shortened};

const COMMENT_BYTES: usize = 300;

pub fn render(letter: &DeadLetter, pipeline: &Pipeline) -> String {
    let DeadLetter {
        id,
        stage,
        error,
        message:
            Message {
                key,
                value,
                headers,
                timestamp_ms,
            },
        ..
    } = letter;
    let headers = headers.iter().map(|header| {
        vec![
            String::from_utf8_lossy(&header.name).as_ref().into(),
            bytes(header.value.as_deref()),
        ]
    });
    let mut sent = Table::from_iter([
        ("topic".into(), pipeline.input.as_str().into()),
        ("key".into(), bytes(key.as_deref())),
        ("value".into(), bytes(value.as_deref())),
        ("headers".into(), headers.collect::<Vec<_>>().into()),
    ]);
    sent.extend(
        timestamp_ms
            .filter(|ms| *ms >= 0)
            .map(|ms| ("timestamp_ms".into(), ms.into())),
    );
    // A record that was refused before its first stage must meet the same checks again.
    if letter.attempts > 0 {
        sent.insert("stage".into(), stage.as_str().into());
        sent.extend(
            letter
                .session
                .as_deref()
                .map(|session| ("session".into(), bytes(Some(session)))),
        );
        sent.extend(
            letter
                .timer
                .clone()
                .map(|timer| ("timer".into(), timer.into())),
        );
    }

    let upstreams = pipeline
        .stages
        .iter()
        .flat_map(|stage| &stage.upstreams)
        .collect::<std::collections::BTreeSet<_>>();
    let mocks: String = upstreams
        .into_iter()
        .map(|name| format!("# mock.{name:?} = [{{ status = 200 }}]\n"))
        .collect();
    let error = shortened(&Printable(error.as_bytes()).to_string(), COMMENT_BYTES);
    format!(
        "\n# It failed with: {error}\n# The session starts with no state here, and each upstream that is called needs a mock.\n\
         [[test]]\nname = \"dead letter {id} goes through\"\n{mocks}send = [{}]\nexpect.dead_letters = []",
        Value::Table(sent)
    )
}

fn bytes(bytes: Option<&[u8]>) -> Value {
    let form = |name: &str, value: Value| Table::from_iter([(name.into(), value)]).into();
    match bytes.map(|bytes| (str::from_utf8(bytes), bytes)) {
        None => form("null", true.into()),
        Some((Ok(text), _)) if !text.contains(char::is_control) => text.into(),
        Some((_, bytes)) => form("base64", BASE64_STANDARD.encode(bytes).into()),
    }
}
