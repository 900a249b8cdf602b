//! Configs and `${file:}` files on disk.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::{FULL, HOST, MINIMAL, load_text};
use crate::config::source::Source;
use crate::config::{Config, Problems, load, load_source};

/// Loads a config whose setting is `written`, from a folder that has the file `value.txt`.
fn include(written: &str, contents: &[u8]) -> Result<Config, Problems> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("wasmill.toml");
    fs::write(&path, format!("{MINIMAL}settings.v = '{written}'")).unwrap();
    fs::write(folder.path().join("value.txt"), contents).unwrap();
    load(&path)
}

fn cause(result: Result<Config, Problems>) -> String {
    result.unwrap_err().0.remove(0).message
}

#[test]
fn crlf_and_a_byte_order_mark_change_nothing() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("wasmill.toml");
    let outcome = |text: &str| {
        fs::write(&path, text).unwrap();
        format!("{:?}", load_source(&Source::read(&path).unwrap(), &HOST))
    };
    for clean in [FULL, "typo = 1\nruntime.workers = 0\n"] {
        let windows = format!("\u{feff}{clean}\n \n").replace('\n', "\r\n");
        assert_eq!(outcome(&windows), outcome(clean));
    }
}

#[test]
fn an_included_file_loses_one_newline() {
    for (contents, json) in [
        ("token", "token"),
        ("token\n", "token"),
        ("\u{feff}token\r\n", "token"),
        ("a\r\n\r\nb\r\n\r\n", r"a\n\nb\n"),
        ("${UNSET}", "${UNSET}"),
    ] {
        let config = include("${file:value.txt}", contents.as_bytes()).unwrap();
        let settings = &config.pipelines[0].stages[0].settings;
        assert_eq!(*settings, format!(r#"{{"v":"{json}"}}"#));
    }
}

#[test]
fn an_included_file_is_a_secret() {
    let config = include("Bearer ${file:value.txt}", b"s3cr3t\n").unwrap();
    assert_eq!(config.secrets.redact("s3cr3t!"), "${file:value.txt}!");
}

#[test]
fn included_files_are_bounded_in_all() {
    let many = "${file:value.txt}".repeat(1000);
    let problems = include(&many, &vec![b'x'; 1 << 18]).unwrap_err();
    assert_eq!(problems.0.len(), 1);
    assert!(problems.0[0].message.contains("more than 16 MiB in all"));
}

#[test]
fn an_unreadable_file_names_the_cause() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("wasmill.toml");
    assert_eq!(
        load(&path).unwrap_err().to_string(),
        format!(
            "error: cannot read the config: there is no such file\n  --> {}\n  help: check the path",
            path.display()
        )
    );
    assert!(cause(load(folder.path())).ends_with("it is a folder"));

    for (contents, ending) in [
        (&b"# ok\n# caf\xe9\n"[..], "its line 2 is not valid UTF-8"),
        (b"\xff\xfe#\0", "it is UTF-16, not UTF-8"),
    ] {
        fs::write(&path, contents).unwrap();
        assert!(cause(load(&path)).ends_with(ending));
        assert!(cause(include("${file:value.txt}", contents)).ends_with(ending));
    }

    fs::write(&path, vec![b'\n'; (1 << 20) + 1]).unwrap();
    assert!(cause(load(&path)).ends_with("it is larger than 1 MiB"));
}

#[cfg(unix)]
#[test]
fn an_endless_device_is_not_read() {
    let ending = "it is a device, pipe or socket";
    assert!(cause(load(Path::new("/dev/zero"))).ends_with(ending));
    assert!(cause(load_text("kafka.brokers = '${file:/dev/zero}'")).ends_with(ending));
}
