//! The cross-entropy of rows of logits, as a weighted mean.

use crate::machine::output::in_tasks;
use crate::machine::simd::vectorized;
use crate::machine::threads::{self, rows_per_task};
use crate::machine::vector::Lanes;
use crate::reduce;

/// What one row should predict.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The right class.
    pub class: usize,
    /// How much the row counts. `None` is an ignored row.
    pub weight: Option<f32>,
}

/// A forward pass, with what its backward pass needs.
#[derive(Debug)]
pub struct CrossEntropy {
    /// The mean over the rows that count. Without any, it is NaN.
    pub loss: f32,
    targets: Vec<Target>,
    rows: Vec<Row>,
    total_weight: f32,
    smoothing: f32,
}

#[derive(Clone, Copy, Debug)]
struct Row {
    max: f32,
    /// The sum of `exp(x - max)`.
    sum: f32,
    loss: f32,
}

impl CrossEntropy {
    /// `smoothing` is the share of each target that is spread over all classes.
    pub fn forward(logits: &[f32], targets: Vec<Target>, smoothing: f32) -> Self {
        let classes = logits.len() / targets.len();
        let size = rows_per_task(classes);
        let tasks = logits.chunks(size * classes).zip(targets.chunks(size));
        let rows = threads::map(tasks, |(logits, targets)| {
            let mut rows = Vec::with_capacity(targets.len());
            vectorized!(|simd| {
                for (x, target) in logits.chunks_exact(classes).zip(targets) {
                    let max = reduce::max(simd, x);
                    let sum = reduce::sum_of(
                        simd,
                        classes,
                        #[inline(always)]
                        |at| (simd.load(&x[at]) - max).exp(),
                    );
                    let mut expected = x[target.class] - max;
                    if smoothing > 0.0 {
                        let all = reduce::sum_of(
                            simd,
                            classes,
                            #[inline(always)]
                            |at| simd.load(&x[at]) - max,
                        );
                        expected = (1.0 - smoothing) * expected + smoothing * all / classes as f32;
                    }
                    rows.push(Row { max, sum, loss: sum.ln() - expected });
                }
            });
            rows
        })
        .concat();
        let (mut loss, mut total_weight) = (0.0, 0.0);
        for (row, target) in rows.iter().zip(&targets) {
            if let Some(weight) = target.weight.map(f64::from) {
                loss += weight * f64::from(row.loss);
                total_weight += weight;
            }
        }
        let (loss, total_weight) = ((loss / total_weight) as f32, total_weight as f32);
        Self { loss, targets, rows, total_weight, smoothing }
    }

    /// The gradient of the logits.
    pub fn backward(&self, logits: &[f32], dy: f32) -> Vec<f32> {
        let classes = logits.len() / self.targets.len();
        in_tasks(logits.len(), rows_per_task(classes) * classes, |start, dx| {
            vectorized!(|simd| {
                for (index, dx) in (start / classes..).zip(dx.chunks(classes)) {
                    let (Row { max, sum, .. }, target) = (self.rows[index], self.targets[index]);
                    let x = &logits[index * classes..][..classes];
                    let factor =
                        target.weight.map_or(0.0, |weight| dy * weight / self.total_weight);
                    let (share, floor) = (factor / sum, factor * self.smoothing / classes as f32);
                    let peak = simd.splat(factor * (1.0 - self.smoothing));
                    dx.write(
                        #[inline(always)]
                        |at| {
                            let from_target =
                                simd.count_from(at.start.wrapping_sub(target.class) as u32);
                            let predicted = (simd.load(&x[at]) - max).exp().mul_add(share, -floor);
                            predicted - simd.below(from_target, 1).keep(peak)
                        },
                    );
                }
            });
        })
    }
}
