//! Finding the handlers of an event.
//!
//! Each handler lives in a `Slot`. Each event has an `Audience`: a `Listener` for each handler
//! whose trigger names the event, in calling order. A dispatch also works out the audience's
//! `lull`, the counts up to the next that a filter could match. `Registry::may_match` tests only
//! that range.

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeBounds;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::filter::{Filter, ZeroFilter};
use crate::{Event, Trigger};

/// Names a handler, to remove it. No two handlers of a process have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HandlerId(u64);

/// Handlers of type `H`, each with its trigger.
///
/// Dispatch takes `&self`, so a running handler can fire a nested event or remove a handler.
/// A handler that is already running is passed over.
pub struct Registry<H> {
    slots: Vec<Rc<Slot<H>>>,
    builtin: Vec<Audience<H>>,
    custom: BTreeMap<&'static str, Audience<H>>,
}

/// The listeners of one event.
struct Audience<H> {
    listeners: Vec<Listener<H>>,
    /// The start and end of a range of counts that no listener wants. Most firings fall in it, and
    /// then cost the same however many listeners there are.
    lull: Cell<(u64, u64)>,
}

impl<H> Audience<H> {
    fn new() -> Self {
        Self { listeners: Vec::new(), lull: Cell::default() }
    }

    fn find_lull_after(&self, count: u64) {
        let start = count.saturating_add(1);
        let end = self.listeners.iter().map(|listener| listener.earliest(start)).min();
        self.lull.set((start, end.unwrap_or(u64::MAX)));
    }
}

struct Slot<H> {
    id: HandlerId,
    order: u8,
    is_removed: Cell<bool>,
    handler: RefCell<H>,
}

/// One handler's interest in one event.
struct Listener<H> {
    slot: Rc<Slot<H>>,
    /// Any of these may match. An empty list matches every firing.
    filters: Vec<Filter>,
    /// Keeps a filter from matching twice when a fetch event repeats its count.
    last_match: Cell<Option<u64>>,
}

impl<H> Listener<H> {
    fn earliest(&self, from: u64) -> u64 {
        self.filters.iter().map(|filter| filter.earliest(from)).min().unwrap_or(from)
    }

    #[inline]
    fn wants(&self, event: Event, count: u64) -> bool {
        self.filters.is_empty()
            || self.filters.iter().any(|filter| filter.matches(count))
                && !(event.may_repeat_its_count()
                    && self.last_match.replace(Some(count)) == Some(count))
    }
}

impl<H> Registry<H> {
    /// An empty registry.
    pub fn new() -> Self {
        Self { slots: Vec::new(), builtin: Vec::new(), custom: BTreeMap::new() }
    }

    /// Adds a handler. Handlers run by rising `order`, and within one order as they were added.
    pub fn add(
        &mut self,
        trigger: &Trigger,
        order: u8,
        handler: H,
    ) -> Result<HandlerId, ZeroFilter> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        trigger.check()?;
        let id = HandlerId(NEXT_ID.fetch_add(1, Ordering::Relaxed));
        let slot =
            Rc::new(Slot { id, order, is_removed: Cell::new(false), handler: handler.into() });
        for (event, _) in &trigger.members {
            let Audience { listeners, lull } = self.audience_mut(*event);
            lull.take();
            if listeners.iter().any(|listener| listener.slot.id == id) {
                continue;
            }
            let of_event = trigger.members.iter().filter(|(member, _)| member == event);
            let mut filters: Vec<_> = of_event.map(|(_, filter)| filter.clone()).collect();
            if filters.iter().any(Filter::is_open) {
                filters.clear();
            }
            let at = listeners.partition_point(|listener| listener.slot.order <= order);
            listeners.insert(at, Listener { slot: slot.clone(), filters, last_match: None.into() });
        }
        let at = self.slots.partition_point(|slot| slot.order <= order);
        self.slots.insert(at, slot);
        Ok(id)
    }

    /// Stops calling a handler at once, even for an event under way. Returns whether it was there.
    pub fn disable(&self, id: HandlerId) -> bool {
        self.slot(id).is_some_and(|slot| !slot.is_removed.replace(true))
    }

    /// Takes a handler out, whether or not it is disabled.
    pub fn remove(&mut self, id: HandlerId) -> Option<H> {
        let slot = self.slots.remove(self.slots.iter().position(|slot| slot.id == id)?);
        for audience in self.builtin.iter_mut().chain(self.custom.values_mut()) {
            audience.listeners.retain(|listener| listener.slot.id != id);
        }
        Rc::into_inner(slot).map(|slot| slot.handler.into_inner())
    }

    /// Borrows a handler, unless it is running.
    pub fn get(&self, id: HandlerId) -> Option<Ref<'_, H>> {
        self.slot(id)?.handler.try_borrow().ok()
    }

    /// Borrows a handler to change it, unless it is running.
    pub fn get_mut(&self, id: HandlerId) -> Option<RefMut<'_, H>> {
        self.slot(id)?.handler.try_borrow_mut().ok()
    }

    /// A quick test ahead of [`matching`](Self::matching), which finds nothing if this is false.
    #[inline]
    pub fn may_match(&self, event: Event, count: u64) -> bool {
        self.audience(event).is_some_and(|audience| {
            let (start, end) = audience.lull.get();
            !(start..end).contains(&count)
        })
    }

    /// The handlers to call for `event` at `count`, in order. Each is looked at only when its turn
    /// comes, so one that an earlier handler disables is left out.
    #[inline]
    pub fn matching(
        &self,
        event: Event,
        count: u64,
        orders: impl RangeBounds<u8>,
    ) -> impl Iterator<Item = (HandlerId, RefMut<'_, H>)> {
        let audience = self.audience(event).inspect(|audience| audience.find_lull_after(count));
        let listeners = audience.map_or(&[][..], |audience| &audience.listeners).iter();
        let listeners = listeners.filter(move |listener| orders.contains(&listener.slot.order));
        listeners.filter(move |listener| listener.wants(event, count)).filter_map(|l| l.slot.lend())
    }

    /// All handlers that are neither disabled nor running, in order.
    pub fn idle(&self) -> impl Iterator<Item = (HandlerId, RefMut<'_, H>)> {
        self.slots.iter().filter_map(|slot| slot.lend())
    }

    /// The handlers that have been [disabled](Self::disable).
    pub fn disabled(&self) -> impl Iterator<Item = Ref<'_, H>> {
        let disabled = self.slots.iter().filter(|slot| slot.is_removed.get());
        disabled.filter_map(|slot| slot.handler.try_borrow().ok())
    }

    /// Lets filters match again the counts that they matched in an earlier run.
    pub fn forget_matches(&self) {
        let listeners = self.builtin.iter().flat_map(|audience| &audience.listeners);
        listeners.for_each(|listener| listener.last_match.set(None));
    }

    fn slot(&self, id: HandlerId) -> Option<&Slot<H>> {
        self.slots.iter().find(|slot| slot.id == id).map(Rc::as_ref)
    }

    #[inline]
    fn audience(&self, event: Event) -> Option<&Audience<H>> {
        match event.builtin_index() {
            Some(index) => self.builtin.get(usize::from(index)),
            None => self.custom.get(event.name()),
        }
    }

    fn audience_mut(&mut self, event: Event) -> &mut Audience<H> {
        let Some(index) = event.builtin_index().map(usize::from) else {
            return self.custom.entry(event.name()).or_insert_with(Audience::new);
        };
        if self.builtin.len() <= index {
            self.builtin.resize_with(index + 1, Audience::new);
        }
        &mut self.builtin[index]
    }
}

