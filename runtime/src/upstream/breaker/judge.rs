//! Tells an upstream's outage from a message's own failure. Takes the time, and does no I/O.
//!
//! The only proof that a message is at fault is that another, sent later, succeeds.

use std::time::Duration;

use tokio::time::Instant;

use super::evidence::{Blame, Fault, Mark, Queue, Report, Setback, Standing, Ticket};
use super::probes::{LONGEST_PAUSE, Probes};
use crate::upstream::limits::SHARED_RETRY_AFTER;

/// Different messages that must fail, with no success between, to make an outage.
const SEVERAL: usize = 3;
/// The same, where the upstream itself says that it is down and no other request is under way.
const MORE_THAN_ONE: usize = 2;
/// So many different messages do not all fail by their own fault, however long it lasts.
const TOO_MANY_TO_BLAME: usize = 100;
/// How long a failure waits for others to join it.
const GRACE: Duration = Duration::from_millis(250);
/// How long it waits for the requests that are under way.
const LONGEST_DOUBT: Duration = Duration::from_secs(2);
/// How often the log repeats that calls are waiting, and why.
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);

pub struct Judge {
    upstream: String,
    patience: Duration,
    started: u64,
    in_flight: usize,
    /// The highest number of a request that has succeeded.
    newest_success: u64,
    /// Requests up to this number began before the last outage ended, and say nothing new.
    stale: u64,
    streak: Option<Streak>,
    /// The last streak whose messages were blamed for want of any others to try.
    given_up: Option<u64>,
    /// Present while the breaker is open.
    probes: Option<Probes>,
    /// The requests of the latest streak, for the log.
    failed_requests: u64,
    /// Why it last opened.
    cause: String,
    pub closed_at: Option<Instant>,
}

/// Failures with no success between them.
struct Streak {
    /// The number of its first request.
    id: u64,
    /// The success of a request with a higher number ends it.
    bar: u64,
    /// Those that are not known to fail by their own fault.
    messages: usize,
    /// When a further message failed, or the upstream last said that it is down.
    last_news: Instant,
    /// From `Retry-After`.
    no_probe_before: Instant,
}

