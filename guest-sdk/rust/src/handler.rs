//! Which functions can be a stage, and the macro that exports one.

use serde::de::DeserializeOwned;

use crate::{Message, Outputs, Result, settings};

/// A function of either form, where `O` is one of the [`Outputs`]:
///
/// - `fn(&Message) -> Result<O>`, which refuses any settings;
/// - `fn(&Message, &S) -> Result<O>`, where `S` is read from the settings once per instance.
///
/// `Signature` only tells the two apart, and is always inferred.
pub trait Handler<Signature>: 'static {
    #[doc(hidden)]
    type Settings: DeserializeOwned + 'static;
    #[doc(hidden)]
    type Outputs: Outputs;

    #[doc(hidden)]
    fn call(&self, message: &Message, settings: &Self::Settings) -> Result<Self::Outputs>;
}

impl<F, O> Handler<fn() -> O> for F
where
    F: Fn(&Message) -> Result<O> + 'static,
    O: Outputs,
{
    type Settings = settings::NoSettings;
    type Outputs = O;

    fn call(&self, message: &Message, _: &Self::Settings) -> Result<O> {
        self(message)
    }
}

impl<F, S, O> Handler<fn(S) -> O> for F
where
    F: Fn(&Message, &S) -> Result<O> + 'static,
    S: DeserializeOwned + 'static,
    O: Outputs,
{
    type Settings = S;
    type Outputs = O;

    fn call(&self, message: &Message, settings: &S) -> Result<O> {
        self(message, settings)
    }
}

/// Exports a [`Handler`] as this plugin's stage. Use it once in a crate.
#[macro_export]
macro_rules! stage {
    ($handler:expr $(,)?) => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            use $crate::__private::export as __export;

            struct __Plugin;

            impl __export::Plugin for __Plugin {
                fn configure(settings: &str) -> ::core::result::Result<__export::Stage, ::std::string::String> {
                    __export::Stage::new($handler, settings)
                }
            }

            $crate::__private::bindings::export!(__Plugin with_types_in $crate::__private::bindings);
        };

        // A native build exports nothing, but still checks the handler's type.
        #[cfg(not(target_family = "wasm"))]
        const _: fn() = || {
            let _ = $crate::testing::Stage::new($handler, "{}");
        };
    };
}
