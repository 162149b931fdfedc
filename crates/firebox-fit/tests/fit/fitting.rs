use std::fs;
use std::path::Path;

use firebox_core::testing::{Line, LineLoss, LineModel};
use firebox_core::{Host, HostTensor, Result, Weights};
use firebox_data::Loader;
use firebox_engine::Limit;
use firebox_events::ITERATION_COMPLETED;
use firebox_fit::{Fit, FitMode, Interrupted};
use firebox_handlers::{Checkpoint, NonFinite};
use firebox_learner::Learner;
use firebox_metrics::Mae;
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::assert_fails;

type Batch = Vec<(f64, f64)>;

fn step(line: &Line, points: &Batch) -> (LineLoss, HostTensor, HostTensor) {
    let (guesses, truths) = points.iter().map(|&(x, y)| (line.forward(x), y)).unzip();
    (line.loss(points), HostTensor::vector(guesses), HostTensor::vector(truths))
}

/// Ten points at the height `y`.
fn level(y: f64) -> Loader<(f64, f64), Batch> {
    Loader::new(Vec::from_iter((0..10).map(|x| (f64::from(x) / 10.0 - 0.45, y))), 4)
}

fn learner() -> Learner<LineModel> {
    Learner::new(LineModel::new(Host::new(), 0.0, 0.0), 0.01)
}

/// Training on the level 4 passes the validation's level 1 on its way.
fn fit(folder: &Path) -> Fit<LineModel, Batch> {
    Fit::new(learner(), step, folder).metric("error", Mae::new()).validate(level(1.0))
}

fn height(line: &Line) -> f64 {
    line.forward(0.0)
}

#[test]
fn it_returns_the_best_model_and_leaves_logs_and_checkpoints() -> Result<()> {
    let folder = tempdir()?;
    let best = fit(folder.path())
        .hyperparams(&json!({ "rate": 0.01 }))
        .run(level(4.0), Limit::epochs(8))?;
    let (last, error) =
        (height(best.engine().user().module()), best.test(level(1.0))?.scalar("error"));
    assert!((height(best.module()) - 1.0).abs() < 0.2 && last > 2.0, "{best:?} {last}");
    assert!((error.unwrap() - (height(best.module()) - 1.0).abs()).abs() < 1e-3);

    let logs = folder.path().join("logs/version_0");
    let table = fs::read_to_string(logs.join("metrics.csv"))?;
    let header = Vec::from_iter(table.lines().next().unwrap().split(','));
    assert!(
        ["loss", "error", "lr", "val/loss", "val/error"].iter().all(|name| header.contains(name))
    );
    assert!(fs::read_to_string(logs.join("hparams.yaml"))?.contains("rate: 0.01"));
    assert!(
        fs::read_dir(logs)?
            .flatten()
            .any(|file| file.path().to_string_lossy().contains("tfevents"))
    );

    best.write_summary(json!({ "note": 1 }))?;
    let summary: Value =
        serde_json::from_slice(&fs::read(folder.path().join("summary.json"))?).unwrap();
    assert_eq!(
        [&summary["note"], &summary["updates"], &summary["resumed_from"]],
        [&json!(1), &json!(24), &Value::Null]
    );
    Ok(())
}

#[test]
fn the_goal_decides_the_best_model_and_the_early_stop() -> Result<()> {
    let (one, other) = (tempdir()?, tempdir()?);
    let stopped = fit(one.path()).stop_early(2).run(level(4.0), Limit::epochs(50))?;
    assert_eq!(stopped.engine().state().epoch(), 5);
    let own = Checkpoint::in_dir(other.path().join("own"));
    let worst =
        fit(other.path()).maximize("val/error").with(own).run(level(4.0), Limit::epochs(8))?;
    assert_eq!(worst.module(), worst.engine().user().module());
    assert!(
        other.path().join("own/best.safetensors").exists()
            && !other.path().join("checkpoints").exists()
    );
    Ok(())
}

#[test]
fn the_average_of_the_weights_is_what_is_validated_and_returned() -> Result<()> {
    let folder = tempdir()?;
    let fit = Fit::new(learner().average(0.9), step, folder.path()).validate(level(4.0));
    let best = fit.run(level(4.0), Limit::updates(7))?;
    assert_eq!(best.model().weights()?, best.engine().user().averaged()?.weights()?);
    assert_eq!(
        best.test(level(4.0))?.scalar("loss"),
        best.engine().state().metrics().scalar("val/loss")
    );
    Ok(())
}

