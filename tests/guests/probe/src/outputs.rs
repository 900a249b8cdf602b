//! Orders that shape a call's outputs.

use serde_json::Value;
use wasmill_sdk::{Header, Message, Object, Output, Result};

use crate::orders::Orders;

/// Members to add to a value that is a JSON object.
pub type Fields = Vec<(&'static str, Value)>;

/// `report` takes the place of the message's value.
pub fn build(
    orders: &Orders,
    message: &Message,
    report: Option<Value>,
    added: &Fields,
) -> Result<Vec<Output>> {
    if orders.drop {
        return Ok(Vec::new());
    }
    let value = orders
        .value_bytes
        .map(|count| "x".repeat(count))
        .or(report.map(|report| report.to_string()));
    let value = with_fields(value.as_deref().or(message.text().ok()), added)?.or(value);
    let copy = |index: usize| match &value {
        _ if orders.number_copies => {
            let mut object: Object = match &value {
                Some(json) => serde_json::from_str(json)?,
                None => message.json()?,
            };
            object.set("copy", &index)?;
            Output::json(&object)
        }
        Some(value) => Ok(Output::bytes(value.as_str())),
        None => Ok(Output::keep()),
    };
    (0..orders.copies.unwrap_or(1))
        .map(|index| Ok(address(copy(index)?, orders)))
        .collect()
}

/// `None` if there is nothing to add, or no object to add it to.
fn with_fields(json: Option<&str>, fields: &Fields) -> Result<Option<String>> {
    let json = json.filter(|_| !fields.is_empty());
    let Some(Ok(mut object)) = json.map(serde_json::from_str::<Object>) else {
        return Ok(None);
    };
    for (name, value) in fields {
        object.set(name, value)?;
    }
    Ok(Some(serde_json::to_string(&object)?))
}

fn address(mut output: Output, orders: &Orders) -> Output {
    if let Some(route) = &orders.route {
        output = output.route(route);
    }
    output = match &orders.key {
        Some(Some(key)) => output.key(key.as_str()),
        Some(None) => output.null_key(),
        None => output,
    };
    if let Some(since_epoch) = orders.timestamp_ms {
        output = output.timestamp_ms(since_epoch);
    }
    if let Some(headers) = orders.headers.clone() {
        output = output.headers(headers.into_iter().map(|(name, value)| Header {
            name,
            value: value.map(Vec::from),
        }));
    }
    output
}
