//! Looks for a simple cause of a failure.

use crate::blocks::Blocks;
use crate::difference::{Masks, Sums};
use crate::report::Hint;
use crate::view::View;

/// Trying a transpose loads the baseline, so larger tensors get no such hint.
const TRANSPOSED_BYTES: usize = 64 << 20;
const TRIED_ORDERS: usize = 6;
const TRIED_DIMENSIONS: usize = 6;
/// A hint has to explain all but this part of `rel_diff`.
const UNEXPLAINED: f64 = 1e-2;
/// What is left after a best fit is a difference of sums, and no more exact than this.
const FIT_PRECISION: f64 = 1e-13;
/// A factor nearer to 1 is a trace of rounding, not a cause.
const SMALLEST_SCALE_ERROR: f64 = 1e-4;

/// A factor or a transpose that explains why two tensors of one shape are beyond `threshold`.
pub(super) fn for_values(
    baseline: &View,
    target: &View,
    sums: &Sums,
    threshold: f64,
) -> Option<Hint> {
    let bound = threshold.min(sums.rel_diff() * UNEXPLAINED);
    let (factor, left) = sums.best_factor();
    let explains = left <= bound.max(FIT_PRECISION) && left < sums.rel_diff() * UNEXPLAINED;
    // A single element always differs by some factor, so that would explain nothing.
    if explains && target.len() > 1 && (factor - 1.0).abs() >= SMALLEST_SCALE_ERROR {
        return Some(Hint::Factor(factor));
    }
    // A transpose keeps the norm and gives a large error. Other failures need no second read.
    let (a, b) = (sums.baseline_energy, sums.target_energy);
    let keeps_norm = (a.sqrt() - b.sqrt()).powi(2) <= bound.max(FIT_PRECISION) * (a + b);
    (keeps_norm && sums.rel_diff() > 1e-3)
        .then(|| for_axes(baseline, target, bound, Some(a + b)))?
}

/// An order of the baseline's axes that brings it within `threshold` of the target. With `energy`,
/// the sum of both tensors' squares, a wrong order is rejected after its first block.
pub(super) fn for_axes(
    baseline: &View,
    target: &View,
    threshold: f64,
    energy: Option<f64>,
) -> Option<Hint> {
    let rank = baseline.shape.len();
    let is_small = rank <= TRIED_DIMENSIONS && baseline.byte_len() <= TRANSPOSED_BYTES;
    if !is_small || rank != target.shape.len() || target.len() == 0 {
        return None;
    }
    let mut orders = Vec::new();
    find_orders(&baseline.shape, &target.shape, &mut Vec::new(), &mut orders);
    orders.retain(|order| !order.is_sorted());
    if orders.is_empty() {
        return None;
    }
    let loaded = baseline.load().ok()?;
    let order = orders.into_iter().take(TRIED_ORDERS).find(|order| {
        let permuted = View::permuted(loaded.clone(), &baseline.shape, order, target.shape.clone());
        let is_hopeless =
            energy.is_some_and(|all| starts_apart(&permuted, target, threshold * all));
        !is_hopeless
            && Sums::measure(&permuted, target, Masks::Skip)
                .is_ok_and(|sums| sums.rel_diff() <= threshold)
    })?;
    let letters = |axes: &[usize]| {
        axes.iter().map(|&axis| &"abcdef"[axis..=axis]).collect::<Vec<_>>().join(" ")
    };
    Some(Hint::Transposed(format!("{} -> {}", letters(&Vec::from_iter(0..rank)), letters(&order))))
}

/// Whether the squared gaps of the first block alone are more than `allowed`.
fn starts_apart(baseline: &View, target: &View, allowed: f64) -> bool {
    let start = |view| Some(Blocks::new(view).ok()?.next_block().ok()??.values.to_vec());
    let pairs = start(baseline).into_iter().flatten().zip(start(target).into_iter().flatten());
    pairs.map(|(b, t)| (t - b).powi(2)).sum::<f64>() > allowed
}

/// Every way to continue `order` so that it turns the shape `from` into `to`.
fn find_orders(from: &[usize], to: &[usize], order: &mut Vec<usize>, found: &mut Vec<Vec<usize>>) {
    let Some(&size) = to.get(order.len()) else { return found.push(order.clone()) };
    for axis in 0..from.len() {
        if from[axis] == size && !order.contains(&axis) {
            order.push(axis);
            find_orders(from, to, order, found);
            order.pop();
            // Axes of size one are interchangeable.
            if size == 1 {
                break;
            }
        }
    }
}
