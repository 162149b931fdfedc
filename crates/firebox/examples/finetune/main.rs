//! The fine-tuning job, which `cargo xtask finetune` runs: a BERT that classifies texts.

mod bert;
mod names;

use burn::{module::Lora, optim::AdamWConfig, prelude::*};
use firebox::burn::{BurnModel, fused_adamw};
use firebox::data::{Labels, Split, Table, Tokenizer};
use firebox::kernels::{classification, keep_freed_memory, softmax};
use firebox::{Result, fit, metrics::Accuracy, prelude::*};
use serde_json::json;

#[derive(Default, serde::Deserialize, serde::Serialize)]
struct Job {
    model: String,
    train: String,
    test: String,
    out: String,
    updates: u64,
    frozen_updates: u64,
    checkpoint_every: u64,
    lora: usize,
    precision: MixedPrecision,
    rate: Option<f64>,
}

#[derive(serde::Deserialize)]
struct Row {
    text: String,
    label: String,
}

fn main() -> std::process::ExitCode {
    keep_freed_memory();
    let defaults = Job { updates: 60, checkpoint_every: 50, ..Job::default() };
    fit::exit_code(fit::config(defaults).and_then(finetune))
}

fn finetune(job: Job) -> Result<()> {
    let source = Pretrained::open(&job.model)?.names(names::NAMES);
    let source = source.fresh("head").optional("body.pooler");
    let (config, tokenizer) = (source.config::<bert::BertConfig>()?, Tokenizer::open(&job.model)?);
    let (train, test) = (Table::<Row>::open(&job.train)?, Table::open(&job.test)?);
    let labels = Labels::of(train.rows().iter().map(|row| &row.label))?;
    let tokens = |row: &Row| tokenizer.encode_input(&row.text, config.max_position_embeddings);
    let encode = |row: &Row| Ok((tokens(row)?, labels.index(&row.label)?));
    let (train, held_out) = Split::stratified(train.map(encode)?, 0, |row| row.1)?.hold_out(0.1)?;
    let (held_out, test) = (Loader::new(held_out, 16), Loader::new(test.map(encode)?, 16));

    let device = Device::default().autodiff();
    device.seed(0);
    let bert = bert::Bert::new(&config, labels.names().len(), &device);
    let mut model = BurnModel::new(bert, fused_adamw(&AdamWConfig::new().with_weight_decay(0.01)))?;
    source.load_into(&mut model)?;
    let model = model.with_lora(Lora::new(job.lora, 8.0 * job.lora as f64), "*.mha", "head")?;
    let rate = job.rate.unwrap_or(0.05 / config.hidden_size as f64);
    let learner = Learner::new(model, schedule::linear(rate, 0.0, job.updates).warm_up(5))
        .group(Group::new("head", "head").rate_factor(20.0))?
        .group(Group::new("body", "body").frozen(..job.frozen_updates))?
        .group(Group::biases_and_norms().weight_decay(0.0))?;
    let learner = learner.clip_norm(1.0).mixed_precision(job.precision)?;

    let classify = |bert: &bert::Bert, batch: &Vec<(Vec<u32>, usize)>| {
        classification(bert.forward(batch.iter().map(|row| &row.0)), batch.iter().map(|row| row.1))
    };
    let fit = Fit::new(learner, classify, &job.out).metric("accuracy", Accuracy::new());
    let fit = fit.validate(held_out).checkpoint_every(job.checkpoint_every).hyperparams(&job);
    let best = fit.run(Loader::new(train, 16).shuffle(), Limit::updates(job.updates))?;

    let export = source.export(best.model()).architecture("BertForSequenceClassification");
    let export = export.labels(labels.names());
    export.write(best.folder().join("model"))?;
    if job.lora > 0 {
        export.write_adapter(best.folder().join("adapter"))?;
    }
    let rows = best.predict(&test, |bert, batch| softmax(classify(bert, batch).1, 1))?;
    let line = |p: Vec<f64>| json!({ "label": labels.most_likely(&p), "probabilities": p });
    best.write_lines("predictions.jsonl", rows.iter().map(|row| line(row.to_f64s())))?;
    best.write_summary(json!({ "test_accuracy": best.test(test)?.scalar("accuracy") }))
}
