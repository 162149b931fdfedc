use std::cell::Cell;
use std::thread::LocalKey;

/// Sets a thread-local until `call` returns or panics.
pub(crate) fn with_value<V: Copy, T>(
    slot: &'static LocalKey<Cell<V>>,
    value: V,
    call: impl FnOnce() -> T,
) -> T {
    struct Restore<V: Copy + 'static>(&'static LocalKey<Cell<V>>, V);

    impl<V: Copy> Drop for Restore<V> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    let _restore = Restore(slot, slot.replace(value));
    call()
}
