//! The call in progress on this thread, and the imports that act on it.

use std::cell::RefCell;
use std::rc::Rc;

use super::session::{PendingTimer, Session};
use crate::http::{Request, Response};
use crate::{Failure, Result};

const OUTSIDE_A_CALL: &str =
    "state, timers and HTTP work only in a handler that `testing::Stage` runs";

pub(crate) type Upstreams = Rc<dyn Fn(Request) -> Result<Response>>;

pub(crate) struct Call {
    /// A copy, so that a failed call changes nothing.
    pub session: Option<Session>,
    pub key: Option<Vec<u8>>,
    pub now_ms: u64,
    pub upstreams: Upstreams,
}

thread_local! {
    static CALL: RefCell<Option<Call>> = const { RefCell::new(None) };
    /// Why the host would have ended the call. Here the handler runs on, and its result is ignored.
    static DENIAL: RefCell<Option<&'static str>> = const { RefCell::new(None) };
}

impl Call {
    /// Returns the handler's result, and the session as it left it.
    pub fn run<T>(self, handler: impl FnOnce() -> Result<T>) -> Result<(T, Option<Session>)> {
        CALL.set(Some(self));
        DENIAL.set(None);
        let outcome = handler();
        let session = CALL.take().and_then(|call| call.session);
        match DENIAL.take() {
            Some(reason) => Err(Failure::permanent(reason)),
            None => Ok((outcome?, session)),
        }
    }
}

fn with_call<T>(action: impl FnOnce(&mut Call) -> T) -> T {
    CALL.with_borrow_mut(|call| action(call.as_mut().expect(OUTSIDE_A_CALL)))
}

fn with_session<T>(action: impl FnOnce(&mut Session) -> T) -> T {
    let (result, denial) = with_call(|call| match &mut call.session {
        Some(session) => (action(session), session.broken_limit()),
        None => (
            action(&mut Session::default()),
            Some("state and timers need a session"),
        ),
    });
    DENIAL.set(DENIAL.take().or(denial));
    result
}

pub(crate) fn send(request: Request) -> Result<Response> {
    with_call(|call| Rc::clone(&call.upstreams))(request)
}

pub(crate) mod state {
    use super::with_session;

    pub fn get(name: &str) -> Option<Vec<u8>> {
        with_session(|session| session.state.get(name).cloned())
    }

    pub fn set(name: &str, value: &[u8]) {
        with_session(|session| session.state.insert(name.into(), value.into()));
    }

    pub fn delete(name: &str) {
        with_session(|session| session.state.remove(name));
    }

    pub fn names() -> Vec<String> {
        with_session(|session| session.state.keys().cloned().collect())
    }
}

pub(crate) mod timers {
    use super::{PendingTimer, with_call, with_session};

    pub fn set(name: &str, delay_ms: u64, value: &[u8]) {
        cancel(name);
        let timer = with_call(|call| PendingTimer {
            name: name.into(),
            due_ms: call.now_ms.saturating_add(delay_ms),
            key: call.key.clone(),
            value: value.into(),
            failed_attempts: 0,
        });
        with_session(|session| session.timers.push(timer));
    }

    pub fn cancel(name: &str) {
        with_session(|session| session.cancel(name));
    }
}
