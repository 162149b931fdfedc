use firebox_core::{Backend, Result, Value};
use serde::{Deserialize, Serialize};

use crate::builtin::builtin;
use crate::check::{self, IGNORED};
use crate::error::require;
use crate::totals::sums::SampleMean;
use crate::{ErrorKind, Input, shrink};

/// The exponential of the mean negative log-likelihood over all tokens of `(logits, targets)`.
///
/// Logits are `[N, T, V]` and targets `[N, T]`; or any other shape with the vocabulary last. The
/// logits stay on the device. A logit of minus infinity masks its token.
///
/// ```
/// use firebox_core::{Host, HostTensor};
/// use firebox_metrics::{Meter, Perplexity};
///
/// let mut perplexity = Meter::new(Host::new(), Perplexity::new().ignore_index(-100))?;
/// let uniform = HostTensor::new([1, 2, 4], vec![0.0; 8])?;
/// perplexity.update((uniform, HostTensor::new([1, 2], vec![3, -100])?))?;
/// assert_eq!(format!("{:.3}", perplexity.compute()?), "4.000");
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Perplexity {
    settings: Settings,
    totals: SampleMean,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Settings {
    ignore_index: Option<i64>,
}

impl Perplexity {
    /// The perplexity of every token.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves out the positions whose target is `index`, such as padding, whatever their logits.
    #[must_use]
    pub fn ignore_index(mut self, index: i64) -> Self {
        self.settings.ignore_index = Some(index);
        self
    }
}

builtin!(Perplexity, "perplexity", {
    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        batch.require_pair()?;
        let (logits, dtype) = (batch.shape(0)?, batch.dtype(0)?);
        let axis = logits.len().saturating_sub(1);
        check::labelled(logits, batch.shape(1)?, axis)?;
        require!(
            dtype.is_float() && logits[axis] > 0,
            ShapeMismatch,
            "expected float logits for each token of the vocabulary, found {dtype}{logits:?}"
        );
        shrink::log_likelihoods(backend, &batch, axis)?
            .with_count(logits[axis])
            .with_part_of(&batch, 1)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        let vocabulary = batch.count(1)?;
        let ignore_index = self.settings.ignore_index;
        let targets = check::labels("targets", batch.tensor(2)?, vocabulary, ignore_index)?;
        let likelihoods = batch.tensor(0)?.to_f64s();
        if let Some(bad) = check::first_counted(&likelihoods, &targets, f64::is_nan) {
            return Err(ErrorKind::NonFinite.because(format_args!(
                "the logits of token {bad} hold a NaN, a positive infinity or nothing finite"
            )));
        }
        let counted = likelihoods.into_iter().zip(targets).filter(|&(_, target)| target != IGNORED);
        self.totals.extend(counted.map(|(likelihood, _)| -likelihood));
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        Ok(self.totals.mean()?.exp().into())
    }
});
