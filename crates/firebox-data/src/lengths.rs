//! Putting items of like length into a batch, so that it needs little padding. Saved runs depend on
//! every formula in this file.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use firebox_core::{Result, bail};
use firebox_engine::Stream;

use crate::fingerprint::Fingerprint;
use crate::order::Pick;

/// Lengths that agree in this many leading bits count as alike under a budget: within an eighth.
const SIGNIFICANT_BITS: u32 = 4;

pub(crate) struct Lengths {
    of_items: Vec<usize>,
    /// The most tokens in a batch, padding included.
    pub(crate) budget: Option<usize>,
    fingerprint: String,
}

impl Lengths {
    pub(crate) fn new(of_items: Vec<usize>) -> Self {
        Self { fingerprint: Fingerprint::of_indices(&of_items), of_items, budget: None }
    }

    /// Each length becomes the greatest of those that are like it. Sorting then leaves alike items
    /// in the pass's order, so the batches differ from pass to pass while their number does not.
    pub(crate) fn within_budget(of_items: Vec<usize>, budget: usize) -> Result<Self> {
        if let Some(index) = of_items.iter().position(|&length| length > budget) {
            bail!(
                "item {index} has {} tokens, which is more than the budget of {budget} for a whole \
                 batch; shorten it, or raise the budget",
                of_items[index]
            );
        }
        let bucket = |length: usize| {
            let dropped = (usize::BITS - length.leading_zeros()).saturating_sub(SIGNIFICANT_BITS);
            length >> dropped << dropped
        };
        let mut lengths = Self { budget: Some(budget), ..Self::new(of_items) };
        let mut greatest = BTreeMap::new();
        for &length in &lengths.of_items {
            let known = greatest.entry(bucket(length)).or_insert(length);
            *known = length.max(*known);
        }
        lengths.of_items.iter_mut().for_each(|length| *length = greatest[&bucket(*length)]);
        Ok(lengths)
    }

    /// Sorts each window of 8 to 50 full batches, and shuffles its batches if there is `random`.
    ///
    /// A short last batch is left as it is, or else `drop_last` would always drop the longest items.
    pub(crate) fn group(&self, picks: &mut [Pick], size: usize, mut random: Option<Stream>) {
        let batches = picks.len() / size;
        // If one window held a whole pass, every pass would have nearly the same batches.
        let window = (batches / 4).clamp(8, 50).saturating_mul(size);
        for window in picks[..batches * size].chunks_mut(window) {
            self.sort(window);
            if let Some(random) = &mut random {
                let sorted = window.to_vec();
                let mut batches = Vec::from_iter(sorted.chunks(size));
                random.shuffle(&mut batches);
                window.copy_from_slice(&batches.concat());
            }
        }
    }

    /// Sorts the pass, and cuts it into batches of at most `size` items within the budget. They are
    /// shuffled if there is `random`.
    pub(crate) fn fill(
        &self,
        picks: &mut [Pick],
        size: usize,
        random: Option<Stream>,
    ) -> Vec<Range<usize>> {
        self.sort(picks);
        let budget = self.budget.unwrap_or(usize::MAX);
        let mut batches = Vec::new();
        // From the long end, so that a batch's first item says how many fit.
        let mut end = picks.len();
        while let Some(longest) = picks[..end].last() {
            let fitting = budget.checked_div(self.of_items[longest.index]).unwrap_or(size);
            let start = end.saturating_sub(fitting.min(size));
            batches.push(start..end);
            end = start;
        }
        if let Some(mut random) = random {
            random.shuffle(&mut batches);
        }
        batches
    }

    fn sort(&self, picks: &mut [Pick]) {
        picks.sort_by_key(|pick| self.of_items[pick.index]);
    }
}

/// As a part of the loader's identity.
impl fmt::Display for Lengths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.budget {
            Some(budget) => write!(f, "within {budget} tokens ({})", self.fingerprint),
            None => write!(f, "grouped by length ({})", self.fingerprint),
        }
    }
}

impl fmt::Debug for Lengths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
