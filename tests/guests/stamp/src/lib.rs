//! The smallest useful stage. It is built as core modules, for the host to wrap.

use wasmill_sdk::{Message, Object, Output, Result};

wasmill_sdk::stage!(stamp);

fn stamp(message: &Message) -> Result<Output> {
    let mut object: Object = message.json()?;
    object.set("stamped", &true)?;
    Output::json(&object)
}
