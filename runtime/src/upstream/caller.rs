//! One call's dealings with its upstreams, from its first request to the verdict on its failure.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::time::{Instant, sleep};
use wasmill_core::id::MessageId;
use wasmill_core::trace::TraceParent;

use super::breaker::{Blame, Fault, Queue, Report, Setback, Standing, Ticket};
use super::error::{Error, ErrorKind, refused};
use super::limits::{CALL_REQUESTS, OPEN_REQUESTS};
use super::{Timing, Upstream};

/// Something to wait for that holds no instance.
pub type Wait = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The engine's word that it still owns a call's partition.
pub trait Tenure: Send + Sync {
    /// `None` if an outside request may start now. Otherwise the wait until it may, which never
    /// ends if the partition is lost.
    fn doubt(self: Arc<Self>) -> Option<Wait>;
}

type Flight = (Arc<Upstream>, Ticket);

/// How a message has fared with each upstream that failed it. It is kept between its attempts.
#[derive(Default)]
pub struct History(Vec<(Arc<Upstream>, Standing)>);

pub struct Caller {
    pub(super) message: MessageId,
    pub(super) trace: Option<TraceParent>,
    tenure: Option<Arc<dyn Tenure>>,
    timing: Arc<Timing>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    history: History,
    requests: usize,
    has_sent: bool,
    has_ended: bool,
    /// Requests whose end the breaker has yet to hear of. One that has ended leaves a gap.
    flights: SmallVec<Option<Flight>, 1>,
    /// The upstream whose open breaker turned the call back.
    turned_back_by: Option<Arc<Upstream>>,
    /// The last failure that no success has made good.
    setback: Option<(Arc<Upstream>, Box<Setback>)>,
    last_error: Option<Error>,
}

pub(super) enum Landing {
    Succeeded,
    Failed(Report),
    Abandoned,
}

/// What a call's requests mean for its outcome.
pub struct Ending {
    pub history: History,
    /// Why its last request failed, if it did.
    pub last_error: Option<Error>,
    /// If present, nothing that the call did stands, and it is made again after this.
    pub turned_back: Option<Wait>,
    pub trouble: Option<Trouble>,
    /// Whether the instance still holds a request, which only dropping the instance will end.
    pub left_open: bool,
}

/// A fault of an upstream, which may be why the call failed.
pub struct Trouble(Arc<Upstream>, Box<Setback>);

pub enum Verdict {
    /// The failure stands. A further attempt must wait this long.
    Stands(Duration),
    Excused(Wait),
}

impl Caller {
    pub fn new(
        message: MessageId,
        trace: Option<TraceParent>,
        history: History,
        tenure: Option<Arc<dyn Tenure>>,
        timing: Arc<Timing>,
    ) -> Arc<Self> {
        let state = State {
            history,
            ..State::default()
        };
        Arc::new(Self {
            message,
            trace,
            tenure,
            timing,
            state: Mutex::new(state),
        })
    }

    /// The instance holds one clone of the caller, and each open request one more.
    pub(super) fn count_request(self: &Arc<Self>) -> Result<(), Error> {
        let mut state = self.state.lock();
        state.requests += 1;
        if state.requests > CALL_REQUESTS || Arc::strong_count(self) > OPEN_REQUESTS {
            return Err(refused(format!(
                "the call is over the limit of {CALL_REQUESTS} requests, or of {OPEN_REQUESTS} at once"
            )));
        }
        Ok(())
    }

    /// Waits until a request may start, and gives the number by which to [`land`](Self::land) it.
    pub(super) async fn clearance(&self, upstream: &Arc<Upstream>) -> Result<usize, Error> {
        loop {
            let queue = self.state.lock().history.queue(upstream);
            if let Some(rate) = &upstream.rate {
                // Or a probe would queue behind calls that the breaker is sure to turn back.
                if !upstream.breaker.judge().would_admit(queue, Instant::now()) {
                    self.await_breaker(upstream, queue).await?;
                    continue;
                }
                let _excuse = self.timing.excuse();
                rate.turn().await;
            }
            if let Some(doubt) = self.tenure.clone().and_then(Tenure::doubt) {
                let _excuse = self.timing.excuse();
                doubt.await;
                continue;
            }
            match self.take_off(upstream, queue)? {
                Some(flight) => return Ok(flight),
                None => self.await_breaker(upstream, queue).await?,
            }
        }
    }

