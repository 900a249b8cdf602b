//! A stage's `settings`, from TOML to the JSON that its plugin receives.

use serde_json::{Number, Value};
use toml::de::DeValue;

use super::expand::Expansion;
use super::field::{Field, decimal};

pub fn to_json(settings: Field<'_>) -> String {
    let read = || object(settings, 1).to_string();
    settings.reader.in_tests(Expansion::Lenient, read)
}

fn object(table: Field<'_>, depth: usize) -> Value {
    let entries = table.entries().into_iter();
    entries
        .filter_map(|field| Some((field.key, convert(field, depth)?)))
        .collect()
}

pub fn convert(field: Field<'_>, depth: usize) -> Option<Value> {
    match field.value() {
        DeValue::String(text) => field.reader.expand(text, &field.place()).map(Value::from),
        DeValue::Boolean(flag) => Some(Value::from(*flag)),
        DeValue::Datetime(moment) => Some(Value::from(moment.to_string())),
        DeValue::Integer(integer) => {
            let number = decimal(integer).parse().ok().and_then(Number::from_i128);
            json_number(field, number, "does not fit in 64 bits")
        }
        DeValue::Float(float) => {
            let number = float.as_str().parse().ok().and_then(Number::from_f64);
            json_number(field, number, "is not finite, so JSON cannot hold it")
        }
        DeValue::Array(_) => {
            let depth = field.descend(depth)?;
            let items = field.items()?.into_iter();
            Some(items.filter_map(|item| convert(item, depth)).collect())
        }
        DeValue::Table(_) => Some(object(field, field.descend(depth)?)),
    }
}

fn json_number(field: Field<'_>, number: Option<Number>, fault: &str) -> Option<Value> {
    if number.is_none() {
        let message = format!("the setting {} {fault}", field.label());
        field.report(message, "put it in quotes to pass it as a string");
    }
    number.map(Value::Number)
}
