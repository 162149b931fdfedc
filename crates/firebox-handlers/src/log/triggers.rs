//! When `Log` looks, as far as the monitors need to know.

use firebox_events::Event;

/// Has `Log` take the metrics now, so that a rarely published one is logged under its own step.
pub(super) const ROW_WANTED: Event = Event::custom("firebox: row wanted");

pub(super) const DEFAULT_INTERVAL: u64 = 20;
