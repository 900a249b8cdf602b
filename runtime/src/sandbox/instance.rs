//! One running copy of a plugin.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use humantime::format_duration;
use wasmill_core::retry::FailureKind;
use wasmtime::{Store, WasmBacktrace};

use super::bindings::{self, wasmill::plugin::types::Failure as GuestFailure};
use super::budget::Reservation;
use super::command;
use super::host::{Denied, Host, StageCache, review};
use super::limiter::{Limiter, Overrun};
use super::plugin::{Code, Digest, Plugin};
use super::time_slice::{CallClock, FIRST_SLICE_TICKS};
use super::{Call, Failure, Outcome};
use crate::config::Stage;
use crate::limits;
use crate::throttle::Throttle;
use crate::upstream::Grants;

/// All that is needed to make a stage's instances.
pub struct Blueprint {
    pub plugin: Plugin,
    pub digest: Digest,
    pub stage: Stage,
    pub pipeline: String,
    pub input: String,
    pub grants: Grants,
    pub cache: StageCache,
    pub log: Throttle,
}

impl Blueprint {
    /// Whether it gives the same code the same settings.
    pub fn runs_same_as(&self, other: &Self) -> bool {
        self.digest == other.digest && self.stage.settings == other.stage.settings
    }

    /// For two blueprints of one stage: whether an instance of either will do for both.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let limits = |stage: &Stage| {
            (
                stage.timeout,
                stage.concurrency,
                stage.memory,
                stage.fresh_instance,
            )
        };
        self.runs_same_as(other)
            && limits(&self.stage) == limits(&other.stage)
            && self.grants.are_same_as(&other.grants)
    }
}

/// Why a guest did not come back with an answer of its own.
pub enum Stopped {
    Failed(Failure),
    NoRoom,
}

enum Guest {
    Component(bindings::Stage),
    Command(command::Entry),
}

pub struct Instance {
    store: Store<Host>,
    guest: Guest,
    clock: CallClock,
    timeout: Duration,
    calls_left: u32,
    /// Memory use at which the instance is replaced, before a leak can make a call fail.
    bloated_at: usize,
}

impl Instance {
    pub(super) async fn new(
        blueprint: &Arc<Blueprint>,
        reservation: Reservation,
        clock: CallClock,
    ) -> Result<Box<Self>, Stopped> {
        let Blueprint { plugin, stage, .. } = &**blueprint;
        let limiter = Limiter::new(reservation, stage.memory);
        let host = Host::new(blueprint.clone(), limiter, clock.requests.clone());
        let mut store = Store::new(plugin.code.engine(), host);
        store.limiter(|host| &mut host.limiter);
        store.set_hostcall_fuel(limits::CALL_BYTES);
        store.set_max_component_handles(2 * limits::INSTANCE_RESOURCES);
        let interrupter = clock.clone();
        store.epoch_deadline_callback(move |_| Ok(interrupter.interrupt()));
        store.set_epoch_deadline(FIRST_SLICE_TICKS);

        let start = async {
            let guest = match &plugin.code {
                Code::Component(code) => code.instantiate_async(&mut store).await?,
                Code::Command(code) => {
                    let entry = command::instantiate(code, &mut store).await?;
                    return Ok((Guest::Command(entry), Ok(())));
                }
            };
            let answer = guest
                .wasmill_plugin_handler()
                .call_init(&mut store, &stage.settings)
                .await?;
            Ok((Guest::Component(guest), answer))
        };
        let ended = clock.limit(stage.timeout, start).await;
        let (guest, answer) = conclude(store.data_mut(), ended)?;
        answer.map_err(|reason| Stopped::Failed(Failure::permanent(&reason)))?;

        store.data_mut().initialised = true;
        let used = store.data().limiter.used();
        let serves_once = stage.fresh_instance || matches!(guest, Guest::Command(_));
        Ok(Box::new(Self {
            store,
            guest,
            clock,
            timeout: stage.timeout,
            calls_left: if serves_once {
                1
            } else {
                limits::INSTANCE_CALLS
            },
            bloated_at: used + stage.memory.saturating_sub(used) / 4 * 3,
        }))
    }

    pub(super) fn reservation(&mut self) -> &mut Reservation {
        &mut self.store.data_mut().limiter.reservation
    }

