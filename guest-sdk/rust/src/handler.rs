//! Which functions can be a stage, and the macro that exports one.

use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::{Message, Output, Outputs, Result, Timer, settings};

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

/// Like a [`Handler`], for timers: `fn(&Timer) -> Result<O>`, or `fn(&Timer, &S) -> Result<O>`
/// with the same settings as the message handler.
pub trait TimerHandler<Signature, Settings>: 'static {
    #[doc(hidden)]
    type Outputs: Outputs;

    #[doc(hidden)]
    fn call(&self, timer: &Timer, settings: &Settings) -> Result<Self::Outputs>;
}

impl<F, S, O> TimerHandler<fn() -> O, S> for F
where
    F: Fn(&Timer) -> Result<O> + 'static,
    O: Outputs,
{
    type Outputs = O;

    fn call(&self, timer: &Timer, _: &S) -> Result<O> {
        self(timer)
    }
}

impl<F, S, O> TimerHandler<fn(S) -> O, S> for F
where
    F: Fn(&Timer, &S) -> Result<O> + 'static,
    O: Outputs,
{
    type Outputs = O;

    fn call(&self, timer: &Timer, settings: &S) -> Result<O> {
        self(timer, settings)
    }
}

/// The timer handler of a stage that names none.
pub fn refuse_timer(timer: &Timer) -> Result<()> {
    let name = timer.name();
    Err(format!("the timer {name:?} fired, but this plugin has no timer handler").into())
}

type Callback<Input, Finished> = Box<dyn Fn(&Input) -> Result<Vec<Finished>>>;

/// Both handlers with their settings. They are boxed because a static cannot have an inferred type.
pub(crate) struct Handlers<Finished> {
    pub on_message: Callback<Message, Finished>,
    pub on_timer: Callback<Timer, Finished>,
}

impl<Finished> Handlers<Finished> {
    /// `finish` turns each output into the form that the host, or a test, receives.
    pub fn new<M, T, H: Handler<M>>(
        on_message: H,
        on_timer: impl TimerHandler<T, H::Settings>,
        settings: &str,
        finish: impl Fn(Output, &Message) -> Finished + Copy + 'static,
    ) -> Result<Self, String> {
        let settings = Rc::new(settings::parse(settings)?);
        let same_settings = Rc::clone(&settings);
        Ok(Self {
            on_message: Box::new(move |message| {
                let outputs = on_message.call(message, &settings)?.into_outputs();
                Ok(outputs.map(|output| finish(output, message)).collect())
            }),
            on_timer: Box::new(move |timer| {
                let outputs = on_timer.call(timer, &same_settings)?.into_outputs();
                Ok(outputs.map(|output| finish(output, timer)).collect())
            }),
        })
    }
}

/// Exports a [`Handler`] as this plugin's stage: `stage!(handle)`, or with a [`TimerHandler`],
/// `stage!(handle, on_timer = expire)`. Use it once in a crate.
#[macro_export]
macro_rules! stage {
    ($handler:expr $(,)?) => {
        $crate::stage!($handler, on_timer = $crate::__private::refuse_timer);
    };
    ($handler:expr, on_timer = $on_timer:expr $(,)?) => {
        #[cfg(target_family = "wasm")]
        const _: () = {
            use $crate::__private::export as __export;

            struct __Plugin;

            impl __export::Plugin for __Plugin {
                fn configure(settings: &str) -> ::core::result::Result<__export::Stage, ::std::string::String> {
                    __export::Stage::new($handler, $on_timer, settings)
                }
            }

            $crate::__private::bindings::export!(__Plugin with_types_in $crate::__private::bindings);
        };

        // A native build exports nothing, but still checks the handler's type.
        #[cfg(not(target_family = "wasm"))]
        const _: fn() = || {
            let _ = $crate::testing::Stage::with_timers($handler, $on_timer, "{}");
        };
    };
}
