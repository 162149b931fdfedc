use firebox_core::{Backend, Result, Value};
use serde::{Deserialize, Serialize};

use super::macros::with_task;
use super::task::Task;
use crate::builtin::builtin;
use crate::check::{self, IGNORED};
use crate::error::require;
use crate::totals::sums::SampleMean;
use crate::totals::{fit, require_samples};
use crate::{Input, shrink};

const MAX_BINS: usize = 1 << 20;

/// How far confidence is from accuracy, over bins of confidence; by default the usual ECE.
///
/// It takes probabilities. A multiclass [`Task`] compares the top one with being right, and a binary
/// one compares each with the share of positives.
#[derive(Clone, Debug)]
pub struct CalibrationError {
    settings: Settings,
    /// For each bin, the mean of confidence minus outcome.
    totals: Vec<SampleMean>,
}

/// How [`CalibrationError`] combines the gaps of the bins that have samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CalibrationNorm {
    /// Their mean, weighted by the bins' sizes.
    #[default]
    L1,
    /// The root of that mean of their squares.
    L2,
    /// The largest.
    Max,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    task: Task,
    bins: usize,
    norm: CalibrationNorm,
}

with_task!(CalibrationError);

impl CalibrationError {
    /// The expected calibration error of class probabilities, over 15 bins.
    pub fn new() -> Self {
        let settings = Settings { task: Task::default(), bins: 15, norm: CalibrationNorm::L1 };
        Self { settings, totals: Vec::new() }
    }

    /// The number of equally wide bins, at most 2^20. A confidence of 1 is in the last.
    #[must_use]
    pub fn bins(mut self, bins: usize) -> Self {
        self.settings.bins = bins;
        self
    }

    /// Sets the norm.
    #[must_use]
    pub fn norm(mut self, norm: CalibrationNorm) -> Self {
        self.settings.norm = norm;
        self
    }

    /// The confidence of each counted position, and whether it came true.
    fn forecasts(&self, batch: &Input) -> Result<Vec<(f64, bool)>> {
        let task = &self.settings.task;
        if batch.part_count() == 2 {
            let targets = task.targets(batch, 1, 2)?;
            let is_counted = |at| targets.get(at) != Some(&IGNORED);
            let confidences = check::finite_where("probabilities", batch.tensor(0)?, is_counted)?;
            let counted = confidences.into_iter().zip(targets).filter(|pair| pair.1 != IGNORED);
            return counted.map(|(yes, target)| Ok((probability(yes)?, target == 1))).collect();
        }
        let decisions = task.decide(batch)?;
        let (highest, negated_lowest) = (batch.tensor(4)?.to_f64s(), batch.tensor(5)?.to_f64s());
        let forecast = |(at, prediction, target): (usize, usize, usize)| {
            let confidence = probability(highest[at])?;
            probability(-negated_lowest[at])?;
            Ok((confidence, prediction == target))
        };
        decisions.counted().map(forecast).collect()
    }
}

fn probability(value: f64) -> Result<f64> {
    require!((0.0..=1.0).contains(&value), ValueOutOfRange, "{value} is not a probability");
    Ok(value)
}

impl Default for CalibrationError {
    fn default() -> Self {
        Self::new()
    }
}

builtin!(CalibrationError, "calibration_error", {
    fn validate(&self) -> Result<()> {
        self.settings.task.validate_single_label()?;
        check::count("bins", self.settings.bins, MAX_BINS)
    }

    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        let Some(axis) = self.settings.task.score_axis(&batch)? else { return Ok(batch) };
        let extremes = shrink::extremes(backend, &batch, axis)?;
        Ok(self.settings.task.reduce(backend, batch)?.with(extremes))
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        self.validate()?;
        let (forecasts, bins) = (self.forecasts(batch)?, self.settings.bins);
        fit(&mut self.totals, bins)?;
        for (confidence, came_true) in forecasts {
            let bin = ((confidence * bins as f64) as usize).min(bins - 1);
            self.totals[bin].add(confidence - f64::from(came_true));
        }
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        let count: u64 = self.totals.iter().map(|bin| bin.count).sum();
        require_samples(count > 0)?;
        let gaps = self
            .totals
            .iter()
            .filter_map(|bin| Some((bin.mean().ok()?.abs(), bin.count as f64 / count as f64)));
        Ok(Value::Scalar(match self.settings.norm {
            CalibrationNorm::L1 => gaps.map(|(gap, share)| share * gap).sum(),
            CalibrationNorm::L2 => gaps.map(|(gap, share)| share * gap * gap).sum::<f64>().sqrt(),
            CalibrationNorm::Max => gaps.map(|(gap, _)| gap).fold(0.0, f64::max),
        }))
    }
});
