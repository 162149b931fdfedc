//! The metrics that compare samples of different ranks give the values of one process too.

use firebox::dist::Communicator;
use firebox::handlers::Measure;
use firebox::metrics::*;
use firebox::{Engine, Host, HostTensor, Limit, Result, Value};

use crate::launch::passes;
use crate::line::{Batch, assert_close, assert_same_on_all, loader};

/// The index of the sample with this `x`.
fn id(x: f64) -> u64 {
    (x * 32.0) as u64
}

/// All scores tie, so the order of the images would show.
fn boxes(batch: &Batch) -> (Vec<Detections>, Vec<GroundTruth>) {
    let image = |&(x, _): &(f64, f64)| {
        let found =
            Vec::from_iter((0..id(x) % 3).map(|at| [(id(x) % 7 + at) as f32, 0.0, 20.0, 20.0]));
        let (labels, scores) = (vec![0; found.len()], vec![0.5; found.len()]);
        let truth = GroundTruth::new(id(x), vec![[0.0, 0.0, 20.0, 20.0]], vec![0]);
        (Detections::new(found, labels, scores), truth)
    };
    batch.iter().map(image).unzip()
}

fn measured(ours: &Communicator, items: usize, batch_size: usize) -> Result<Vec<f64>> {
    let column = |batch: &Batch, pick: fn(&(f64, f64)) -> f64| {
        HostTensor::new([batch.len(), 1], batch.iter().map(pick).collect()).unwrap()
    };
    let features =
        move |batch: &Batch| (column(batch, |pair| pair.0), column(batch, |pair| pair.1));
    let classes = |batch: &Batch| -> (Vec<f64>, Vec<u64>) {
        batch.iter().map(|&(x, _)| (x, u64::from(id(x).is_multiple_of(3)))).unzip()
    };
    let points = move |batch: &Batch| (features(batch).0, classes(batch).1);
    let mut engine = Engine::new(Host::new(), (), |_, batch: &Batch| Ok(batch.clone()))
        .with(Measure::per_epoch("coco", DetectionMap::new(1), boxes))?
        .with(Measure::per_epoch("fid", Fid::new(1), features))?
        .with(Measure::per_epoch("hsic", Hsic::new(), features))?
        .with(Measure::per_epoch("median", MedianAbsoluteError::new(), features))?
        .with(Measure::per_epoch("roc", RocCurve::new(), classes))?
        .with(Measure::per_epoch("silhouette", Silhouette::new(), points))?
        .with_communicator(ours.clone());
    engine.run(loader(items, batch_size), Limit::epochs(2))?;
    let metrics = engine.state().metrics();
    assert_eq!(metrics.iter().count(), 8 + 5, "{metrics:?}");
    let numbers = |value: &Value| match value.as_rows() {
        Some(rows) => rows[1..].concat(),
        None => Vec::from_iter(value.as_scalar()),
    };
    Ok(metrics.iter().flat_map(|(_, reading)| numbers(&reading.value)).collect())
}

#[test]
fn detection_curves_and_pairs_span_the_ranks() {
    passes(&[2, 3], |ours| {
        // The last batch leaves some ranks without a sample.
        for (items, batch_size) in [(25, 8), (22, 3)] {
            let merged = measured(&ours, items, batch_size)?;
            assert_close(&merged, &measured(&Communicator::lone(), items, batch_size)?);
            assert_same_on_all(&ours, merged);
        }
        Ok(())
    });
}
