//! `[kafka] client`: the librdkafka properties that a config may set.

use super::ClientProperty;
use super::field::{Field, shorten};
use super::names::is_plain;
use super::reader::Written;

/// Far above librdkafka's longest.
const MAX_NAME_LENGTH: usize = 128;

/// A property that wasmill sets itself.
struct Owned {
    /// With every alias.
    names: &'static [&'static str],
    reason: &'static str,
    /// What the user may have wanted.
    instead: Option<&'static str>,
}

const OWNED: &[Owned] = &[
    Owned {
        names: &["bootstrap.servers", "metadata.broker.list"],
        reason: "the brokers have a key of their own",
        instead: Some("set brokers in [kafka]"),
    },
    Owned {
        names: &["group.id"],
        reason: "each pipeline has its own group",
        instead: Some("set group in the [[pipeline]]"),
    },
    Owned {
        names: &["transactional.id"],
        reason: "producers that shared an id would fence each other",
        instead: Some("set the pipeline's group, which begins each id"),
    },
    Owned {
        names: &[
            "enable.auto.commit",
            "auto.commit.enable",
            "enable.auto.offset.store",
        ],
        reason: "an offset committed apart from its record's outputs could lose them",
        instead: None,
    },
    Owned {
        names: &["auto.offset.reset"],
        reason: "a silent reset would hide lost input",
        instead: Some(r#"set start = "earliest" or "latest" in the [[pipeline]]"#),
    },
    Owned {
        names: &["isolation.level"],
        reason: "records of aborted transactions must never run",
        instead: None,
    },
    Owned {
        names: &["enable.idempotence"],
        reason: "transactions need it on, so that a resend neither repeats nor reorders",
        instead: None,
    },
    Owned {
        names: &["acks", "request.required.acks"],
        reason: "a write is safe only once all in-sync replicas have it",
        instead: None,
    },
    Owned {
        names: &["partitioner"],
        reason: "a key must reach the partition that the Java client would choose",
        instead: None,
    },
    Owned {
        names: &["allow.auto.create.topics"],
        reason: "a misspelt topic must be an error",
        instead: Some("run with --create-topics"),
    },
    Owned {
        names: &["enable.partition.eof"],
        reason: "wasmill decides how it finds the end of a partition",
        instead: None,
    },
    Owned {
        names: &["partition.assignment.strategy"],
        reason: "handing over partitions in order relies on cooperative rebalances",
        instead: None,
    },
    Owned {
        names: &["delivery.report.only.error"],
        reason: "wasmill decides which delivery reports it needs to confirm a write",
        instead: None,
    },
    Owned {
        names: &["message.max.bytes"],
        reason: "outputs are checked against their topic's limit, and the client must agree",
        instead: Some("set max.message.bytes on the topic"),
    },
    Owned {
        names: &["queue.buffering.max.messages", "queue.buffering.max.kbytes"],
        reason: "the producer's queue must have room for a whole transaction",
        instead: Some("set buffer in the [[pipeline]]"),
    },
];

pub fn read(client: Field<'_>) -> Vec<ClientProperty> {
    let mut leaves = Vec::new();
    flatten(client, "", &mut leaves);
    let names = leaves.iter().map(|(name, _)| name);
    let help = "keep one of the two";
    client.reader.report_repeats("client property", names, help);

    let mut properties: Vec<_> = leaves.into_iter().filter_map(property).collect();
    properties.sort_by(|a, b| a.place.cmp(&b.place));
    properties
}

/// Joins nested keys with dots, so that `a.b` and `"a.b"` are one name. The limit on a name's
/// length also bounds the recursion.
fn flatten<'a>(table: Field<'a>, prefix: &str, leaves: &mut Vec<(Written<String>, Field<'a>)>) {
    for field in table.entries() {
        let name = format!("{prefix}{}", field.key);
        let shown = format!("{:?}", shorten(&name));
        if field.key.is_empty() || name.len() > MAX_NAME_LENGTH || !is_plain(&name) {
            field.report_key(
                format!("{shown} cannot be the name of a client property"),
                r#"write a librdkafka name, such as client."security.protocol""#,
            );
        } else if field.value().is_table() {
            flatten(field, &format!("{name}."), leaves);
        } else {
            let name = Written {
                value: name,
                shown,
                place: field.key_place(),
            };
            leaves.push((name, field));
        }
    }
}

fn property((name, field): (Written<String>, Field<'_>)) -> Option<ClientProperty> {
    // librdkafka also takes each topic property with this prefix.
    let bare = name.value.strip_prefix("topic.").unwrap_or(&name.value);
    if let Some(owned) = OWNED.iter().find(|owned| owned.names.contains(&bare)) {
        let instead = owned.instead.map(|instead| format!(", and {instead}"));
        field.report_key(
            format!("{} cannot be set: {}", name.shown, owned.reason),
            format!("remove it{}", instead.unwrap_or_default()),
        );
        return None;
    }

    let help = "write a single value; librdkafka takes a list as one comma-separated string";
    let mut value = field.scalar("a string, number or boolean", help)?;
    if is_secret(&name.value) {
        let placeholder = format!("<{}>", name.value);
        field.reader.add_secret(&value, &placeholder);
    }
    if is_path(&name.value) && !matches!(value.as_str(), "" | "probe") {
        value = resolve(field, &value)?;
    }
    Some(ClientProperty {
        name: name.value,
        value,
        place: name.place,
    })
}

fn resolve(field: Field<'_>, path: &str) -> Option<String> {
    let resolved = field.reader.source.resolve(path).into_os_string();
    let resolved = resolved.into_string().ok();
    if resolved.is_none() {
        let message = "the name of the config's folder is not valid UTF-8";
        field.report(message, "write an absolute path here");
    }
    resolved
}

fn is_secret(name: &str) -> bool {
    const ENDINGS: [&str; 6] = [
        "password",
        "passphrase",
        "secret",
        "key.pem",
        "oauthbearer.config",
        "jaas.config",
    ];
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn is_path(name: &str) -> bool {
    name.starts_with("ssl.") && name.ends_with(".location")
}
