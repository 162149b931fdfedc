//! Counts the calls that no kernel could take, and that Burn ran instead.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};

use firebox_core::warning;

/// Why a kernel cannot take a call.
pub(crate) type Reason = &'static str;

pub(crate) const OTHER_BACKEND: Reason = "the backend is not flex";
pub(crate) const MISFIT: Reason = "the shapes do not fit";

static CALLS: Mutex<BTreeMap<(&str, Reason), u64>> = Mutex::new(BTreeMap::new());

/// Calls of one kind of layer that went to Burn for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fallback {
    /// The layer's type, or the function's name.
    pub layer: &'static str,
    /// Why no kernel took them.
    pub reason: &'static str,
    /// How many there were.
    pub calls: u64,
}

impl fmt::Display for Fallback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} fell back to Burn in {} calls: {}", self.layer, self.calls, self.reason)
    }
}

/// The calls in this process that no kernel took. On flex, the first of each kind is also a warning.
///
/// ```
/// for fallback in firebox_kernels::fallbacks() {
///     println!("{fallback}");
/// }
/// ```
pub fn fallbacks() -> Vec<Fallback> {
    let calls = CALLS.lock().unwrap_or_else(PoisonError::into_inner);
    calls.iter().map(|(&(layer, reason), &calls)| Fallback { layer, reason, calls }).collect()
}

/// A kernel's result, or else that of `burns`.
pub(crate) fn or_burns<T>(
    layer: &'static str,
    kernels: Result<T, Reason>,
    burns: impl FnOnce() -> T,
) -> T {
    kernels.unwrap_or_else(|reason| {
        // Burn runs first, so that a call which it refuses is not counted as a fallback.
        let result = burns();
        note(layer, reason);
        result
    })
}

fn note(layer: &'static str, reason: Reason) {
    let mut all = CALLS.lock().unwrap_or_else(PoisonError::into_inner);
    let calls = *all.entry((layer, reason)).and_modify(|calls| *calls += 1).or_insert(1);
    drop(all);
    if calls == 1 && reason != OTHER_BACKEND {
        warning!("{layer} falls back to Burn's own: {reason}");
    }
}

pub(crate) fn require(condition: bool, otherwise: Reason) -> Result<(), Reason> {
    if condition { Ok(()) } else { Err(otherwise) }
}