impl<H> Slot<H> {
    #[inline]
    fn lend(&self) -> Option<(HandlerId, RefMut<'_, H>)> {
        if self.is_removed.get() {
            return None;
        }
        Some((self.id, self.handler.try_borrow_mut().ok()?))
    }
}

impl<H> Default for Registry<H> {
    fn default() -> Self {
        Self::new()
    }
}

impl<H> fmt::Debug for Registry<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("handlers", &self.slots.len()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{COMPLETED, GET_BATCH_STARTED, STARTED};

    fn called(registry: &Registry<char>, event: Event, count: u64) -> String {
        registry.matching(event, count, ..).map(|(_, name)| *name).collect()
    }

    #[test]
    fn handlers_run_by_order_and_then_as_added() {
        let mut registry = Registry::new();
        for (order, name) in [(2, 'c'), (1, 'a'), (2, 'd'), (1, 'b')] {
            registry.add(&STARTED.into(), order, name).unwrap();
        }
        assert_eq!(called(&registry, STARTED, 0), "abcd");
        assert_eq!(called(&registry, COMPLETED, 0), "");
    }

    #[test]
    fn a_union_calls_its_handler_once() {
        let mut registry = Registry::new();
        registry.add(&(STARTED.every(2) | STARTED.every(3)), 0, 'a').unwrap();
        assert_eq!(
            [1, 2, 3, 6].map(|count| called(&registry, STARTED, count)),
            ["", "a", "a", "a"]
        );
    }

    #[test]
    fn the_quick_test_passes_over_no_match() {
        let mut registry = Registry::new();
        let mut union = Trigger::never();
        let triggers = [7, 5].map(|n| STARTED.every(n));
        for trigger in triggers.into_iter().chain([STARTED.every(4).after(1), STARTED.into()]) {
            registry.add(&trigger, 0, 'a').unwrap();
            union = union | trigger;
            // It begins inside the latest lull, and goes back as a run that starts over does.
            for count in (38..40).chain([u64::MAX - 1, u64::MAX]).chain(0..37) {
                let is_called = registry.may_match(STARTED, count)
                    && !called(&registry, STARTED, count).is_empty();
                assert_eq!(is_called, union.matches(STARTED, count), "{union:?} at {count}");
            }
        }
    }

    #[test]
    fn the_quick_test_rules_out_the_counts_between_two_matches() {
        let mut registry = Registry::new();
        registry.add(&STARTED.every(3), 0, 'a').unwrap();
        called(&registry, STARTED, 3);
        assert_eq!([4, 5, 6].map(|count| registry.may_match(STARTED, count)), [false, false, true]);
    }

    #[test]
    fn a_handler_disabled_during_an_event_misses_it() {
        let mut registry = Registry::new();
        registry.add(&STARTED.into(), 0, 'a').unwrap();
        let second = registry.add(&STARTED.into(), 0, 'b').unwrap();
        let mut handlers = registry.matching(STARTED, 0, ..);
        assert!(handlers.next().is_some() && registry.disable(second));
        assert!(handlers.next().is_none());
        drop(handlers);
        assert_eq!(registry.remove(second), Some('b'));
        assert_eq!(registry.remove(second), None);
    }

    #[test]
    fn a_filter_matches_a_repeated_fetch_once() {
        let mut registry = Registry::new();
        registry.add(&GET_BATCH_STARTED.once(4), 0, 'f').unwrap();
        registry.add(&GET_BATCH_STARTED.into(), 0, 'u').unwrap();
        assert_eq!([4, 4].map(|count| called(&registry, GET_BATCH_STARTED, count)), ["fu", "u"]);
        registry.forget_matches();
        assert_eq!(called(&registry, GET_BATCH_STARTED, 4), "fu");
    }
}
