//! A minute's outage under load, on Kafka and with default settings.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Instant;

use parking_lot::Mutex;

use crate::support::*;

const SESSIONS: usize = 200;
const OUTAGE: Duration = Duration::from_secs(60);
/// One or two for each session as the outage begins, and then a probe every few seconds.
const MOST_FAILED_REQUESTS: usize = 2 * SESSIONS + 40;

/// Delivers a steady flow of turns.
struct Load {
    job: Job,
    mill: Mill,
    mock: Mock,
    producer: Producer,
    sent: Vec<Record>,
    answers_500: Arc<AtomicBool>,
    accepted: Arc<Mutex<Vec<Record>>>,
}

impl Load {
    fn start() -> Self {
        let answers_500 = Arc::new(AtomicBool::new(false));
        let accepted = Arc::new(Mutex::new(Vec::new()));
        let mock = Mock::new({
            let (answers_500, accepted) = (answers_500.clone(), accepted.clone());
            move |request| {
                let record = request.record();
                if answers_500.load(SeqCst) || record.json().get("poison").is_some() {
                    return Reply::status(500);
                }
                accepted.lock().push(record);
                Reply::status(200).after(Duration::from_millis(20))
            }
        });
        let job = Job::new(4);
        let config = calling(&mock, deliverer().set("settings.receipt", true));
        Self {
            mill: job.start(&config),
            producer: Producer::new(&job.kafka, &[]),
            sent: Vec::new(),
            job,
            mock,
            answers_500,
            accepted,
        }
    }

    fn send_turns(&mut self, each: usize) {
        let first = self.sent.len();
        let next = |index| turn(&format!("s{}", index % SESSIONS), index / SESSIONS);
        self.sent.extend((first..first + each * SESSIONS).map(next));
        self.producer.send(&self.job.input, &self.sent[first..]);
    }

    fn get_busy(&mut self) {
        self.send_turns(20);
        let is_busy = || self.mock.count() >= 2 * SESSIONS;
        self.mill.wait_until("deliveries", is_busy);
    }

    fn keep_sending(&mut self, period: Duration) {
        let start = Instant::now();
        while start.elapsed() < period {
            self.send_turns(1);
            sleep(Duration::from_secs(2));
        }
    }

    /// A request that was cut off may be repeated, so only first occurrences count.
    fn assert_all_delivered_in_order(&self) {
        self.job.wait_until_caught_up(&self.mill);
        self.mill.stop();
        let mut seen = HashSet::new();
        let mut delivered = self.accepted.lock().clone();
        delivered.retain(|record| seen.insert(record.label()));
        assert_once_in_order(&self.sent, &delivered);
        assert_eq!(self.job.outputs().len(), self.sent.len());
    }
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_minute_of_500s_causes_no_dead_letter_no_reordering_and_no_storm() {
    let mut load = Load::start();
    load.get_busy();
    load.answers_500.store(true, SeqCst);
    load.keep_sending(OUTAGE);
    load.answers_500.store(false, SeqCst);

    load.assert_all_delivered_in_order();
    assert!(load.job.dead_letters().is_empty());
    let failed = load.mock.count() - load.sent.len();
    assert!((10..MOST_FAILED_REQUESTS).contains(&failed), "{failed}");
    println!("{failed} failed requests, {} delivered", load.sent.len());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn a_minute_of_refused_connections_causes_no_dead_letter_no_reordering_and_no_storm() {
    let mut load = Load::start();
    load.get_busy();
    load.mock.shut();
    load.keep_sending(OUTAGE);
    load.mock.listen();

    load.assert_all_delivered_in_order();
    assert!(load.job.dead_letters().is_empty());
    // A closed port cannot count who knocks, so this is wasmill's own figure.
    let failed = load.mill.sum("breaker closed", "failed_requests") as usize;
    assert!((10..MOST_FAILED_REQUESTS).contains(&failed), "{failed}");
    assert!(load.mock.count() <= load.sent.len() + SESSIONS);
    println!("{failed} failed requests, {} delivered", load.sent.len());
}

#[test]
#[ignore = "needs Kafka: run `cargo xtask test`"]
fn one_message_that_always_gets_a_500_is_dead_lettered_and_stops_no_one_else() {
    let mut load = Load::start();
    let (poison, next) = (turn("bad", 0).with("poison", true), turn("bad", 1));
    load.job.send([&poison, &next]);
    load.get_busy();
    let others = load.sent.len();
    load.sent.push(next);
    load.assert_all_delivered_in_order();

    let letters = load.job.dead_letters();
    assert_eq!(only(&letters).value, poison.value);
    assert_dead_letter(only(&letters), 10, "HTTP 500");
    assert_eq!(load.mock.count(), others + 10 + 1);
    let last = load.accepted.lock().pop().unwrap();
    assert_eq!(last.label(), "bad/1", "the others were done before it");
    load.mill.assert_never_prints("breaker opened");
}