impl Judge {
    pub fn new(upstream: &str, patience: Duration) -> Self {
        Self {
            upstream: upstream.to_owned(),
            patience,
            started: 0,
            in_flight: 0,
            newest_success: 0,
            stale: 0,
            streak: None,
            given_up: None,
            probes: None,
            failed_requests: 0,
            cause: String::new(),
            closed_at: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.probes.is_some()
    }

    pub fn outage(&self) -> Option<String> {
        self.is_open().then(|| self.cause.clone())
    }

    pub fn would_admit(&self, queue: Queue, now: Instant) -> bool {
        let open = self.probes.as_ref().zip(self.streak.as_ref());
        open.is_none_or(|(probes, streak)| {
            probes.is_due(queue, now) && now >= streak.no_probe_before
        })
    }

    pub fn admit(&mut self, queue: Queue, now: Instant) -> Option<Ticket> {
        if !self.would_admit(queue, now) {
            return None;
        }
        self.started += 1;
        self.in_flight += 1;
        if let Some(probes) = &mut self.probes {
            probes.start(queue, self.started, now);
        }
        Some(Ticket(self.started))
    }

    pub fn abandon(&mut self, ticket: Ticket, now: Instant) {
        self.land(&ticket, now);
    }

    pub fn succeed(&mut self, ticket: Ticket, now: Instant) {
        self.land(&ticket, now);
        self.newest_success = self.newest_success.max(ticket.0);
        self.streak.take_if(|streak| ticket.0 > streak.bar);
        if self.streak.is_none() {
            self.close(now, "it answers again");
        }
    }

    pub fn fail(
        &mut self,
        ticket: Ticket,
        report: Report,
        standing: &mut Standing,
        now: Instant,
    ) -> Setback {
        let was_probe = self.land(&ticket, now);
        let is_disproved =
            |mark: Mark| self.newest_success > mark.bar || self.given_up == Some(mark.streak);
        if report.fault != Fault::Unreachable && standing.last_failure.is_some_and(is_disproved) {
            standing.strikes = standing.strikes.saturating_add(1);
        }
        let setback = Setback {
            is_suspect: standing.is_suspect(report.fault),
            report,
            at: now,
            bar: ticket.0.max(self.newest_success),
            request: ticket.0,
        };
        if setback.request > self.stale {
            self.extend_streak(&setback, standing);
            if was_probe {
                self.remind(&setback);
                self.consider_giving_up(&setback, standing);
            } else if self.is_plain_outage(&setback) {
                self.open(&setback, now);
            }
        }
        setback
    }

    /// `None` while it is too early to say.
    pub fn blame(&mut self, setback: &Setback, now: Instant) -> Option<Blame> {
        let fault = setback.report.fault;
        if self.is_open() || setback.request <= self.stale || fault == Fault::Unreachable {
            return Some(Blame::Upstream);
        }
        if setback.is_suspect || self.newest_success > setback.bar {
            return Some(Blame::Message);
        }
        if !self.is_plain_outage(setback) {
            let is_alone = self.in_flight == 0;
            if now < setback.at + if is_alone { GRACE } else { LONGEST_DOUBT } {
                return None;
            }
            if fault.is_ambiguous() {
                return Some(Blame::Message);
            }
            if !is_alone {
                return Some(Blame::Upstream);
            }
            if self.failing_messages() < MORE_THAN_ONE {
                return Some(Blame::Message);
            }
        }
        self.open(setback, now);
        Some(Blame::Upstream)
    }

    /// Says whether it was a probe.
    fn land(&mut self, ticket: &Ticket, now: Instant) -> bool {
        self.in_flight -= 1;
        let probes = self.probes.as_mut();
        probes.is_some_and(|probes| probes.end(ticket.0, now))
    }

    fn extend_streak(&mut self, setback: &Setback, standing: &mut Standing) {
        let (now, report) = (setback.at, &setback.report);
        let earlier_requests = self.streak.as_ref().map_or(0, |_| self.failed_requests);
        self.failed_requests = earlier_requests + 1;
        let streak = self.streak.get_or_insert(Streak {
            id: setback.request,
            bar: setback.bar,
            messages: 0,
            last_news: now,
            no_probe_before: now,
        });
        let mark = Mark {
            bar: setback.bar,
            streak: streak.id,
        };
        let earlier = standing.last_failure.replace(mark);
        // A backlog can bring every session to a bad message in turn, and that is no outage.
        if setback.is_suspect {
            return;
        }
        let is_new = earlier.is_none_or(|mark| mark.streak != streak.id);
        streak.messages += usize::from(is_new);
        if is_new || !report.fault.is_ambiguous() {
            streak.last_news = now;
        }
        // What one message is told may be about its own account alone.
        let longest = if streak.messages >= SEVERAL {
            SHARED_RETRY_AFTER
        } else {
            LONGEST_PAUSE
        };
        let until = now + report.retry_after.min(longest);
        streak.no_probe_before = streak.no_probe_before.max(until);
    }

    fn failing_messages(&self) -> usize {
        self.streak.as_ref().map_or(0, |streak| streak.messages)
    }

    fn is_plain_outage(&self, setback: &Setback) -> bool {
        let needed = match setback.report.fault {
            Fault::Unreachable => 1,
            Fault::Throttled | Fault::TimedOut => SEVERAL,
            // Errors come back faster than answers, so a few in a row prove little under load.
            Fault::Unavailable | Fault::Failed => SEVERAL.max(self.in_flight),
        };
        !setback.is_suspect && self.failing_messages() >= needed
    }

    /// Bad messages with nothing else to send look just like an outage. They are blamed in the
    /// end, once the turn to probe has come round again and nothing new has been learnt for long.
    fn consider_giving_up(&mut self, probe: &Setback, standing: &mut Standing) {
        let Some(streak) = &self.streak else { return };
        let has_probed = standing.probed_in.replace(streak.id) == Some(streak.id);
        if has_probed
            && streak.messages < TOO_MANY_TO_BLAME
            && probe.report.fault.is_ambiguous()
            && probe.at >= streak.last_news + self.patience
        {
            self.given_up = self.streak.take().map(|streak| streak.id);
            let why = "only the same few messages fail, so they spend their attempts";
            self.close(probe.at, why);
        }
    }

    fn open(&mut self, setback: &Setback, now: Instant) {
        let (Some(streak), None) = (&mut self.streak, &self.probes) else {
            return;
        };
        streak.bar = streak.bar.max(setback.bar);
        self.probes = Some(Probes::new(now, self.patience));
        self.cause.clone_from(&setback.report.cause);
        let (upstream, cause) = (&self.upstream, &self.cause);
        tracing::warn!(%upstream, "breaker opened, so calls wait: {cause}");
    }

    fn remind(&mut self, probe: &Setback) {
        let is_due = |probes: &&mut Probes| probe.at >= probes.logged_at + REMINDER_INTERVAL;
        if let Some(probes) = self.probes.as_mut().filter(is_due) {
            probes.logged_at = probe.at;
            let (upstream, cause) = (&self.upstream, &probe.report.cause);
            let lasted = probes.age(probe.at);
            tracing::warn!(%upstream, "breaker still open after {lasted}: {cause}");
        }
    }

    fn close(&mut self, now: Instant, why: &str) {
        if let Some(probes) = self.probes.take() {
            (self.stale, self.closed_at) = (self.started, Some(now));
            let (upstream, failed_requests) = (&self.upstream, self.failed_requests);
            let lasted = probes.age(now);
            tracing::info!(%upstream, failed_requests, "breaker closed after {lasted}: {why}");
        }
    }
}
