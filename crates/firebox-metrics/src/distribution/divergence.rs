use std::f64::consts::LN_2;
use std::iter::zip;

use super::logits::LogitPairs;
use crate::builtin::metric;
use crate::totals::sums::SampleMean;

metric! {
    /// The mean of `KL(target || prediction)`, in nats, over the positions of `(predictions,
    /// targets)`. Both are logits `[N, C, ...]`.
    ///
    /// ```
    /// use firebox_core::{Host, HostTensor};
    /// use firebox_metrics::{KlDivergence, Meter};
    ///
    /// let uniform = HostTensor::new([1, 2], vec![0.0, 0.0])?;
    /// let certain = HostTensor::new([1, 2], vec![50.0, 0.0])?;
    /// let mut kl = Meter::new(Host::new(), KlDivergence::new())?;
    /// kl.update((uniform, certain))?;
    /// assert_eq!(format!("{:.3}", kl.compute()?), "0.693");
    /// # Ok::<(), firebox_core::Error>(())
    /// ```
    KlDivergence, "kl_divergence",
    input: LogitPairs,
    terms: |[predictions, targets]| zip(targets.iter(), predictions.iter()).map(kl),
    totals: SampleMean,
    value: |divergences| Ok(divergences.mean()?.max(0.0)),
}

metric! {
    /// The mean Jensen-Shannon divergence, from 0 to `ln 2`, over the positions of `(predictions,
    /// targets)`. Both are logits `[N, C, ...]`.
    JsDivergence, "js_divergence",
    input: LogitPairs,
    terms: |[predictions, targets]| zip(targets.iter(), predictions.iter()).map(js),
    totals: SampleMean,
    value: |divergences| Ok(divergences.mean()?.clamp(0.0, LN_2)),
}

/// `p` and `q` are log-probabilities.
fn kl((p, q): (&[f64], &[f64])) -> f64 {
    zip(p, q).map(|(p, q)| p.exp() * (p - q)).sum()
}

fn js((p, q): (&[f64], &[f64])) -> f64 {
    let term = |(&p, &q): (&f64, &f64)| {
        let mixed = p.max(q) + ((-(p - q).abs()).exp().ln_1p() - LN_2);
        p.exp() * (p - mixed) + q.exp() * (q - mixed)
    };
    zip(p, q).map(term).sum::<f64>() / 2.0
}
