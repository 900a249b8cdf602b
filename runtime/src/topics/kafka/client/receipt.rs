//! Tells a sender when Kafka has answered for a set of records.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::IntoOpaque;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::Trouble;

pub type Acknowledgement = oneshot::Receiver<Result<(), Trouble>>;

/// Each record holds it until its delivery report, so it is dropped after the last.
pub struct Receipt {
    refusal: Mutex<Option<Trouble>>,
    answer: Option<oneshot::Sender<Result<(), Trouble>>>,
    _room: OwnedSemaphorePermit,
}

impl Receipt {
    /// `room` is held for as long as the records are, whether or not anyone still waits.
    pub fn new(room: OwnedSemaphorePermit) -> (Arc<Self>, Acknowledgement) {
        let (answer, acknowledgement) = oneshot::channel();
        let receipt = Self {
            refusal: Mutex::default(),
            answer: Some(answer),
            _room: room,
        };
        (Arc::new(receipt), acknowledgement)
    }

    pub fn refuse(&self, trouble: Trouble) {
        self.refusal.lock().get_or_insert(trouble);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if let Some(answer) = self.answer.take() {
            drop(answer.send(self.refusal.get_mut().take().map_or(Ok(()), Err)));
        }
    }
}

/// What a record carries through librdkafka.
pub struct Stub(pub Option<Arc<Receipt>>);

impl IntoOpaque for Stub {
    fn into_ptr(self) -> *mut c_void {
        self.0.map_or(ptr::null_mut(), IntoOpaque::into_ptr)
    }

    unsafe fn from_ptr(pointer: *mut c_void) -> Self {
        // SAFETY: the caller passes, once, what `into_ptr` gave.
        Self((!pointer.is_null()).then(|| unsafe { Arc::from_ptr(pointer) }))
    }
}
