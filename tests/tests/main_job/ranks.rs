//! The main job as two processes under `mpirun`.

#[path = "../../../crates/firebox-dist/tests/dist/launch.rs"]
pub(crate) mod launch;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use firebox::checkpoint::Saved;
use firebox_tests::programs::Answer;
use tempfile::tempdir;

use self::launch::{Outcome, launcher, signal};
use crate::debugging::replay;
use crate::{succeeds, summary, train};

/// Each rank leaves its process id in `out`, which must exist.
fn two_ranks(out: &Path) -> Option<Command> {
    let (job, mut mpirun) = (train("flex", out), launcher(2)?);
    mpirun
        .args(["sh", "-c", r#"echo $$ > "$TMPDIR/rank$OMPI_COMM_WORLD_RANK" && exec "$@""#, "sh"])
        .arg(job.get_program())
        .args(job.get_args())
        .arg("--checkpoint-every=20")
        .envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .env("RAYON_NUM_THREADS", "1")
        .env("TMPDIR", out)
        .stdin(Stdio::null());
    Some(mpirun)
}

/// Kills rank 1 once there is a checkpoint from the middle of the second epoch.
fn kill_a_rank(mut job: Command, out: &Path) -> Outcome {
    let mut job = job.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let saved = || Saved::latest(out.join("checkpoints")).map_or(0, |c| c.summary().iteration);
    while job.try_wait().unwrap().is_none() {
        if saved() >= 60 {
            let process = fs::read_to_string(out.join("rank1")).unwrap();
            signal("KILL", process.trim().parse().unwrap()).unwrap();
            break;
        }
        thread::sleep(Duration::from_millis(10));
    }
    job.wait_with_output().unwrap().into()
}

#[test]
fn two_ranks_learn_the_digits_and_killing_one_changes_no_bit() {
    let (unbroken, broken) = (tempdir().unwrap(), tempdir().unwrap());
    let (unbroken, broken) = (unbroken.path(), broken.path());
    let Some(mut job) = two_ranks(unbroken) else { return };
    succeeds(&mut job);
    let expected = summary(unbroken);
    assert!(expected["test_accuracy"].as_f64().unwrap() >= 0.97, "{expected}");
    assert!(expected["world_size"] == 2 && expected["iterations"] == 540, "{expected}");

    kill_a_rank(two_ranks(broken).unwrap(), broken).assert_failed_with("process rank 1 with PID");
    succeeds(&mut two_ranks(broken).unwrap());
    let resumed = summary(broken);
    assert!((60..540).contains(&resumed["resumed_from"].as_u64().unwrap()), "{resumed}");
    assert_eq!(resumed["weights_sha256"], expected["weights_sha256"]);
    let log = |out: &Path| fs::read_to_string(out.join("logs/version_0/metrics.csv")).unwrap();
    assert_eq!(log(broken), log(unbroken));
    let journal = |out: &Path| fs::read(out.join("checkpoints/journal.jsonl")).unwrap();
    assert!(journal(broken) == journal(unbroken));

    let phrases = ["from the checkpoint of iteration 520.\nExact", "samples of rank 1:"];
    Answer::of(&mut replay(broken, "--iteration=530", &two_ranks(broken).unwrap()))
        .assert(0, &phrases);
}