#[test]
fn an_interrupt_is_an_error_and_the_same_call_goes_on_to_the_same_model() -> Result<()> {
    let run = |folder: &Path, pause_at: u64| {
        let mut fit =
            fit(folder).checkpoint_every(4).validate_every(2).without("monitor resources");
        fit.engine()?.on(ITERATION_COMPLETED.once(pause_at), |cx| {
            cx.request_snapshot();
            cx.interrupt();
            Ok(())
        })?;
        fit.run(level(4.0).shuffle(), Limit::updates(15))
    };
    let unbroken = tempdir()?;
    let expected = run(unbroken.path(), 99)?;
    for pause_at in [1, 6, 8, 14] {
        let folder = tempdir()?;
        let error = run(folder.path(), pause_at).unwrap_err();
        assert_eq!(
            error.find::<Interrupted>().map(|at| (at.iteration, at.signal)),
            Some((pause_at, None))
        );
        // The third finds a finished run.
        for resumed in [run(folder.path(), 99)?, run(folder.path(), 99)?] {
            assert_eq!(resumed.module(), expected.module());
        }
        let table = |folder: &Path| fs::read_to_string(folder.join("logs/version_0/metrics.csv"));
        assert_eq!(table(folder.path())?, table(unbroken.path())?);
    }
    Ok(())
}

#[test]
fn a_prediction_has_each_item_once_and_in_order_whatever_the_loader_does() -> Result<()> {
    let folder = tempdir()?;
    let best = fit(folder.path()).run(level(4.0), Limit::epochs(1))?;
    let items = || Loader::new(Vec::from_iter(0..23i64), 4).augment(|item, _| item + 100);
    let length = |item: &i64| (item * 7 % 5) as usize;
    for loader in [
        items().shuffle().drop_last(),
        items().balanced(|item| item % 7 == 0).by_length(length),
        items().token_budget(9, length),
    ] {
        let rows = best.predict(&loader, |_, batch| HostTensor::vector(batch.clone()))?;
        assert_eq!(rows, Vec::from_iter((0..23i64).map(HostTensor::scalar)));
    }
    assert_fails(
        best.predict(&items(), |_, _| HostTensor::vector(vec![1.0])),
        "for a batch of 4 items",
    );
    Ok(())
}

#[test]
fn a_trial_validates_and_saves_and_leaves_nothing_behind() -> Result<()> {
    let folder = tempdir()?;
    let own = Checkpoint::in_dir(folder.path().join("own"));
    let trial = fit(&folder.path().join("run"))
        .with(own)
        .mode(FitMode::Trial)
        .run(level(4.0), Limit::epochs(1000))?;
    let (state, scratch) = (trial.engine().state(), trial.folder().to_owned());
    assert!(state.iteration() == 3 && state.metrics().scalar("val/error").is_some());
    assert!(scratch.join("checkpoints/best.safetensors").exists());
    drop(trial);
    assert!(!scratch.exists() && fs::read_dir(folder.path())?.next().is_none());
    Ok(())
}

#[test]
fn overfitting_learns_the_first_batch_alone() -> Result<()> {
    let folder = tempdir()?;
    let data = vec![vec![(0.0, 1.0)], vec![(0.0, 9.0)]];
    let fitted =
        fit(folder.path()).stop_early(1).mode(FitMode::Overfit).run(data, Limit::updates(400))?;
    assert!((height(fitted.module()) - 1.0).abs() < 1e-6);
    assert!(fs::read_dir(folder.path())?.next().is_none());
    Ok(())
}

#[test]
fn a_nan_ends_the_run_and_a_wrong_setting_prevents_it() -> Result<()> {
    let folder = tempdir()?;
    let run = |fit: Fit<_, _>| fit.run(level(f64::NAN), Limit::epochs(1));
    let plain = || Fit::new(learner(), step, folder.path());
    assert_eq!(run(plain()).unwrap_err().find::<NonFinite>().map(NonFinite::iteration), Some(1));
    assert_fails(run(plain().without("logs")), "there is no default `logs`");
    assert_fails(run(plain().validate_every(5)), "add `validate`");
    assert_fails(run(plain().without("checkpoint").minimize("loss")), "no best model to keep");
    assert_fails(run(fit(folder.path()).metric("error", Mae::new())), "named `measure error`");
    let beside = || plain().with(Checkpoint::in_dir(folder.path()));
    beside().run(level(1.0), Limit::epochs(1))?;
    assert_fails(run(plain()), "holds checkpoints itself");
    assert_fails(run(Fit::new(learner(), step, "")), "empty name");
    Ok(())
}
