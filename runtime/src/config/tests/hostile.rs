//! No input may panic, hang or overflow the stack.

use fastrand::Rng;
use toml::de::DeTable;

use super::{FULL, MINIMAL, bad_configs, load_text};

const FRAGMENTS: &[&str] = &[
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    "\"\"\"",
    "=",
    ".",
    ",",
    "\n",
    "\r",
    "\0",
    "\\",
    "é",
    "${",
    "$",
    ":-",
    "~",
    "-",
    "9999999999",
];

const VALUES: &[&str] = &[
    "0",
    "-1",
    "nan",
    "1e999",
    "true",
    "07:32:00",
    "[]",
    "[[], 1]",
    "{}",
    "[{}]",
    "''",
    "'0s'",
    "'16EiB'",
    "'${EMPTY}'",
    "'${SHORT}'",
    "'chat.in'",
    "'chat-v2.dlq'",
    r#""\u0000""#,
    r#""${file:\u0000}""#,
    "0xffffffffffffffffffffffffffffffffff",
    "'18446744073709551615s 1000ms'",
];

fn mutate(text: &str, rng: &mut Rng) -> String {
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    for _ in 0..rng.usize(1..4) {
        let (target, other) = (rng.usize(..lines.len()), rng.usize(..lines.len()));
        let line = &mut lines[target];
        let at = line.floor_char_boundary(rng.usize(..=line.len()));
        match rng.u8(..8) {
            0 => line.insert_str(at, rng.choice(FRAGMENTS).unwrap()),
            1 => line.truncate(at),
            2 => line.clear(),
            3 => lines.swap(target, other),
            4 => lines.insert(other, lines[target].clone()),
            _ => {
                if let Some((key, _)) = line.split_once(" = ") {
                    *line = format!("{key} = {}", rng.choice(VALUES).unwrap());
                }
            }
        }
    }
    lines.join("\n")
}

#[test]
fn mutated_configs_never_panic() {
    let bad = bad_configs();
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let original = if rng.bool() {
            FULL
        } else {
            &rng.choice(&bad).unwrap().1
        };
        let text = mutate(original, &mut rng);
        let outcome = std::panic::catch_unwind(|| load_text(&text));
        match outcome.unwrap_or_else(|_| panic!("seed {seed} panicked on:\n{text}")) {
            Ok(config) => {
                accepted += 1;
                // A reader that gave up without reporting would drop a pipeline silently.
                let written = DeTable::parse(&text).unwrap().into_inner();
                let pipelines = written
                    .get("pipeline")
                    .and_then(|list| list.get_ref().as_array());
                assert_eq!(
                    config.pipelines.len(),
                    pipelines.map_or(0, |list| list.len())
                );
                assert!(config.pipelines.iter().all(|p| !p.stages.is_empty()));
            }
            Err(problems) => {
                refused += 1;
                assert!(!problems.0.is_empty(), "seed {seed}");
                for problem in problems.0 {
                    assert_eq!(problem.to_string().lines().count(), 3, "seed {seed}");
                }
            }
        }
    }
    assert!(accepted > 50 && refused > 50, "{accepted} and {refused}");
}

#[test]
fn deep_nesting_is_refused() {
    let dotted = |levels| vec!["a"; levels].join(".");
    let tables = |key: &str, levels| {
        format!(
            "{}1{}",
            format!("{{ {key} = ").repeat(levels),
            " }".repeat(levels)
        )
    };
    for value in [
        "[".repeat(100_000),
        tables("a", 50_000),
        tables(&dotted(100_000), 1),
        tables(&dotted(79), 79),
    ] {
        assert!(load_text(&format!("{MINIMAL}settings = {value}")).is_err());
        assert!(load_text(&format!("kafka.client = {value}")).is_err());
    }
    assert!(load_text(&format!("{MINIMAL}settings = {}", tables("a", 32))).is_ok());
    assert!(load_text(&format!("{MINIMAL}settings = {}", tables("a", 33))).is_err());
}

#[test]
fn a_long_cycle_is_one_short_problem() {
    let count = 5000;
    let pipeline = |n| {
        format!(
            "[[pipeline]]\nname = 'p{n}'\ninput = 't{n}'\noutput = 't{}'\n\
             stage = [{{ name = 's', plugin = 's.wasm' }}]\n",
            (n + 1) % count
        )
    };
    let text: String = (0..count).map(pipeline).collect();
    assert!(load_text(&text).unwrap_err().to_string().len() < 300);
}
