//! The jobs that wait, each with a waker of its own.
//!
//! Unlike `FuturesUnordered`, it has a waker ready for a job's first poll. So a job that never waits
//! costs it nothing, and one that does is not entered a second time only to be given a waker.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

pub struct Parked<F> {
    places: Vec<Place<F>>,
    /// The next job gets the last.
    vacant: Vec<usize>,
    woken: Arc<Woken>,
}

struct Place<F> {
    job: Option<F>,
    waker: Waker,
}

/// A place may be listed twice, or for a job that has left it. That only costs a poll.
#[derive(Default)]
struct Woken {
    places: Mutex<VecDeque<usize>>,
    worker: AtomicWaker,
}

struct Bell {
    place: usize,
    woken: Arc<Woken>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.woken.places.lock().push_back(self.place);
        self.woken.worker.wake();
    }
}

impl<F> Default for Parked<F> {
    fn default() -> Self {
        Self {
            places: Vec::new(),
            vacant: Vec::new(),
            woken: Arc::default(),
        }
    }
}

impl<F: Future + Unpin> Parked<F> {
    /// For the first poll of a job, which must be pushed next if it has to wait.
    pub fn next_waker(&mut self) -> &Waker {
        let place = self.next_place();
        &self.places[place].waker
    }

    pub fn push(&mut self, job: F) {
        let place = self.next_place();
        self.vacant.pop();
        self.places[place].job = Some(job);
    }

    fn next_place(&mut self) -> usize {
        if self.vacant.is_empty() {
            let (place, woken) = (self.places.len(), self.woken.clone());
            self.places.push(Place {
                job: None,
                waker: Arc::new(Bell { place, woken }).into(),
            });
            self.vacant.push(place);
        }
        self.vacant[self.vacant.len() - 1]
    }

    /// How many polls are due. `worker` is woken for any more.
    pub fn due(&self, worker: &Waker) -> usize {
        self.woken.worker.register(worker);
        self.woken.places.lock().len()
    }

    /// Polls the job that was woken first. Gives its result, if it has ended.
    pub fn poll_next(&mut self) -> Option<F::Output> {
        let place = self.woken.places.lock().pop_front()?;
        let Place { job, waker } = &mut self.places[place];
        let Poll::Ready(result) =
            std::pin::Pin::new(job.as_mut()?).poll(&mut Context::from_waker(waker))
        else {
            return None;
        };
        *job = None;
        self.vacant.push(place);
        Some(result)
    }

    pub fn len(&self) -> usize {
        self.places.len() - self.vacant.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &F> {
        self.places.iter().filter_map(|place| place.job.as_ref())
    }
}
