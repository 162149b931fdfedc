//! What an engine and the learners in its step must know of each other.
//!
//! An engine cannot look into the user's state, and a learner does not know its engine. What they
//! share is the thread. Through it the engine says whether the batch is a filler, and a learner
//! shows that it holds gradients which have not been applied yet.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Weak};

use super::probe::{self, Probe};

thread_local! {
    static IS_FILLER: Cell<bool> = const { Cell::new(false) };
    static OPEN_GROUPS: RefCell<Option<Vec<Weak<()>>>> = const { RefCell::new(None) };
}

/// Whether the batch of this thread's engine must count in nothing.
pub fn is_filler() -> bool {
    IS_FILLER.get()
}

#[inline]
pub fn set_filler(is_filler: bool) {
    IS_FILLER.set(is_filler);
}

/// A token that a learner holds while it has accumulated gradients that are not applied yet.
#[derive(Debug)]
pub struct OpenGroup {
    _alive: Arc<()>,
}

impl OpenGroup {
    /// Makes a group known to this thread's engine, if one is running.
    pub fn begin() -> Self {
        let alive = Arc::new(());
        OPEN_GROUPS.with_borrow_mut(|groups| {
            if let Some(groups) = groups {
                groups.retain(|group| group.strong_count() > 0);
                groups.push(Arc::downgrade(&alive));
            }
        });
        Self { _alive: alive }
    }
}

/// One engine's use of the thread. Dropping it gives an outer engine its own context back.
#[derive(Debug)]
pub struct Context {
    outer_groups: Option<Vec<Weak<()>>>,
    outer_is_filler: bool,
    outer_probe: Option<Probe>,
}

impl Context {
    pub fn enter() -> Self {
        let outer_groups = OPEN_GROUPS.replace(Some(Vec::new()));
        Self {
            outer_groups,
            outer_is_filler: IS_FILLER.replace(false),
            outer_probe: probe::replace(None),
        }
    }

    pub fn has_open_group(&self) -> bool {
        OPEN_GROUPS.with_borrow(|all| all.iter().flatten().any(|group| group.strong_count() > 0))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        IS_FILLER.set(self.outer_is_filler);
        probe::replace(self.outer_probe.take());
        let _ = OPEN_GROUPS.try_with(|groups| groups.replace(self.outer_groups.take()));
    }
}
