//! Shares the result of costly start-up work among a stage's instances.

use crate::host;

/// The bytes called `name`, which `build` makes only if no instance of this stage in this process
/// has yet. Call it while the settings are read, as in a `TryFrom` that serde uses; a handler may
/// not add to the cache. In a native test it always builds.
///
/// ```
/// let model = wasmill_sdk::cache::get_or_build("model", || Ok(vec![1, 2, 3]));
/// assert_eq!(model, Ok(vec![1, 2, 3]));
/// ```
pub fn get_or_build(
    name: &str,
    build: impl FnOnce() -> Result<Vec<u8>, String>,
) -> Result<Vec<u8>, String> {
    if let Some(bytes) = host::cache::get(name) {
        return Ok(bytes);
    }
    let bytes = build()?;
    host::cache::set(name, &bytes);
    Ok(bytes)
}
