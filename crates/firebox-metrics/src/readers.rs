//! The kinds of input that several metrics take. None may hold a NaN or an infinity.

use std::{iter, vec};

use firebox_core::{Result, Tensor};

use crate::error::require;
use crate::rows::Rows;
use crate::{Input, check};

/// A kind of input.
pub(crate) trait Reader {
    type Read;

    /// Requires the right shapes, which needs no read from the device.
    fn check<T: Tensor>(batch: &Input<T>) -> Result<()>;

    /// The numbers of a batch that has passed the check.
    fn read(batch: &Input) -> Result<Self::Read>;
}

/// A prediction and a target for each sample: `[N]`, or the `[N, 1]` of a linear layer, twice.
pub(crate) struct Pairs;

impl Reader for Pairs {
    type Read = iter::Zip<vec::IntoIter<f64>, vec::IntoIter<f64>>;

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        let shape = check::same_shape(batch)?;
        require!(matches!(shape, [_] | [_, 1]), ShapeMismatch, "expected [N], found {shape:?}");
        Ok(())
    }

    fn read(batch: &Input) -> Result<Self::Read> {
        let (predictions, targets) = check::finite_pair(batch)?;
        Ok(iter::zip(predictions, targets))
    }
}

/// One tensor of any shape.
pub(crate) struct Values;

impl Reader for Values {
    type Read = Vec<f64>;

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        check::single(batch, "values").map(drop)
    }

    fn read(batch: &Input) -> Result<Vec<f64>> {
        check::finite("values", batch.tensor(0)?)
    }
}

/// Predictions and targets, both `[N, D]`.
pub(crate) struct RowPairs;

impl Reader for RowPairs {
    type Read = [Rows; 2];

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        check::dimensions(batch, ["N", "D"]).map(drop)
    }

    fn read(batch: &Input) -> Result<[Rows; 2]> {
        Ok([rows("predictions", batch, 0)?, rows("targets", batch, 1)?])
    }
}

/// The tensor at `index`, with a row for each lane of its last axis.
pub(crate) fn rows(role: &str, batch: &Input, index: usize) -> Result<Rows> {
    let width = batch.shape(index)?.last().copied().unwrap_or(1);
    Ok(Rows::new(width, check::finite(role, batch.tensor(index)?)?))
}
