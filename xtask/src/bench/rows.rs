//! What is measured against what.

use std::process::Command;

use anyhow::Result;

use super::programs::{Programs, number, wgpu};

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) target: Option<f64>,
    pub(super) unit: Unit,
    pub(super) sides: Sides,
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
    Row { name, target: None, unit: Unit::Seconds, sides: Sides::Whole(ours, baseline) }
}

const fn memory(name: &'static str, ours: Side<f64>, baseline: Side<f64>) -> Row {
    Row { unit: Unit::Bytes, ..time(name, ours, baseline) }
}

const fn steps(name: &'static str, ours: Side<Command>, baseline: Side<Command>) -> Row {
    Row { name, target: None, unit: Unit::Seconds, sides: Sides::InTurns(ours, baseline) }
}

impl Row {
    const fn at_most(self, target: f64) -> Self {
        Self { target: Some(target), ..self }
    }
}

// The steps in all, and in a turn. A turn of the MLP holds one row of the logs.
const MLP: Side<Command> = |p| p.job("firebox mlp 3000 50");
const FUSED_MLP: Side<Command> = |p| p.job("fused mlp 3000 50");
const BURN_TRAIN: Side<Command> = |p| p.job("burn-train mlp 3000 50");

const DETECTION: Side<f64> = |p| number(p.detection()?);

const PLAIN: &[&str] = &["bench-wgpu"];
const FUSION: &[&str] = &["bench-wgpu", "fusion"];

pub(super) const ROWS: &[Row] = &[
    time("empty_loop_vs_ignite", Programs::empty_loop, |p| number(p.peer("empty_loop")?))
        .at_most(0.005),
    steps("mlp_vs_bare_loop", MLP, |p| p.job("bare mlp 3000 50")).at_most(1.02),
    steps("cnn_vs_bare_loop", |p| p.job("firebox cnn 300 5"), |p| p.job("bare cnn 300 5"))
        .at_most(1.02),
    steps("mlp_vs_burn_train", FUSED_MLP, BURN_TRAIN).at_most(0.90),
    steps("unfused_mlp_vs_burn_train", MLP, BURN_TRAIN),
    steps("mlp_vs_ignite", FUSED_MLP, |p| p.peer("train mlp 3000 50")).at_most(0.80),
    steps("mlp_vs_fused_ignite", FUSED_MLP, |p| p.peer("train mlp 3000 50 fused")),
    steps("cnn_vs_ignite", |p| p.job("fused cnn 300 10"), |p| p.peer("train cnn 300 10")),
    time("metrics_vs_torchmetrics", Programs::metrics, |p| number(p.peer("metrics")?))
        .at_most(0.10),
    time("detection_map_vs_pycocotools", DETECTION, |p| p.coco("pycocotools")).at_most(0.05),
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
    time("two_ranks_vs_one", |p| p.on_ranks(2), |p| p.on_ranks(1)).at_most(0.60),
    memory("memory_at_10x", |p| number(p.job("memory 10000")?), |p| number(p.job("memory 1000")?))
        .at_most(1.05),
    steps("wgpu_reseeding", |_| wgpu(PLAIN, "--reseed"), |_| wgpu(PLAIN, "")),
    steps("wgpu_reading_back", |_| wgpu(PLAIN, "--read"), |_| wgpu(PLAIN, "")),
    steps("wgpu_fusion_reseeding", |_| wgpu(FUSION, "--reseed"), |_| wgpu(FUSION, "")),
    steps("wgpu_fusion_reading_back", |_| wgpu(FUSION, "--read"), |_| wgpu(FUSION, "")),
];
