//! When a run saves, apart from its two ends, signals and new best scores.

use std::time::{Duration, Instant};

use firebox_engine::Cx;
use firebox_events::{EPOCH_COMPLETED, Trigger};

#[derive(Debug)]
pub(super) struct Cadence {
    pub(super) trigger: Option<Trigger>,
    pub(super) period: Option<Duration>,
    last_save: Instant,
}

impl Cadence {
    pub(super) fn new() -> Self {
        Self { trigger: None, period: None, last_save: Instant::now() }
    }

    pub(super) fn restart_clock(&mut self) {
        self.last_save = Instant::now();
    }

    pub(super) fn is_due<B, U, T, O>(&self, cx: &Cx<'_, B, U, T, O>) -> bool {
        let is_triggered = match &self.trigger {
            Some(trigger) => cx.matches(trigger),
            None => self.period.is_none() && cx.event() == Some(EPOCH_COMPLETED),
        };
        let is_overdue =
            |period| cx.communicator().rank() == 0 && self.last_save.elapsed() >= period;
        is_triggered || self.period.is_some_and(is_overdue)
    }
}
