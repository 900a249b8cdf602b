//! A request under way: what the breaker hears of it, and what the plugin may see of its response.

use std::error::Error as StdError;
use std::iter::successors;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use http::Response;
use hyper::body::{Body, Frame, Incoming};
use tokio::time::{Sleep, sleep};
use wasmill_core::id::MessageId;

use super::breaker::{Fault, Report};
use super::caller::Landing;
use super::connections::Seat;
use super::error::{Error, ErrorKind, root_cause};
use super::mask::Tail;
use super::{Caller, Upstream, headers};
use crate::config::is_hop_by_hop;

/// Tells the breaker of the request's end when it is dropped, unless a fault came first.
pub struct Flight {
    caller: Arc<Caller>,
    upstream: Arc<Upstream>,
    number: usize,
    is_answered: bool,
}

impl Flight {
    pub fn new(caller: Arc<Caller>, upstream: Arc<Upstream>, number: usize) -> Self {
        Self {
            caller,
            upstream,
            number,
            is_answered: false,
        }
    }

    pub fn message(&self) -> MessageId {
        self.caller.message
    }

    pub fn receive(
        mut self,
        response: Response<Incoming>,
        seat: Seat,
        longest_silence: Option<Duration>,
    ) -> Result<Response<ResponseBody>, Error> {
        let (mut head, incoming) = response.into_parts();
        self.is_answered = true;
        if let Some(fault) = Fault::of_status(head.status) {
            let cause = format!("it answers {}", head.status);
            self.report(fault, cause, headers::retry_after(&head.headers));
        }
        let (mask, room) = (&self.upstream.mask, self.upstream.settings.max_response);
        if incoming.size_hint().lower() > room as u64 {
            return Err(self.too_large());
        }
        if !mask.is_empty() && !incoming.is_end_stream() && headers::is_encoded(&head.headers) {
            let what = "compressed its response unasked, so its secrets cannot be hidden";
            return Err(self.error(ErrorKind::Encoded, what));
        }
        headers::remove_where(&mut head.headers, is_hop_by_hop);
        mask.headers(&mut head.headers);
        let open = (!incoming.is_end_stream()).then(|| OpenBody {
            incoming,
            flight: self,
            _seat: seat,
            room,
            tail: Tail::default(),
            longest_silence,
            silence: None,
        });
        Ok(Response::from_parts(head, ResponseBody(open)))
    }

    pub fn unreachable(&self, error: &(dyn StdError + 'static)) -> Error {
        let what = format!("cannot be reached: {}", root_cause(error));
        self.fail(Fault::Unreachable, ErrorKind::Unreachable, &what)
    }

    pub fn broken(&self, error: &(dyn StdError + 'static)) -> Error {
        let mut causes = successors(Some(error), |error| (*error).source());
        let is_local = |cause: &(dyn StdError + 'static)| {
            cause.is::<Error>() || cause.downcast_ref().is_some_and(hyper::Error::is_user)
        };
        if causes.any(is_local) {
            let what = format!("was not sent a whole request: {}", root_cause(error));
            return self.error(ErrorKind::Abandoned, &what);
        }
        let what = format!("broke off: {}", root_cause(error));
        self.fail(Fault::Failed, ErrorKind::Broken, &what)
    }

    pub fn timed_out(&self) -> Error {
        let what = "was silent for longer than the plugin allows";
        self.fail(Fault::TimedOut, ErrorKind::TimedOut, what)
    }

    fn too_large(&self) -> Error {
        let limit = ByteSize(self.upstream.settings.max_response as u64);
        let what = format!("sent more than the limit of {limit}; raise its max_response");
        self.error(ErrorKind::TooLarge, &what)
    }

    fn fail(&self, fault: Fault, kind: ErrorKind, what: &str) -> Error {
        self.report(fault, format!("it {what}"), Duration::ZERO);
        self.error(kind, what)
    }

    fn report(&self, fault: Fault, cause: String, retry_after: Duration) {
        let report = Report {
            fault,
            cause,
            retry_after,
        };
        self.caller.land(self.number, Landing::Failed(report));
    }

    fn error(&self, kind: ErrorKind, what: &str) -> Error {
        let reason = format!("the upstream {:?} {what}", self.upstream.settings.name);
        kind.because(self.upstream.mask.text(reason))
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        let landing = if self.is_answered {
            Landing::Succeeded
        } else {
            Landing::Abandoned
        };
        self.caller.land(self.number, landing);
    }
}

/// Bounded, with its secrets hidden, and without trailers. Once it has ended it holds nothing.
pub struct ResponseBody(Option<OpenBody>);

struct OpenBody {
    incoming: Incoming,
    flight: Flight,
    _seat: Seat,
    room: usize,
    tail: Tail,
    longest_silence: Option<Duration>,
    silence: Option<Pin<Box<Sleep>>>,
}

impl OpenBody {
    /// `None` at the end. A chunk may be empty.
    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Error>> {
        let Poll::Ready(frame) = Pin::new(&mut self.incoming).poll_frame(cx) else {
            let Some(limit) = self.longest_silence else {
                return Poll::Pending;
            };
            let silence = self.silence.get_or_insert_with(|| Box::pin(sleep(limit)));
            ready!(silence.as_mut().poll(cx));
            return Poll::Ready(Err(self.flight.timed_out()));
        };
        self.silence = None;
        let Some(frame) = frame else {
            return Poll::Ready(Ok(None));
        };
        let frame = frame.map_err(|error| self.flight.broken(&error))?;
        let chunk = frame.into_data().unwrap_or_default();
        let room = self.room.checked_sub(chunk.len());
        self.room = room.ok_or_else(|| self.flight.too_large())?;
        let mask = &self.flight.upstream.mask;
        Poll::Ready(Ok(Some(mask.chunk(&mut self.tail, chunk))))
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        while let Some(open) = &mut self.0 {
            let chunk = match ready!(open.poll_chunk(cx)) {
                Ok(Some(chunk)) => chunk,
                Ok(None) => {
                    let rest = open.tail.finish();
                    self.0 = None;
                    rest
                }
                Err(error) => {
                    open.flight.caller.note_error(Some(&error));
                    self.0 = None;
                    return Poll::Ready(Some(Err(error)));
                }
            };
            if !chunk.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(chunk))));
            }
        }
        Poll::Ready(None)
    }
}
