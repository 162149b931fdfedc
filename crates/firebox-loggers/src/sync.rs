use std::sync::{Mutex, MutexGuard, PoisonError};

/// Poison is ignored: a logger's panic is reported as its failure, and the others must go on.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
