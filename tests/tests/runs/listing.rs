use std::fs;
use std::path::Path;
use std::process::Stdio;

use firebox_tests::programs::{Answer, files, repeatable_columns};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::{SMALL_FIT, command, firebox, wait_until};

fn train(folder: impl AsRef<Path>, words: &str) -> Answer {
    Answer::of(&mut command(SMALL_FIT, folder, words))
}

fn listed(folder: impl AsRef<Path>, field: &str) -> Value {
    let listing = firebox(folder, "runs . --json").assert(0, &[]).json();
    listing["runs"].as_array().unwrap().iter().map(|run| run[field].clone()).collect()
}

#[test]
fn each_ending_has_its_status_also_in_a_copy_and_without_the_status_file() {
    let endings = ["failed", "finished", "interrupted", "killed", "stopped early"];
    for ranks in [1, 2] {
        let (folder, copy) = (tempdir().unwrap(), tempdir().unwrap());
        for ending in endings {
            let mut job = command(SMALL_FIT, &folder, &format!("ranks={ranks}"));
            Answer::of(
                job.arg(format!("out={ending}"))
                    .args((ending != "finished").then(|| format!("ending={ending}"))),
            );
        }
        let before = files(folder.path());
        assert_eq!(
            [listed(&folder, "name"), listed(&folder, "status")],
            [json!(endings), json!(endings)]
        );
        firebox(&copy, &format!("report {} --html page.html", folder.path().display()))
            .assert(0, &[]);
        assert!(files(folder.path()) == before, "looking has changed a run");
        assert_eq!(listed(&folder, "reason")[4], "that will do");

        // The copy lacks the status files, as the runs of 0.1.0 do.
        for (path, bytes) in
            before.into_iter().filter(|(path, _)| !path.ends_with(".firebox-status"))
        {
            let path = copy.path().join(path.strip_prefix(&folder).unwrap());
            bytes.map_or_else(|| fs::create_dir(&path), |bytes| fs::write(&path, bytes)).unwrap();
        }
        assert_eq!(listed(&copy, "status"), json!(endings));
    }
}

#[test]
fn a_live_run_is_running_until_it_is_killed_and_then_goes_on_with_the_same_rows() {
    let (folder, job) = (tempdir().unwrap(), "epochs=40 milliseconds=5 out=run");
    let mut live = command(SMALL_FIT, &folder, job).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| listed(&folder, "progress")[0].as_f64() > Some(0.0));
    let status = listed(&folder, "status");
    live.kill().and_then(|()| live.wait()).unwrap();
    assert_eq!([status, listed(&folder, "status")], [json!(["running"]), json!(["killed"])]);

    train(&folder, job).assert(0, &["resuming"]);
    train(&folder, "epochs=40 out=twin").assert(0, &[]);
    assert_eq!(listed(&folder, "status"), json!(["finished", "finished"]));
    let [run, twin] = ["run", "twin"].map(|run| {
        fs::read_to_string(folder.path().join(run).join("logs/version_0/metrics.csv")).unwrap()
    });
    assert_eq!(repeatable_columns(&run), repeatable_columns(&twin));
    assert!(run.contains("system/memory_mb") && run.lines().count() == 1 + 400 / 2, "{run}");
}

#[test]
fn the_table_has_what_differs_and_sorts_by_the_best_value() {
    let folder = tempdir().unwrap();
    for (out, rate) in [("runs/a", 0.001), ("runs/b", 0.1), ("runs/c", 0.01)] {
        train(&folder, &format!("out={out} rate={rate} note=\x1b[2J{rate}")).assert(0, &[]);
    }
    let table = firebox(&folder, "runs runs --sort val/error").out;
    let rows = Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split_whitespace())));
    assert_eq!(
        rows[0][..9],
        ["run", "status", "step", "note", "rate", "val/error", "min", "val/loss", "min"]
    );
    assert_eq!(rows[1][..6], ["b", "finished", "30", "(100%)", r"\u{1b}[2J0.1", "0.1"]);
    assert_eq!([rows[2][0], rows[3][0]], ["c", "a"]);
    assert!(
        firebox(&folder, "runs runs --sort val/error --highest")
            .out
            .lines()
            .nth(1)
            .unwrap()
            .starts_with('a')
    );
    firebox(&folder, "runs runs --sort val/los").assert(2, &["did you mean `val/loss`"]);
    firebox(&folder, "runs nowhere").assert(2, &["cannot open nowhere"]);
    firebox(&folder, "watch runs").assert(2, &["needs a terminal"]);
    firebox(&folder, "report runs --html runs/a/logs/version_0/metrics.csv")
        .assert(2, &["would write into"]);
    (0..2).for_each(|_| _ = firebox(&folder, "report runs --html runs/page.html").assert(0, &[]));
}
