//! Reads logits `[N, C, ...]` as a row of log-probabilities for each position.

use firebox_core::{Result, Tensor};

use crate::error::require;
use crate::readers::Reader;
use crate::rows::Rows;
use crate::{Input, check};

/// Logits alone.
pub(super) struct Logits;

impl Reader for Logits {
    type Read = Rows;

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        require_classes(check::single(batch, "logits")?)
    }

    fn read(batch: &Input) -> Result<Rows> {
        log_softmax("logits", batch, 0)
    }
}

/// The logits of predictions and of targets, of one shape.
pub(super) struct LogitPairs;

impl Reader for LogitPairs {
    type Read = [Rows; 2];

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        require_classes(check::same_shape(batch)?)
    }

    fn read(batch: &Input) -> Result<[Rows; 2]> {
        Ok([log_softmax("predictions", batch, 0)?, log_softmax("targets", batch, 1)?])
    }
}

fn require_classes(shape: &[usize]) -> Result<()> {
    let has_classes = matches!(shape, [_, (1..), ..]);
    require!(has_classes, ShapeMismatch, "expected logits [N, C, ...], found {shape:?}");
    Ok(())
}

fn log_softmax(role: &str, batch: &Input, index: usize) -> Result<Rows> {
    let (shape, logits) = (batch.shape(index)?, check::finite(role, batch.tensor(index)?)?);
    let (classes, area) = (shape[1], shape[2..].iter().product::<usize>());
    let mut rows =
        Rows::new(classes, if area > 1 { classes_last(&logits, classes, area) } else { logits });
    for row in rows.iter_mut() {
        let top = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let excess = row.iter().map(|logit| (logit - top).exp()).sum::<f64>().ln();
        // The floor keeps a probability of 0 times its logarithm from being NaN.
        row.iter_mut().for_each(|logit| *logit = (*logit - top - excess).max(f64::MIN));
    }
    Ok(rows)
}

fn classes_last(logits: &[f64], classes: usize, area: usize) -> Vec<f64> {
    let mut moved = Vec::with_capacity(logits.len());
    for sample in logits.chunks(classes * area) {
        (0..area).for_each(|position| moved.extend(sample[position..].iter().step_by(area)));
    }
    moved
}
