//! Named stretches of work, for a profiler to time.
//!
//! The engine, the learner and the collectives mark what they do with [`enter`]. That costs one
//! branch unless a profiler is observing the thread, and none of them has to know of a profiler.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;

/// Waiting for a batch.
pub const DATA: &str = "data";
/// The user's whole step.
pub const STEP: &str = "step";
/// The forward pass.
pub const FORWARD: &str = "forward";
/// The backward pass.
pub const BACKWARD: &str = "backward";
/// Clipping and the optimizer's update.
pub const OPTIMIZER: &str = "optimizer";
/// An exchange between ranks.
pub const COLLECTIVE: &str = "collective";
/// Taking a snapshot and handing it to its store. Plain `checkpoint` is the attachment that asks.
pub const CHECKPOINT: &str = "save checkpoint";

/// Hears of the scopes of one thread.
pub trait Observer {
    /// A scope begins.
    fn enter(&self, name: &str);

    /// The innermost open scope ends.
    fn exit(&self);
}

thread_local! {
    // Kept apart from the observer, because a thread-local without a destructor is cheaper to read.
    static IS_OBSERVED: Cell<bool> = const { Cell::new(false) };
    static OBSERVER: RefCell<Option<Rc<dyn Observer>>> = const { RefCell::new(None) };
}

/// Begins a scope, which lasts until the result is dropped.
#[inline]
pub fn enter(name: &str) -> Scope {
    if IS_OBSERVED.get() { enter_observed(name) } else { Scope(None) }
}

#[cold]
fn enter_observed(name: &str) -> Scope {
    let observer = OBSERVER.with_borrow(Clone::clone);
    if let Some(observer) = &observer {
        observer.enter(name);
    }
    Scope(observer)
}

/// An open scope. Its end is told to the observer that heard of its beginning.
#[must_use = "the scope ends when this is dropped"]
pub struct Scope(Option<Rc<dyn Observer>>);

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        if let Some(observer) = &self.0 {
            observer.exit();
        }
    }
}

/// Sends this thread's scopes to `observer` until the result is dropped.
pub fn observe(observer: Rc<dyn Observer>) -> Observation {
    IS_OBSERVED.set(true);
    Observation { previous: OBSERVER.replace(Some(observer)) }
}

/// Puts the previous observer back when dropped.
#[must_use = "observing ends when this is dropped"]
pub struct Observation {
    previous: Option<Rc<dyn Observer>>,
}

impl Drop for Observation {
    fn drop(&mut self) {
        IS_OBSERVED.set(self.previous.is_some());
        // The slot is gone if the thread is ending, and then there is nothing to put back.
        let _ = OBSERVER.try_with(|slot| slot.replace(self.previous.take()));
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl fmt::Debug for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observation").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Observer for RefCell<String> {
        fn enter(&self, name: &str) {
            self.borrow_mut().push_str(&format!("{name}("));
        }

        fn exit(&self) {
            self.borrow_mut().push(')');
        }
    }

    #[test]
    fn an_observer_hears_only_whole_scopes() {
        let heard = Rc::new(RefCell::new(String::new()));
        let before = enter("before");
        let observation = observe(heard.clone());
        drop(before);
        let outer = enter("outer");
        drop(enter("inner"));
        drop(observation);
        drop(enter("after"));
        drop(outer);
        assert_eq!(*heard.borrow(), "outer(inner())");
    }
}
