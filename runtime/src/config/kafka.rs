//! The `[kafka]` table.

use super::field::Field;
use super::table::Table;
use super::{Kafka, check_brokers, client};

const DEFAULT_BROKERS: &str = "localhost:9092";
const BROKERS_HELP: &str = r#"write brokers = "host:9092", or a list: ["a:9092", "b:9092"]"#;

pub fn read(table: &mut Table<'_>) -> Kafka {
    let brokers = table.optional("brokers").map(brokers);
    Kafka {
        brokers: brokers.unwrap_or_else(|| DEFAULT_BROKERS.to_owned()),
        client: table.optional("client").map_or_else(Vec::new, client::read),
    }
}

/// For tests, which have no broker.
pub fn pass_over(root: &mut Table<'_>) -> Kafka {
    root.optional("kafka");
    Kafka {
        brokers: String::new(),
        client: Vec::new(),
    }
}

fn brokers(field: Field<'_>) -> String {
    let items = field.items().unwrap_or_else(|| vec![field]);
    if items.is_empty() {
        field.report("brokers is an empty list", BROKERS_HELP);
    }
    let mut addresses = Vec::new();
    for item in items {
        let Some(list) = item.scalar("a string", BROKERS_HELP) else {
            continue;
        };
        match check_brokers(&list) {
            Ok(()) => addresses.extend(list.split(',').map(|broker| broker.trim().to_owned())),
            // The value is left out: a pasted URL may hold a password.
            Err(reason) => item.report(format!("in brokers, {reason}"), BROKERS_HELP),
        }
    }
    addresses.join(",")
}
