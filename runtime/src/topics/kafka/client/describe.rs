//! DescribeTopics, the only call that gives a topic's id.

use std::ffi::CString;

use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::error::RDKafkaErrorCode;
use wasmill_core::id::TopicId;

use super::{Consumer, Owned, Trouble};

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
        // SAFETY: librdkafka copies the name, and the guard owns the collection.
        let names = unsafe {
            Owned::new(
                ffi::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1),
                ffi::rd_kafka_TopicCollection_destroy,
            )
        };
        let names = names.ok_or(RDKafkaErrorCode::Fail)?;
        let operation = ffi::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        // SAFETY: all arguments are alive during the call, and librdkafka copies the request.
        let answer = self.ask_admin(operation, wait, |options, queue| unsafe {
            ffi::rd_kafka_DescribeTopics(self.native(), names.get(), options, queue);
        });
        match answer.and_then(|answer| read(&answer)) {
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
