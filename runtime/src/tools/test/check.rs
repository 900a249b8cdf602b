//! Holds what a step caused against what it expects.

use std::collections::BTreeMap;

use wasmill_core::message::Header;
use wasmill_core::state::{Session, StageState};

use super::compare::{matches, part_matches};
use super::journal::{Event, Fact, Journal};
use super::show::Show;
use super::{DiffLine, Fault};
use crate::config::cases::{Item, Listed, Output, State, Step};
use crate::config::{Config, Place};

/// Of one list. Later ones seldom have another cause.
const SHOWN_ITEMS: usize = 5;

pub struct Check<'a> {
    config: &'a Config,
    journal: &'a Journal,
    show: Show<'a>,
    faults: Vec<Fault>,
}

/// What messages call the items of a list, as in `output 2 on "orders"`.
struct Label<'a> {
    noun: &'a str,
    whose: String,
}

impl<'a> Check<'a> {
    pub fn new(config: &'a Config, journal: &'a Journal) -> Self {
        Self {
            config,
            journal,
            show: Show(&config.secrets),
            faults: Vec::new(),
        }
    }

    pub fn step(mut self, step: &Step) -> Vec<Fault> {
        let (expect, events) = (&step.expect, self.journal.take_events());
        // First, since one often explains all the rest.
        let none = Listed {
            place: step.place.clone(),
            items: Vec::new(),
        };
        let dead_letters = expect.dead_letters.as_ref().unwrap_or(&none);
        self.plain_list("dead letter", dead_letters, &events.dead_letters);
        if let Some(requests) = &expect.requests {
            self.plain_list("request", requests, &events.requests);
        }
        if let Some(outputs) = &expect.outputs {
            self.outputs(outputs, &events.outputs);
        }
        expect.state.iter().for_each(|state| self.state(state));
        self.logs(&expect.logs, &events.logs);
        self.faults
    }

    fn plain_list(&mut self, noun: &str, expected: &Listed<Item>, actual: &[Event]) {
        let (items, events): (Vec<_>, Vec<_>) =
            (expected.items.iter().collect(), actual.iter().collect());
        let whose = String::new();
        self.list(&Label { noun, whose }, &expected.place, &items, &events);
    }

    fn outputs(&mut self, expected: &Listed<Output>, actual: &[(String, Event)]) {
        let mut topics = BTreeMap::<&str, (Vec<_>, Vec<_>)>::new();
        for Output { topic, item } in &expected.items {
            topics.entry(topic).or_default().0.push(item);
        }
        for (topic, event) in actual {
            topics.entry(topic).or_default().1.push(event);
        }
        for (topic, (items, events)) in topics {
            let is_read = self
                .config
                .pipelines
                .iter()
                .any(|pipeline| pipeline.input == topic);
            if !is_read || !items.is_empty() {
                let (noun, whose) = ("output", format!(" on {topic}"));
                self.list(&Label { noun, whose }, &expected.place, &items, &events);
            }
        }
    }

    /// Passes over what agrees at both ends, so that one item too many does not upset the rest.
    fn list(&mut self, label: &Label<'_>, place: &Place, items: &[&Item], events: &[&Event]) {
        let Label { noun, whose } = label;
        let agree = |(item, event): &(&&Item, &&Event)| matches(item, event);
        let start = items.iter().zip(events).take_while(agree).count();
        let (rest, came) = (&items[start..], &events[start..]);
        let end = rest
            .iter()
            .rev()
            .zip(came.iter().rev())
            .take_while(agree)
            .count();
        let (rest, came) = (&rest[..rest.len() - end], &came[..came.len() - end]);

        let differing = (start + 1..)
            .zip(rest.iter().zip(came))
            .filter(|(_, pair)| !agree(pair));
        for (number, (item, event)) in differing.take(SHOWN_ITEMS) {
            self.item(&format!("{noun} {number}{whose}"), item, event);
        }
        if items.len() == events.len() {
            return;
        }
        let paired = rest.len().min(came.len());
        let missing = rest[paired..]
            .iter()
            .map(|item| DiffLine::Expected(self.show.item(item)));
        let extra = came[paired..]
            .iter()
            .map(|event| DiffLine::Actual(self.show.event(event)));
        let mut diff: Vec<_> = missing.chain(extra).take(SHOWN_ITEMS).collect();
        let hidden = items.len().abs_diff(events.len()) - diff.len();
        diff.extend((hidden > 0).then(|| DiffLine::Same(format!("and {hidden} more"))));
        let plural = if items.len() == 1 { "" } else { "s" };
        let message = format!(
            "expected {} {noun}{plural}{whose}, but got {}",
            items.len(),
            events.len()
        );
        let place = rest.get(paired).map_or(place, |item| &item.place);
        self.faults.push(Fault::new(place, message, diff));
    }

    fn item(&mut self, what: &str, item: &Item, event: &Event) {
        for part in item.parts.iter().filter(|part| !part_matches(part, event)) {
            let diff = event.get(part.key).map(|fact| self.show.diff(part, fact));
            let message = format!("{what} differs in its {}", part.key);
            self.faults
                .push(Fault::new(&part.place, message, diff.unwrap_or_default()));
        }
    }

    fn state(&mut self, expected: &State) {
        let is_chosen = |chosen: &Option<String>, name: &str| {
            chosen.as_ref().is_none_or(|chosen| chosen == name)
        };
        let sessions = self.journal.sessions.lock();
        let mut found = Vec::new();
        for pipeline in &self.config.pipelines {
            let stored = sessions.get(&(pipeline.name.clone(), expected.session.clone()));
            let stored = stored.filter(|_| is_chosen(&expected.pipeline, &pipeline.name));
            let session = stored.and_then(|bytes| Session::decode(bytes).ok());
            let stages = session.unwrap_or_default().stages.into_iter();
            found.extend(stages.filter(|state| is_chosen(&expected.stage, &state.stage)));
        }
        drop(sessions);

        let what = format!("the state of {}", self.show.bytes(Some(&expected.session)));
        if found.len() > 1 {
            let stages: Vec<_> = found.iter().map(|state| &state.stage).collect();
            let message = format!("{what} is kept by several stages: {stages:?}");
            let fault = Fault::new(&expected.item.place, message, Vec::new());
            return self
                .faults
                .push(fault.with_help("add a stage, and a pipeline if they share a name"));
        }
        let StageState { values, timers, .. } = found.pop().unwrap_or_default();
        let values = values
            .iter()
            .map(|(name, value)| Header::new(name, Some(value)));
        let event = Event(vec![
            ("values", Fact::Entries(values.collect())),
            ("timers", Fact::Names(timers.into_keys().collect())),
        ]);
        self.item(&what, &expected.item, &event);
    }

    fn logs(&mut self, items: &[Item], lines: &[Event]) {
        let mut unseen = lines.iter();
        let Some(item) = items
            .iter()
            .find(|item| !unseen.any(|line| matches(item, line)))
        else {
            return;
        };
        let message = if lines.iter().any(|line| matches(item, line)) {
            "this was logged, but not after the line before it"
        } else {
            "no plugin logged this during the step"
        };
        let diff = vec![DiffLine::Expected(self.show.item(item))];
        self.faults
            .push(Fault::new(&item.place, message.to_owned(), diff));
    }
}
