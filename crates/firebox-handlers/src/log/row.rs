//! The values of one step, until the step is over.

use std::collections::BTreeMap;

use firebox_core::{Result, Value};
use firebox_loggers::{Loggers, Scalars};
use serde::{Deserialize, Serialize};

use super::curve::Curve;
use super::table;

/// Enough for a number, or a row of a table, for each of a thousand classes.
pub(super) fn most_numbers(value: &Value) -> usize {
    if matches!(value, Value::Table { .. }) { 4096 } else { 1024 }
}

pub(super) fn fits(value: &Value) -> bool {
    let numbers = match value {
        Value::Vector(numbers) => numbers.len(),
        // A curve is thinned out when it is written.
        Value::Table { axes: Some(_), .. } => 0,
        other => other.as_rows().unwrap_or_default().iter().map(Vec::len).sum(),
    };
    numbers <= most_numbers(value)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

    /// Adds a number if the row is open. A metric of the same name wins.
    pub(super) fn add_extra(&mut self, name: &str, value: f64) {
        if self.is_open() && !self.values.contains_key(name) {
            self.values.insert(name.into(), Value::Scalar(value));
        }
    }

    pub(super) fn write(self, loggers: &Loggers) -> Result<()> {
        let own_step = self.values.get("step").and_then(Value::as_scalar);
        let (mut scalars, mut tables, mut pictures) = (Scalars::new(), Vec::new(), Vec::new());
        for (name, value) in self.values {
            match value {
                Value::Vector(numbers) => {
                    scalars
                        .extend((0..).map(|index: usize| format!("{name}/{index}")).zip(numbers));
                }
                Value::Matrix(rows) => tables.push((name, table::of_matrix(&rows))),
                Value::Table { columns, rows, axes: None, .. } => {
                    scalars.extend(table::cells(&name, &columns, &rows));
                    tables.push((name, table::with_headings(&columns, (0..).zip(&rows))));
                }
                Value::Table { columns, rows, axes: Some(axes), .. } => {
                    let curve = Curve::new(&rows, axes);
                    let y = columns.get(axes[1]).map_or("y", String::as_str);
                    scalars.extend(
                        curve.heights().map(|(x, height)| (format!("{name}/{y}_at_{x}"), height)),
                    );
                    let shown = curve.outline().map(|index| (index, &rows[index]));
                    tables.push((format!("{name}/points"), table::with_headings(&columns, shown)));
                    pictures.push((name, curve.picture()?));
                }
                other => scalars.extend(other.as_scalar().map(|number| (name, number))),
            }
        }
        // First, because it refuses an invalid `step`, under which no text may be logged.
        loggers.log_metrics(self.step, scalars)?;
        let step = own_step.map_or(self.step, |step| step as u64);
        tables.into_iter().try_for_each(|(name, table)| loggers.log_text(step, &name, table))?;
        pictures.into_iter().try_for_each(|(name, picture)| loggers.log_image(step, &name, picture))
    }
}
