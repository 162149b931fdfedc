//! `firebox sweep`, on a program that has no checkpoints. `tests/tests/runs` sweeps one that has.

use std::fs;
use std::path::Path;

use crate::{Answer, firebox};

/// Takes `rate=`, `epochs=` and `out=`. Each of its two folds claims the next version, and has the loss
/// `9 / epochs + fold`. If the file `crash` is there, it removes that and leaves a failed run.
const PROGRAM: &str = r#"
for fold in 0 1; do
    mkdir -p "${3#out=}/logs"
    logs="${3#out=}/logs/version_$(($(ls "${3#out=}/logs" | wc -l)))"
    mkdir "$logs"
    printf 'step,val/loss\n1,%s\n' $((9 / ${2#epochs=} + fold)) > "$logs/metrics.csv"
    if [ -e crash ]; then
        rm crash
        echo '{"status": "failed"}' > "$logs/.firebox-status"
        exit 1
    fi
done
"#;

fn sweep(dir: &Path, words: &str) -> Answer {
    fs::write(dir.join("fit.sh"), PROGRAM).unwrap();
    firebox(dir, format!("sweep s rate=1 {words} -- sh fit.sh").split(' '))
}

#[track_caller]
fn assert_score(answer: &Answer, score: &str) {
    let row = answer.out.lines().nth(1).unwrap();
    assert_eq!((answer.code, row.split_whitespace().last()), (0, Some(score)), "{answer:?}");
}

#[test]
fn the_logs_of_an_earlier_round_are_not_averaged_in() {
    let dir = tempfile::tempdir().unwrap();
    assert_score(&sweep(dir.path(), "--halve epochs=1..3"), "3.5");
}

#[test]
fn the_logs_of_a_failed_start_do_not_fail_the_next() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("crash"), "").unwrap();
    assert_eq!(sweep(dir.path(), "epochs=9").code, 1);
    assert_score(&sweep(dir.path(), "epochs=9"), "1.5");
}
