//! Calls from the host to the plugin.

use std::cell::RefCell;

use super::bindings::exports::wasmill::plugin::handler::Guest;
use super::bindings::wasmill::plugin::types as wit;
use super::{Envelope, whole_ms};
use crate::handler::Handlers;
use crate::output::Field;
use crate::{Failure, Handler, Header, Message, Output, Timer, TimerHandler};

type Outcome = Result<Vec<wit::Output>, wit::Failure>;

/// The plugin's handlers with their settings.
pub struct Stage(Handlers<wit::Output>);

impl Stage {
    /// Reads `settings` as the type that the handlers take.
    pub fn new<M, T, H: Handler<M>>(
        on_message: H,
        on_timer: impl TimerHandler<T, H::Settings>,
        settings: &str,
    ) -> Result<Self, String> {
        Handlers::new(on_message, on_timer, settings, lower_output).map(Self)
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
        call(|handlers| (handlers.on_message)(&message(value)))
    }

    fn on_timer(name: String, value: Vec<u8>) -> Outcome {
        let message = message(Some(value));
        call(|handlers| (handlers.on_timer)(&Timer { name, message }))
    }
}

fn call(
    handler: impl FnOnce(&Handlers<wit::Output>) -> crate::Result<Vec<wit::Output>>,
) -> Outcome {
    STAGE.with_borrow(|stage| {
        let Stage(handlers) = stage.as_ref().expect("the host calls init first");
        handler(handlers).map_err(lower_failure)
    })
}

fn message(value: Option<Vec<u8>>) -> Message {
    Message {
        value,
        envelope: Envelope,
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
            let after_ms = after.map(whole_ms);
            wit::Failure::Transient(wit::Retry { reason, after_ms })
        }
    }
}
