//! The `[traces]` table.

use super::table::Table;
use super::{Traces, upstream};

const DEFAULT_SAMPLE: f64 = 0.01;

pub fn read(table: &mut Table<'_>) -> Option<Traces> {
    let collector = upstream::read_endpoint("traces", table);
    let sample = table.optional("sample").and_then(|field| {
        field.parse_scalar(
            "a number",
            "write a share from 0 to 1, such as 0.01",
            |text| {
                let share = text
                    .trim()
                    .parse()
                    .ok()
                    .filter(|share| (0.0..=1.0).contains(share));
                share.ok_or_else(|| "it is out of range".to_owned())
            },
        )
    });
    let service = table
        .optional("service")
        .and_then(|field| field.checked("write a name", |_| Ok(())));
    Some(Traces {
        collector: collector?,
        sample: sample.map_or(DEFAULT_SAMPLE, |sample| sample.value),
        service: service.map_or("wasmill".into(), |service| service.value),
    })
}
