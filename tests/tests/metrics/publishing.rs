//! Named values, curves and tables on their way from `Measure` to handlers, loggers and checkpoints.

use std::fs;
use std::path::Path;

use firebox::events::ITERATION_COMPLETED;
use firebox::handlers::{Checkpoint, EarlyStopping, Log, Measure, Validate};
use firebox::loggers::{CsvLogger, Loggers, MemoryLogger, RunFolder};
use firebox::metrics::*;
use firebox::{Engine, Host, HostTensor, Limit, Metrics, Outcome, Result, Value};

type Evaluator = Engine<'static, Host, (), u64, u64>;

/// Image `id` has one small object, and `id % 3` detections of which the last is right.
fn boxes(&id: &u64) -> (Vec<Detections>, Vec<GroundTruth>) {
    let at = |x: u64| [20.0 * x as f32, 0.0, 20.0 * x as f32 + 10.0, 10.0];
    let found = Vec::from_iter((0..id % 3).rev().map(at));
    let (labels, scores) = (vec![0; found.len()], vec![0.5; found.len()]);
    (vec![Detections::new(found, labels, scores)], vec![GroundTruth::new(id, vec![at(0)], vec![0])])
}

/// A thousand distinct scores, of which the higher are more often positive.
fn scores(&batch: &u64) -> (Vec<f64>, Vec<i64>) {
    let sample =
        |index: u64| ((index * 10 + batch) as f64 / 1e4, i64::from(index * 37 % 1000 < index));
    (0..1000).map(sample).unzip()
}

fn evaluator() -> Result<Evaluator> {
    let points =
        |&id: &u64| (HostTensor::new([1, 1], vec![(id * id) as f64]).unwrap(), vec![id / 3]);
    let report = ClassificationReport::new().task(Task::binary());
    Engine::new(Host::new(), (), |_, &id: &u64| Ok(id))
        .with(Measure::per_epoch("coco", DetectionMap::new(1), boxes))?
        .with(Measure::per_epoch("roc", RocCurve::new(), scores))?
        .with(Measure::per_epoch("report", report, scores))?
        .with(Measure::per_epoch("silhouette", Silhouette::new(), points))
}

#[test]
fn the_figures_of_detection_are_published_and_watched_by_name() -> Result<()> {
    let mut trainer = Engine::new(Host::new(), (), |_, _: &u8| Ok(()))
        .with(Validate::new(evaluator()?, Vec::from_iter(0..6), |_| ()))?
        .with(EarlyStopping::maximize("val/coco/ap50").patience(1))?;
    assert_eq!(trainer.run([0], Limit::epochs(9))?, Outcome::Terminated);
    let metrics = trainer.state().metrics();
    assert_eq!(metrics.scalar("val/coco/ar1"), Some(2.0 / 6.0));
    assert_eq!(metrics.scalar("val/coco/ar_small"), Some(4.0 / 6.0));
    assert_eq!(metrics.names().filter(|name| name.starts_with("val/coco")).count(), 12);
    assert!(metrics.get("val/coco/ap_large").is_none(), "there is no large object");
    Ok(())
}

#[test]
fn the_figures_of_a_batch_are_published_by_name_too() -> Result<()> {
    let mut recalls = Vec::new();
    let mut engine = Engine::new(Host::new(), (), |_, &id: &u64| Ok(id))
        .with(Measure::per_batch("coco", DetectionMap::new(1), boxes))?;
    engine.on(ITERATION_COMPLETED, |cx| {
        recalls.push(cx.metric("coco/ar10")?);
        Ok(())
    })?;
    engine.run(0..3, Limit::epochs(1))?;
    drop(engine);
    assert_eq!(recalls, [Some(0.0), Some(1.0), Some(1.0)]);
    Ok(())
}

fn logged(mut engine: Evaluator, batches: u64) -> Result<MemoryLogger> {
    let loggers = Loggers::from(MemoryLogger::new());
    engine.attach(Log::to(&loggers))?;
    engine.run(0..batches, Limit::epochs(1))?;
    loggers[0].with(|memory: &mut MemoryLogger| memory.clone())
}

fn logged_value(value: Value) -> Result<MemoryLogger> {
    let engine = Engine::new(Host::new(), (), move |cx, &id: &u64| {
        cx.set_metric("it", value.clone());
        Ok(id)
    });
    logged(engine, 1)
}

