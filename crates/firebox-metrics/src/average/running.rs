use firebox_core::{Backend, Result, Value};
use serde::{Deserialize, Serialize};

use crate::builtin::{persist_totals, same_settings};
use crate::derived::formula::combine;
use crate::error::require;
use crate::{ErrorKind, Input, Mean, Metric};

/// An exponential moving average of one value for each batch.
///
/// The first value is taken as it is, and each later one as `alpha * old + (1 - alpha) * new`. A
/// NaN stays. A batch that has no value, such as an empty one, is passed over, and so is a named
/// element that has none. This is the one metric that depends on batching; merging gives the mean of
/// the merged averages.
///
/// ```
/// use firebox_core::{Host, Value};
/// use firebox_metrics::{Meter, RunningAverage};
///
/// let mut loss = Meter::new(Host::new(), RunningAverage::new().alpha(0.75))?;
/// loss.update(8.0)?;
/// loss.update(4.0)?;
/// assert_eq!(loss.compute()?, Value::Scalar(7.0));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RunningAverage<M = Mean> {
    settings: Settings,
    totals: Option<Smoothed>,
    source: M,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    alpha: f64,
    source: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Smoothed {
    value: Value,
    /// How many averages were merged into this one, so that each weighs the same.
    merged: u64,
}

impl RunningAverage {
    /// The average of a number, such as a loss.
    pub fn new() -> Self {
        Self::of(Mean::new())
    }
}

impl Default for RunningAverage {
    fn default() -> Self {
        Self::new()
    }
}

impl<M: Metric> RunningAverage<M> {
    /// The average of another metric's value on each batch.
    pub fn of(source: M) -> Self {
        Self {
            settings: Settings { alpha: 0.98, source: source.name().into() },
            totals: None,
            source,
        }
    }

    /// The weight of the past, in `(0, 1]`. The default is 0.98.
    #[must_use]
    pub fn alpha(mut self, alpha: f64) -> Self {
        self.settings.alpha = alpha;
        self
    }

    fn mix(&mut self, new: Value, kept: f64, merged: u64) -> Result<()> {
        let is_missing = |number: f64| number.is_nan() && !self.source.element_names().is_empty();
        let mix = |old, new| match (is_missing(old), is_missing(new)) {
            (true, _) => new,
            // A NaN or an infinity of no weight must have no effect.
            (false, false) if kept < 1.0 => kept * old + (1.0 - kept) * new,
            (false, _) => old,
        };
        let value = match &self.totals {
            Some(old) => combine(&old.value, &new, mix)?,
            None => new,
        };
        self.totals = Some(Smoothed { value, merged });
        Ok(())
    }
}

impl<M: Metric> Metric for RunningAverage<M> {
    fn name(&self) -> &str {
        "running_average"
    }

    fn element_names(&self) -> Vec<String> {
        self.source.element_names()
    }

    fn validate(&self) -> Result<()> {
        let alpha = self.settings.alpha;
        require!(
            alpha > 0.0 && alpha <= 1.0,
            InvalidParam,
            "`alpha` must be in (0, 1], not {alpha}"
        );
        self.source.validate()
    }

    fn reduce<B: Backend>(&self, backend: &B, batch: Input<B::Tensor>) -> Result<Input<B::Tensor>> {
        self.source.reduce(backend, batch)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        self.source.reset();
        self.source.accumulate(batch)?;
        match self.source.compute() {
            Ok(value) => self.mix(value, self.settings.alpha, 1),
            Err(error) if ErrorKind::of(&error).is_some_and(ErrorKind::is_missing_value) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn merge(&mut self, other: &Self) -> Result<()> {
        same_settings(&self.settings, &other.settings)?;
        let Some(theirs) = &other.totals else { return Ok(()) };
        let ours = self.totals.as_ref().map_or(0, |ours| ours.merged);
        let merged = ours + theirs.merged;
        self.mix(theirs.value.clone(), ours as f64 / merged as f64, merged)
    }

    fn compute(&self) -> Result<Value> {
        let value = self.totals.as_ref().map(|totals| totals.value.clone());
        value.ok_or_else(|| ErrorKind::Empty.because("no batch had a value"))
    }

    fn reset(&mut self) {
        self.totals = None;
    }
}

persist_totals!(RunningAverage<M> where M);
