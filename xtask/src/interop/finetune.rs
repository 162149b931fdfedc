//! Fine-tunes a real BERT beside PyTorch, and has transformers and PEFT open what it exports.

use std::process::Command;

use anyhow::Result;

use crate::cargo::{Build, DATA_FEATURES, fresh_dir, target_dir};
use crate::process::Run;
use crate::python::Python;
use crate::tools::install_once;

/// The name of each run, the form in which it gets the model, and its settings.
const RUNS: [(&str, &str, &[&str]); 4] = [
    ("full", "shards", &["frozen_updates=5"]),
    ("lora", "pickled", &["lora=8"]),
    ("f32", "model", &["rate=2e-5"]),
    ("bf16", "model", &["rate=2e-5", "precision=bf16"]),
];

pub(super) fn run() -> Result<()> {
    let (python, task) = (Python::with_torch("finetune")?, target_dir().join("finetune-task"));
    let script = |name| {
        let mut script = python.script(name);
        script.env("HF_HUB_DISABLE_PROGRESS_BARS", "1").env("TRANSFORMERS_VERBOSITY", "error");
        script
    };
    install_once(&task, "1", || script("prepare.py").arg(&task).run())?;
    let (build, out) = (Build::with(&[&["flex"], DATA_FEATURES].concat()), fresh_dir("finetune")?);
    let [losses, job] = build.executables([("--bin", "bert_losses"), ("--example", "finetune")])?;

    let (model, train) = (task.join("model"), task.join("train.csv"));
    Command::new(losses).args([&model, &train, &out]).run()?;
    script("losses.py").args([&train, &out]).run()?;

    for (name, model, settings) in RUNS {
        let mut job = Command::new(&job);
        job.current_dir(&task).env("BURN_DEVICE", "flex").args(settings);
        job.args([&format!("model={model}"), "train=train.csv", "test=test.csv", "updates=40"]);
        job.arg(format!("out={}", out.join(name).display())).run()?;
    }
    script("exports.py").args([&task, &out]).run()
}
