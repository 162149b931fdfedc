//! Kendall's tau by Knight's method, in `n log n`. Once the samples are sorted by prediction, and
//! ties by target, the discordant pairs are the inversions among the targets. A merge sort counts them.

use firebox_core::Result;

use crate::builtin::metric;
use crate::error::require;
use crate::readers::Pairs;
use crate::totals::kept::Kept;

metric! {
    /// Kendall's tau-b of `(predictions, targets)`, both `[N]`: how much more often two samples are
    /// in the same order on both sides than not. It is undefined if either side is constant.
    ///
    /// Every sample is kept, in 16 bytes.
    Kendall, "kendall",
    input: Pairs,
    // Adding zero makes -0 the same as 0 for the sort.
    terms: |pairs| pairs.map(|(prediction, target)| (prediction + 0.0, target + 0.0)),
    totals: Kept<(f64, f64)>,
    value: |pairs| tau(pairs.samples()?.to_vec()),
}

fn tau(mut samples: Vec<(f64, f64)>) -> Result<f64> {
    samples.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut targets = Vec::from_iter(samples.iter().map(|sample| sample.1));
    let discordant = sort_counting_inversions(&mut targets, &mut Vec::new());
    let all = pairs_in(&samples);
    let tied_predictions: i128 = samples.chunk_by(|a, b| a.0 == b.0).map(pairs_in).sum();
    let tied_targets: i128 = targets.chunk_by(|a, b| a == b).map(pairs_in).sum();
    let tied_both: i128 = samples.chunk_by(|a, b| a == b).map(pairs_in).sum();
    require!(tied_predictions < all, Undefined, "the predictions are all the same");
    require!(tied_targets < all, Undefined, "the targets are all the same");
    let untied = all - tied_predictions - tied_targets + tied_both;
    let spread = ((all - tied_predictions) as f64 * (all - tied_targets) as f64).sqrt();
    Ok(((untied - 2 * discordant) as f64 / spread).clamp(-1.0, 1.0))
}

fn pairs_in<T>(samples: &[T]) -> i128 {
    let count = samples.len() as i128;
    count * (count - 1) / 2
}

fn sort_counting_inversions(values: &mut [f64], scratch: &mut Vec<f64>) -> i128 {
    if values.len() < 2 {
        return 0;
    }
    let (left, right) = values.split_at_mut(values.len() / 2);
    let mut inversions = sort_counting_inversions(left, scratch);
    inversions += sort_counting_inversions(right, scratch);
    scratch.clear();
    let mut waiting = &*left;
    for &value in &*right {
        let (not_above, above) =
            waiting.split_at(waiting.iter().take_while(|&&x| x <= value).count());
        scratch.extend(not_above.iter().copied().chain([value]));
        inversions += above.len() as i128;
        waiting = above;
    }
    scratch.extend(waiting);
    values.copy_from_slice(scratch);
    inversions
}
