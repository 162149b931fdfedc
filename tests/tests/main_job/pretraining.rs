//! The pre-training job, on the manual.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use firebox::checkpoint::Saved;
use tempfile::tempdir;

use crate::{example, succeeds, summary};

const DOCS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs");

fn pretrain(out: &Path, steps: u64) -> Command {
    let mut command = Command::new(example("pretrain"));
    command.arg(format!("--steps={steps}")).arg("--out").arg(out).env("BURN_DEVICE", "flex");
    command
}

/// Two sources, of which the smaller takes several passes.
fn mixed(out: &Path, workers: usize) -> Command {
    let mut command = pretrain(out, 20);
    command.args([format!("--data={DOCS}/engine.md:1"), format!("--data={DOCS}/names.md:3")]);
    command.args(["--seed=4", "--checkpoint-every=2"]).arg(format!("--workers={workers}"));
    command
}

/// Sends SIGKILL `delay` after there is a checkpoint of `iteration` or later.
fn kill(mut job: Command, out: &Path, iteration: u64, delay: Duration) {
    let mut job = job.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let saved = || Saved::latest(out.join("checkpoints")).map_or(0, |c| c.summary().iteration);
    while saved() < iteration && job.try_wait().unwrap().is_none() {
        sleep(Duration::from_millis(2));
    }
    sleep(delay);
    job.kill().unwrap();
    assert!(!job.wait().unwrap().success(), "the job ended before its kill");
}

#[test]
fn it_lowers_its_loss_on_held_out_text() {
    let out = tempdir().unwrap();
    let loss_after = |steps| {
        succeeds(pretrain(out.path(), steps).arg("--checkpoint-every=100"));
        summary(out.path())["val_loss"].as_f64().unwrap()
    };
    // Guessing evenly among 257 tokens gives 5.5.
    let (first, last) = (loss_after(1), loss_after(40));
    assert!(first > 5.0 && last < 3.6, "{first} and {last}");
    assert_eq!(summary(out.path())["tokens"], 40 * 16 * 65);
}

#[test]
fn kills_and_workers_change_no_bit() {
    let (unbroken, broken) = (tempdir().unwrap(), tempdir().unwrap());
    let (unbroken, broken) = (unbroken.path(), broken.path());
    succeeds(&mut mixed(unbroken, 0));
    for (workers, iteration, delay) in [(1, 2, 0), (3, 0, 30), (0, 6, 15), (2, 10, 40)] {
        kill(mixed(broken, workers), broken, iteration, Duration::from_millis(delay));
    }
    succeeds(&mut mixed(broken, 2));

    let (expected, resumed) = (summary(unbroken), summary(broken));
    assert!(expected["resumed_from"].is_null());
    assert!((10..20).contains(&resumed["resumed_from"].as_u64().unwrap()), "{resumed}");
    for key in ["weights_sha256", "data_digest", "val_loss"] {
        assert!(resumed[key] == expected[key] && !expected[key].is_null(), "{key}");
    }
    let log = |out: &Path| fs::read_to_string(out.join("logs/version_0/metrics.csv")).unwrap();
    assert!(log(broken) == log(unbroken) && log(broken).contains("data/names/share"));
}

#[cfg(feature = "mpi")]
#[test]
fn killed_on_one_rank_and_resumed_on_two_it_has_the_same_batches() {
    let Some(mut mpirun) = crate::ranks::launch::launcher(2) else { return };
    let (unbroken, broken) = (tempdir().unwrap(), tempdir().unwrap());
    let (unbroken, broken) = (unbroken.path(), broken.path());
    succeeds(&mut mixed(unbroken, 1));
    kill(mixed(broken, 1), broken, 6, Duration::ZERO);
    let job = mixed(broken, 2);
    mpirun.arg(job.get_program()).args(job.get_args()).stdin(Stdio::null());
    succeeds(mpirun.env("BURN_DEVICE", "flex").env("RAYON_NUM_THREADS", "1"));

    let (expected, resumed) = (summary(unbroken), summary(broken));
    assert!((6..20).contains(&resumed["resumed_from"].as_u64().unwrap()), "{resumed}");
    assert!(resumed["world_size"] == 2 && resumed["data_digest"] == expected["data_digest"]);
    let loss = |summary: &serde_json::Value| summary["val_loss"].as_f64().unwrap();
    assert!((loss(&resumed) - loss(&expected)).abs() < 1e-2, "{resumed} and {expected}");
}

#[test]
fn the_digest_follows_the_seed_and_a_changed_shard_is_named() {
    let folder = tempdir().unwrap();
    let shard = folder.path().join("a:b.txt");
    fs::copy(format!("{DOCS}/engine.md"), &shard).unwrap();
    let job = |seed: &str, steps| {
        let mut job = pretrain(&folder.path().join(seed), steps);
        job.args(["--checkpoint-every=1", "--seed", seed, "--data"]).arg(&shard);
        job
    };
    let [one, other] = ["0", "1"].map(|seed| {
        succeeds(&mut job(seed, 1));
        summary(&folder.path().join(seed))["data_digest"].clone()
    });
    assert_ne!(one, other);

    fs::write(&shard, fs::read_to_string(&shard).unwrap() + "One more line.").unwrap();
    let error = String::from_utf8(job("0", 2).output().unwrap().stderr).unwrap();
    assert!(error.contains("(changed: ") && error.contains("a:b.txt"), "{error}");
}
