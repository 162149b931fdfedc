use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use firebox_tests::programs::{Answer, built};
use tempfile::tempdir;

use crate::{SMALL_FIT, command, wait_until};

fn sweep(folder: impl AsRef<Path>, words: &str, shared: &str) -> Command {
    let mut sweep = command(built("firebox"), folder, &format!("sweep s {words} --"));
    sweep.arg(SMALL_FIT).args(shared.split_whitespace());
    sweep
}

fn column(table: &str, index: usize) -> Vec<&str> {
    let rows = table.lines().skip(1).take_while(|line| !line.is_empty());
    rows.map(|row| row.split("  ").filter(|cell| !cell.is_empty()).nth(index).unwrap().trim())
        .collect()
}

#[test]
fn a_grid_ranks_its_trials_reports_a_failure_and_gives_the_best_command() {
    let folder = tempdir().unwrap();
    let answer = Answer::of(&mut sweep(
        &folder,
        "rate=0.001,0.1,fast ranks=1,2 note=$(id);* -j 3",
        "epochs=2",
    ));
    let best = " epochs=2 rate=0.1 ranks=1 'note=$(id);*' out=s/trial-003\n";
    answer.assert(
        0,
        &["trial-005 has failed: exit status: 1: error: `rate` cannot be", "val/loss\n"],
    );
    assert!(
        answer.out.ends_with(best)
            || answer.out.ends_with(&best.replace("=1", "=2").replace("003", "004")),
        "{}",
        answer.out
    );
    assert_eq!(column(&answer.out, 2), ["0.1", "0.1", "0.001", "0.001", "fast", "fast"]);
    assert_eq!(column(&answer.out, 1)[3..], ["finished", "failed", "failed"]);
    let hyperparams =
        fs::read_to_string(folder.path().join("s/trial-001/logs/version_0/hparams.yaml"));
    assert!(hyperparams.unwrap().contains("note: \"$(id);*\""));
}

#[test]
fn halving_survives_kills_with_the_same_table() {
    let (words, shared) =
        ("rate=log:1e-4..1e-1 batch=2..8 --trials 9 --halve epochs=1..9 -j 2", "milliseconds=2");
    let (whole, broken) = (tempdir().unwrap(), tempdir().unwrap());
    let expected = Answer::of(&mut sweep(&whole, words, shared));
    assert_eq!(
        column(&expected.assert(0, &[]).out, 4),
        ["9", "3", "3", "1", "1", "1", "1", "1", "1"]
    );

    let checkpoints = || {
        let trials =
            (1..=9).map(|trial| broken.path().join(format!("s/trial-00{trial}/checkpoints")));
        trials
            .filter_map(|it| firebox::checkpoint::Saved::latest(it).ok())
            .map(|it| it.summary().epoch)
            .sum::<u64>()
    };
    for epochs in [1, 5, 10, 13, 17] {
        let mut live = sweep(&broken, words, shared)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until(|| checkpoints() >= epochs);
        live.kill().and_then(|()| live.wait()).unwrap();
    }
    assert_eq!(Answer::of(&mut sweep(&broken, words, shared)).assert(0, &[]).out, expected.out);
}

#[test]
fn a_sweep_can_be_put_right_or_extended_but_not_changed() {
    let folder = tempdir().unwrap();
    let answer = |words: &str, shared: &str| Answer::of(&mut sweep(&folder, words, shared));
    answer("rat=0.1", "").assert(1, &["did you mean `rate`", "No trial has a score"]);
    answer("rate=0.1 --maximize eror", "").assert(1, &["did you mean `error`"]);
    answer("rate=0.2", "").assert(2, &["a sweep with other trials"]);
    answer("rate=0.1 --minimize error", "").assert(0, &[]);
    let extended = answer("rate=0.1,0.2", "");
    assert_eq!(extended.assert(0, &["trial-002 rate=0.2: error"]).err.lines().count(), 1);
    for (words, shared, why) in [
        ("rate=0.1,0.2", "epochs=5", "another command"),
        ("rate=0.1,0.2 --maximize error", "", "another metric"),
        ("rate=0.1,0.2", "out=x", "`out` is given twice"),
        ("rate=0.1..0.2", "", "add --trials"),
        ("rate=0.1 --halve epochs=3", "", "not like `epochs=1..9`"),
    ] {
        answer(words, shared).assert(2, &[why]);
    }
}

#[test]
fn a_run_that_was_cut_short_has_no_score() {
    let folder = tempdir().unwrap();
    Answer::of(&mut sweep(&folder, "ending=interrupted,killed", "")).assert(1, &["exit status: 9"]);
}

#[test]
fn a_stored_sweep_gives_its_table_without_a_trial() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("sweep.json"), include_str!("fixtures/sweep-1.json")).unwrap();
    let answer =
        crate::firebox(&folder, "sweep . rate=0.001,0.01,0.1 --halve epochs=1..3 -- ./fit");
    answer.assert(0, &["./fit rate=0.1 epochs=3 out=./trial-003"]);
    assert_eq!(column(&answer.out, 1), ["finished", "stopped early", "stopped early"]);
}
