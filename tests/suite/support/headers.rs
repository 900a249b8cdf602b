//! Header names that are not UTF-8, which rdkafka's safe API cannot write and panics on reading.

use std::ffi::CStr;
use std::{ptr, slice};

use rdkafka::bindings::{rd_kafka_header_add, rd_kafka_header_get_all};
use rdkafka::message::{BorrowedHeaders, Headers, OwnedHeaders};
use rdkafka::types::{RDKafkaHeaders, RDKafkaRespErr};

use super::Header;

pub fn to_native(headers: &[Header]) -> OwnedHeaders {
    let list = OwnedHeaders::new();
    for (name, value) in headers {
        let (value, length) = match value {
            Some(value) => (value.as_ptr(), value.len()),
            None => (ptr::null(), 0),
        };
        // SAFETY: nothing else refers to the list, and both slices are copied within their lengths.
        let result = unsafe {
            rd_kafka_header_add(
                native(list.as_borrowed()),
                name.as_ptr().cast(),
                name.len() as isize,
                value.cast(),
                length as isize,
            )
        };
        assert_eq!(result, RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR);
    }
    list
}

pub fn from_native(list: &BorrowedHeaders) -> Vec<Header> {
    (0..list.count()).map(|index| get(list, index)).collect()
}

fn get(list: &BorrowedHeaders, index: usize) -> Header {
    let (mut name, mut value, mut length) = (ptr::null(), ptr::null(), 0);
    // SAFETY: on success the name is a C string, and the value is null or `length` bytes. Both
    // belong to the list, which is borrowed until they are copied.
    unsafe {
        let result =
            rd_kafka_header_get_all(native(list), index, &mut name, &mut value, &mut length);
        assert_eq!(result, RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR);
        let value = (!value.is_null()).then(|| slice::from_raw_parts(value.cast(), length).into());
        (CStr::from_ptr(name).to_bytes().into(), value)
    }
}

/// rdkafka makes a `&BorrowedHeaders` by casting the native pointer, and this casts it back.
fn native(list: &BorrowedHeaders) -> *mut RDKafkaHeaders {
    ptr::from_ref(list).cast_mut().cast()
}
