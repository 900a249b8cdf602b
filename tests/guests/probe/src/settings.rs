//! The probe's settings, and what it does in `init`.

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use wasmill_sdk::{cache, log};

use crate::orders::Orders;
use crate::strain;

#[derive(Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Settings {
    #[serde(default = "default_name")]
    pub name: String,
    #[serde(default)]
    pub trace: bool,
    #[serde(default)]
    pub hold: bool,
    #[serde(default)]
    pub always: Map<String, Value>,
}

fn default_name() -> String {
    "probe".into()
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Init {
    Fail,
    Trap,
    Spin,
    Cache,
}

// `init` is obeyed first, so that a test may put anything beside it, such as a secret.
impl<'de> Deserialize<'de> for Settings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        start(text).map_err(de::Error::custom)
    }
}

fn start(text: &str) -> Result<Settings, Box<dyn std::error::Error>> {
    let mut fields: Map<String, Value> = serde_json::from_str(text)?;
    match fields.remove("init").map(Init::deserialize).transpose()? {
        Some(Init::Fail) => return Err(format!("probe refuses its settings: {text}").into()),
        Some(Init::Trap) => panic!("probe trap"),
        Some(Init::Spin) => strain::spin(),
        Some(Init::Cache) => use_cache()?,
        None => {}
    }
    let settings = Settings::deserialize(fields)?;
    Orders::deserialize(&settings.always)?;
    Ok(settings)
}

fn use_cache() -> Result<(), String> {
    const MODEL: &[u8] = b"model";
    let cached = cache::get_or_build("probe", || {
        log::info("built");
        Ok(MODEL.into())
    })?;
    if cached != MODEL {
        return Err(format!("the cache gave back {cached:?}"));
    }
    Ok(())
}
