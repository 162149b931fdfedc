use std::fmt::Display;

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use crate::number::python_repr;
use crate::{Hyperparams, Logger, Scalars, Stamp, Status};

const TARGET: &str = "firebox::log";

/// Emits hyper-parameters, metrics, texts and the final status as `tracing` events, at the level
/// `INFO` with the target `firebox::log`.
///
/// An event is one line, such as `loss=0.5 "ndcg@10"=0.25` with the field `step`.
///
/// ```
/// use firebox_loggers::{Loggers, Status, TracingLogger};
///
/// let loggers = Loggers::from(TracingLogger::new());
/// loggers.log_metrics(1, [("loss", 0.5)])?;
/// loggers.finalize(Status::Success)?;
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TracingLogger {}

impl TracingLogger {
    /// A logger that emits to the subscriber of the thread that opens its collection.
    pub fn new() -> Self {
        Self {}
    }
}

impl Logger for TracingLogger {
    fn kind(&self) -> &'static str {
        "tracing"
    }

    fn log_metrics(&mut self, at: Stamp, metrics: &Scalars) -> Result<()> {
        let values = metrics.iter().map(|(key, &value)| (key, python_repr(value)));
        tracing::info!(target: TARGET, step = at.step, "{}", pairs(values));
        Ok(())
    }

    fn log_hyperparams(&mut self, hyperparams: &Hyperparams) -> Result<()> {
        tracing::info!(target: TARGET, "hyper-parameters: {}", pairs(hyperparams.flatten()));
        Ok(())
    }

    fn log_text(&mut self, at: Stamp, key: &str, text: &str) -> Result<()> {
        tracing::info!(target: TARGET, step = at.step, "{}", pairs([(key, text)]));
        Ok(())
    }

    fn finalize(&mut self, status: Status) -> Result<()> {
        tracing::info!(target: TARGET, %status, "the run has ended");
        Ok(())
    }
}

fn pairs(pairs: impl IntoIterator<Item = (impl Display, impl Display)>) -> String {
    let pair = |(key, value)| format!("{}={}", word(key), word(value));
    pairs.into_iter().map(pair).collect::<Vec<_>>().join(" ")
}

/// Quoted and escaped if it could pass for a separator, a new line or a terminal code.
fn word(text: impl Display) -> String {
    let text = text.to_string();
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "_-+./".contains(c));
    if is_plain { text } else { format!("{text:?}") }
}
