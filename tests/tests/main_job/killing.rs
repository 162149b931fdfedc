//! The main job under SIGKILL.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use firebox::checkpoint::Saved;
use firebox::{Backend, Host};
use tempfile::tempdir;

use crate::{small_model, succeeds, summary, train};

const KILLS: u32 = 20;
const KILLS_IN_SAVES: u32 = 3;
const SAVE_EVERY: u32 = 3;
const ITERATIONS: u32 = 90;

fn job(backend: &str, out: &Path) -> Command {
    let mut command = train(backend, out);
    command.args([small_model(backend), "--epochs=2"]);
    command
}

/// Kills and restarts the job at seeded moments, and compares its end with that of a run that was
/// never stopped or even saved. Each start has another number of threads. A job that ends before all kills have hit is followed by another.
fn check(backend: &str) {
    let (unbroken, began) = (tempdir().unwrap(), Instant::now());
    succeeds(&mut job(backend, unbroken.path()));
    let between_saves = began.elapsed() / ITERATIONS * SAVE_EVERY;
    let dice = Host::new();
    dice.seed(5);

    let (mut kills, mut kills_in_saves) = (0, 0);
    for _ in 0..10 {
        let out = tempdir().unwrap();
        let checkpoints = out.path().join("checkpoints");
        let mut job = job(backend, out.path());
        job.arg(format!("--checkpoint-every={SAVE_EVERY}")).stdout(Stdio::null());
        let is_enough = |kills, in_saves| kills >= KILLS && in_saves >= KILLS_IN_SAVES;

        while !is_enough(kills, kills_in_saves) {
            job.env("RAYON_NUM_THREADS", (1 + kills % 3).to_string());
            let mut child = job.stderr(Stdio::null()).spawn().unwrap();
            await_moment(&mut child, &checkpoints, &dice, between_saves);
            child.kill().unwrap();
            if let Some(code) = child.wait().unwrap().code() {
                assert_eq!(code, 0, "{backend} failed after {kills} kills");
                break;
            }
            kills += 1;
            kills_in_saves += u32::from(is_saving(&checkpoints));
        }
        succeeds(job.stderr(Stdio::piped()));

        let (resumed, expected) = (summary(out.path()), summary(unbroken.path()));
        assert!(resumed["resumed_from"].as_u64().unwrap() > 0, "{resumed}");
        assert_eq!(table(out.path()), table(unbroken.path()), "{backend}");
        let journal = fs::read_to_string(checkpoints.join("journal.jsonl")).unwrap();
        assert_eq!(journal.lines().count(), ITERATIONS as usize, "{backend}");
        for key in ["weights_sha256", "test_accuracy", "iterations"] {
            assert_eq!(resumed[key], expected[key], "{key} on {backend}");
        }
        if is_enough(kills, kills_in_saves) {
            return println!("{backend}: {kills} kills, {kills_in_saves} of them in a save");
        }
    }
    panic!("only {kills_in_saves} of {kills} kills came in a save");
}

/// Moments follow the job's progress, so that they are spread alike on a slow or a busy machine.
fn await_moment(child: &mut Child, checkpoints: &Path, dice: &Host, between_saves: Duration) {
    let mut until = |has_come: &dyn Fn() -> bool| {
        while !has_come() && child.try_wait().unwrap().is_none() {
            sleep(Duration::from_micros(200));
        }
    };
    let newest = || Saved::list(checkpoints).ok().and_then(|mut all| all.pop());
    let (kind, fraction, at_start) = (dice.random(), dice.random(), newest());
    if kind < 0.15 {
        // While it loads its data or restores its state.
        return sleep(Duration::from_millis(100).mul_f64(fraction));
    }
    until(&|| newest() != at_start);
    if kind < 0.55 {
        until(&|| is_saving(checkpoints));
        sleep(Duration::from_millis(2).mul_f64(fraction));
    } else {
        sleep(between_saves.mul_f64(fraction));
    }
}

fn is_saving(checkpoints: &Path) -> bool {
    let mut entries = fs::read_dir(checkpoints).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(".firebox-scratch"))
}

/// The rows of all versions. A kill before the first checkpoint leaves a version with none.
fn table(out: &Path) -> String {
    let versions = fs::read_dir(out.join("logs")).unwrap().map(|version| version.unwrap().path());
    let tables = versions.filter_map(|path| fs::read_to_string(path.join("metrics.csv")).ok());
    let table = String::from_iter(tables.filter(|table| table.lines().count() > 1));
    assert!(table.contains("val/accuracy") && table.contains("loss"), "{table}");
    table
}

#[test]
fn twenty_kills_change_nothing_on_flex() {
    check("flex");
}

#[cfg(feature = "ndarray")]
#[test]
fn twenty_kills_change_nothing_on_ndarray() {
    check("ndarray");
}

#[cfg(feature = "burn021-ndarray")]
#[test]
fn twenty_kills_change_nothing_on_burn021_ndarray() {
    check("burn021-ndarray");
}

#[cfg(feature = "wgpu")]
#[test]
#[ignore = "takes minutes, and holds only where two unbroken runs are the same"]
fn twenty_kills_change_nothing_on_wgpu() {
    check("wgpu");
}

#[cfg(feature = "burn021-wgpu")]
#[test]
#[ignore = "takes minutes, and holds only where two unbroken runs are the same"]
fn twenty_kills_change_nothing_on_burn021_wgpu() {
    check("burn021-wgpu");
}
