use std::collections::HashSet;

use wasmill_core::id::{MessageId, StageSalt, TopicId};

#[test]
fn every_part_of_a_messages_path_changes_its_id() {
    let ids: HashSet<MessageId> = (0..128u8)
        .map(|path| {
            let part = |bit: u8| (path >> bit) & 1;
            let name = |bit| ["a", "b"][usize::from(part(bit))];
            MessageId::of_partition(name(0), name(1), TopicId(part(2).into()), part(3).into())
                .child(part(4).into())
                .at_stage(StageSalt::new(name(5)))
                .child(part(6).into())
        })
        .collect();
    assert_eq!(ids.len(), 128);
}

#[test]
fn ids_stay_the_same_between_releases() {
    let record = MessageId::of_partition("chat", "chat.in", TopicId(0xfeed), 3).child(42);
    assert_eq!(
        record.at_stage(StageSalt::new("nlu")).to_string(),
        "b08b5edd0cefa2cb231e8204b1240590"
    );
}
