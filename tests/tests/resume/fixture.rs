//! `format-1` and `format-2` are the folders of runs that failed in mid-epoch, with half-gathered
//! gradients and with log rows past their last checkpoint. Every later version must resume them, so
//! they are never written again: a new format gets a new fixture beside them.

use std::io;
use std::path::{Path, PathBuf};

use firebox::dump::{DumpConfig, Dumper};
use firebox::prelude::*;
use firebox::{Host, Result};

use crate::ending::Ending;
use crate::job::{Job, Trainer, learner_of};
use crate::support::{assert_says, copy_of, listening};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/resume").join(name)
}

/// The default job, with the stock attachments that it lacks because they hold times.
fn with_everything(run: &Path, fails_at: u64) -> Result<Trainer> {
    let trainer = Job::default().trainer(run, move |cx| match cx.iteration() == fails_at {
        true => Err("the power is out".into()),
        false => Ok(()),
    });
    let dumps = DumpConfig::in_dir(run.join("dumps")).filter("^param__slope").steps(4..6);
    trainer?
        .with(Timer::step())?
        .with(ThroughputMonitor::new().every(2))?
        .with(Progress::new().lines_to(io::sink()))?
        .with(Profile::in_dir(run.join("profile")).skip(1).record(1))?
        .with(Dump::new(Dumper::new(Host::new(), dumps)?).learner(learner_of))
}

#[test]
fn a_run_in_format_1_is_still_resumed() {
    check_resumes("format-1");
}

#[test]
fn a_run_in_format_2_is_still_resumed() {
    check_resumes("format-2");
}

fn check_resumes(format: &str) {
    let (job, run) = (Job::default(), copy_of(&fixture(format)));
    let mut trainer = with_everything(run.path(), u64::MAX).unwrap();
    let (outcome, said) = listening(|| trainer.run(job.data(), job.limit));
    assert_eq!(outcome.unwrap(), Outcome::Finished);
    assert_says(&said, &["resuming from iteration 5"]);
    assert!(!said.contains("WARN"), "{said}");

    // What the unbroken run of 0.1.0 ended with. Cosines may differ in the last bit elsewhere.
    let ending = Ending::of(run.path());
    for (name, expected) in [
        ("val/loss", 0.19479859273302713),
        ("running_loss", 2.3969571315283402),
        ("epoch_loss", 0.3499935733316544),
    ] {
        assert!((ending.metrics[name] - expected).abs() < 1e-12, "{:?}", ending.metrics);
    }
    let rows = ending.json_lines.lines().map(|row| serde_json::from_str(row).unwrap());
    let steps = Vec::from_iter(rows.map(|row: serde_json::Value| row["step"].as_u64().unwrap()));
    assert_eq!(steps, [2, 3, 4, 6, 7, 8, 10, 11, 12]);
}
