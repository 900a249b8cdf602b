//! What makes a name, topic or broker list legal.
//!
//! No reason quotes its input, which may have come from a secret.

use std::net::Ipv6Addr;

pub const DEAD_LETTER_SUFFIX: &str = ".dlq";
pub const STATE_SUFFIX: &str = ".state";
pub const REDRIVE_SUFFIX: &str = ".redrive";

/// What follows the group in the names of a pipeline's own topics.
pub const OWN_TOPIC_SUFFIXES: [&str; 3] = [DEAD_LETTER_SUFFIX, STATE_SUFFIX, REDRIVE_SUFFIX];

const MAX_NAME_LENGTH: usize = 64;
/// Kafka's own limit.
const MAX_TOPIC_LENGTH: usize = 249;

pub const NAME_HELP: &str = r#"write a short name, such as "chat" or "send-reply""#;
pub const TOPIC_HELP: &str = r#"write a Kafka topic name, such as "chat.in""#;

/// For pipelines, stages and routes.
pub fn check_name(name: &str) -> Result<(), String> {
    check_word(name, MAX_NAME_LENGTH)
}

/// Says why Kafka would refuse `name`, without repeating it.
pub fn check_topic_name(name: &str) -> Result<(), String> {
    if matches!(name, "." | "..") {
        return Err("Kafka reserves this name".to_owned());
    }
    check_word(name, MAX_TOPIC_LENGTH)
}

/// A group begins topic names, so it must leave room for the longest suffix.
pub fn check_group(group: &str) -> Result<(), String> {
    check_word(group, MAX_TOPIC_LENGTH - REDRIVE_SUFFIX.len())
}

fn check_word(word: &str, max_length: usize) -> Result<(), String> {
    if word.is_empty() {
        Err("it is empty".to_owned())
    } else if !is_plain(word) {
        Err(r#"only ASCII letters, digits, "-", "_" and "." are allowed"#.to_owned())
    } else if word.len() > max_length {
        Err(format!("it is longer than {max_length} characters"))
    } else {
        Ok(())
    }
}

pub fn is_plain(word: &str) -> bool {
    word.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

/// Says why `list` is not comma-separated `host:port` pairs, without repeating it.
pub fn check_brokers(list: &str) -> Result<(), String> {
    for (index, broker) in list.split(',').enumerate() {
        check_broker(broker.trim()).map_err(|fault| {
            if list.contains(',') {
                format!("address {} {fault}", index + 1)
            } else {
                format!("the address {fault}")
            }
        })?;
    }
    Ok(())
}

fn check_broker(broker: &str) -> Result<(), &'static str> {
    if broker.is_empty() {
        return Err("is empty");
    }
    if broker.contains("://") {
        return Err("has a scheme, which belongs in the client property security.protocol");
    }
    let (host, port) = broker
        .rsplit_once(':')
        .filter(|_| !broker.ends_with(']'))
        .ok_or("has no port, such as :9092")?;
    if port.starts_with('+') || !matches!(port.parse::<u16>(), Ok(1..)) {
        return Err("needs a port from 1 to 65535");
    }
    let valid_host = match host.strip_prefix('[').and_then(|h| h.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => !host.is_empty() && is_plain(host),
    };
    if valid_host {
        Ok(())
    } else {
        Err("needs a host name, an IPv4 address or an IPv6 address in brackets")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn topic_names_follow_kafka() {
        for good in ["a", "chat.in", "A_b-9", "...", &"x".repeat(249)] {
            assert_eq!(check_topic_name(good), Ok(()), "{good}");
        }
        for bad in ["", ".", "..", "a b", "é", "^a.*", &"x".repeat(250)] {
            assert!(check_topic_name(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_legal_group_has_legal_topics() {
        let longest = "g".repeat(241);
        assert_eq!(check_group(&longest), Ok(()));
        assert!(check_group(&format!("{longest}g")).is_err());
        for suffix in OWN_TOPIC_SUFFIXES {
            assert_eq!(check_topic_name(&format!("{longest}{suffix}")), Ok(()));
        }
    }

    #[test]
    fn brokers_are_host_and_port() {
        for good in ["localhost:9092", "a:1, kafka_2.b:65535", "[::1]:9092"] {
            assert_eq!(check_brokers(good), Ok(()), "{good}");
        }
        for bad in ["", "a", "a:", ":1", "a:0", "a:65536", "a:1,", "a:1 b:2"] {
            assert!(check_brokers(bad).is_err(), "{bad}");
        }
        for bad in ["[::1]", "::1:9092", "[x]:1", "ssl://a:1", "u:p@a:1"] {
            assert!(check_brokers(bad).is_err(), "{bad}");
        }
    }
}
