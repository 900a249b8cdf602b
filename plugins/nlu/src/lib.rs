//! Adds the intent of a message's text, a confidence and slots, learning from example phrases.

mod classifier;
mod features;
mod model;
mod settings;
mod slots;
mod svm;
#[cfg(test)]
mod tests;
mod weights;
mod words;

use model::Model;
use serde::Deserialize;
use settings::Settings;
use wasmill_sdk::{Message, Object, Output, Pointer, RawJson, Result, cache};

#[derive(Deserialize)]
#[serde(try_from = "Settings")]
struct Nlu {
    field: Pointer,
    model: Model,
}

impl TryFrom<Settings> for Nlu {
    type Error = String;

    fn try_from(settings: Settings) -> Result<Self, String> {
        // Only the stage's first instance trains; the others are handed its bytes.
        let bytes = cache::get_or_build("model", || {
            borsh::to_vec(&Model::train(&settings)?).map_err(|error| error.to_string())
        })?;
        Ok(Self {
            field: settings.field,
            model: borsh::from_slice(&bytes).map_err(|error| error.to_string())?,
        })
    }
}

wasmill_sdk::stage!(understand);

fn understand(message: &Message, nlu: &Nlu) -> Result<Output> {
    let mut object: Object = message.json()?;
    let text = object.get_at(&nlu.field).and_then(RawJson::as_str);
    let text = text.ok_or_else(|| format!("the field {} is missing or not text", nlu.field))?;

    let meaning = nlu.model.read(&text);
    object.set("intent", &meaning.intent)?;
    object.set("confidence", &meaning.confidence)?;
    object.set("slots", &meaning.slots)?;
    Output::json(&object)
}
