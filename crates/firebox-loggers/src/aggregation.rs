use std::collections::BTreeMap;

use firebox_core::internal::json_float::JsonFloat;
use serde::{Deserialize, Serialize};

use crate::entry::Entry;
use crate::{Scalars, Stamp};

/// How the values that a key got within one step become one. A NaN is never skipped.
///
/// See [`Loggers::aggregate_metrics`](crate::Loggers::aggregate_metrics).
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Aggregation {
    /// The sum from first to last, divided by the count.
    #[default]
    Mean,
    /// The sum from first to last.
    Sum,
    /// The lowest value.
    Min,
    /// The highest value.
    Max,
    /// The earliest value.
    First,
    /// The latest value.
    Last,
    /// Your own function of one or more values. A collection that has one can be checkpointed,
    /// but not serialised.
    #[serde(skip)]
    Custom(fn(&[f64]) -> f64),
}

impl Aggregation {
    fn apply(self, values: &[f64]) -> f64 {
        let fold = |f: fn(f64, f64) -> f64| values.iter().copied().reduce(f).unwrap_or(f64::NAN);
        match self {
            Self::Mean => fold(|a, b| a + b) / values.len() as f64,
            Self::Sum => fold(|a, b| a + b),
            Self::Min => fold(|a, b| if a.is_nan() || a < b { a } else { b }),
            Self::Max => fold(|a, b| if a.is_nan() || a > b { a } else { b }),
            Self::First => fold(|a, _| a),
            Self::Last => fold(|_, b| b),
            Self::Custom(function) => function(values),
        }
    }
}

/// The aggregation of each key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Rules {
    pub(crate) default: Aggregation,
    pub(crate) by_key: BTreeMap<String, Aggregation>,
}

/// The values of a step that has not been written yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PendingStep {
    at: Stamp,
    calls: u64,
    values: BTreeMap<String, Vec<JsonFloat>>,
}

impl PendingStep {
    pub(crate) fn new(at: Stamp) -> Self {
        Self { at, calls: 0, values: BTreeMap::new() }
    }

    pub(crate) fn step(&self) -> u64 {
        self.at.step
    }

    pub(crate) fn add(&mut self, metrics: Scalars) {
        self.calls += 1;
        for (key, value) in metrics {
            self.values.entry(key).or_default().push(JsonFloat(value));
        }
    }

    pub(crate) fn reduce(self, rules: &Rules) -> Entry {
        let reduce = |(key, values): (String, Vec<JsonFloat>)| {
            let rule = match self.calls {
                1 => Aggregation::First,
                _ => *rules.by_key.get(&key).unwrap_or(&rules.default),
            };
            let values: Vec<f64> = values.into_iter().map(|value| value.0).collect();
            (key, rule.apply(&values))
        };
        Entry::Metrics(self.at, self.values.into_iter().map(reduce).collect())
    }
}
