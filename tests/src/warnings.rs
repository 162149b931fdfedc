//! Collects the warnings that firebox gives through `tracing`.

use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex, PoisonError};

use tracing::field::Field;
use tracing::{Dispatch, Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry;

/// The result of `call`, and the text of each warning on this thread while it ran.
pub fn during<R>(call: impl FnOnce() -> R) -> (R, Vec<String>) {
    let warnings = Warnings::default();
    let result = observed_by(warnings.clone(), call);
    let texts = warnings.0.lock().unwrap_or_else(PoisonError::into_inner);
    (result, texts.clone())
}

/// Runs `call` with `layer` hearing this thread's spans and events.
pub fn observed_by<R>(
    layer: impl Layer<tracing_subscriber::Registry> + Send + Sync,
    call: impl FnOnce() -> R,
) -> R {
    // With only one subscriber alive, `tracing` lets a thread without any turn a call site off.
    let _second = Dispatch::new(registry());
    tracing::subscriber::with_default(registry().with(layer), call)
}

#[derive(Clone, Default)]
struct Warnings(Arc<Mutex<Vec<String>>>);

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if *event.metadata().level() == Level::WARN {
            let mut text = String::new();
            event.record(&mut |_: &Field, value: &dyn Debug| _ = write!(text, "{value:?}"));
            self.0.lock().unwrap_or_else(PoisonError::into_inner).push(text);
        }
    }
}