    /// Leaves `call` as it found it, ready for another attempt or a dead letter.
    pub async fn handle(&mut self, call: &mut Call) -> Outcome {
        // Only a guest that returns may be called again.
        let calls_left = mem::take(&mut self.calls_left);
        let (value, timer) = (call.message.value.take(), call.timer.take());
        mem::swap(&mut self.store.data_mut().call, call);
        self.store.set_epoch_deadline(FIRST_SLICE_TICKS);

        let store = &mut self.store;
        let ended = match (&self.guest, &timer) {
            // A timer is here only if the stage's last plugin set it, and has no meaning to a command.
            (Guest::Command(_), Some(_)) => Some(Ok(Err(GuestFailure::Permanent(
                "a WASI command cannot handle a timer".into(),
            )))),
            (Guest::Command(entry), None) => {
                let running = command::run(entry, store, value.as_deref());
                Box::pin(self.clock.limit(self.timeout, running)).await
            }
            (Guest::Component(guest), None) => {
                let handler = guest.wasmill_plugin_handler();
                self.clock
                    .limit(self.timeout, handler.call_handle(store, value.as_deref()))
                    .await
            }
            (Guest::Component(guest), Some(name)) => {
                let handler = guest.wasmill_plugin_handler();
                let firing =
                    handler.call_on_timer(store, name, value.as_deref().unwrap_or_default());
                Box::pin(self.clock.limit(self.timeout, firing)).await
            }
        };

        let host = self.store.data_mut();
        let answer = conclude(host, ended);
        host.limiter.settle();
        mem::swap(&mut host.call, call);
        (call.message.value, call.timer) = (value, timer);
        let ending = host.outside.end_call();
        let left_open = ending.as_ref().is_some_and(|ending| ending.left_open);
        if answer.is_ok() && !left_open && host.limiter.used() <= self.bloated_at {
            self.calls_left = calls_left - 1;
        }
        let outcome = match answer {
            Ok(Ok(outputs)) => Outcome::Succeeded(outputs),
            Ok(Err(GuestFailure::Permanent(reason))) => {
                Outcome::Failed(Failure::permanent(&reason))
            }
            Ok(Err(GuestFailure::Transient(retry))) => {
                let after = Duration::from_millis(retry.after_ms.unwrap_or(0));
                Outcome::Failed(Failure::new(
                    FailureKind::Transient { after },
                    &retry.reason,
                ))
            }
            Err(Stopped::Failed(failure)) => Outcome::Failed(failure),
            Err(Stopped::NoRoom) => Outcome::NoRoom,
        };
        match ending {
            Some(ending) => Box::pin(review(outcome, ending, call)).await,
            None => outcome,
        }
    }

    pub(super) fn is_reusable(&self) -> bool {
        self.calls_left > 0
    }

    pub(super) fn memory(&self) -> usize {
        self.store.data().limiter.used()
    }

    pub(super) fn release_spare_memory(&mut self) {
        self.store.data_mut().limiter.settle();
    }
}

/// Logs what the guest printed, and tells its answer from the ways in which it was stopped.
fn conclude<T>(host: &mut Host, ended: Option<wasmtime::Result<T>>) -> Result<T, Stopped> {
    let last_words = host.end_log();
    match ended {
        Some(Ok(answer)) => Ok(answer),
        Some(Err(error)) => Err(explain(&error, last_words)),
        None => {
            let timeout = format_duration(host.blueprint.stage.timeout);
            Err(Stopped::Failed(Failure::transient(&format!(
                "timed out after {timeout}"
            ))))
        }
    }
}

#[cold]
fn explain(error: &wasmtime::Error, last_words: Option<String>) -> Stopped {
    let cause = error.root_cause().to_string();
    Stopped::Failed(if let Some(overrun) = error.downcast_ref::<Overrun>() {
        match overrun {
            Overrun::Budget => return Stopped::NoRoom,
            Overrun::StageLimit(_) => Failure::new(FailureKind::Crash, &cause),
        }
    } else if error.is::<Denied>() {
        Failure::permanent(&cause)
    } else if cause.contains("fuel allocated for hostcalls") {
        // wasmtime keeps this error's type private.
        let limit = ByteSize(limits::CALL_BYTES as u64);
        Failure::permanent(&format!(
            "it handed the host more than the limit of {limit} at once"
        ))
    } else {
        let printed = last_words
            .map(|text| format!("; it printed: {text}"))
            .unwrap_or_default();
        Failure::new(
            FailureKind::Crash,
            &format!("the plugin trapped: {cause}{printed}{}", stack_trace(error)),
        )
    })
}

/// The functions that were running, innermost first. Empty if the plugin was stripped of their names.
fn stack_trace(error: &wasmtime::Error) -> String {
    // Only its display demangles names. Each line ends in MODULE!FUNCTION.
    let shown = error
        .downcast_ref::<WasmBacktrace>()
        .map(ToString::to_string)
        .unwrap_or_default();
    let names = shown
        .lines()
        .skip(1)
        .filter_map(|line| Some(line.split_once('!')?.1));
    let names = names.filter(|name| !name.starts_with("<wasm function"));
    names.flat_map(|name| ["\n    at ", name]).collect()
}
