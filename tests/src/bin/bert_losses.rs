//! The Burn side of `xtask/python/finetune/losses.py`, which has the same recipe for PyTorch.

#[path = "../../../crates/firebox/examples/finetune/bert.rs"]
mod bert;
#[path = "../../../crates/firebox/examples/finetune/names.rs"]
mod names;

use std::fs;
use std::path::PathBuf;

use burn::optim::AdamWConfig;
use burn::prelude::*;
use clap::Parser;
use firebox::Result;
use firebox::burn::{BurnModel, fused_adamw};
use firebox::data::{Labels, Table, Tokenizer};
use firebox::kernels::classification;
use firebox::prelude::*;

use crate::bert::{Bert, BertConfig};

/// Fine-tunes a BERT without dropout, and writes its first weights and the loss of each batch.
#[derive(Parser)]
struct Options {
    model: PathBuf,
    train: PathBuf,
    out: PathBuf,
}

fn main() -> Result<()> {
    let (options, device) = (Options::parse(), Device::flex().autodiff());
    let source = Pretrained::open(&options.model)?.names(names::NAMES).fresh("head");
    let (mut config, tokenizer) =
        (source.config::<BertConfig>()?, Tokenizer::open(&options.model)?);
    (config.hidden_dropout_prob, config.attention_probs_dropout_prob) = (0.0, 0.0);
    let table = Table::<(String, String)>::open(&options.train)?;
    let labels = Labels::of(table.rows().iter().map(|(_, label)| label))?;
    let rows =
        table.map(|(text, label)| Ok((tokenizer.encode_input(text, 48)?, labels.index(label)?)))?;

    device.seed(0);
    let bert = Bert::new(&config, labels.names().len(), &device);
    let mut model = BurnModel::new(bert, fused_adamw(&AdamWConfig::new().with_weight_decay(0.5)))?;
    source.load_into(&mut model)?;
    source.export(&model).labels(labels.names()).write(options.out.join("start"))?;

    let learner = Learner::new(model, schedule::linear(1e-4, 0.0, 20))
        .group(Group::new("head", "head").rate_factor(20.0))?
        .group(Group::new("body", "body").frozen(..5))?
        .group(Group::new("layers", "body.layers").rate_by_layer(0.8))?
        .group(Group::biases_and_norms().weight_decay(0.0))?;
    let mut losses = Vec::new();
    let mut trainer =
        trainer(learner.accumulate(2).clip_norm(0.5), |cx, batch: &Vec<(Vec<u32>, usize)>| {
            let logits = cx.user.module().forward(batch.iter().map(|row| &row.0));
            let (loss, ..) = classification(logits, batch.iter().map(|row| row.1));
            losses.push(loss.clone().into_scalar::<f64>());
            Ok(cx.user.optimize(loss)?)
        })?;
    trainer.run(Loader::new(rows, 8), Limit::updates(20))?;
    drop(trainer);
    Ok(fs::write(options.out.join("losses.json"), serde_json::json!(losses).to_string())?)
}
