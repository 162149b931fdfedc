use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use firebox_core::Host;
use firebox_engine::{Engine, Limit};
use firebox_events::{Event, ITERATION_COMPLETED};

thread_local! {
    /// For each thread, as other tests run at the same time.
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the contract, which is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the pointer came from `System`, through `alloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The allocations from the first step to the last of 1,000, with ten handlers on `event`.
fn allocations_with(event: Event, also: fn()) -> u64 {
    let mut first = None;
    let mut engine = Engine::new(Host::new(), 0, |cx, _: &u32| {
        also();
        if !event.is_builtin() {
            cx.fire(event)?;
        }
        Ok(ALLOCATIONS.get() - *first.get_or_insert(ALLOCATIONS.get()))
    });
    for _ in 0..10 {
        let handler = engine.on(event.every(100), |cx| {
            *cx.user += 1;
            Ok(())
        });
        handler.unwrap();
    }
    engine.run(0..1000, Limit::epochs(1)).unwrap();
    assert_eq!(*engine.user(), 100);
    *engine.output().unwrap()
}

#[test]
fn an_iteration_allocates_nothing() {
    assert_eq!(allocations_with(ITERATION_COMPLETED, || ()), 0);
}

#[test]
fn firing_a_custom_event_allocates_nothing() {
    assert_eq!(allocations_with(Event::custom("tick"), || ()), 0);
}

#[test]
fn the_count_sees_a_step_that_allocates() {
    let allocate = || drop(std::hint::black_box(Box::new(1)));
    assert_eq!(allocations_with(ITERATION_COMPLETED, allocate), 999);
}
