//! The fine-tuning job, on a tiny random BERT.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use firebox::checkpoint::{Saved, read_weights};
use firebox_tests::programs::repeatable_columns;
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::tiny_bert::{self, TOPICS};
use crate::{example, succeeds, summary};

struct Task(TempDir);

impl Task {
    fn new() -> Self {
        let folder = tempdir().unwrap();
        tiny_bert::write(folder.path());
        Self(folder)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn job(&self, out: &str, settings: &str) -> Command {
        let mut job = Command::new(example("finetune"));
        job.current_dir(&self.0).env("BURN_DEVICE", "flex");
        job.args(["model=model", "train=train.csv", "test=test.jsonl", &format!("out={out}")]);
        job.args(settings.split_whitespace());
        job
    }

    fn run(&self, out: &str, settings: &str) -> Value {
        succeeds(&mut self.job(out, settings));
        summary(&self.path(out))
    }
}

fn json_lines(path: &Path) -> Vec<Value> {
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn the_defaults_learn_a_topic_in_each_precision_and_with_lora() {
    let task = Task::new();
    for (out, settings) in
        [("f32", ""), ("bf16", "precision=bf16"), ("f16", "precision=f16"), ("lora", "lora=8")]
    {
        let accuracy = task.run(out, settings)["test_accuracy"].as_f64().unwrap();
        assert!(accuracy > 0.9, "{accuracy} in {out}");

        let config: Value =
            serde_json::from_slice(&fs::read(task.path(out).join("model/config.json")).unwrap())
                .unwrap();
        assert_eq!(config["id2label"], json!({ "0": "7", "1": "food", "2": "sport, indoor" }));
        let lines = json_lines(&task.path(out).join("predictions.jsonl"));
        let right = lines
            .iter()
            .zip(TOPICS.iter().cycle())
            .filter(|(line, (label, _))| line["label"] == *label);
        assert_eq!((lines.len(), right.count() as f64 / 45.0), (45, accuracy));
        for line in lines {
            let place = config["label2id"][line["label"].as_str().unwrap()].as_u64().unwrap();
            assert!(line["probabilities"][place as usize].as_f64().unwrap() > 1.0 / 3.0);
        }
        assert_eq!(
            task.path(out).join("adapter/adapter_model.safetensors").exists(),
            out == "lora"
        );
    }
}

#[test]
fn only_the_head_trains_while_the_body_is_frozen() {
    let task = Task::new();
    task.run("out", "updates=4 frozen_updates=4");
    let [before, after] = ["model", "out/model"]
        .map(|name| read_weights(task.path(name).join("model.safetensors")).unwrap());
    assert_eq!(after.len(), before.len() + 2);
    assert!(before.iter().all(|(name, weight)| after[&format!("bert.{name}")] == *weight));
}

#[test]
fn kills_before_at_and_after_the_thaw_change_no_bit() {
    let task = Task::new();
    for (number, kind) in
        ["", "lora=4", "precision=bf16", "precision=f16 lora=2"].iter().enumerate()
    {
        let (unbroken, killed) = (format!("unbroken{number}"), format!("killed{number}"));
        let settings = format!("updates=40 frozen_updates=8 checkpoint_every=2 {kind}");
        let expected = task.run(&unbroken, &settings);
        let saved = || {
            Saved::latest(task.path(&killed).join("checkpoints"))
                .map_or(0, |saved| saved.summary().iteration)
        };
        for iteration in [2, 6, 8, 10, 20] {
            let mut job = task.job(&killed, &settings).stderr(Stdio::null()).spawn().unwrap();
            while saved() < iteration && job.try_wait().unwrap().is_none() {
                sleep(Duration::from_micros(500));
            }
            job.kill().and(job.wait()).unwrap();
        }
        let resumed = task.run(&killed, &settings);
        assert!(resumed["resumed_from"].as_u64().unwrap() >= 20);
        assert_eq!(resumed["weights_sha256"], expected["weights_sha256"], "{kind}");
        let log =
            |out| fs::read_to_string(task.path(out).join("logs/version_0/metrics.csv")).unwrap();
        assert_eq!(
            repeatable_columns(&log(&killed)),
            repeatable_columns(&log(&unbroken)),
            "{kind}"
        );
        for file in ["predictions.jsonl", "checkpoints/latest.safetensors"] {
            let [ours, theirs] =
                [&killed, &unbroken].map(|out| fs::read(task.path(out).join(file)).unwrap());
            assert!(ours == theirs, "{file} with {kind}");
        }
    }
}

#[cfg(feature = "mpi")]
#[test]
fn two_ranks_learn_it_and_predict_each_row_once() {
    let task = Task::new();
    for (out, settings) in [("plain", "frozen_updates=3"), ("lora", "lora=8 precision=f16")] {
        let (job, Some(mut mpirun)) = (task.job(out, settings), crate::ranks::launch::launcher(2))
        else {
            return;
        };
        mpirun.arg(job.get_program()).args(job.get_args()).current_dir(&task.0);
        succeeds(
            mpirun
                .env("BURN_DEVICE", "flex")
                .env("RAYON_NUM_THREADS", "1")
                .env("TMPDIR", task.0.path()),
        );
        let (found, lines) =
            (summary(&task.path(out)), json_lines(&task.path(out).join("predictions.jsonl")));
        let right = lines
            .iter()
            .zip(TOPICS.iter().cycle())
            .filter(|(line, (label, _))| line["label"] == *label)
            .count();
        assert!(found["world_size"] == 2 && lines.len() == 45 && right > 40, "{found} {right}");
        assert_eq!(found["test_accuracy"], right as f64 / 45.0);
    }
}

#[test]
fn help_lists_the_keys_and_mistakes_are_named() {
    let task = Task::new();
    let help = String::from_utf8(succeeds(&mut task.job("out", "--help")).stdout).unwrap();
    assert!(
        help.contains("  frozen_updates    0\n")
            && help.contains("  model             (required)\n"),
        "{help}"
    );
    fs::write(task.path("other.csv"), "text,label\nsoup,Food\n").unwrap();
    for (settings, message) in [
        ("frozen_update=3", "did you mean `frozen_updates`"),
        ("precision=fp16", "expected one of `f32`, `bf16`, `f16`"),
        ("test=other.csv", r#"row 1: the label "Food" is none of the 3"#),
        ("model=.", "it has no model.safetensors"),
        ("updates=0", "must be 1 or more"),
    ] {
        let output = task.job("out", settings).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && said.contains(message), "{said}");
    }
}

#[test]
fn the_job_is_as_short_as_the_manual_says() {
    let lines = |name: &str| {
        let folder =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/firebox/examples/finetune");
        fs::read_to_string(folder.join(name)).unwrap().lines().count()
    };
    assert!(lines("main.rs") <= 80 && lines("names.rs") <= 25);
}
