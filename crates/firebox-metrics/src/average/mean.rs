use std::fmt;
use std::sync::Arc;

use firebox_core::{Backend, Result, Value};
use serde::{Deserialize, Serialize};

use crate::builtin::{builtin, declare, persist_totals, same_settings};
use crate::error::require;
use crate::totals::sums::{SampleMean, Sum};
use crate::totals::{Totals, merge_fields, require_samples};
use crate::{Input, Metric};

declare! {
    /// The mean of `values`, or of `(values, weights)` of one shape.
    ///
    /// A loss that is already a mean over its batch is `(loss, batch_size)`; see
    /// [`Meter`](crate::Meter). NaN and infinity propagate, so that a diverged loss stays visible,
    /// unless their weight is 0. It is undefined when the weights sum to 0.
    Mean(Weighted)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Weighted {
    sum: Sum,
    weight: Sum,
    count: u64,
}

merge_fields!(Weighted { sum, weight, count });

builtin!(Mean, "mean", {
    fn reduce<B: Backend>(&self, _: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        let (values, parts) = (batch.shape(0)?, batch.part_count());
        require!(parts <= 2, ShapeMismatch, "expected (values, weights), not {parts} inputs");
        let weights = batch.shape(parts - 1)?;
        // Burn has no tensors of rank 0, so its scalars have the shape [1].
        let is_one_number = |shape: &[usize]| matches!(shape, [] | [1]);
        require!(
            values == weights || is_one_number(values) && is_one_number(weights),
            ShapeMismatch,
            "values of shape {values:?} do not fit weights of shape {weights:?}"
        );
        Ok(batch)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        let values = batch.tensor(0)?.to_f64s();
        let weights = match batch.part_count() {
            1 => vec![1.0; values.len()],
            _ => batch.tensor(1)?.to_f64s(),
        };
        let lowest = weights.iter().copied().fold(0.0, f64::min);
        require!(lowest >= 0.0, ValueOutOfRange, "the weight {lowest} is negative");
        for (value, weight) in values.into_iter().zip(weights) {
            // Zero times NaN would be NaN, and that is the mean loss of a batch of only padding.
            if weight != 0.0 {
                self.totals.sum.add(value * weight);
                self.totals.weight.add(weight);
            }
            self.totals.count += 1;
        }
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        let Weighted { sum, weight, count } = self.totals;
        require_samples(count > 0)?;
        require!(weight.value() != 0.0, Undefined, "the weights sum to 0");
        Ok((sum.value() / weight.value()).into())
    }
});

/// The mean of a score of your own, which a function gives for each sample of a batch.
///
/// ```
/// use firebox_core::{Host, Value};
/// use firebox_metrics::{MeanOf, Meter};
///
/// let shortfall = MeanOf::new("shortfall", |batch| {
///     Ok(batch.pairs()?.map(|(prediction, target)| (target - prediction).max(0.0)).collect())
/// });
/// let mut shortfall = Meter::new(Host::new(), shortfall)?;
/// shortfall.update((vec![3.0, 1.0], vec![2.0, 4.0]))?;
/// assert_eq!(shortfall.compute()?, Value::Scalar(1.5));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone)]
pub struct MeanOf {
    /// The name.
    settings: String,
    totals: SampleMean,
    scores: Arc<Scores>,
}

type Scores = dyn Fn(&Input) -> Result<Vec<f64>> + Send + Sync;

impl MeanOf {
    /// A metric called `name`.
    pub fn new(
        name: impl Into<String>,
        scores: impl Fn(&Input) -> Result<Vec<f64>> + Send + Sync + 'static,
    ) -> Self {
        Self { settings: name.into(), totals: SampleMean::default(), scores: Arc::new(scores) }
    }
}

impl Metric for MeanOf {
    fn name(&self) -> &str {
        &self.settings
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        self.totals.extend((self.scores)(batch)?);
        Ok(())
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        same_settings(&self.settings, &other.settings)?;
        self.totals.merge(&other.totals)
    }

    fn compute(&self) -> Result<Value> {
        Ok(self.totals.mean()?.into())
    }

    fn reset(&mut self) {
        self.totals = SampleMean::default();
    }
}

persist_totals!(MeanOf);

impl fmt::Debug for MeanOf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MeanOf").field(&self.settings).field(&self.totals).finish_non_exhaustive()
    }
}
