//! The values of one step, until the step is over.

use std::collections::BTreeMap;

use firebox_core::{Result, Value};
use firebox_loggers::{Loggers, Scalars};
use serde::{Deserialize, Serialize};

/// Enough for a value for each of a thousand classes.
pub(super) const MAX_NUMBERS: usize = 1024;

pub(super) fn fits(value: &Value) -> bool {
    match value {
        Value::Vector(numbers) => numbers.len() <= MAX_NUMBERS,
        Value::Matrix(rows) => rows.iter().map(Vec::len).sum::<usize>() <= MAX_NUMBERS,
        _ => true,
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Row {
    step: u64,
    values: BTreeMap<String, Value>,
}

impl Row {
    pub(super) fn step(&self) -> u64 {
        self.step
    }

    pub(super) fn is_open(&self) -> bool {
        !self.values.is_empty()
    }

    pub(super) fn set(&mut self, step: u64, name: &str, value: Value) {
        self.step = step;
        self.values.insert(name.into(), value);
    }

    /// A metric of the same name wins.
    pub(super) fn note_epoch(&mut self, epoch: u64) {
        if self.is_open() {
            self.values.entry("epoch".into()).or_insert(Value::Scalar(epoch as f64));
        }
    }

    pub(super) fn write(self, loggers: &Loggers) -> Result<()> {
        let own_step = self.values.get("step").and_then(Value::as_scalar);
        let (mut scalars, mut tables) = (Scalars::new(), Vec::new());
        for (name, value) in self.values {
            match value {
                Value::Vector(numbers) => {
                    scalars
                        .extend((0..).map(|index: usize| format!("{name}/{index}")).zip(numbers));
                }
                Value::Matrix(rows) => tables.push((name, markdown(&rows))),
                other => scalars.extend(other.as_scalar().map(|number| (name, number))),
            }
        }
        // This refuses a `step` that is none, before a text is logged under it.
        loggers.log_metrics(self.step, scalars)?;
        let step = own_step.map_or(self.step, |step| step as u64);
        tables.into_iter().try_for_each(|(name, table)| loggers.log_text(step, &name, table))
    }
}

/// A table whose rows and columns are numbered from 0.
fn markdown(rows: &[Vec<f64>]) -> String {
    let line = |first: &str, cells: Vec<String>| format!("| {first} | {} |\n", cells.join(" | "));
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut table = line("", (0..width).map(|column| column.to_string()).collect());
    table += &line("---", vec!["---:".into(); width]);
    for (index, row) in rows.iter().enumerate() {
        table += &line(&format!("**{index}**"), row.iter().map(f64::to_string).collect());
    }
    table
}
