//! The judge's rules, one by one and with a clock that the test moves.

use std::time::Duration;

use tokio::time::Instant;

use super::Fault::{Failed, Throttled, TimedOut, Unavailable, Unreachable};
use super::judge::Judge;
use super::{Blame, Fault, Queue, Report, Setback, Standing, Ticket};

const PATIENCE: Duration = Duration::from_secs(60);
const STEP: Duration = Duration::from_millis(50);

struct Scene {
    judge: Judge,
    now: Instant,
    /// Tests name messages by their index here.
    messages: Vec<Standing>,
    retry_after: Duration,
}

impl Scene {
    fn new() -> Self {
        Self {
            judge: Judge::new("api", PATIENCE),
            now: Instant::now(),
            messages: vec![Standing::default(); 500],
            retry_after: Duration::ZERO,
        }
    }

    /// The first `count` messages were under way together, and all failed.
    fn after_failures(count: usize, fault: Fault) -> Self {
        let mut scene = Self::new();
        scene.fail_together(0..count, fault);
        scene
    }

    /// Waits until the message may be sent.
    fn start(&mut self, message: usize) -> Ticket {
        loop {
            match self.judge.admit(self.messages[message].queue(), self.now) {
                Some(ticket) => return ticket,
                None => self.now += STEP,
            }
        }
    }

    fn end(&mut self, message: usize, ticket: Ticket, fault: Fault) -> Setback {
        let report = Report {
            fault,
            cause: String::new(),
            retry_after: self.retry_after,
        };
        let standing = &mut self.messages[message];
        self.judge.fail(ticket, report, standing, self.now)
    }

    fn fail_together(&mut self, messages: std::ops::Range<usize>, fault: Fault) -> Vec<Setback> {
        let tickets: Vec<_> = messages.map(|each| (each, self.start(each))).collect();
        let end = |(message, ticket)| self.end(message, ticket, fault);
        tickets.into_iter().map(end).collect()
    }

    fn blame(&mut self, setback: &Setback) -> Blame {
        loop {
            match self.judge.blame(setback, self.now) {
                Some(blame) => return blame,
                None => self.now += STEP,
            }
        }
    }

    fn fail(&mut self, message: usize, fault: Fault) -> Blame {
        let ticket = self.start(message);
        let setback = self.end(message, ticket, fault);
        self.blame(&setback)
    }

    /// A request of a message that has never failed.
    fn succeed(&mut self) {
        let ticket = self.start(self.messages.len() - 1);
        self.judge.succeed(ticket, self.now);
    }

    /// The first `count` messages fail in turn. Gives how long the breaker stayed open, up to a day.
    fn probe_in_turn(&mut self, count: usize, fault: Fault) -> Option<Duration> {
        let start = self.now;
        for message in (0..count).cycle() {
            self.fail(message, fault);
            let passed = self.now - start;
            if !self.judge.is_open() {
                return Some(passed);
            } else if passed > Duration::from_secs(24 * 60 * 60) {
                break;
            }
        }
        None
    }
}

#[test]
fn one_refused_connection_opens_it_and_one_success_closes_it() {
    let mut scene = Scene::new();
    assert_eq!(scene.fail(0, Unreachable), Blame::Upstream);
    assert!(scene.judge.admit(Queue::Untried, scene.now).is_none());
    scene.succeed();
    assert!(!scene.judge.is_open());
}

#[test]
fn several_messages_that_fail_together_are_all_excused() {
    for fault in [Unavailable, Throttled, TimedOut, Failed] {
        let mut scene = Scene::new();
        for setback in scene.fail_together(0..3, fault) {
            assert_eq!(scene.blame(&setback), Blame::Upstream, "{fault:?}");
        }
        assert!(scene.judge.is_open());
    }
}

#[test]
fn one_message_alone_never_opens_it() {
    for fault in [Unavailable, Throttled, TimedOut, Failed] {
        let mut scene = Scene::new();
        for _ in 0..20 {
            assert_eq!(scene.fail(0, fault), Blame::Message, "{fault:?}");
        }
        assert!(!scene.judge.is_open());
    }
}

