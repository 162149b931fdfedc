//! Lets an engine notice gradients that were gathered in its run and never applied.
//!
//! An engine cannot look into the user's state, and a learner does not know its engine. What they
//! share is the thread: a learner holds an [`OpenGroup`] while it has such gradients, and the
//! innermost [`Tracker`] of the thread sees whether that is still alive.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

thread_local! {
    static TRACKED: RefCell<Option<Vec<Weak<()>>>> = const { RefCell::new(None) };
}

/// Stands for a group of batches whose update is still to come.
#[derive(Debug)]
pub struct OpenGroup {
    _alive: Arc<()>,
}

impl OpenGroup {
    /// Makes a group known to this thread's run, if there is one.
    pub fn begin() -> Self {
        let alive = Arc::new(());
        TRACKED.with_borrow_mut(|tracked| {
            if let Some(groups) = tracked {
                groups.retain(|group| group.strong_count() > 0);
                groups.push(Arc::downgrade(&alive));
            }
        });
        Self { _alive: alive }
    }
}

/// Hears of the groups that begin on this thread until it is dropped.
#[derive(Debug)]
pub struct Tracker {
    outer: Option<Vec<Weak<()>>>,
}

impl Tracker {
    pub fn start() -> Self {
        Self { outer: TRACKED.replace(Some(Vec::new())) }
    }

    pub fn has_open_group(&self) -> bool {
        TRACKED.with_borrow(|groups| groups.iter().flatten().any(|group| group.strong_count() > 0))
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        let _ = TRACKED.try_with(|tracked| tracked.replace(self.outer.take()));
    }
}
