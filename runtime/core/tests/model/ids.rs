use std::collections::HashSet;

use proptest::prelude::*;
use wasmill_core::id::{MessageId, StageSalt, TopicId};
use wasmill_core::trace::TraceParent;

#[test]
fn every_part_of_a_messages_path_changes_its_id() {
    let ids: HashSet<MessageId> = (0..128u8)
        .map(|path| {
            let part = |bit: u8| (path >> bit) & 1;
            let name = |bit| ["a", "b"][usize::from(part(bit))];
            MessageId::of_partition(name(0), name(1), TopicId(part(2).into()), part(3).into())
                .record(part(4).into())
                .at_stage(StageSalt::new(name(5)))
                .child(part(6).into())
        })
        .collect();
    assert_eq!(ids.len(), 128);
}

#[test]
fn ids_stay_the_same_between_releases() {
    let record = MessageId::of_partition("chat", "chat.in", TopicId(0xfeed), 3).record(42);
    assert_eq!(
        record.at_stage(StageSalt::new("nlu")).to_string(),
        "05853b90f7b009426edeadc3b2d2ec4a"
    );
}

#[test]
fn an_id_leads_back_to_its_record_unless_a_timer_came_between() {
    let [root, other] =
        [3, 4].map(|partition| MessageId::of_partition("chat", "chat.in", TopicId(1), partition));
    let output = root.record(42).at_stage(StageSalt::new("nlu")).child(7);
    assert_eq!(MessageId::parse(&output.text()), Some(output));
    assert_eq!(output.offset_in(root), 42);
    for unrelated in [output.offset_in(other), output.timer("t").offset_in(root)] {
        assert!(!(0..1 << 40).contains(&unrelated));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn only_32_hex_digits_are_an_id(text in "[0-9a-f+é]?[0-9a-f]{30,32}") {
        let is_id = text.len() == 32 && !text.starts_with(['+', 'é']);
        prop_assert_eq!(MessageId::parse(text.as_bytes()).map(|id| id.to_string()), is_id.then_some(text));
    }

    #[test]
    fn a_traceparent_is_read_back_and_one_with_a_foreign_byte_is_refused(
        trace in 1u128.., span in 1u64.., is_sampled: bool, at in 0..TraceParent::TEXT_LEN, byte in b'g'..,
    ) {
        let mut text = TraceParent { trace, span, is_sampled }.text().into_bytes();
        let read = TraceParent::parse(&text).map(|read| (read.trace, read.span, read.is_sampled));
        prop_assert_eq!(read, Some((trace, span, is_sampled)));
        text[at] = byte;
        prop_assert!(TraceParent::parse(&text).is_none());
    }
}
