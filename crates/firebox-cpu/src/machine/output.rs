//! Results that tasks write piece by piece.
//!
//! `vec![0.0; len]` would clear a whole tensor on one thread, and push it through the caches before
//! any work begins. Here each task initialises its own [`Part`], just before it needs it.

#![expect(unsafe_code, reason = "the standard library cannot fill a `Vec` from several threads")]

use std::mem::{MaybeUninit, take};

use bytemuck::Pod;

use super::simd::Simd;
use super::threads;
use super::vector::{LANES, Span, Vector, for_vectors};

/// Elements of a result, of which only the first `written` need be initialised. Dropping a part makes
/// the rest zero. It must never be leaked.
pub(crate) struct Part<'a, T: Pod = f32> {
    slots: &'a mut [MaybeUninit<T>],
    written: usize,
}

/// `len` elements, as `write` leaves them.
pub(crate) fn output<T: Pod>(len: usize, write: impl FnOnce(Part<'_, T>)) -> Vec<T> {
    let mut values = Vec::with_capacity(len);
    write(Part { slots: &mut values.spare_capacity_mut()[..len], written: 0 });
    // SAFETY: The part covered these elements, and its pieces cannot outlive `write`. Each has been
    // written whole or dropped, since nothing in this crate leaks one.
    unsafe { values.set_len(len) };
    values
}

/// `len` elements, of which each task writes `size`. It is told where those begin.
pub(crate) fn in_tasks<T: Pod + Send>(
    len: usize,
    size: usize,
    write: impl Fn(usize, Part<'_, T>) + Sync,
) -> Vec<T> {
    output(len, |all| {
        threads::for_each(all.chunks(size).enumerate(), |(index, part)| write(index * size, part));
    })
}

impl<'a, T: Pod> Part<'a, T> {
    /// A part that writes over `values`.
    pub(crate) fn over(values: &'a mut [T]) -> Self {
        // SAFETY: `MaybeUninit<T>` is laid out as `T`, and a part stores only initialised values.
        let slots = unsafe { &mut *(std::ptr::from_mut(values) as *mut [MaybeUninit<T>]) };
        Self { slots, written: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    /// Splits off the first `len` elements, to be written anew.
    #[inline(always)]
    pub(crate) fn take(&mut self, len: usize) -> Self {
        let (slots, rest) = take(&mut self.slots).split_at_mut(len);
        (self.slots, self.written) = (rest, 0);
        Self { slots, written: 0 }
    }

    #[inline(always)]
    pub(crate) fn chunks(mut self, size: usize) -> impl ExactSizeIterator<Item = Self> {
        (0..self.len().div_ceil(size)).map(
            #[inline(always)]
            move |_| self.take(size.min(self.len())),
        )
    }

    /// The caller must write every slot, since nothing zeroes them afterwards.
    #[inline(always)]
    fn into_slots(mut self) -> &'a mut [MaybeUninit<T>] {
        self.written = 0;
        take(&mut self.slots)
    }

    #[inline(always)]
    pub(crate) fn filled(self, value: T) -> &'a mut [T] {
        let slots = self.into_slots();
        slots.fill(MaybeUninit::new(value));
        // SAFETY: The line above has written every element.
        unsafe { slots.assume_init_mut() }
    }

    pub(crate) fn copy_of(self, values: &[T]) -> &'a mut [T] {
        self.into_slots().write_copy_of_slice(values)
    }

    /// Writes the element that `from` gives for each index.
    #[inline(always)]
    pub(crate) fn write_each(self, from: impl Fn(usize) -> T) {
        for (index, slot) in self.into_slots().iter_mut().enumerate() {
            slot.write(from(index));
        }
    }
}

impl Part<'_> {
    /// Writes the vector that `from` gives for each place.
    #[inline(always)]
    pub(crate) fn write<S: Simd>(self, mut from: impl FnMut(Span) -> Vector<S>) {
        let slots = self.into_slots();
        for_vectors(
            slots.len(),
            #[inline(always)]
            |at| {
                from(at).init(&mut slots[at.start..at.start + at.len]);
            },
        );
    }

    /// Adds the first `len` lanes of `terms` to the elements from `start` on. What has not been written
    /// counts as zero, but must follow directly on what has.
    #[inline(always)]
    pub(crate) fn add<S: Simd, const N: usize>(
        &mut self,
        start: usize,
        len: usize,
        terms: &[Vector<S>; N],
    ) {
        let slots = &mut self.slots[start..start + len];
        if start + len <= self.written {
            // SAFETY: These are among the first `written`.
            let sums = unsafe { slots.assume_init_mut() };
            for (index, term) in terms.iter().enumerate() {
                term.add_to(&mut sums[index * LANES..]);
            }
            return;
        }
        assert!(start == self.written && len <= N * LANES, "a part is written in order");
        for (index, term) in terms.iter().enumerate() {
            term.init(&mut slots[index * LANES..]);
        }
        self.written += len;
    }

    pub(crate) fn address(&self) -> *const f32 {
        self.slots.as_ptr().cast()
    }
}

impl<T: Pod> Drop for Part<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.written < self.slots.len() {
            self.slots[self.written..].fill(MaybeUninit::zeroed());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_nobody_writes_is_zero() {
        drop(vec![7.0_f32; 7]);
        let values = output(7, |all| {
            let mut parts = all.chunks(2);
            parts.next().unwrap().filled(1.0);
            parts.next();
            parts.next().unwrap().copy_of(&[2.0, 3.0]);
        });
        assert_eq!(values, [1.0, 1.0, 0.0, 0.0, 2.0, 3.0, 0.0]);
    }
}
