//! Calls from the host to the plugin.

use std::cell::RefCell;

use super::Envelope;
use super::bindings::exports::wasmill::plugin::handler::Guest;
use super::bindings::wasmill::plugin::types as wit;
use crate::output::Field;
use crate::{Failure, Handler, Header, Message, Output, Outputs, settings};

type Outcome = Result<Vec<wit::Output>, wit::Failure>;

/// A handler with its settings. It is boxed because a static cannot have an inferred type.
pub struct Stage(Box<dyn Fn(&Message) -> Outcome>);

impl Stage {
    /// Reads `settings` as the type that `handler` takes.
    pub fn new<Signature, H: Handler<Signature>>(
        handler: H,
        settings: &str,
    ) -> Result<Self, String> {
        let settings = settings::parse(settings)?;
        Ok(Self(Box::new(move |message| {
            let outputs = handler
                .call(message, &settings)
                .map_err(lower_failure)?
                .into_outputs();
            Ok(outputs
                .map(|output| lower_output(output, message))
                .collect())
        })))
    }
}

thread_local! {
    static STAGE: RefCell<Option<Stage>> = const { RefCell::new(None) };
}

/// What `stage!` implements.
pub trait Plugin {
    /// Pairs the plugin's handler with `settings`.
    fn configure(settings: &str) -> Result<Stage, String>;
}

impl<P: Plugin> Guest for P {
    fn init(settings: String) -> Result<(), String> {
        // With no WASI there is no stderr, and a panic's message would be lost.
        #[cfg(target_os = "unknown")]
        std::panic::set_hook(Box::new(|panic| crate::log::error(panic.to_string())));

        STAGE.set(Some(P::configure(&settings)?));
        Ok(())
    }

    fn handle(value: Option<Vec<u8>>) -> Outcome {
        STAGE.with_borrow(|stage| {
            let Stage(call) = stage.as_ref().expect("the host calls init first");
            call(&Message {
                value,
                envelope: Envelope,
            })
        })
    }

    fn on_timer(name: String, _value: Vec<u8>) -> Outcome {
        Err(wit::Failure::Permanent(format!(
            "the timer {name:?} fired, but this plugin has no timer handler"
        )))
    }
}

#[inline]
fn lower_output(output: Output, message: &Message) -> wit::Output {
    wit::Output {
        value: lower_field(output.value),
        key: lower_field(output.key),
        headers: output.headers.resolve(message).map(lower_headers),
        timestamp_ms: output.timestamp_ms,
        route: output.route,
    }
}

fn lower_field(field: Field) -> wit::Field {
    match field {
        Field::Keep => wit::Field::Keep,
        Field::Null => wit::Field::Null,
        Field::Bytes(bytes) => wit::Field::Bytes(bytes),
    }
}

fn lower_headers(headers: Vec<Header>) -> Vec<wit::Header> {
    headers
        .into_iter()
        .map(|Header { name, value }| wit::Header { name, value })
        .collect()
}

fn lower_failure(failure: Failure) -> wit::Failure {
    match failure {
        Failure::Permanent { reason } => wit::Failure::Permanent(reason),
        Failure::Transient { reason, after } => {
            // Rounded up, since it is the shortest wait allowed.
            let after_ms = after.map(|wait| {
                wait.as_nanos()
                    .div_ceil(1_000_000)
                    .try_into()
                    .unwrap_or(u64::MAX)
            });
            wit::Failure::Transient(wit::Retry { reason, after_ms })
        }
    }
}
