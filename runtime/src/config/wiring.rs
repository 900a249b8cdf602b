//! The checks that span pipelines: their names, their groups, and how topics join them.

use std::collections::{HashMap, HashSet};

use super::names::{DEAD_LETTER_SUFFIX, OWN_TOPIC_SUFFIXES};
use super::reader::{Reader, Written};

/// How many topics of a cycle its message lists.
const MAX_SHOWN_TOPICS: usize = 8;

/// The names that one pipeline uses. Those that are absent or illegal are `None`.
pub struct Wiring {
    pub name: Option<Written<String>>,
    pub group: Option<Written<String>>,
    pub input: Option<Written<String>>,
    pub output: Option<Written<String>>,
    /// The topics of all its stages' routes.
    pub routes: Vec<Written<String>>,
}

pub fn check(reader: &Reader<'_>, pipelines: &[Wiring]) {
    check_repeats(reader, pipelines);
    check_own_topics(reader, pipelines);
    check_cycles(reader, pipelines);
}

fn check_repeats(reader: &Reader<'_>, pipelines: &[Wiring]) {
    let names = pipelines.iter().flat_map(|pipeline| &pipeline.name);
    reader.report_repeats("pipeline name", names, "give each pipeline its own name");

    // A repeated name repeats its default group too, which is not a second mistake.
    let mut seen = HashSet::new();
    let groups = pipelines.iter().filter_map(|pipeline| {
        let group = pipeline.group.as_ref()?;
        let is_default = (pipeline.name.as_ref()).is_some_and(|name| name.place == group.place);
        (!is_default || seen.insert(&group.value)).then_some(group)
    });
    let help = "give each pipeline its own group; one that sets none uses its name";
    reader.report_repeats("group", groups, help);
}

fn check_own_topics(reader: &Reader<'_>, pipelines: &[Wiring]) {
    let mut owners = HashMap::new();
    for group in pipelines.iter().flat_map(|pipeline| &pipeline.group) {
        for suffix in OWN_TOPIC_SUFFIXES {
            let topic = format!("{}{suffix}", group.value);
            owners.entry(topic).or_insert((group, suffix));
        }
    }

    for pipeline in pipelines {
        for topic in pipeline.output.iter().chain(&pipeline.routes) {
            if let Some(&(group, suffix)) = owners.get(&topic.value) {
                let message = format!(
                    "{} is the {suffix} topic of the group {}, which only wasmill may write",
                    topic.shown, group.shown
                );
                let help = if suffix == DEAD_LETTER_SUFFIX {
                    "choose another topic; to dead-letter a message, fail it permanently"
                } else {
                    "choose another topic"
                };
                reader.report(&topic.place, message, help);
            }
        }
        if let (Some(input), Some(group)) = (&pipeline.input, &pipeline.group)
            && let Some((owner, suffix)) = owners.get(&input.value)
            && owner.value == group.value
        {
            reader.report(
                &input.place,
                format!(
                    "the input {} is this pipeline's own {suffix} topic",
                    input.shown
                ),
                "read another topic, or give this pipeline another group",
            );
        }
    }
}

/// Follows outputs depth first, and reports each that returns to a topic on the way to it.
/// Routes are left out: a stage chooses them for each message, so such a loop can end.
fn check_cycles(reader: &Reader<'_>, pipelines: &[Wiring]) {
    let mut unfollowed: HashMap<&str, Vec<&Written<String>>> = HashMap::new();
    for pipeline in pipelines.iter().rev() {
        if let (Some(input), Some(output)) = (&pipeline.input, &pipeline.output) {
            unfollowed.entry(&input.value).or_default().push(output);
        }
    }

    for start in pipelines.iter().flat_map(|pipeline| &pipeline.input) {
        let mut path = vec![start];
        let mut positions = HashMap::from([(&start.value, 0)]);
        while let Some(&topic) = path.last() {
            let Some(output) = unfollowed.get_mut(topic.value.as_str()).and_then(Vec::pop) else {
                positions.remove(&topic.value);
                path.pop();
                continue;
            };
            if let Some(&position) = positions.get(&output.value) {
                report_cycle(reader, &path[position..], output);
            } else {
                positions.insert(&output.value, path.len());
                path.push(output);
            }
        }
    }
}

fn report_cycle(reader: &Reader<'_>, topics: &[&Written<String>], closing: &Written<String>) {
    let listed = topics.iter().take(MAX_SHOWN_TOPICS);
    let mut steps: Vec<_> = listed.map(|topic| topic.shown.as_str()).collect();
    if topics.len() > MAX_SHOWN_TOPICS {
        steps.push("...");
    }
    steps.push(&closing.shown);
    reader.report(
        &closing.place,
        format!("outputs form a cycle: {}", steps.join(" -> ")),
        "choose another output; to loop on purpose, send messages back through a route",
    );
}
