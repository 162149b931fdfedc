use std::ops::{Bound, RangeBounds};

/// A range of steps, however it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Steps {
    pub first: u64,
    /// `None` if the range ends before step 0.
    last: Option<u64>,
}

impl Steps {
    pub(crate) fn new(range: impl RangeBounds<u64>) -> Self {
        let first = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let last = match range.end_bound() {
            Bound::Included(&last) => Some(last),
            Bound::Excluded(end) => end.checked_sub(1),
            Bound::Unbounded => Some(u64::MAX),
        };
        Self { first, last }
    }

    pub(crate) fn contains(self, step: u64) -> bool {
        self.first <= step && Some(step) <= self.last
    }

    pub(crate) fn is_empty(self) -> bool {
        !self.contains(self.first)
    }
}
