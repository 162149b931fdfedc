//! ExecuTorch's deserializer and Inspector read firebox's profiles.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::cargo::Build;
use crate::process::Run;
use crate::python::Python;
use crate::train::Train;

/// The weight of the past in the running loss that the main job logs.
const SMOOTHING: f64 = 0.9;
/// Two steps at which the main job logs. It profiles all steps between them.
const LOGGED_STEPS: [u64; 2] = [10, 20];

pub(super) fn run() -> Result<()> {
    let python = Python::with_torch("etdump")?;
    let scratch = tempfile::tempdir()?;
    let out = scratch.path();
    let options = ["--model", "mlp", "--epochs", "1", "--profile", "--out"].map(Path::new);
    Train::with(options.into_iter().chain([out]))?;
    let build = Build::with(&["flex"]);
    Command::new(build.bin("unusual_profiles")?).arg(out).run()?;
    let firebox = build.bin("firebox")?;

    let mut profiles: Vec<PathBuf> = fs::read_dir(out)?.flatten().map(|file| file.path()).collect();
    profiles.retain(|path| path.extension().is_some_and(|extension| extension == "etdp"));
    profiles.sort();
    python.script("inspect_profiles.py").args(&profiles).run()?;
    for path in &profiles {
        let name = path.file_name().unwrap_or_default().display();
        let theirs = Inspection::of(path)?;
        let ours = Command::new(&firebox).args(["profile", "--json"]).arg(path).read()?;
        check_agreement(&serde_json::from_str(&ours)?, &theirs).context(name.to_string())?;
        let (scopes, values) = (theirs.scopes.len(), theirs.values.len());
        println!("{name}: ExecuTorch reads the same {scopes} scopes and {values} values");
    }
    check_main_job(out)
}

/// What `firebox profile --json` prints.
#[derive(Deserialize)]
struct Printed {
    etdump: Value,
    debug_values: Vec<Value>,
}

/// What `inspect_profiles.py` writes.
#[derive(Deserialize)]
struct Inspection {
    etdump: Value,
    values: Vec<Logged>,
    /// Names with nanoseconds.
    scopes: Vec<(String, u64)>,
}

#[derive(Deserialize)]
struct Logged {
    run: String,
    name: String,
    value: Value,
}

impl Inspection {
    fn of(profile: &Path) -> Result<Self> {
        Ok(serde_json::from_slice(&fs::read(profile.with_extension("json"))?)?)
    }

    fn tensor(&self, step: u64, name: &str) -> Result<&Value> {
        let run = format!("step {step}");
        let found = self.values.iter().find(|logged| logged.run == run && logged.name == name);
        Ok(&found.with_context(|| format!("the Inspector has no `{name}` in {run}"))?.value)
    }
}

fn check_agreement(ours: &Printed, theirs: &Inspection) -> Result<()> {
    ensure!(ours.etdump == theirs.etdump, "the deserializer reads other tables");
    let values = ours.debug_values.iter().map(|logged| &logged["value"]);
    ensure!(
        values.eq(theirs.values.iter().map(|logged| &logged.value)),
        "the Inspector returns other values"
    );

    let runs = ours.etdump["run_data"].as_array().into_iter().flatten();
    let events = runs.filter_map(|run| run["events"].as_array()).flatten();
    let timed = |event: &Value| {
        let scope = &event["profile_event"];
        let nanos = scope["end_time"].as_u64()? - scope["start_time"].as_u64()?;
        Some((scope["name"].as_str()?.to_owned(), nanos))
    };
    let mut scopes = [events.filter_map(timed).collect(), theirs.scopes.clone()];
    scopes.iter_mut().for_each(|scopes| scopes.sort());
    ensure!(scopes[0] == scopes[1], "the Inspector loses scopes, or has other times");
    Ok(())
}

/// Ties the Inspector's values to the training by a path that has no ETDump in it: the CSV log.
fn check_main_job(out: &Path) -> Result<()> {
    let inspection = Inspection::of(&out.join("profile.etdp"))?;
    for part in ["data", "forward", "backward", "optimizer"] {
        let is_timed = inspection.scopes.iter().any(|(name, nanos)| name == part && *nanos > 0);
        ensure!(is_timed, "the Inspector has no time for `{part}`");
    }

    let logged = logged_losses(&out.join("logs/version_0/metrics.csv"))?;
    let logged = |step| logged.get(&step).with_context(|| format!("step {step} logged no loss"));
    let [first, last] = LOGGED_STEPS;
    let (mut running, expected) = (*logged(first)?, *logged(last)?);
    for step in first + 1..=last {
        let classes = &inspection.tensor(step, "logits")?["shape"][1];
        ensure!(classes == 10, "the logits of step {step} have {classes} classes");
        let loss = inspection.tensor(step, "loss")?["values"][0].as_f64();
        running = SMOOTHING * running + (1.0 - SMOOTHING) * loss.context("a loss is no number")?;
    }
    ensure!(
        (running - expected).abs() < 1e-9,
        "the Inspector's losses give a running loss of {running}, but the log has {expected}"
    );
    println!("the Inspector's losses give the running loss that step {last} logged: {expected}");
    Ok(())
}

fn logged_losses(path: &Path) -> Result<BTreeMap<u64, f64>> {
    #[derive(Deserialize)]
    struct Row {
        step: u64,
        loss: Option<f64>,
    }
    let mut log = csv::Reader::from_path(path).with_context(|| path.display().to_string())?;
    let rows: Vec<Row> = log.deserialize().collect::<Result<_, _>>()?;
    Ok(rows.into_iter().filter_map(|row| Some((row.step, row.loss?))).collect())
}
