//! What a finished run leaves behind and prints.

use std::io::{Write, stdout};

use firebox::fit::Fitted;
use firebox::{Error, Model, Result};
use serde_json::json;

use super::Options;

/// Writes `summary.json`, and prints a table of the metrics.
pub fn write<M: Model + 'static, T, V: 'static>(
    options: &Options,
    fitted: &Fitted<M, T, V>,
) -> Result<()> {
    let (state, path) = (fitted.engine().state(), fitted.folder().join("summary.json"));
    let accuracy = state.metrics().scalar("val/accuracy");
    let accuracy = accuracy.ok_or_else(|| Error::new("the run ended without a validation"))?;
    fitted.write_summary(json!({ "backend": options.backend, "test_accuracy": accuracy }))?;

    let mut out = stdout().lock();
    writeln!(out, "\n{:<14}{:>8}", "metric", "value")?;
    for (name, reading) in state.metrics().iter() {
        writeln!(out, "{name:<14}{:>8.4}", reading.value)?;
    }
    Ok(writeln!(out, "\nheld-out accuracy: {accuracy:.4} (see {})", path.display())?)
}
