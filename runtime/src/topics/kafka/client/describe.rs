//! DescribeTopics, the only call that gives a topic's id.

use std::ffi::CString;
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::error::RDKafkaErrorCode;
use wasmill_core::id::TopicId;

use super::{Consumer, Owned, Trouble, text};

#[derive(Clone, Copy, Debug)]
pub struct TopicDescription {
    pub id: TopicId,
    pub partitions: i32,
    pub replicas: i32,
}

impl Consumer {
    /// `None` if there is no such topic.
    pub fn describe(
        &self,
        topic: &str,
        wait: Duration,
    ) -> Result<Option<TopicDescription>, Trouble> {
        let name = CString::new(topic).map_err(|_| RDKafkaErrorCode::InvalidTopic)?;
        let wait_ms = wait.as_millis() as i32;
        // SAFETY: each object is owned by a guard for as long as it is used, and librdkafka
        // copies the request. An answer that comes too late is discarded with the queue.
        let answer = unsafe {
            let names =
                ffi::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
            let names = Owned::new(names, ffi::rd_kafka_TopicCollection_destroy);
            let options = ffi::rd_kafka_AdminOptions_new(
                self.native(),
                ffi::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS,
            );
            let options = Owned::new(options, ffi::rd_kafka_AdminOptions_destroy);
            let queue = Owned::new(
                ffi::rd_kafka_queue_new(self.native()),
                ffi::rd_kafka_queue_destroy,
            );
            let ((names, options), queue) = names
                .zip(options)
                .zip(queue)
                .ok_or(RDKafkaErrorCode::Fail)?;
            ffi::rd_kafka_AdminOptions_set_request_timeout(
                options.get(),
                wait_ms,
                ptr::null_mut(),
                0,
            );
            ffi::rd_kafka_DescribeTopics(self.native(), names.get(), options.get(), queue.get());
            Owned::new(
                ffi::rd_kafka_queue_poll(queue.get(), wait_ms + 1_000),
                ffi::rd_kafka_event_destroy,
            )
        };
        match read(&answer.ok_or(RDKafkaErrorCode::OperationTimedOut)?) {
            Err(Trouble {
                code: RDKafkaErrorCode::UnknownTopicOrPartition,
                ..
            }) => Ok(None),
            other => other.map(Some),
        }
    }
}

fn read(answer: &Owned<ffi::rd_kafka_event_t>) -> Result<TopicDescription, Trouble> {
    // SAFETY: every pointer here is owned by `answer`, and each array is read within its count.
    unsafe {
        let code = RDKafkaErrorCode::from(ffi::rd_kafka_event_error(answer.get()));
        if code != RDKafkaErrorCode::NoError {
            return Err(Trouble {
                code,
                reason: text(ffi::rd_kafka_event_error_string(answer.get())),
            });
        }
        let mut count = 0;
        let topics = ffi::rd_kafka_DescribeTopics_result_topics(
            ffi::rd_kafka_event_DescribeTopics_result(answer.get()),
            &mut count,
        );
        if count == 0 {
            return Err(RDKafkaErrorCode::UnknownTopicOrPartition.into());
        }
        let error = ffi::rd_kafka_TopicDescription_error(*topics);
        if !error.is_null() {
            return Err(RDKafkaErrorCode::from(ffi::rd_kafka_error_code(error)).into());
        }
        let partitions = ffi::rd_kafka_TopicDescription_partitions(*topics, &mut count);
        if count == 0 {
            return Err(RDKafkaErrorCode::LeaderNotAvailable.into());
        }
        let mut replicas = 0;
        ffi::rd_kafka_TopicPartitionInfo_replicas(*partitions, &mut replicas);
        let id = ffi::rd_kafka_TopicDescription_topic_id(*topics);
        let high = ffi::rd_kafka_Uuid_most_significant_bits(id).cast_unsigned();
        let low = ffi::rd_kafka_Uuid_least_significant_bits(id).cast_unsigned();
        let id = TopicId(u128::from(high) << 64 | u128::from(low));
        Ok(TopicDescription {
            id,
            partitions: count as i32,
            replicas: replicas as i32,
        })
    }
}
