//! What is measured against what.

use std::process::Command;

use anyhow::Result;

use super::programs::{Programs, number, wgpu};
use super::runs;
use super::streams::{EARLY, LARGE, LATE, SMALL, TOKENIZED};

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) target: Option<f64>,
    pub(super) unit: Unit,
    pub(super) sides: Sides,
    /// Its baseline takes minutes to start or to run, so it gets one round.
    pub(super) is_slow: bool,
}

/// Ours, and then the baseline.
#[derive(Clone, Copy)]
pub(super) enum Sides {
    /// Each runs to its end and gives one figure.
    Whole(Side<f64>, Side<f64>),
    /// Both run at once and take [turns](super::turns).
    InTurns(Side<Command>, Side<Command>),
}

type Side<T> = fn(&Programs) -> Result<T>;

#[derive(Clone, Copy)]
pub(super) enum Unit {
    Seconds,
    Bytes,
}

const fn time(name: &'static str, ours: Side<f64>, baseline: Side<f64>) -> Row {
    Row::new(name, Sides::Whole(ours, baseline))
}

const fn memory(name: &'static str, ours: Side<f64>, baseline: Side<f64>) -> Row {
    Row { unit: Unit::Bytes, ..time(name, ours, baseline) }
}

const fn steps(name: &'static str, ours: Side<Command>, baseline: Side<Command>) -> Row {
    Row::new(name, Sides::InTurns(ours, baseline))
}

impl Row {
    const fn new(name: &'static str, sides: Sides) -> Self {
        Self { name, target: None, unit: Unit::Seconds, sides, is_slow: false }
    }

    const fn slow(self) -> Self {
        Self { is_slow: true, ..self }
    }

    const fn at_most(self, target: f64) -> Self {
        Self { target: Some(target), ..self }
    }
}

/// One side of a training row, as in `side!(pytorch "tuned" gpt)`.
macro_rules! side {
    ($program:ident $style:literal $model:ident) => {
        |p| p.$program(concat!($style, " ", stringify!($model), " ", length!($model)))
    };
}

/// The steps in all, and in a turn. A turn of the MLP holds whole rows of the logs.
#[rustfmt::skip]
macro_rules! length {
    (mlp) => { "3000 200" };
    (cnn) => { "300 30" };
    (bn_cnn) => { "200 20" };
    (gpt) => { "25 3" };
    (bert) => { "11 2" };
}

/// A model on the kernels against another side, as in `gpt_vs_ignite`.
macro_rules! versus {
    ($model:ident, $name:literal, $program:ident $style:literal) => {
        steps(
            concat!(stringify!($model), "_vs_", $name),
            side!(firebox "fast" $model),
            side!($program $style $model),
        )
    };
}

const MLP: Side<Command> = |p| p.firebox("stock mlp 3000 50");
const BURN_TRAIN: Side<Command> = |p| p.job("burn-train stock mlp 3000 50");

const GPT_MEMORY: Side<f64> = |p| p.peak_memory(&p.firebox("fast gpt 4")?);
const BERT_MEMORY: Side<f64> = |p| p.peak_memory(&p.firebox("fast bert 4")?);

const DETECTION: Side<f64> = |p| number(p.detection()?);

const PLAIN: &[&str] = &["bench-wgpu"];
const FUSION: &[&str] = &["bench-wgpu", "fusion"];

