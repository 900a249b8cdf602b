use proptest::prelude::*;
use wasmill_core::message::{Header, Message};
use wasmill_core::pack::Pack;

fn message() -> impl Strategy<Value = Message> {
    let length = prop_oneof![0..3usize, 4_094..4_099usize, Just(70_000)];
    (prop::option::of(length), any::<Option<u8>>(), any::<u8>()).prop_map(|(length, key, fill)| {
        Message {
            key: key.map(|key| vec![key].into()),
            value: length.map(|length| vec![fill; length]),
            headers: key.map(|_| Header::new("a", None)).into_iter().collect(),
            timestamp_ms: key.map(i64::from),
        }
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn null_empty_short_and_long_values_come_out_as_they_went_in(messages in prop::collection::vec(message(), 0..20)) {
        let (mut pack, tagged) = (Pack::default(), Vec::from_iter(messages.into_iter().enumerate()));
        for (tag, message) in tagged.clone() {
            pack.push(tag, message);
        }
        prop_assert_eq!(&Vec::from_iter(pack.iter().map(|(tag, packed)| (*tag, Message::from(packed)))), &tagged);
        prop_assert_eq!(Vec::from_iter(pack.unpack()), tagged);
    }
}
