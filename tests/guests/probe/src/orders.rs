//! What one call is told to do.

use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use wasmill_sdk::{Message, Object, Result};

use crate::http::HttpOrder;
use crate::settings::Settings;

/// In the sequence in which they are obeyed.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Orders {
    pub hold: Option<Hold>,

    pub sleep_ms: Option<u64>,
    pub spin_ms: Option<u64>,
    pub spin: bool,
    pub allocate_mib: usize,
    pub leak_kib: usize,
    pub log_forever: bool,
    pub print_forever: bool,
    pub print: Option<String>,
    pub open_resources: bool,
    pub random_bytes: Option<u64>,
    pub recurse: bool,

    pub reach: bool,
    pub use_http: bool,

    #[cfg(feature = "stateful")]
    pub set: std::collections::BTreeMap<String, String>,
    #[cfg(feature = "stateful")]
    pub set_bytes: std::collections::BTreeMap<String, usize>,
    #[cfg(feature = "stateful")]
    pub delete: Vec<String>,
    #[cfg(feature = "stateful")]
    pub count: bool,
    #[cfg(feature = "stateful")]
    pub timers: Vec<crate::stateful::TimerOrder>,
    #[cfg(feature = "stateful")]
    pub cancel: Vec<String>,
    #[cfg(feature = "stateful")]
    pub show_state: bool,

    pub http: Option<HttpOrder>,
    pub set_cache: bool,

    pub trap: bool,
    pub trap_until_attempt: Option<u32>,
    pub fail_until_wall_ms: Option<u64>,
    pub fail_until_attempt: Option<u32>,
    pub after_ms: Option<u64>,
    pub transient: Option<String>,
    pub permanent: Option<String>,
    pub reason_bytes: usize,

    pub drop: bool,
    pub describe: bool,
    pub value_bytes: Option<usize>,
    pub copies: Option<usize>,
    pub number_copies: bool,
    pub route: Option<String>,
    /// `Some(None)` is a null key.
    #[serde(deserialize_with = "present")]
    pub key: Option<Option<String>>,
    pub timestamp_ms: Option<i64>,
    pub headers: Option<Vec<(String, Option<String>)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Hold {
    Sleep,
    Fail,
}

impl Orders {
    /// The `always` setting, overlaid with the value's orders for this probe.
    pub fn for_call(message: &Message, settings: &Settings) -> Result<Self> {
        let mut orders = settings.always.clone();
        orders.extend(in_value(message, &settings.name).unwrap_or_default());
        Ok(Self::deserialize(orders).map_err(|error| format!("bad probe orders: {error}"))?)
    }
}

fn in_value(message: &Message, name: &str) -> Option<Map<String, Value>> {
    message.json::<Object>().ok()?.get(name)?.parse().ok()
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}