pub(super) const ROWS: &[Row] = &[
    time("empty_loop_vs_ignite", Programs::empty_loop, |p| number(p.peer("empty_loop")?))
        .at_most(0.005),
    versus!(mlp, "ignite", pytorch "plain").at_most(0.50),
    versus!(cnn, "ignite", pytorch "plain").at_most(0.50),
    versus!(bn_cnn, "ignite", pytorch "plain").at_most(0.50),
    versus!(gpt, "ignite", pytorch "plain").at_most(0.60),
    versus!(bert, "ignite", pytorch "plain").at_most(0.80),
    versus!(mlp, "fused_ignite", pytorch "fused"),
    versus!(cnn, "tuned_ignite", pytorch "tuned").at_most(0.80),
    versus!(bn_cnn, "tuned_ignite", pytorch "tuned").at_most(0.85),
    versus!(gpt, "tuned_ignite", pytorch "tuned").at_most(0.80),
    versus!(bert, "tuned_ignite", pytorch "tuned").at_most(0.95),
    versus!(bn_cnn, "compiled_ignite", pytorch "compiled").slow(),
    versus!(gpt, "compiled_ignite", pytorch "compiled").slow(),
    versus!(cnn, "stock_burn", firebox "stock"),
    versus!(bn_cnn, "stock_burn", firebox "stock"),
    versus!(gpt, "stock_burn", firebox "stock"),
    versus!(bert, "stock_burn", firebox "stock"),
    versus!(cnn, "products", pytorch "products"),
    versus!(bn_cnn, "products", pytorch "products"),
    versus!(gpt, "products", pytorch "products"),
    versus!(bert, "products", pytorch "products"),
    versus!(cnn, "one_thread", on_one_thread "fast"),
    versus!(bn_cnn, "one_thread", on_one_thread "fast"),
    versus!(gpt, "one_thread", on_one_thread "fast"),
    versus!(bert, "one_thread", on_one_thread "fast"),
    memory("gpt_memory_vs_ignite", GPT_MEMORY, |p| p.peak_memory(&p.pytorch("plain gpt 4")?)),
    memory("gpt_memory_vs_stock_burn", GPT_MEMORY, |p| p.peak_memory(&p.firebox("stock gpt 4")?)),
    memory("bert_memory_vs_ignite", BERT_MEMORY, |p| p.peak_memory(&p.pytorch("plain bert 4")?)),
    steps("recompute_time", side!(firebox "recomputed" bert), side!(firebox "fast" bert)),
    memory("recompute_memory", |p| p.peak_memory(&p.firebox("recomputed bert 4")?), BERT_MEMORY),
    steps("mlp_vs_bare_loop", MLP, |p| p.job("bare stock mlp 3000 50")).at_most(1.02),
    steps("cnn_vs_bare_loop", |p| p.firebox("stock cnn 150 5"), |p| p.job("bare stock cnn 150 5"))
        .at_most(1.02),
    steps(
        "fast_mlp_vs_bare_loop",
        |p| p.firebox("fast mlp 3000 50"),
        |p| p.job("bare fast mlp 3000 50"),
    ),
    steps(
        "fast_cnn_vs_bare_loop",
        |p| p.firebox("fast cnn 600 10"),
        |p| p.job("bare fast cnn 600 10"),
    ),
    steps("mlp_vs_burn_train", |p| p.firebox("fused mlp 3000 50"), BURN_TRAIN).at_most(0.90),
    steps("unfused_mlp_vs_burn_train", MLP, BURN_TRAIN),
    steps(
        "journal_cost",
        |p| p.job("journal fast cnn 3000 10"),
        |p| p.job("saved fast cnn 3000 10"),
    )
    .at_most(1.01),
    steps(
        "journal_cost_on_gpt",
        |p| p.job("journal fast gpt 100 1"),
        |p| p.job("saved fast gpt 100 1"),
    )
    .at_most(1.01),
    time("metrics_vs_torchmetrics", Programs::metrics, |p| number(p.peer("metrics")?))
        .at_most(0.10),
    time("detection_map_vs_pycocotools", DETECTION, |p| p.coco("pycocotools")).slow().at_most(0.05),
    time("detection_map_vs_faster_coco_eval", DETECTION, |p| p.coco("faster-coco-eval")),
    time(
        "checkpoint_stall",
        |p| number(p.saving("stall")?),
        |p| number(p.saving("blocking-save")?),
    )
    .at_most(0.25),
    time(
        "checkpoint_stall_with_adam",
        |p| number(p.saving("stall --adam")?),
        |p| number(p.saving("blocking-save --adam")?),
    )
    .at_most(0.25),
    memory("save_memory", |p| p.memory(1, &[3]), |p| p.memory(1, &[])).at_most(1.15),
    memory("resume_memory", |p| p.memory(1, &[2, 5]), |p| p.memory(1, &[])).at_most(1.15),
    memory("resume_memory_on_four_ranks", |p| p.memory(4, &[2, 5]), |p| p.memory(4, &[]))
        .at_most(1.15),
    time("compare_vs_sglang", Programs::compare, Programs::sglang).at_most(0.10),
    memory("compare_memory_vs_256_mb", Programs::compare_memory, |_| Ok(256e6)).at_most(1.0),
    time("runs_vs_tensorboard", |_| runs::ours(), |_| runs::tensorboard()).slow().at_most(0.05),
    time("two_ranks_vs_one", |p| p.on_ranks(2), |p| p.on_ranks(1)).at_most(0.60),
    memory("memory_at_10x", |p| number(p.job("memory 10000")?), |p| number(p.job("memory 1000")?))
        .at_most(1.05),
    time("stream_vs_datasets", |_| LARGE.ours("time"), |_| LARGE.datasets()).at_most(0.20),
    time("stream_with_tokenizer_vs_datasets", |_| TOKENIZED.ours("time"), |_| TOKENIZED.datasets()),
    time("stream_resume", |_| LATE.ours("resume"), |_| EARLY.ours("resume")).at_most(2.0),
    memory("stream_memory_at_10x", |_| LARGE.ours("memory"), |_| SMALL.ours("memory"))
        .at_most(1.05),
    steps("wgpu_reseeding", |_| wgpu(PLAIN, "--reseed"), |_| wgpu(PLAIN, "")),
    steps("wgpu_reading_back", |_| wgpu(PLAIN, "--read"), |_| wgpu(PLAIN, "")),
    steps("wgpu_fusion_reseeding", |_| wgpu(FUSION, "--reseed"), |_| wgpu(FUSION, "")),
    steps("wgpu_fusion_reading_back", |_| wgpu(FUSION, "--read"), |_| wgpu(FUSION, "")),
];
