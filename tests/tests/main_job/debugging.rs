//! The main job under `firebox replay` and `firebox bisect`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use firebox::checkpoint::Saved;
use firebox::dump::Side;
use firebox_tests::programs::{Answer, built, files};
use tempfile::tempdir;

use crate::{small_model, succeeds, train};

/// `firebox replay RUN WHICH -- JOB`.
pub(crate) fn replay(run: &Path, which: &str, job: &Command) -> Command {
    let mut command = Command::new(built("firebox"));
    command.arg("replay").arg(run).args(which.split(' ')).arg("--");
    command.arg(job.get_program()).args(job.get_args());
    command.envs(job.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command
}

fn job(backend: &str, out: &Path) -> Command {
    let mut job = train(backend, out);
    job.args([small_model(backend), "--epochs=1", "--checkpoint-every=20", "--profile"]);
    job
}

/// Returns the names of the dumps.
#[track_caller]
fn check_replay(backend: &str, verdict: &str) -> Vec<String> {
    let folder = tempdir().unwrap();
    let (out, dumps) = (folder.path().join("run"), folder.path().join("dumps"));
    succeeds(&mut job(backend, &out));
    let before = files(&out);
    let mut replay = replay(&out, "--iteration 43 --dump dumps", &job(backend, &out));
    Answer::of(replay.current_dir(&folder)).assert(0, &["iterations 41 to 43", verdict]);
    assert!(files(&out) == before, "the replay has changed the run");
    Side::open(dumps).unwrap().names().map(Into::into).collect()
}

#[track_caller]
fn check_layers(names: &[String]) {
    let block = ["conv", "norm", "pool", "pool.relu"];
    let blocks = (0..2).flat_map(|index| block.map(|layer| format!("blocks.{index}.{layer}")));
    let head = ["hidden", "hidden.relu", "dropout", "output", "output.cross_entropy"];
    for layer in blocks.chain(head.map(String::from)) {
        let counts = [layer.clone(), format!("grad__{layer}")]
            .map(|it| names.iter().filter(|n| **n == it).count());
        assert_eq!(counts, [1, 1], "{layer} among {names:?}");
    }
}

#[test]
fn a_replay_is_exact_on_flex_and_dumps_each_layer() {
    check_layers(&check_replay("flex", "Exact"));
}

#[cfg(feature = "ndarray")]
#[test]
fn a_replay_is_exact_on_ndarray_and_dumps_each_layer() {
    check_layers(&check_replay("ndarray", "Exact"));
}

#[cfg(feature = "wgpu")]
#[test]
fn a_replay_is_close_on_wgpu_and_dumps_each_layer() {
    check_layers(&check_replay("wgpu", "Close"));
}

#[cfg(feature = "burn021-ndarray")]
#[test]
fn a_replay_is_exact_on_burn021() {
    assert!(check_replay("burn021-ndarray", "Exact").contains(&"grad__param__output.bias".into()));
}

#[test]
fn a_live_run_can_be_replayed_and_bisected() {
    let out = tempdir().unwrap();
    let mut job = train("flex", out.path());
    job.args(["--epochs=100000", "--checkpoint-every=1000000"]);
    let mut live = job.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let journal = out.path().join("checkpoints/journal.jsonl");
    while fs::read_to_string(&journal).unwrap_or_default().lines().count() < 5 {
        assert!(live.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(5));
    }
    let replayed = Answer::of(&mut replay(out.path(), "--iteration=3", &job));
    let bisected = Answer::of(Command::new(built("firebox")).arg("bisect").args([out.path(); 2]));
    let is_alive = live.try_wait().unwrap().is_none();
    live.kill().and_then(|()| live.wait()).unwrap();
    assert!(is_alive && Saved::list(out.path().join("checkpoints")).unwrap().len() == 1);
    replayed.assert(0, &["Exact"]);
    bisected.assert(0, &["The runs agree"]);
}
