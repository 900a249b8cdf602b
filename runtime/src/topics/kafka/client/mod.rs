//! Safe wrappers over the parts of librdkafka that the `rdkafka` crate lacks, or gets slow or
//! panics on. All `unsafe` code that touches Kafka is here.

mod ask;
mod consumer;
mod describe;
mod fetcher;
mod members;
mod observer;
mod receipt;
mod redial;
mod writer;

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{self, NonNull};

use rdkafka::bindings as ffi;
use rdkafka::types::RDKafka;

pub use self::consumer::{Committed, Consumer, Membership, Rebalance, partition_list};
pub use self::describe::TopicDescription;
pub use self::fetcher::{Fetched, Fetcher, PartitionStream, RawRecord};
pub use self::members::Member;
pub use self::observer::{Observer, Trouble};
pub use self::receipt::{Acknowledgement, Receipt};
pub use self::writer::{Outgoing, Writer};

/// Owns an object of librdkafka's.
struct Owned<T> {
    pointer: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

// SAFETY: librdkafka ties none of its objects to the thread that made them.
unsafe impl<T> Send for Owned<T> {}

impl<T> Owned<T> {
    /// `None` for a null pointer.
    ///
    /// # Safety
    /// The caller must own `pointer`, and `destroy` must be its destructor.
    unsafe fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self { pointer, destroy })
    }

    fn get(&self) -> *mut T {
        self.pointer.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised by the caller of `new`.
        unsafe { (self.destroy)(self.get()) }
    }
}

/// Has a client look up the topic's leaders now, rather than in its next scan, a second away.
///
/// # Safety
/// `client` must outlive the handle.
unsafe fn open_topic(client: *mut RDKafka, topic: &str) -> Option<Owned<ffi::rd_kafka_topic_t>> {
    let name = CString::new(topic).ok()?;
    // SAFETY: the client is alive, and the caller of this function owns the handle.
    unsafe {
        Owned::new(
            ffi::rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut()),
            ffi::rd_kafka_topic_destroy,
        )
    }
}

/// # Safety
/// `start` must be null, or point to `length` bytes that outlive `'a`.
unsafe fn bytes<'a>(start: *const c_void, length: usize) -> Option<&'a [u8]> {
    // SAFETY: promised by the caller.
    (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.cast(), length) })
}

/// # Safety
/// `start` must be null, or point to a C string.
unsafe fn text(start: *const c_char) -> String {
    if start.is_null() {
        return String::new();
    }
    // SAFETY: promised by the caller.
    unsafe { CStr::from_ptr(start) }
        .to_string_lossy()
        .into_owned()
}
