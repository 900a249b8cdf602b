//! One request to librdkafka's admin API, for the calls that the crate does not wrap.

use std::ptr;
use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::error::RDKafkaErrorCode;

use super::{Consumer, Owned, Trouble, text};

impl Consumer {
    /// `request` must start the `operation` with the options and the queue that it is given.
    pub(super) fn ask_admin(
        &self,
        operation: ffi::rd_kafka_admin_op_t,
        wait: Duration,
        request: impl FnOnce(*mut ffi::rd_kafka_AdminOptions_t, *mut ffi::rd_kafka_queue_t),
    ) -> Result<Owned<ffi::rd_kafka_event_t>, Trouble> {
        let wait_ms = wait.as_millis() as i32;
        // SAFETY: each object is owned by a guard for as long as it is used. An answer that comes
        // too late is discarded with the queue.
        unsafe {
            let options = Owned::new(
                ffi::rd_kafka_AdminOptions_new(self.native(), operation),
                ffi::rd_kafka_AdminOptions_destroy,
            );
            let queue = Owned::new(
                ffi::rd_kafka_queue_new(self.native()),
                ffi::rd_kafka_queue_destroy,
            );
            let (options, queue) = options.zip(queue).ok_or(RDKafkaErrorCode::Fail)?;
            ffi::rd_kafka_AdminOptions_set_request_timeout(
                options.get(),
                wait_ms,
                ptr::null_mut(),
                0,
            );
            request(options.get(), queue.get());
            let answer = Owned::new(
                ffi::rd_kafka_queue_poll(queue.get(), wait_ms + 1_000),
                ffi::rd_kafka_event_destroy,
            );
            let answer = answer.ok_or(RDKafkaErrorCode::OperationTimedOut)?;
            match ffi::rd_kafka_event_error(answer.get()).into() {
                RDKafkaErrorCode::NoError => Ok(answer),
                code => Err(Trouble {
                    code,
                    reason: text(ffi::rd_kafka_event_error_string(answer.get())),
                }),
            }
        }
    }
}
