//! Working memory that each thread uses again, so that it stays in the cache.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut, Range};

use super::vector::LANES;

thread_local! {
    static SPARE: RefCell<Vec<Vec<f32>>> = const { RefCell::new(Vec::new()) };
}

/// Floats that begin at a cache line, and hold whatever their last user left.
pub(crate) struct Scratch {
    buffer: Vec<f32>,
    used: Range<usize>,
}

impl Scratch {
    pub(crate) fn new(len: usize) -> Self {
        let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if buffer.len() < len + LANES {
            buffer = vec![0.0; len + LANES];
        }
        let start = buffer.as_ptr().align_offset(size_of::<[f32; LANES]>());
        Self { buffer, used: start..start + len }
    }
}

/// How far apart to keep rows of `width`: whole vectors, and an odd number of them, so that a column
/// spreads over the sets of the cache.
pub(crate) fn pitch(width: usize) -> usize {
    (width.div_ceil(LANES) | 1) * LANES
}

impl Deref for Scratch {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.buffer[self.used.clone()]
    }
}

impl DerefMut for Scratch {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[self.used.clone()]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.buffer)));
    }
}
