//! Plays the host's part: keeps sessions, fires timers and answers HTTP.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::Emitted;
use crate::handler::{Handlers, refuse_timer};
use crate::host::native::{Call, Envelope, Session, Upstreams};
use crate::host::whole_ms;
use crate::http::{Request, Response};
use crate::{Failure, Handler, Message, Result, Timer, TimerHandler};

/// A stage as the host would run it. Its clock starts at zero and moves only with [`Stage::advance`].
pub struct Stage {
    handlers: Handlers<Emitted>,
    sessions: RefCell<BTreeMap<Vec<u8>, Session>>,
    now_ms: Cell<u64>,
    /// Gives each firing an id of its own, which its retries share.
    timers_spent: Cell<u64>,
    upstreams: Upstreams,
    requests: Rc<RefCell<Vec<Request>>>,
}

impl Stage {
    /// Reads `settings`, a JSON object. The error is what the host would report for them.
    pub fn new<M>(handler: impl Handler<M>, settings: &str) -> Result<Self, String> {
        Self::with_timers(handler, refuse_timer, settings)
    }

    /// Like [`Stage::new`], for a stage with a timer handler.
    pub fn with_timers<M, T, H: Handler<M>>(
        handler: H,
        on_timer: impl TimerHandler<T, H::Settings>,
        settings: &str,
    ) -> Result<Self, String> {
        Ok(Self {
            handlers: Handlers::new(handler, on_timer, settings, Emitted::new)?,
            sessions: RefCell::default(),
            now_ms: Cell::new(0),
            timers_spent: Cell::new(0),
            upstreams: Rc::new(|_| Err("this stage is granted no upstream".into())),
            requests: Rc::default(),
        })
    }

    /// Answers the stage's HTTP requests with `mock`. An `Err` from it is a network fault.
    pub fn mock_http(mut self, mock: impl FnMut(&Request) -> Result<Response> + 'static) -> Self {
        let (mock, requests) = (RefCell::new(mock), Rc::clone(&self.requests));
        self.upstreams = Rc::new(move |request| {
            let response = mock.borrow_mut()(&request);
            requests.borrow_mut().push(request);
            response
        });
        self
    }

    /// Makes one attempt at `message`.
    pub fn handle(&self, message: &Message) -> Result<Vec<Emitted>> {
        self.attempt(message, None, || (self.handlers.on_message)(message))
    }

    /// Moves the clock on, fires the timers that fall due, earliest first, and returns their outputs.
    ///
    /// A failure is returned in their place, and leaves later timers to the next `advance`. If it
    /// is transient, that begins with another attempt at the same timer.
    pub fn advance(&self, time: Duration) -> Result<Vec<Emitted>> {
        let until_ms = self.now_ms.get().saturating_add(whole_ms(time));
        let mut emitted = Vec::new();
        let outcome = loop {
            let Some((due_ms, timer)) = self
                .earliest_timer()
                .filter(|(due_ms, _)| *due_ms <= until_ms)
            else {
                break Ok(emitted);
            };
            self.now_ms.set(self.now_ms.get().max(due_ms));
            match self.fire(&timer) {
                Ok(outputs) => emitted.extend(outputs),
                Err(failure) => break Err(failure),
            }
        };
        self.now_ms.set(until_ms);
        outcome
    }

    /// A session's state value. Panics if it is not the JSON of a `T`.
    #[track_caller]
    pub fn state<T: DeserializeOwned>(&self, session: impl AsRef<[u8]>, name: &str) -> Option<T> {
        let value = self.session(session.as_ref()).state.remove(name)?;
        Some(serde_json::from_slice(&value).expect("the state is not the expected JSON"))
    }

    /// The names of a session's timers that have yet to fire, in the order of setting.
    pub fn pending_timers(&self, session: impl AsRef<[u8]>) -> Vec<String> {
        let timers = self.session(session.as_ref()).timers;
        timers.into_iter().map(|timer| timer.name).collect()
    }

    /// Every request that has reached the mock, in order.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.borrow().clone()
    }

    fn session(&self, id: &[u8]) -> Session {
        self.sessions.borrow().get(id).cloned().unwrap_or_default()
    }

    /// Keeps what `handler` changed, and spends the timer `firing`, only if it succeeds.
    fn attempt(
        &self,
        message: &Message,
        firing: Option<&str>,
        handler: impl FnOnce() -> Result<Vec<Emitted>>,
    ) -> Result<Vec<Emitted>> {
        let mut session = message.session().map(|id| self.session(&id));
        if let Some((session, name)) = session.as_mut().zip(firing) {
            session.cancel(name);
        }
        let call = Call {
            session,
            key: message.key(),
            now_ms: self.now_ms.get(),
            upstreams: Rc::clone(&self.upstreams),
        };
        let (emitted, session) = call.run(handler)?;
        self.sessions
            .borrow_mut()
            .extend(message.session().zip(session));
        Ok(emitted)
    }

    fn earliest_timer(&self) -> Option<(u64, Timer)> {
        let sessions = self.sessions.borrow();
        let (session, pending) = sessions
            .iter()
            .flat_map(|(id, session)| session.timers.iter().map(move |timer| (id, timer)))
            .min_by_key(|(_, timer)| timer.due_ms)?;
        let envelope = Envelope {
            id: format!("timer-{}", self.timers_spent.get()),
            session: Some(session.clone()),
            key: pending.key.clone(),
            headers: Vec::new(),
            timestamp_ms: pending.due_ms.try_into().unwrap_or(i64::MAX),
            attempt: pending.failed_attempts + 1,
            origin: None,
        };
        let message = Message {
            value: Some(pending.value.clone()),
            envelope,
        };
        Some((
            pending.due_ms,
            Timer {
                name: pending.name.clone(),
                message,
            },
        ))
    }

    fn fire(&self, timer: &Timer) -> Result<Vec<Emitted>> {
        let outcome = self.attempt(timer, Some(timer.name()), || {
            (self.handlers.on_timer)(timer)
        });
        let mut sessions = self.sessions.borrow_mut();
        let session = timer.session().and_then(|id| sessions.get_mut(&id));
        let session = session.expect("a timer has a session");
        match outcome {
            Ok(_) => {}
            Err(Failure::Permanent { .. }) => session.cancel(timer.name()),
            Err(Failure::Transient { .. }) => {
                session.count_failure(timer.name());
                return outcome;
            }
        }
        self.timers_spent.update(|spent| spent + 1);
        outcome
    }
}

// Lets a test call `unwrap_err` on `Stage::new`.
impl std::fmt::Debug for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Stage").finish_non_exhaustive()
    }
}
