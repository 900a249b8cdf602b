//! Each config in `bad/` beside the messages that it gets.

use super::{FULL, MINIMAL, bad_configs, bad_folder, load_text};

#[test]
fn bad_configs_get_their_messages() {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(bad_folder());
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| {
        for (name, text) in bad_configs() {
            let problems = load_text(&text).expect_err(&name);
            assert!(problems.0.is_sorted_by_key(|problem| &problem.place));
            insta::assert_snapshot!(name, problems);
        }
    });
}

#[test]
fn no_message_shows_an_expanded_value() {
    let lines: Vec<_> = FULL.lines().collect();
    for (index, line) in lines.iter().enumerate() {
        let Some((key, _)) = line.split_once(" = ") else {
            continue;
        };
        for value in ["${SHORT}", "${PASSWORD}", "json:${SHORT}", "${TOPIC}"] {
            let replaced = format!("{key} = '{value}'");
            let mut lines = lines.clone();
            lines[index] = &replaced;
            if let Err(problems) = load_text(&lines.join("\n")) {
                let printed = format!("{problems} {problems:?}");
                for secret in ["§", "horse", "hidden"] {
                    assert!(!printed.contains(secret), "{printed}");
                }
            }
        }
    }
}

#[test]
fn columns_count_characters() {
    let problems = load_text(&format!("# é\n{MINIMAL}settings = {{ 'é€' = nan }}")).unwrap_err();
    assert_eq!(problems.0[0].place.to_string(), "conf/wasmill.toml:10:21");
}

#[cfg(unix)]
#[test]
fn a_variable_must_be_utf8() {
    let problems = load_text("kafka.brokers = '${BINARY}'").unwrap_err();
    assert!(problems.to_string().contains("BINARY is not valid UTF-8"));
}
