//! Logs a small run to every destination, for `cargo xtask interop` to read back.
//!
//! `log_sample FOLDER crash` saves a checkpoint half-way, logs wrong values and exits without
//! finalizing. `log_sample FOLDER resume` goes on from there. MLflow is found through its
//! environment variables. `xtask/python/loggers/sample.py` has the values that must come out.

use std::collections::BTreeMap;
use std::{env, process};

use firebox::loggers::{
    CsvLogger, Histogram, Image, JsonLinesLogger, Loggers, MlflowLogger, RunFolder,
    TensorBoardLogger, WandbLogger,
};
use firebox::prelude::*;
use firebox::{Host, Result, Value, bail};
use serde_json::json;

const SAVED_STEP: u64 = 10;
const CRASH_STEP: u64 = 16;
const LAST_STEP: u64 = 20;
const ODD_KEYS: [&str; 4] = ["a,b \"c\"", "two\nlines", "ndcg@10", "=1+1"];
const SPECIAL: [f64; 4] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0];

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [folder, mode] = &arguments[..] else { bail!("usage: log_sample FOLDER crash|resume") };
    let crashes = mode == "crash";
    let run = RunFolder::new(folder).with_name("sample")?;
    let loggers = Loggers::builder()
        .with(CsvLogger::new(&run))
        .with(JsonLinesLogger::new(&run))
        .with(TensorBoardLogger::new(&run))
        .with(WandbLogger::new(&run))
        .with(MlflowLogger::from_env()?.with_run_name("sample").with_retries(1))
        .build();

    let mut engine = Engine::new(Host::new(), (), |cx, &step: &u64| {
        cx.set_metric("loss", if crashes && step > SAVED_STEP { -1.0 } else { 1.0 / step as f64 });
        if let Some(&value) = SPECIAL.get(step as usize - 1) {
            cx.set_metric("special", value);
        }
        if step == 1 {
            ODD_KEYS.iter().for_each(|key| cx.set_metric(key, 0.5));
            cx.set_metric("confusion", Value::Matrix(vec![vec![7.0, 1.0], vec![2.0, 9.0]]));
            log_media(&loggers)?;
        } else if step < SAVED_STEP {
            // In all, more than one request to MLflow can take.
            cx.set_metric("wide", Vec::from_iter((0..130).map(f64::from)));
        }
        Ok(())
    });
    engine.attach(Log::to(&loggers).every(1).hyperparams(&hyperparams())?)?;
    engine.attach(Checkpoint::in_dir(folder).every(SAVED_STEP))?;
    engine.on(EPOCH_COMPLETED, |cx| {
        cx.set_metric("val/accuracy", 0.375 * cx.epoch() as f64);
        Ok(())
    })?;
    if crashes {
        // The checkpoint then has MLflow's id of the run, as that of any longer training has.
        engine.on(ITERATION_COMPLETED.once(2), |_| Ok(loggers.flush()?))?;
        // An interrupt waits until the checkpoint is safe.
        engine.on(ITERATION_COMPLETED.once(SAVED_STEP), |cx| {
            cx.interrupt();
            Ok(())
        })?;
        engine.on(ITERATION_COMPLETED.once(CRASH_STEP), |_| {
            loggers.flush()?;
            process::exit(0)
        })?;
    }
    let limit = Limit::epochs(2).epoch_length(SAVED_STEP);
    while engine.run(1..=LAST_STEP, limit)? == Outcome::Interrupted {}
    Ok(())
}

fn log_media(loggers: &Loggers) -> Result<()> {
    loggers.log_histogram(1, "weights", Histogram::with_bins(&[1.0, 2.0, 2.0, 4.0], 3)?)?;
    loggers.log_text(1, "note", "hello, *world*")?;
    loggers.log_image(1, "picture", Image::new(2, 1, 3, vec![255, 0, 0, 0, 0, 255])?)
}

fn hyperparams() -> serde_json::Value {
    let many: BTreeMap<_, _> = (0..150).map(|n| (format!("p{n}"), n)).collect();
    json!({
        "adam": {"eps": 1e-8, "amsgrad": false},
        "answer": "no",
        "note": "<b>a</b>: \"é\"\n",
        "seed": u64::MAX,
        "widths": [64, 32],
        "many": many,
    })
}
