//! DescribeConsumerGroups, which counts members under either group protocol without joining.

use std::ffi::CString;
use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::error::RDKafkaErrorCode;

use super::{Consumer, Trouble};

impl Consumer {
    pub fn count_members(&self, group: &str, wait: Duration) -> Result<usize, Trouble> {
        let name = CString::new(group).map_err(|_| RDKafkaErrorCode::InvalidGroupId)?;
        let operation = ffi::rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
        // SAFETY: all arguments are alive during the call, and librdkafka copies the request.
        let answer = self.ask_admin(operation, wait, |options, queue| unsafe {
            let names = &mut [name.as_ptr()];
            ffi::rd_kafka_DescribeConsumerGroups(
                self.native(),
                names.as_mut_ptr(),
                1,
                options,
                queue,
            );
        })?;
        // SAFETY: every pointer here is owned by `answer`, and the array is read within its count.
        unsafe {
            let mut count = 0;
            let groups = ffi::rd_kafka_DescribeConsumerGroups_result_groups(
                ffi::rd_kafka_event_DescribeConsumerGroups_result(answer.get()),
                &mut count,
            );
            if count == 0 {
                return Ok(0);
            }
            let error = ffi::rd_kafka_ConsumerGroupDescription_error(*groups);
            if error.is_null() {
                return Ok(ffi::rd_kafka_ConsumerGroupDescription_member_count(*groups));
            }
            match ffi::rd_kafka_error_code(error).into() {
                RDKafkaErrorCode::GroupIdNotFound => Ok(0),
                code => Err(Trouble::from(code)),
            }
        }
    }
}
