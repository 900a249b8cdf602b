//! A pipeline's `dedup` table.

use std::time::Duration;

use super::Dedup;
use super::field::Field;
use super::pipeline::record_part;
use super::table::Table;

pub const DEFAULT_WINDOW: Duration = Duration::from_secs(24 * 60 * 60);

pub fn read(table: &mut Table<'_>) -> Option<Dedup> {
    let help = r#"write "header:NAME" or "json:/POINTER", or a list of them"#;
    let part = |field: Field<'_>| {
        let part = field.parse(help, |text| {
            record_part(text).unwrap_or_else(|| Err("not a part of a record".to_owned()))
        });
        Some(part?.value)
    };
    let id = table
        .required("id", r#"add id = "json:/POINTER" or "header:NAME""#)
        .and_then(|field| match field.items() {
            None => Some(vec![part(field)?]),
            Some(items) if items.is_empty() => {
                field.report("the list is empty", help);
                None
            }
            Some(items) => items
                .into_iter()
                .map(part)
                .collect::<Vec<_>>()
                .into_iter()
                .collect(),
        });
    let window = table.optional("window").and_then(|field| field.lifetime());
    let drop_conflicts = table.optional("on_conflict").and_then(|field| {
        field.parse(r#"write "dead-letter" or "drop""#, |text| match text {
            "dead-letter" => Ok(false),
            "drop" => Ok(true),
            _ => Err("not a way to treat a conflict".to_owned()),
        })
    });
    Some(Dedup {
        id: id?,
        window: window.unwrap_or(DEFAULT_WINDOW),
        drop_conflicts: drop_conflicts.is_some_and(|drop| drop.value),
    })
}
