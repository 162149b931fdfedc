//! Totals that are whole numbers, and so exact. Those of classes are in `classification::counts`.

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use super::{merge_fields, require_samples};

/// The share of samples for which something holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Share {
    hits: u64,
    count: u64,
}

merge_fields!(Share { hits, count });

impl Share {
    pub(crate) fn add(&mut self, is_hit: bool) {
        self.hits += u64::from(is_hit);
        self.count += 1;
    }

    pub(crate) fn value(&self) -> Result<f64> {
        require_samples(self.count > 0)?;
        Ok(self.hits as f64 / self.count as f64)
    }
}

impl Extend<bool> for Share {
    fn extend<I: IntoIterator<Item = bool>>(&mut self, outcomes: I) {
        outcomes.into_iter().for_each(|is_hit| self.add(is_hit));
    }
}
