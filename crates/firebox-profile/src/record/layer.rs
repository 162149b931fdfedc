//! From `tracing` spans to scopes.

use tracing::{Subscriber, span};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use super::recorder::{Opener, Recorder};

/// Crates that open spans while they hold the device, where waiting for it could deadlock.
const DEVICE_CRATES: [&str; 4] = ["burn_", "cubecl", "cubek", "wgpu"];
/// The engine's spans are for logs. It marks the same work with scopes, which would count twice.
const ENGINE: &str = "firebox_engine::";

/// A `tracing` layer that records each span as a scope, on any thread that is recording a run.
///
/// With its feature `tracing`, Burn has spans for transfers, kernel launches and allocations. They
/// have the level `TRACE`, so filter your other layers and not the whole subscriber. They do not
/// wait for the device, so on a GPU they show what it costs to queue the work.
///
/// ```
/// use firebox_core::Host;
/// use firebox_profile::{Options, Profiler, SpanLayer};
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(SpanLayer::new()).init();
///
/// let profiler = Profiler::new(&Host::new(), Options::new());
/// profiler.run("forward", || tracing::info_span!("attention").in_scope(|| ()))?;
/// assert!(profiler.etdump()?.summary().scope("attention").is_some());
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SpanLayer;

impl SpanLayer {
    /// The layer. One serves all profilers.
    pub fn new() -> Self {
        Self
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for SpanLayer {
    fn on_enter(&self, id: &span::Id, cx: Context<'_, S>) {
        if let Some(recorder) = Recorder::current()
            && let Some(span) = cx.metadata(id)
            && !span.target().starts_with(ENGINE)
        {
            let syncs = !DEVICE_CRATES.iter().any(|name| span.target().starts_with(name));
            recorder.open(Opener::Span(id.into_u64()), span.name(), syncs);
        }
    }

    fn on_exit(&self, id: &span::Id, _: Context<'_, S>) {
        if let Some(recorder) = Recorder::current() {
            recorder.close(Opener::Span(id.into_u64()));
        }
    }
}
