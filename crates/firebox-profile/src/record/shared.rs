//! What the clones of a profiler, and their runs, have in common.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use firebox_core::{Backend, Result};

use super::options::Options;
use super::store::Store;

pub(super) struct Shared {
    pub origin: Instant,
    /// Waits for the device. A CPU backend has none.
    pub sync: Option<Box<dyn Fn() -> Result<()> + Send + Sync>>,
    store: Mutex<Store>,
}

impl Shared {
    pub(super) fn new<B: Backend>(backend: &B, options: Options) -> Self {
        let device = (!backend.is_cpu()).then(|| backend.clone());
        Self {
            origin: Instant::now(),
            sync: device.map(|device| Box::new(move || device.sync()) as _),
            store: Mutex::new(Store::new(options)),
        }
    }

    pub(super) fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
