//! Values that are made only when they are needed, so that a model's state can pass through memory
//! one tensor at a time. Tensors and records store them; `internal::late` creates those.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::{Error, Result};

type Make<T> = Arc<dyn Fn() -> Result<T> + Send + Sync>;

/// A value with the means to make it, on whichever thread asks.
///
/// [`fetch`](Self::fetch) makes it anew each time and keeps nothing. [`keep`](Self::keep) is for
/// accessors that return a reference and no error. A failure there is not lost: each later `fetch`
/// returns it.
pub(crate) struct Late<T> {
    /// Dropped once the value is kept, since it may hold a tensor of a device or an open file.
    make: Mutex<Option<Make<T>>>,
    kept: OnceLock<(T, Option<String>)>,
}

impl<T: Clone> Late<T> {
    pub(crate) fn new(make: impl Fn() -> Result<T> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { make: Mutex::new(Some(Arc::new(make))), kept: OnceLock::new() })
    }

    pub(crate) fn fetch(&self) -> Result<T> {
        let make = self.make.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match make {
            Some(make) => make(),
            None => self.check().map(|()| self.kept.wait().0.clone()),
        }
    }

    /// Makes the value once and stores it. If that fails, it stores what `stand_in` gives.
    pub(crate) fn keep(&self, stand_in: impl FnOnce(&Error) -> T) -> &T {
        if let Some((value, _)) = self.kept.get() {
            return value;
        }
        let (value, _) = self.kept.get_or_init(|| match self.fetch() {
            Ok(value) => (value, None),
            Err(error) => (stand_in(&error), Some(error.to_string())),
        });
        *self.make.lock().unwrap_or_else(PoisonError::into_inner) = None;
        value
    }

    /// Fails if a stand-in has been given out.
    pub(crate) fn check(&self) -> Result<()> {
        match self.kept.get() {
            Some((_, Some(failure))) => Err(Error::new(failure.clone())),
            _ => Ok(()),
        }
    }
}
