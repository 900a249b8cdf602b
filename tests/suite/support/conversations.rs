//! The input of the acceptance runs.

use std::{env, fs};

use super::{Record, turn};

/// Names a JSON Lines file with the fields `session`, `seq`, `id` and `text`.
const FILE_VARIABLE: &str = "WASMILL_TEST_CONVERSATIONS";
const SESSIONS: usize = 600;
const WORDS: [&str; 10] = [
    "book", "cancel", "a", "table", "train", "to", "Zürich", "東京", "\"now\"", "please",
];

/// Interleaved turns, keyed by session: those of the named file, or else seeded ones.
pub fn conversations() -> Vec<Record> {
    let Some(path) = env::var_os(FILE_VARIABLE) else {
        return generate(&mut fastrand::Rng::with_seed(7));
    };
    let text = fs::read_to_string(path).expect(FILE_VARIABLE);
    let keyed = |record: Record| {
        let (session, _) = record.session_and_seq();
        record.keyed(session)
    };
    text.lines().map(Record::of).map(keyed).collect()
}

fn generate(random: &mut fastrand::Rng) -> Vec<Record> {
    let mut speakers: Vec<_> = (0..SESSIONS)
        .flat_map(|session| vec![session; random.usize(1..16)])
        .collect();
    random.shuffle(&mut speakers);

    let mut next_seq = [0; SESSIONS];
    let speak = |session: usize| {
        let seq = next_seq[session];
        next_seq[session] += 1;
        let words: Vec<_> = (0..random.usize(1..20))
            .map(|_| WORDS[random.usize(..WORDS.len())])
            .collect();
        turn(&format!("chat-{session}"), seq)
            .with("id", format!("chat-{session}-{seq}"))
            .with("text", words.join(" "))
    };
    speakers.into_iter().map(speak).collect()
}
