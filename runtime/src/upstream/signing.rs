//! Standard Webhooks signatures.

use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{HeaderMap, HeaderValue, InvalidHeaderValue};
use ring::hmac;
use wasmill_core::id::MessageId;

pub struct Signer(Vec<hmac::Key>);

impl Signer {
    /// `None` if there is no key.
    pub fn new(keys: &[Vec<u8>]) -> Option<Self> {
        let prepared = keys
            .iter()
            .map(|key| hmac::Key::new(hmac::HMAC_SHA256, key));
        (!keys.is_empty()).then(|| Self(prepared.collect()))
    }

    /// Keeps a `webhook-id` that is there, and replaces the other two headers.
    pub fn sign(
        &self,
        headers: &mut HeaderMap,
        message: MessageId,
        body: &[u8],
    ) -> Result<(), InvalidHeaderValue> {
        let id = match headers.get("webhook-id").filter(|id| !id.is_empty()) {
            Some(id) => id.clone(),
            None => HeaderValue::from_bytes(&message.text())?,
        };
        // Not the engine's clock, which a local run may have moved: the receiver checks it.
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let signatures = self.signatures(id.as_bytes().trim_ascii(), now.as_secs(), body);
        headers.insert("webhook-id", id);
        headers.insert("webhook-timestamp", now.as_secs().into());
        headers.insert("webhook-signature", signatures.try_into()?);
        Ok(())
    }

    fn signatures(&self, id: &[u8], timestamp: u64, body: &[u8]) -> String {
        let timestamp = format!(".{timestamp}.");
        let signature = |key| {
            let mut context = hmac::Context::with_key(key);
            for part in [id, timestamp.as_bytes(), body] {
                context.update(part);
            }
            format!("v1,{}", BASE64_STANDARD.encode(context.sign()))
        };
        self.0.iter().map(signature).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_test_vector_of_the_standard_webhooks_libraries() {
        let key = BASE64_STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw");
        let signer = Signer::new(&[key.unwrap()]).unwrap();
        let (id, body) = (b"msg_p5jXN8AQM9LWM0D4loKWxJek", br#"{"test": 2432232314}"#);
        assert_eq!(
            signer.signatures(id, 1_614_265_330, body),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }
}
