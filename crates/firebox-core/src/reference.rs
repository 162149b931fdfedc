//! The host defaults of the `Backend` operations. They compute in `f64` and round once.

use crate::operands::{self, CLIP_EPSILON, Lanes, sum_dtype};
use crate::{DType, HostTensor, Result};

/// How [`Backend::row_distances`](crate::Backend::row_distances) weighs a difference.
///
/// The list is final, so that an adapter can handle all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distance {
    /// `|x - y|`
    Absolute,
    /// `(x - y)²`
    Squared,
}

pub(crate) fn axpby(a: f64, x: &HostTensor, b: f64, y: &HostTensor) -> Result<HostTensor> {
    operands::alike(x, y)?;
    let sums: Vec<_> = x.to_f64s().iter().zip(y.to_f64s()).map(|(x, y)| a * x + b * y).collect();
    HostTensor::from_f64s(x.dtype(), x.shape(), &sums)
}

pub(crate) fn scale(x: &HostTensor, factor: &HostTensor) -> Result<HostTensor> {
    operands::float(x)?;
    operands::scalar(factor)?;
    let factor = factor.to_scalar()?;
    let scaled: Vec<_> = x.to_f64s().iter().map(|x| x * factor).collect();
    HostTensor::from_f64s(x.dtype(), x.shape(), &scaled)
}

pub(crate) fn sum_squares(tensors: &[HostTensor]) -> Result<HostTensor> {
    tensors.iter().try_for_each(operands::float)?;
    let sum = tensors.iter().flat_map(HostTensor::to_f64s).fold(0.0, |sum, x| sum + x * x);
    let is_wide = tensors.iter().any(|tensor| tensor.dtype() == DType::F64);
    Ok(if is_wide { HostTensor::scalar(sum) } else { HostTensor::scalar(sum as f32) })
}

pub(crate) fn clip_factor(sum_squares: &HostTensor, max_norm: f64) -> Result<HostTensor> {
    operands::scalar(sum_squares)?;
    let factor = max_norm / (sum_squares.to_scalar()?.sqrt() + CLIP_EPSILON);
    HostTensor::from_f64s(sum_squares.dtype(), [], &[factor.clamp(0.0, 1.0)])
}

pub(crate) fn count_non_finite(x: &HostTensor) -> HostTensor {
    let count = match x.values::<f32>() {
        Ok(values) => values.iter().filter(|x| !x.is_finite()).count(),
        Err(_) => x.to_f64s().iter().filter(|x| !x.is_finite()).count(),
    };
    HostTensor::scalar(count as i64)
}

pub(crate) fn max(x: &HostTensor, axis: usize) -> Result<HostTensor> {
    reduce(x, operands::lanes(x, axis)?, x.dtype(), |_, lane| largest(lane))
}

pub(crate) fn argmax(x: &HostTensor, axis: usize) -> Result<HostTensor> {
    reduce(x, operands::lanes(x, axis)?, DType::I64, |_, lane| {
        let top = largest(lane);
        lane.iter().position(|&score| score == top).unwrap_or(0) as f64
    })
}

pub(crate) fn label_ranks(
    scores: &HostTensor,
    labels: &HostTensor,
    axis: usize,
) -> Result<HostTensor> {
    reduce_labelled(scores, labels, axis, DType::I64, |label, lane| {
        let before = lane[..label].iter().filter(|&&score| score >= lane[label]);
        let after = lane[label..].iter().filter(|&&score| score > lane[label]);
        (before.count() + after.count()) as f64
    })
}

pub(crate) fn log_likelihoods(
    logits: &HostTensor,
    labels: &HostTensor,
    axis: usize,
) -> Result<HostTensor> {
    reduce_labelled(logits, labels, axis, sum_dtype(logits.dtype()), |label, lane| {
        let top = largest(lane);
        lane[label] - top - lane.iter().map(|logit| (logit - top).exp()).sum::<f64>().ln()
    })
}

pub(crate) fn row_distances(
    x: &HostTensor,
    y: &HostTensor,
    distance: Distance,
) -> Result<HostTensor> {
    let (rows, width) = operands::rows(x, y)?;
    let mut sums = vec![0.0; rows];
    for (index, (x, y)) in x.to_f64s().into_iter().zip(y.to_f64s()).enumerate() {
        sums[index / width] += match distance {
            Distance::Absolute => (x - y).abs(),
            Distance::Squared => (x - y) * (x - y),
        };
    }
    HostTensor::from_f64s(sum_dtype(x.dtype()), [rows], &sums)
}

