use firebox_core::Result;

use crate::builtin::metric;
use crate::error::require;
use crate::readers::Pairs;
use crate::totals::kept::Kept;
use crate::totals::moments::Moments;
use crate::totals::require_samples;

metric! {
    /// The coefficient of determination of `(predictions, targets)`, both `[N]`.
    ///
    /// With a constant target it is 1 if every prediction is exact, and 0 otherwise. It is undefined
    /// for a single sample.
    R2, "r2",
    input: Pairs,
    terms: |pairs| pairs,
    totals: Moments,
    value: |moments| r2(moments),
}

fn r2(moments: &Moments) -> Result<f64> {
    require_samples(moments.count > 0)?;
    require!(moments.count > 1, Undefined, "one sample has no variance to explain");
    let (errors, variation) = (moments.squared_errors.value(), moments.squares[1]);
    Ok(if variation > 0.0 { 1.0 - errors / variation } else { f64::from(errors == 0.0) })
}

metric! {
    /// The linear correlation of `(predictions, targets)`, both `[N]`. It is undefined if either
    /// is constant.
    Pearson, "pearson",
    input: Pairs,
    terms: |pairs| pairs,
    totals: Moments,
    value: |moments| moments.correlation(),
}

metric! {
    /// The correlation of the ranks of `(predictions, targets)`, both `[N]`. It is undefined if
    /// either is constant.
    ///
    /// Tied values share their mean rank. Every sample is kept, in 16 bytes.
    Spearman, "spearman",
    input: Pairs,
    terms: |pairs| pairs,
    totals: Kept<(f64, f64)>,
    value: |pairs| rank_correlation(pairs.samples()?.to_vec()),
}

fn rank_correlation(mut pairs: Vec<(f64, f64)>) -> Result<f64> {
    // Each round ranks one side and swaps it for the other. The full sort also leaves an order
    // that owes nothing to the order of arrival.
    for _ in 0..2 {
        pairs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let mut below = 0;
        for tied in pairs.chunk_by_mut(|a, b| a.0 == b.0) {
            let rank = below as f64 + (tied.len() - 1) as f64 / 2.0;
            below += tied.len();
            tied.iter_mut().for_each(|pair| *pair = (pair.1, rank));
        }
    }
    let mut moments = Moments::default();
    moments.extend(pairs);
    moments.correlation()
}
