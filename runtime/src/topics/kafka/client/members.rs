//! DescribeConsumerGroups, which lists members under either group protocol without joining.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::time::Duration;

use rdkafka::bindings as ffi;
use rdkafka::error::RDKafkaErrorCode;

use super::{Consumer, Trouble, text};

pub struct Member {
    pub client_id: String,
    pub host: String,
    /// Those of which it has partitions.
    pub topics: BTreeSet<String>,
}

impl Consumer {
    pub fn members(&self, group: &str, wait: Duration) -> Result<Vec<Member>, Trouble> {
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
                return Ok(Vec::new());
            }
            let error = ffi::rd_kafka_ConsumerGroupDescription_error(*groups);
            if error.is_null() {
                let members = 0..ffi::rd_kafka_ConsumerGroupDescription_member_count(*groups);
                return Ok(members
                    .map(|index| {
                        read(ffi::rd_kafka_ConsumerGroupDescription_member(
                            *groups, index,
                        ))
                    })
                    .collect());
            }
            match ffi::rd_kafka_error_code(error).into() {
                RDKafkaErrorCode::GroupIdNotFound => Ok(Vec::new()),
                code => Err(Trouble::from(code)),
            }
        }
    }
}

/// # Safety
/// `member` must be alive.
unsafe fn read(member: *const ffi::rd_kafka_MemberDescription_t) -> Member {
    // SAFETY: the member owns all that it points to, and the list is read within its count.
    unsafe {
        let list = ffi::rd_kafka_MemberAssignment_partitions(
            ffi::rd_kafka_MemberDescription_assignment(member),
        );
        let topics = list.as_ref().into_iter().flat_map(|list| {
            (0..list.cnt as usize).map(|index| text((*list.elems.add(index)).topic))
        });
        Member {
            client_id: text(ffi::rd_kafka_MemberDescription_client_id(member)),
            host: text(ffi::rd_kafka_MemberDescription_host(member)),
            topics: topics.collect(),
        }
    }
}
