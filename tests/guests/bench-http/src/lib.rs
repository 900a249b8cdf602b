//! The benchmarks' stage, where the wait is a call to an upstream.

#[path = "../../bench/src/chat.rs"]
mod chat;

use chat::Chat;
use wasmill_sdk::http::Request;
use wasmill_sdk::{Message, Output, Result};

wasmill_sdk::stage!(post);

fn post(message: &Message) -> Result<Output> {
    let chat = Chat::measure(message, 0)?;
    Request::post("http://mock/")
        .body(message.value().unwrap_or_default())
        .send()?;
    Output::json(&chat)
}

#[cfg(test)]
mod tests {
    use wasmill_sdk::http::Response;
    use wasmill_sdk::testing::Stage;

    use super::*;

    #[test]
    fn the_value_is_posted_and_measured() {
        let value = r#"{"session":"a","seq":1,"sent":2,"text":"hi"}"#;
        let stage = Stage::new(post, "{}")
            .unwrap()
            .mock_http(|_| Ok(Response::new(200, "")));
        let outputs = stage.handle(&Message::new(value)).unwrap();
        assert!(outputs[0].text().ends_with(r#""length":2}"#));
        assert_eq!(
            stage.requests(),
            [Request::post("http://mock/").body(value)]
        );
    }
}
