//! When `Log` looks, as far as the monitors need to know.

use firebox_events::Event;

/// A metric that is published only now and then belongs under this very step.
pub(super) const ROW_WANTED: Event = Event::custom("firebox: row wanted");

pub(super) const DEFAULT_INTERVAL: u64 = 20;