#[test]
fn a_table_is_logged_under_its_headings() -> Result<()> {
    let memory = logged_value(Value::table(["f1", "a|<b>"], vec![vec![2.0 / 3.0, 123_456_789.0]]))?;
    let text = "|  | f1 | a&#124;&#60;b&#62; |\n| --- | ---: | ---: |\n| **0** | 0.6666667 | 123456789 |\n";
    assert_eq!(memory.texts("it"), [(1, text.into())]);
    assert_eq!(memory.series("it/0/f1"), [(1, 2.0 / 3.0)]);
    Ok(())
}

#[test]
fn a_curve_is_logged_as_a_picture_a_table_and_its_heights() -> Result<()> {
    let rows = vec![vec![0.0, 0.0], vec![0.5, 0.0], vec![1.0, 0.5], vec![1.0, 1.0]];
    let memory = logged_value(Value::curve(["y", "x"], rows, [1, 0]))?;
    assert_eq!(memory.series("it/y_at_0.2"), [(1, 0.7)]);
    assert_eq!(memory.series("it/y_at_0.9"), [(1, 1.0)]);
    assert_eq!(memory.texts("it/points")[0].1.lines().count(), 2 + 4);
    let picture = memory.images("it").remove(0).1;
    let is_inked = |x: usize, y: usize| {
        let pixel = &picture.pixels()[3 * ((310 - y) * picture.width() as usize + 10 + x)..];
        pixel[2] > pixel[0]
    };
    assert!(is_inked(75, 225) && is_inked(225, 300) && !is_inked(225, 75));
    Ok(())
}

#[test]
fn a_long_curve_is_logged_by_points_spread_along_it() -> Result<()> {
    let text = logged(evaluator()?, 6)?.texts("roc/points").remove(0).1;
    let lines = Vec::from_iter(text.lines());
    assert_eq!(lines[0], "|  | false positive rate | true positive rate | threshold |");
    assert_eq!(
        (lines[2], lines[102], lines.len()),
        ("| **0** | 0 | 0 | inf |", "| **6000** | 1 | 1 | 0 |", 103)
    );
    Ok(())
}

#[test]
fn no_curve_is_too_odd_to_log() -> Result<()> {
    let odd =
        [vec![], vec![f64::NAN, 1.0], vec![f64::MAX, f64::MIN], vec![f64::MIN, 7.0], vec![1.0]];
    for rows in [Vec::new(), odd.to_vec(), vec![vec![0.5; 2]; 500]] {
        for axes in [[0, 1], [9, 9]] {
            let memory = logged_value(Value::curve(["x", "y"], rows.clone(), axes))?;
            assert_eq!(memory.images("it").len(), 1);
        }
    }
    Ok(())
}

/// Runs two epochs in `folder`, or as far as `stop`. Returns the metrics and the logged rows.
fn run_in(folder: &Path, stop: Option<u64>) -> Result<(Metrics, String)> {
    let mut engine = evaluator()?
        .with(Log::to(CsvLogger::new(RunFolder::exact(folder.join("logs")))))?
        .with(Checkpoint::in_dir(folder.join("checkpoints")).every(1).without_signals())?;
    engine.on(ITERATION_COMPLETED, move |cx| {
        if Some(cx.iteration()) == stop {
            cx.interrupt();
        }
        Ok(())
    })?;
    engine.run(0..6, Limit::epochs(2))?;
    let rows = fs::read_to_string(folder.join("logs/metrics.csv")).unwrap_or_default();
    Ok((engine.state().metrics().clone(), rows))
}

#[test]
fn a_resume_in_or_between_epochs_changes_no_value_and_no_log() -> Result<()> {
    let values = |metrics: &Metrics| {
        Vec::from_iter(metrics.iter().map(|(name, one)| (name.to_owned(), one.value.clone())))
    };
    let (unbroken, rows) = run_in(tempfile::tempdir().unwrap().path(), None)?;
    for column in ["coco/ap50", "report/1/recall", "roc/true_positive_rate_at_0.1"] {
        assert!(rows.contains(column), "{rows}");
    }
    for stop in [4, 6, 9] {
        let folder = tempfile::tempdir().unwrap();
        run_in(folder.path(), Some(stop))?;
        let (resumed, resumed_rows) = run_in(folder.path(), None)?;
        assert_eq!((values(&resumed), resumed_rows), (values(&unbroken), rows.clone()));
    }
    Ok(())
}
