//! Files that a release wrote, read by today's `firebox` program.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo::root;
use crate::process::Run;

/// What the tests of stored formats read.
const FIXTURES: [&str; 4] = [
    "crates/firebox-checkpoint/tests/fixtures/format-1",
    REPORTS,
    "crates/firebox-metrics/tests/metrics/format-1.jsonl",
    "tests/tests/resume/format-1",
];

/// Dumps, a rule file and a profile, with the release's reports on them.
const REPORTS: &str = "crates/firebox-cli/tests/fixtures/format-1";

/// A fixture that was written again would test nothing.
pub(super) fn check_fixtures_are_unchanged(source: &Path) -> Result<()> {
    FIXTURES.iter().try_for_each(|path| check_is_copy(&source.join(path), &root().join(path)))
}

fn check_is_copy(original: &Path, copy: &Path) -> Result<()> {
    if original.is_dir() {
        return fs::read_dir(original)?.try_for_each(|entry| {
            let name = entry?.file_name();
            check_is_copy(&original.join(&name), &copy.join(&name))
        });
    }
    let is_same = fs::read(copy).ok() == Some(fs::read(original)?);
    ensure!(is_same, "the fixture {} is not as it was released", copy.display());
    Ok(())
}

/// Verifies a run's checkpoints, and reads its profile if it has one.
pub(super) fn check_run_is_readable(firebox: &Path, checkpoints: &Path, run: &Path) -> Result<()> {
    Command::new(firebox).arg("checkpoint").arg(checkpoints).read()?;
    let profile = run.join("profile.etdp");
    if profile.exists() {
        let table = Command::new(firebox).arg("profile").arg(&profile).read()?;
        ensure!(table.contains("backward"), "{} lacks its scopes:\n{table}", profile.display());
    }
    Ok(())
}

/// Today's reports on the release's dumps and profile must say all that its own did.
pub(super) fn check_reports(firebox: &Path, source: &Path) -> Result<()> {
    let folder = source.join(REPORTS);
    for (words, report) in [
        (
            "compare --baseline-path baseline --target-path target --rules rules.toml",
            "compare.json",
        ),
        ("profile profile.etdp", "profile.json"),
    ] {
        let mut command = Command::new(firebox);
        let output = command.args(words.split(' ')).arg("--json").current_dir(&folder).output()?;
        let found = serde_json::from_slice(&output.stdout).with_context(|| {
            format!("`firebox {words}`: {}", String::from_utf8_lossy(&output.stderr))
        })?;
        let stored = serde_json::from_slice(&fs::read(folder.join(report))?)?;
        check_contains(&found, &stored, report)?;
    }
    Ok(())
}

/// Objects may have gained fields, and numbers may differ as sums do between CPUs.
fn check_contains(found: &Value, stored: &Value, place: &str) -> Result<()> {
    match (found, stored) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().try_for_each(|(key, field)| {
            check_contains(&found[key], field, &format!("{place}.{key}"))
        }),
        (Value::Array(found), Value::Array(stored)) if found.len() == stored.len() => {
            let mut pairs = found.iter().zip(stored);
            pairs.try_for_each(|(found, stored)| check_contains(found, stored, place))
        }
        _ => {
            let numbers = found.as_f64().zip(stored.as_f64());
            let is_close = numbers.is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * b.abs());
            ensure!(found == stored || is_close, "{place} is {found}, not {stored}");
            Ok(())
        }
    }
}
