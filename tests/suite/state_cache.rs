//! The local cache of state saves time, and can never change a result.

use std::fs;
use std::path::Path;

use crate::support::*;

const SESSIONS: usize = 200;

/// Sends every session its turn `seq`.
fn send_round(job: &Job, seq: usize) {
    job.send((0..SESSIONS).map(|session| turn(&format!("s{session}"), seq)));
}

#[track_caller]
fn assert_counted_exactly(job: &Job, rounds: usize) {
    let outputs = job.outputs();
    assert_once_in_order(&round_robin(SESSIONS, rounds), &outputs);
    for output in &outputs {
        assert_eq!(
            output.json()["count"],
            output.session_and_seq().1 + 1,
            "{output:?}"
        );
    }
}

#[track_caller]
fn count_round(job: &Job, seq: usize) -> Mill {
    send_round(job, seq);
    let mill = job.drain(&Config::new(counter().untraced()));
    assert_counted_exactly(job, seq + 1);
    mill
}

/// Runs `meanwhile` as on another machine, so that this one's cache misses it.
fn elsewhere(job: &Job, meanwhile: impl FnOnce()) {
    let aside = job.cache().with_extension("aside");
    fs::rename(job.cache(), &aside).unwrap();
    meanwhile();
    job.delete_cache();
    fs::rename(aside, job.cache()).unwrap();
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_restart_reads_only_what_its_cache_lacks() {
    let job = Job::new(2);
    let rounds_read = |mill: Mill| mill.restored_records() as usize / SESSIONS;
    count_round(&job, 0);
    assert_eq!(rounds_read(count_round(&job, 1)), 0, "a warm cache");
    elsewhere(&job, || {
        assert_eq!(rounds_read(count_round(&job, 2)), 2, "no cache")
    });
    assert_eq!(rounds_read(count_round(&job, 3)), 1, "a stale cache");
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_damaged_cache_is_rebuilt() {
    let job = Job::new(1);
    count_round(&job, 0);
    let damage_each_file = |damage: &dyn Fn(&Path, Vec<u8>)| {
        for file in files_under(&job.cache()) {
            damage(&file, fs::read(&file).unwrap());
        }
    };
    damage_each_file(&|file, _| fs::write(file, "damaged").unwrap());
    count_round(&job, 1).assert_says("rebuilding");

    damage_each_file(&|file, bytes| fs::write(file, &bytes[..bytes.len() / 2]).unwrap());
    count_round(&job, 2);

    // The files keep their frames, so only a checksum can tell.
    damage_each_file(&|file, mut bytes| {
        if bytes.len() > 1_000 {
            bytes[500] ^= 1;
            fs::write(file, bytes).unwrap();
        }
    });
    count_round(&job, 3);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_cache_of_an_earlier_state_topic_is_not_used() {
    let job = Job::new(1);
    let config = Config::new(counter());
    job.run(&config, &[turn("old", 0)]);
    job.kafka.delete_topic(&job.topic("state"));
    job.reset(&config, "--to latest --clear-state")
        .exits_with(0);
    // The new topic grows past the offset at which the cache stands.
    elsewhere(&job, || drop(job.run(&config, &round_robin(20, 1))));
    let outputs = job.run(&config, &[turn("old", 1)]).outputs;
    assert_eq!(counts(&outputs[21..]), ["old/1=1"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_cache_that_missed_a_compacted_tombstone_does_not_bring_state_back() {
    let job = Job::new(1);
    let hasty = [
        ("cleanup.policy", "compact"),
        ("max.message.bytes", "8388608"),
        ("delete.retention.ms", "200"),
        ("segment.ms", "100"),
        ("min.cleanable.dirty.ratio", "0"),
    ];
    job.kafka.create_topic(&job.topic("state"), 1, &hasty);
    let config = Config::new(counter());
    job.run(&config, &[turn("gone", 0)]);
    let key = only(&job.stored(Kind::Session)).key.clone();

    elsewhere(&job, || {
        job.send([turn("gone", 1).ordering(json!({"count": false, "delete": ["count"]}))]);
        let mill = job.start(&config);
        mill.wait_until("compaction to erase the tombstone", || {
            job.send([turn("busy", 0)]);
            job.kafka
                .read(&job.topic("state"))
                .iter()
                .all(|record| record.key != key)
        });
        job.wait_until_caught_up(&mill);
        mill.stop();
    });
    let outputs = job.run(&config, &[turn("gone", 2)]).outputs;
    assert_eq!(counts(&outputs[outputs.len() - 1..]), ["gone/2=1"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn two_processes_share_a_cache_folder_and_hand_state_to_and_fro() {
    let job = Job::new(4);
    let config = Config::new(counter().untraced()).quick_failover(Protocol::Classic);
    let resident = job.start(&config);
    for visit in 0..2 {
        resident.wait_for_partitions(4);
        send_round(&job, 2 * visit);
        job.wait_until_caught_up(&resident);
        let visitor = job.start(&config);
        visitor.wait_for_partitions(2);
        send_round(&job, 2 * visit + 1);
        job.wait_until_caught_up(&visitor);
        visitor.stop();
        assert!(visitor.total("finished") > 0);
        visitor.assert_never_prints("rebuilding");
    }
    send_round(&job, 4);
    job.wait_until_caught_up(&resident);
    assert_counted_exactly(&job, 5);
    assert_eq!(
        fs::read_dir(job.cache()).unwrap().count(),
        2,
        "a folder for each process at once"
    );
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_long_restore_shows_its_progress_and_holds_up_no_other_partition() {
    let (job, config) = (Job::new(2), Config::new(counter()));
    job.run(&config, &[turn("a", 0).on(0), turn("b", 0).on(1)]);
    job.delete_cache();
    // As a crashed owner leaves it. Until it ends, the state of partition 0 cannot be read.
    let erasure = Record {
        value: None,
        ..job.stored(Kind::Session).remove(0)
    };
    assert_eq!(erasure.partition, Some(0));
    let crashed = Producer::transactional(&job.kafka);
    crashed.leave_open(&job.topic("state"), &[erasure]);

    job.send([turn("a", 1).on(0), turn("b", 1).on(1)]);
    let mill = job.start(&config);
    job.wait_for_outputs(&mill, 3);
    mill.wait_until("a progress line", || {
        mill.stderr().contains("restoring state")
    });
    assert_eq!(counts(&job.outputs()), ["a/0=1", "b/0=1", "b/1=2"]);

    crashed.abort_open();
    job.wait_until_caught_up(&mill);
    assert_eq!(counts(&job.outputs()), ["a/0=1", "a/1=2", "b/0=1", "b/1=2"]);
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_cache_folder_that_cannot_be_made_is_an_error_that_says_what_to_do() {
    let job = Job::new(1);
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let run = job.command(
        "run",
        &Config::new(Stage::new("bench", guest("bench-stateful"))),
    );
    let mill = run.env("XDG_CACHE_HOME", not_a_folder.path()).exits_with(1);
    mill.assert_says("XDG_CACHE_HOME");
}
