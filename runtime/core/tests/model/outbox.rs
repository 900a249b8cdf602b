//! The note that goes with a batch of outbox rows.

use proptest::prelude::*;
use wasmill_core::outbox::Batch;

use crate::seeded;

#[test]
fn the_stored_sample_opens() {
    let sample = b"\x018f14e45f-ceea-467f-a0e6-2b7c1d3a9b10\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\x01\x02";
    let batch = Batch {
        first_uid: "8f14e45f-ceea-467f-a0e6-2b7c1d3a9b10".into(),
        ids: vec![7, 258],
    };
    assert_eq!(batch.encode(), sample);
    assert_eq!(Batch::decode(sample), Some(batch));
    assert_eq!(Batch::decode(&[b"\x02", &sample[1..]].concat()), None);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_decodes_encodes_to_the_same_bytes(rest in prop::collection::vec(0..130_u8, 0..70)) {
        let bytes = [&[1], &rest[..]].concat();
        if let Some(batch) = Batch::decode(&bytes) {
            prop_assert_eq!(batch.encode(), bytes);
        }
    }
}
