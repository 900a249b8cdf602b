//! Posts each value to a webhook, with the headers that let the receiver drop a repeat.

use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use wasmill_sdk::http::Request;
use wasmill_sdk::{Message, Output, Result};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    upstream: String,
    path: Path,
    content_type: String,
    retry_statuses: Vec<u16>,
    receipt: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            upstream: "app".into(),
            path: Path::default(),
            content_type: "application/json".into(),
            retry_statuses: Vec::new(),
            receipt: false,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
struct Path(String);

impl TryFrom<String> for Path {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        // Otherwise it would run into the upstream's name.
        if !path.is_empty() && !path.starts_with(['/', '?']) {
            return Err(format!("{path:?} is not a path; write \"/{path}\""));
        }
        Ok(Self(path))
    }
}

#[derive(Serialize)]
struct Receipt {
    id: String,
    status: u16,
}

wasmill_sdk::stage!(deliver);

fn deliver(message: &Message, settings: &Settings) -> Result<Option<Output>> {
    let id = message.id();
    // The time of this attempt, not of the message: receivers refuse an old one as a replay.
    let timestamp = UNIX_EPOCH.elapsed()?.as_secs();
    let response = Request::post(format!("http://{}{}", settings.upstream, settings.path.0))
        .header("content-type", &settings.content_type)
        .header("idempotency-key", &id)
        .header("webhook-id", &id)
        .header("webhook-timestamp", timestamp.to_string())
        .body(message.value().ok_or("the value is null")?)
        .send_unchecked()?
        .check_retrying(&settings.retry_statuses)?;
    let receipt = Receipt {
        id,
        status: response.status,
    };
    settings.receipt.then(|| Output::json(&receipt)).transpose()
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::Failure;
    use wasmill_sdk::http::Response;
    use wasmill_sdk::testing::Stage;

    use super::*;

    fn answering(status: u16, settings: &str) -> Stage {
        let stage = Stage::new(deliver, settings).unwrap();
        stage.mock_http(move |_| Ok(Response::new(status, "")))
    }

    fn message() -> Message {
        Message::new(*b"{ \xff").with_id("m1")
    }

    #[test]
    fn the_value_is_posted_byte_for_byte_with_its_id_and_the_time() {
        let stage = answering(204, "{}");
        assert_eq!(stage.handle(&message()), Ok(vec![]));
        let sent = &stage.requests()[0];
        assert_eq!((&*sent.method, &*sent.url), ("POST", "http://app"));
        assert_eq!(sent.body, b"{ \xff");
        assert_eq!(
            ["idempotency-key", "webhook-id"].map(|name| sent.get_header(name)),
            [Some("m1"); 2]
        );
        let timestamp: u64 = sent
            .get_header("webhook-timestamp")
            .unwrap()
            .parse()
            .unwrap();
        assert!(UNIX_EPOCH.elapsed().unwrap().as_secs().abs_diff(timestamp) < 60);
    }

    #[test]
    fn the_address_and_type_can_be_chosen_and_a_receipt_asked_for() {
        let settings =
            r#"{"upstream":"crm","path":"/notes","content_type":"text/plain","receipt":true}"#;
        let stage = answering(201, settings);
        assert_eq!(
            stage.handle(&message()).unwrap()[0].text(),
            r#"{"id":"m1","status":201}"#
        );
        let sent = &stage.requests()[0];
        assert_eq!(
            (&*sent.url, sent.get_header("content-type")),
            ("http://crm/notes", Some("text/plain"))
        );
    }

    #[test]
    fn the_status_decides_between_a_retry_and_a_dead_letter() {
        let failure =
            |status, settings| answering(status, settings).handle(&message()).unwrap_err();
        assert_eq!(failure(503, "{}"), Failure::transient("HTTP 503"));
        assert_eq!(failure(409, "{}"), Failure::permanent("HTTP 409"));
        assert_eq!(
            failure(409, r#"{"retry_statuses":[409]}"#),
            Failure::transient("HTTP 409")
        );
    }

    #[test]
    fn a_null_value_is_not_sent() {
        let stage = answering(200, "{}");
        assert_eq!(
            stage.handle(&Message::null()),
            Err(Failure::permanent("the value is null"))
        );
        assert_eq!(stage.requests(), []);
    }

    #[test]
    fn a_path_needs_its_slash() {
        assert_eq!(
            Stage::new(deliver, r#"{"path":"hooks"}"#).unwrap_err(),
            r#"setting `path`: "hooks" is not a path; write "/hooks""#
        );
    }
}
