/// Whether to profile, and how much to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    is_enabled: bool,
    pub(super) debug_buffer_size: usize,
    pub(super) max_events: usize,
}

impl Options {
    /// Enabled, with room for 64 MiB of tensors and for a million events.
    pub fn new() -> Self {
        Self { is_enabled: true, debug_buffer_size: 64 << 20, max_events: 1_000_000 }
    }

    /// Turns profiling on or off.
    #[must_use]
    pub fn enabled(self, is_enabled: bool) -> Self {
        Self { is_enabled, ..self }
    }

    /// Whether profiling is on.
    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// The most bytes that logged tensors may take. Memory is taken only as they come.
    #[must_use]
    pub fn debug_buffer_size(self, bytes: usize) -> Self {
        Self { debug_buffer_size: bytes, ..self }
    }

    /// The most scopes and tensors to keep, over all runs.
    #[must_use]
    pub fn max_events(self, events: usize) -> Self {
        Self { max_events: events, ..self }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}
