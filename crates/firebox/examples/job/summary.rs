//! What a finished run leaves behind and prints.

use std::fs;
use std::io::{Write, stdout};

use firebox::{Context, Error, HostTensor, Result, State, Weights};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::Options;

/// Writes `summary.json`, and prints a table of the metrics.
pub fn write(options: &Options, state: &State, model: &impl Weights, ranks: usize) -> Result<()> {
    let accuracy = state.metrics().scalar("val/accuracy");
    let accuracy = accuracy.ok_or_else(|| Error::new("the run ended without a validation"))?;
    let summary = json!({
        "backend": options.backend,
        "epochs": state.epoch(),
        "iterations": state.iteration(),
        "test_accuracy": accuracy,
        "weights_sha256": sha256(model.read_weights()?.values().map(HostTensor::bytes)),
        "resumed_from": state.restored_from(),
        "world_size": ranks,
    });
    // A kill must not leave half a file.
    let (path, draft) = (options.out.join("summary.json"), options.out.join("summary.json.part"));
    let written =
        fs::write(&draft, format!("{summary:#}\n")).and_then(|()| fs::rename(draft, &path));
    written.context(|| format!("cannot write {}", path.display()))?;

    let mut out = stdout().lock();
    writeln!(out, "\n{:<14}{:>8}", "metric", "value")?;
    for (name, reading) in state.metrics().iter() {
        writeln!(out, "{name:<14}{:>8.4}", reading.value)?;
    }
    Ok(writeln!(out, "\nheld-out accuracy: {accuracy:.4} (see {})", path.display())?)
}

pub fn sha256<'a>(parts: impl Iterator<Item = &'a [u8]>) -> String {
    let digest = parts.fold(Sha256::new(), Sha256::chain_update).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
