//! Each key of a `[[test]]`, on one line.

use super::Kind::{self, *};
use super::{Key, key, required};

pub const TEST: Kind = Table(&[CASE, STEP]);

const BYTES: Kind = Either(&Table(&[FORMS]), &Text);
/// A table, or a list of pairs.
const ENTRIES: Kind = Either(&Named(&BYTES), &List(&List(&BYTES)));

#[rustfmt::skip]
const CASE: &[Key] = &[
    required("name", Text, "What the test shows. Unique in the file."),
    key("step", List(&Table(&[STEP])), "Further steps, after the one whose keys stand beside the name."),
];

#[rustfmt::skip]
const STEP: &[Key] = &[
    key("mock", Named(&List(&Table(&[REPLY]))), "Each upstream's replies, from this step on. They are used in order, and the last repeats."),
    key("send", List(&Either(&Table(&[SENT]), &Text)), "Records, each run to its end before the next. A string is a record's value."),
    key("advance", Duration, "Moves the simulated clock, after the records have run."),
    key("within", Duration, "The simulated time in which a record or a timer must finish. Default: 1h."),
    key("expect", Table(&[EXPECT]), "What the step must cause."),
];

#[rustfmt::skip]
const FORMS: &[Key] = &[
    key("json", Anything, "This JSON. A string holds JSON text."),
    key("hex", Text, "Bytes, as two digits each."),
    key("base64", Text, "Bytes, in standard base64."),
    key("null", Flag, "Null, which differs from empty."),
    key("repeat", Text, "This text, as often as `times` says."),
    key("times", Number, "How often `repeat` is repeated."),
    key("file", Text, "The bytes of this file, relative to the config."),
    key("has", Anything, "In an expectation: JSON with at least these fields."),
    key("contains", Text, "In an expectation: anything that holds this text."),
];

#[rustfmt::skip]
const SENT: &[Key] = &[
    required("value", BYTES, "The record's value."),
    key("key", BYTES, "Default: the session, if the pipeline takes it from the JSON value, and otherwise null."),
    key("headers", ENTRIES, "A table, or a list of [name, value] pairs."),
    key("timestamp_ms", Number, "Default: the simulated time."),
    key("topic", Text, "Some pipeline's input. Default: the first pipeline's."),
    key("stage", Text, "Gives the message straight to this stage, as a redrive does."),
    key("session", BYTES, "With stage: its session. Default: the one that the pipeline finds in it."),
    key("timer", Text, "With stage: makes it the firing of a timer of this name."),
];

#[rustfmt::skip]
const REPLY: &[Key] = &[
    key("status", Number, "Default: 200."),
    key("headers", ENTRIES, "A table, or a list of [name, value] pairs."),
    key("body", BYTES, "Default: empty."),
    key("delay", Duration, "How long the response takes, in simulated time."),
    key("fail", Choice(&["refused", "reset"]), "Fails the connection, in place of a response."),
    key("method", Text, "Answers only requests with this method."),
    key("path", Text, "Answers only requests with this path and query."),
];

#[rustfmt::skip]
const EXPECT: &[Key] = &[
    key("outputs", List(&Either(&Table(&[RECORD, OUTPUT]), &Text)), "All that the step wrote, in order within each topic. A string is an exact value."),
    key("dead_letters", List(&Table(&[RECORD, DEAD_LETTER])), "All of the step's dead letters, in order. Default: none."),
    key("requests", List(&Table(&[REQUEST])), "All of the step's requests, in order, retries included."),
    key("state", List(&Table(&[STATE])), "What sessions keep at the step's end."),
    key("logs", List(&Either(&Table(&[LOG]), &Text)), "Lines that plugins logged, in this order among others. A string is a part of one."),
];

#[rustfmt::skip]
const RECORD: &[Key] = &[
    key("key", BYTES, "The message's key."),
    key("value", BYTES, "The message's value."),
    key("headers", ENTRIES, "A table checks the headers that it names. A list of [name, value] pairs must be all of them, in order."),
];

#[rustfmt::skip]
const OUTPUT: &[Key] = &[
    key("topic", Text, "Default: the output of the last pipeline that has one."),
    key("timestamp_ms", Number, "The simulated clock starts at 1893456000000."),
];

#[rustfmt::skip]
const DEAD_LETTER: &[Key] = &[
    key("stage", Text, "The stage that failed."),
    key("error", Text, "A part of the reason."),
    key("attempts", Number, "How many attempts were made."),
    key("session", BYTES, "The message's session."),
    key("timer", BYTES, "The name of the timer that failed."),
];

#[rustfmt::skip]
const REQUEST: &[Key] = &[
    key("upstream", Text, "The upstream's name."),
    key("method", BYTES, "Such as POST."),
    key("path", BYTES, "With its query, as the plugin gave it."),
    key("headers", ENTRIES, "Checks the headers that it names, as a table or as [name, value] pairs."),
    key("body", BYTES, "The request's body."),
];

#[rustfmt::skip]
const STATE: &[Key] = &[
    required("session", BYTES, "Whose state it is."),
    key("stage", Text, "Needed if several stages keep state for the session."),
    key("pipeline", Text, "Needed if such stages share a name."),
    key("values", ENTRIES, "All of the stage's values for the session."),
    key("timers", List(&Text), "The names of all of its pending timers."),
];

#[rustfmt::skip]
const LOG: &[Key] = &[
    key("level", Choice(&["debug", "info", "warn", "error"]), "What a plugin prints is logged at info."),
    key("text", Text, "A part of the line."),
];