#[test]
fn an_outage_that_meets_messages_one_by_one_is_found_by_the_second_or_third() {
    for (fault, blamed) in [(Unavailable, 1), (Throttled, 1), (Failed, 2), (TimedOut, 2)] {
        let mut scene = Scene::new();
        let is_excused = |message: &usize| scene.fail(*message, fault) == Blame::Upstream;
        assert_eq!((0..10).find(is_excused), Some(blamed), "{fault:?}");
    }
}

#[test]
fn only_the_success_of_a_later_request_shows_a_message_to_be_at_fault() {
    let mut scene = Scene::new();
    let earlier = scene.start(1);
    let setback = scene.fail_together(0..1, Failed).remove(0);
    scene.judge.succeed(earlier, scene.now);
    assert_eq!(scene.judge.blame(&setback, scene.now), None);
    scene.succeed();
    assert_eq!(scene.judge.blame(&setback, scene.now), Some(Blame::Message));
}

#[test]
fn a_few_quick_errors_among_many_slow_requests_are_no_outage() {
    let mut scene = Scene::new();
    let _under_way: Vec<_> = (100..200).map(|message| scene.start(message)).collect();
    scene.fail_together(0..10, Failed);
    assert!(!scene.judge.is_open());
}

#[test]
fn messages_known_to_be_bad_do_not_add_up_to_an_outage() {
    let mut scene = Scene::new();
    for message in 0..200 {
        scene.fail(message, Failed);
        scene.succeed();
    }
    for message in 0..202 {
        assert_eq!(scene.fail(message, Failed), Blame::Message);
    }
    assert!(!scene.judge.is_open());
}

#[test]
fn probes_go_one_at_a_time_and_slow_down_to_one_in_five_seconds() {
    let mut scene = Scene::after_failures(3, Unavailable);
    let mut pauses = Vec::new();
    for _ in 0..7 {
        let before = scene.now;
        let probe = scene.start(0);
        pauses.push((scene.now - before).as_millis());
        let much_later = scene.now + PATIENCE;
        assert!(scene.judge.admit(Queue::Tried, much_later).is_none());
        scene.end(0, probe, Unavailable);
    }
    assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 5000, 5000]);
}

#[test]
fn a_probe_that_hangs_or_is_abandoned_does_not_keep_it_open() {
    let mut scene = Scene::after_failures(3, TimedOut);
    let (_hanging, start) = (scene.start(0), scene.now);
    let abandoned = scene.start(3);
    scene.judge.abandon(abandoned, scene.now);
    scene.succeed();
    assert!(!scene.judge.is_open());
    assert!(scene.now - start < Duration::from_secs(6));
}

#[test]
fn a_request_from_before_an_outage_neither_ends_it_nor_begins_another() {
    let mut scene = Scene::new();
    let (slow_success, slow_failure) = (scene.start(1), scene.start(2));
    scene.fail(0, Unreachable);
    scene.judge.succeed(slow_success, scene.now);
    assert!(scene.judge.is_open());

    scene.succeed();
    let setback = scene.end(2, slow_failure, Unreachable);
    assert_eq!(scene.blame(&setback), Blame::Upstream);
    assert!(!scene.judge.is_open());
}

#[test]
fn retry_after_delays_the_first_probe_by_five_minutes_at_most() {
    for (asked, waited) in [(30, 30), (3600, 300)] {
        let mut scene = Scene::new();
        scene.retry_after = Duration::from_secs(asked);
        scene.fail_together(0..3, Throttled);
        let start = scene.now;
        scene.succeed();
        assert_eq!((scene.now - start).as_secs(), waited);
    }
}

#[test]
fn a_few_messages_that_fail_with_nothing_else_to_try_are_blamed_after_the_patience() {
    let mut scene = Scene::after_failures(3, Failed);
    let lasted = scene.probe_in_turn(3, Failed).unwrap();
    assert!(PATIENCE <= lasted && lasted < 2 * PATIENCE, "{lasted:?}");
    for message in 0..3 {
        assert_eq!(scene.fail(message, Failed), Blame::Message);
    }
}

#[test]
fn it_stays_open_for_as_long_as_the_upstream_must_be_at_fault() {
    for (messages, fault) in [
        (3, Unreachable),
        (3, Unavailable),
        (3, Throttled),
        (100, Failed),
    ] {
        let mut scene = Scene::after_failures(messages, fault);
        assert_eq!(scene.probe_in_turn(messages, fault), None, "{fault:?}");
    }
}
