use std::time::{Duration, Instant};

/// Adds up the time for which it runs. It has no reading until it is first started.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stopwatch {
    elapsed: Option<Duration>,
    since: Option<Instant>,
}

impl Stopwatch {
    pub(crate) const ZERO: Self = Self { elapsed: Some(Duration::ZERO), since: None };

    pub(crate) fn restart(&mut self) {
        *self = Self::ZERO;
        self.resume();
    }

    pub(crate) fn resume(&mut self) {
        self.since = Some(Instant::now());
    }

    pub(crate) fn stop(&mut self) {
        *self = Self { elapsed: self.read(), since: None };
    }

    pub(crate) fn read(&self) -> Option<Duration> {
        Some(self.elapsed? + self.since.map_or(Duration::ZERO, |since| since.elapsed()))
    }
}