    /// `None` if the breaker is open.
    fn take_off(&self, upstream: &Arc<Upstream>, queue: Queue) -> Result<Option<usize>, Error> {
        let mut state = self.state.lock();
        if state.has_ended {
            return Err(ErrorKind::Abandoned.because("the call has ended"));
        }
        if let Some(closed) = &state.turned_back_by {
            return Err(withheld(closed));
        }
        let ticket = upstream.breaker.judge().admit(queue, Instant::now());
        Ok(ticket.map(|ticket| {
            state.has_sent = true;
            state.flights.push(Some((upstream.clone(), ticket)));
            state.flights.len() - 1
        }))
    }

    /// A call that has sent nothing is turned back, and waits without an instance. Any other
    /// waits where it is, since making it again would repeat its requests.
    async fn await_breaker(&self, upstream: &Arc<Upstream>, queue: Queue) -> Result<(), Error> {
        {
            let mut state = self.state.lock();
            if !state.has_sent {
                state.turned_back_by = Some(upstream.clone());
                return Err(withheld(upstream));
            }
        }
        let _excuse = self.timing.excuse();
        upstream.breaker.turn(queue).await;
        Ok(())
    }

    /// Tells the breaker how a request ended. Only the first word on it counts.
    pub(super) fn land(&self, flight: usize, landing: Landing) {
        // A timeout drops the requests too, and `end` knows better why.
        if !self.timing.has_timed_out() {
            self.state.lock().land(flight, landing);
        }
    }

    pub fn note_error(&self, error: Option<&Error>) {
        self.state.lock().last_error = error.cloned();
    }

    pub fn end(self: Arc<Self>) -> Ending {
        let mut state = self.state.lock();
        state.has_ended = true;
        for flight in 0..state.flights.len() {
            let landing = if self.timing.has_timed_out() {
                Landing::Failed(Report {
                    fault: Fault::TimedOut,
                    cause: "calls time out while they await it".to_owned(),
                    retry_after: Duration::ZERO,
                })
            } else {
                Landing::Abandoned
            };
            state.land(flight, landing);
        }
        let turned_back = state.turned_back_by.take().map(|upstream| {
            let queue = state.history.queue(&upstream);
            Box::pin(async move { upstream.breaker.turn(queue).await }) as Wait
        });
        let setback = state.setback.take();
        Ending {
            history: mem::take(&mut state.history),
            last_error: state.last_error.take(),
            turned_back,
            trouble: setback.map(|(upstream, setback)| Trouble(upstream, setback)),
            left_open: Arc::strong_count(&self) > 1,
        }
    }
}

fn withheld(upstream: &Upstream) -> Error {
    let name = &upstream.settings.name;
    ErrorKind::Withheld.because(format!(
        "the upstream {name:?} is down; this call will be made again when it is back"
    ))
}

impl State {
    fn land(&mut self, flight: usize, landing: Landing) {
        let Some((upstream, ticket)) = self.flights.get_mut(flight).and_then(Option::take) else {
            return;
        };
        let now = Instant::now();
        match landing {
            Landing::Abandoned => upstream.breaker.judge().abandon(ticket, now),
            Landing::Succeeded => {
                upstream.breaker.judge().succeed(ticket, now);
                self.setback.take_if(|(by, _)| Arc::ptr_eq(by, &upstream));
            }
            Landing::Failed(report) => {
                let standing = self.history.standing(&upstream);
                let setback = upstream.breaker.judge().fail(ticket, report, standing, now);
                self.setback = Some((upstream, Box::new(setback)));
            }
        }
    }
}

impl History {
    fn position(&self, upstream: &Arc<Upstream>) -> Option<usize> {
        let is_it = |(known, _): &(_, _)| Arc::ptr_eq(known, upstream);
        self.0.iter().position(is_it)
    }

    fn queue(&self, upstream: &Arc<Upstream>) -> Queue {
        let position = self.position(upstream);
        position.map_or(Queue::Untried, |at| self.0[at].1.queue())
    }

    fn standing(&mut self, upstream: &Arc<Upstream>) -> &mut Standing {
        match self.position(upstream) {
            Some(at) => &mut self.0[at].1,
            None => &mut self.0.push_mut((upstream.clone(), Standing::default())).1,
        }
    }
}

impl Trouble {
    pub async fn verdict(self) -> Verdict {
        let Self(upstream, setback) = self;
        let retry_after = setback.report.retry_after;
        match upstream.breaker.blame(&setback).await {
            Blame::Message => Verdict::Stands(retry_after),
            Blame::Upstream => Verdict::Excused(Box::pin(async move {
                sleep(retry_after).await;
                upstream.breaker.turn(Queue::Tried).await;
            })),
        }
    }
}