fn largest(lane: &[f64]) -> f64 {
    // Several running maxima let the compiler use vector instructions.
    let higher = |top: f64, score: f64| if score > top { score } else { top };
    let (blocks, rest) = lane.as_chunks::<8>();
    let tops = blocks.iter().fold([f64::NEG_INFINITY; 8], |tops, block| {
        std::array::from_fn(|index| higher(tops[index], block[index]))
    });
    tops.iter().chain(rest).copied().fold(f64::NEG_INFINITY, higher)
}

fn reduce_labelled(
    scores: &HostTensor,
    labels: &HostTensor,
    axis: usize,
    dtype: DType,
    of_lane: impl Fn(usize, &[f64]) -> f64,
) -> Result<HostTensor> {
    let lanes = operands::labelled_lanes(scores, labels, axis)?;
    let labels = labels.to_f64s();
    reduce(scores, lanes, dtype, |index, lane| {
        of_lane((labels[index] as usize).min(lane.len() - 1), lane)
    })
}

/// Calls `of_lane` with the index and the values of each lane.
fn reduce(
    x: &HostTensor,
    lanes: Lanes,
    dtype: DType,
    of_lane: impl Fn(usize, &[f64]) -> f64,
) -> Result<HostTensor> {
    let mut results = Vec::with_capacity(lanes.outer * lanes.inner);
    let (mut block, mut lane) = (Vec::new(), Vec::new());
    let block_bytes = lanes.len * lanes.inner * x.dtype().size();
    for bytes in x.bytes().chunks(block_bytes.max(1)) {
        block.clear();
        x.dtype().decode(bytes, &mut block);
        if lanes.inner == 1 {
            results.push(of_lane(results.len(), &block));
            continue;
        }
        for start in 0..lanes.inner {
            lane.clear();
            lane.extend(block[start..].iter().step_by(lanes.inner));
            results.push(of_lane(results.len(), &lane));
        }
    }
    HostTensor::from_f64s(dtype, lanes.reduced, &results)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scores() -> HostTensor {
        HostTensor::new([2, 3], vec![1.0f32, 3.0, 3.0, 5.0, 2.0, 5.0]).unwrap()
    }

    #[test]
    fn the_lowest_index_wins_a_tie() {
        assert_eq!(argmax(&scores(), 1).unwrap().to_f64s(), [1.0, 0.0]);
        assert_eq!(argmax(&scores(), 0).unwrap().to_f64s(), [1.0, 0.0, 1.0]);
        let ranks = label_ranks(&scores(), &vec![2i64, 0].into(), 1).unwrap();
        assert_eq!(ranks.to_f64s(), [1.0, 0.0]);
    }

    #[test]
    fn a_masked_logit_has_no_weight() {
        let logits = HostTensor::new([1, 3], vec![0.0, f64::NEG_INFINITY, 0.0]).unwrap();
        let likelihood = log_likelihoods(&logits, &vec![-100i64].into(), 1).unwrap();
        assert_eq!(likelihood.to_f64s(), [0.5f64.ln()]);
    }

    #[test]
    fn clipping_only_ever_shrinks() {
        let squares = sum_squares(&[vec![3.0].into(), vec![4.0].into()]).unwrap();
        assert_eq!(squares.to_f64s(), [25.0]);
        assert_eq!(clip_factor(&squares, 10.0).unwrap().to_f64s(), [1.0]);
        assert!((clip_factor(&squares, 1.0).unwrap().to_f64s()[0] - 0.2).abs() < 1e-6);
    }

    #[test]
    fn distances_are_summed_by_row() {
        let zeros = HostTensor::new([2, 3], vec![0.0f32; 6]).unwrap();
        let sums = |distance| row_distances(&zeros, &scores(), distance).unwrap().to_f64s();
        assert_eq!(sums(Distance::Absolute), [7.0, 12.0]);
        assert_eq!(sums(Distance::Squared), [19.0, 54.0]);
    }
}
