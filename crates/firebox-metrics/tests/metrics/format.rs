//! Checkpoints outlive a version, so the names of the metrics' private fields are a file format.

use firebox_core::{Host, HostTensor, Persist, Record};
use firebox_metrics::*;
use serde_json::{Map, Value as Json, json};

use crate::device::Device;
use crate::list::metrics;
use crate::properties::{are_close, numbers};

/// Totals as the first release saved them, one metric a line. Lines are added, but never changed.
const SAVED: &str = include_str!("format-1.jsonl");

/// Requires that the saved totals of `metric` load, and give the value that `batch` does today.
fn check_loads<Via>(metric: impl Metric, batch: impl IntoInput<HostTensor, Via>) {
    let mut loaded = Meter::new(Host::new(), metric.clone()).unwrap();
    let mut fresh = loaded.clone();
    fresh.update(batch).unwrap();
    let mut lines = SAVED.lines().map(|line| serde_json::from_str::<Map<_, _>>(line).unwrap());
    let Some(saved) = lines.find(|saved| saved["metric"] == metric.name()) else {
        let today = fresh.save().unwrap();
        let entry = |name: &String| (name.clone(), today.get::<Json>(name).unwrap());
        panic!("add the line {}", Json::Object(today.cbor_values().keys().map(entry).collect()));
    };
    let record = saved.iter().try_fold(Record::new(), |all, (name, value)| all.with(name, value));
    loaded.load(&record.unwrap()).unwrap();
    let [loaded, fresh] = [loaded, fresh].map(|mut meter| meter.compute().unwrap());
    assert_eq!(format!("{loaded:.9}"), format!("{fresh:.9}"), "{}", metric.name());
}

#[test]
fn totals_of_the_first_release_still_load() {
    let scores = HostTensor::new([3, 2], vec![0.25, 0.75, 0.625, 0.375, 0.125, 0.875]).unwrap();
    let classes = || (scores.clone(), vec![1, 0, 0]);
    check_loads(Accuracy::new(), classes());
    check_loads(TopKAccuracy::new(1).task(Task::multiclass(2).ignore_index(9)), classes());
    check_loads(FBeta::new().beta(2.0).average(Average::PerClass), classes());
    check_loads(ConfusionMatrix::new().normalize(Normalize::Targets), classes());
    check_loads(CohenKappa::new().weights(KappaWeights::Linear), classes());
    check_loads(RocAuc::new(), classes());
    check_loads(CalibrationError::new().bins(2), classes());
    check_loads(Perplexity::new(), classes());

    let numbers = || (vec![1.0, 2.0, 4.0], vec![1.5, 3.0, 2.0]);
    check_loads(Mae::new(), numbers());
    check_loads(R2::new(), numbers());
    check_loads(Spearman::new(), numbers());
    check_loads(Mean::new(), numbers());
    check_loads(RunningAverage::new(), numbers());
    check_loads(MeanOf::new("own", |batch| Ok(batch.tensor(0)?.to_f64s())), numbers());

    let shaped = |shape: &[usize]| {
        let targets = HostTensor::new(shape, vec![0.0, 1.0, 0.0, 1.0, 1.0, 0.5]).unwrap();
        (scores.clone().reshape(shape).unwrap(), targets)
    };
    check_loads(Psnr::new(1.0), shaped(&[1, 1, 3, 2]));
    check_loads(Ssim::new(1.0).window(3, 1.0), shaped(&[1, 1, 3, 2]));
    check_loads(Ndcg::at(2).gain(Gain::Exponential), shaped(&[2, 3]));

    let texts = || (vec!["the cat sat down"], vec!["the cat lay down here"]);
    check_loads(Bleu::new().max_order(2).smoothing(Smoothing::AddOne), texts());
    check_loads(RougeN::new(2), texts());
    check_loads(Wer::new(), texts());
}

/// The totals of each type of the list after the samples 0 to 7, as they were first saved. Lines are
/// added, but never changed.
const SAVED_BY_TYPE: &str = include_str!("format-1-by-type.jsonl");

/// JSON has only texts for keys, where the totals have numbers too.
fn as_saved(json: &Json) -> ciborium::Value {
    let key = |key: &String| key.parse::<u64>().map_or_else(|_| key.as_str().into(), Into::into);
    match json {
        Json::Object(fields) => ciborium::Value::Map(
            fields.iter().map(|(name, field)| (key(name), as_saved(field))).collect(),
        ),
        Json::Array(items) => ciborium::Value::Array(items.iter().map(as_saved).collect()),
        other => ciborium::Value::serialized(other).unwrap(),
    }
}

#[test]
fn the_saved_totals_of_every_metric_still_load() {
    let lines = Vec::from_iter(
        SAVED_BY_TYPE.lines().map(|line| serde_json::from_str::<Json>(line).unwrap()),
    );
    let (mut entries, mut missing) = (metrics(), String::new());
    entries.dedup_by_key(|entry| entry.type_name);
    // A zip saves its two sides and nothing else.
    for entry in entries.iter().filter(|entry| entry.type_name != "Zip") {
        let mut fresh = entry.after(Device::cpu(), [Vec::from_iter(0..8).as_slice()]);
        let Some(line) = lines.iter().find(|line| line["type"] == entry.type_name) else {
            let today = fresh.save().unwrap();
            let field =
                |name: &String| (name.clone(), json!(today.get::<ciborium::Value>(name).unwrap()));
            let saved = Json::Object(today.cbor_values().keys().map(field).collect());
            missing += &format!("{}\n", json!({"type": entry.type_name, "saved": saved}));
            continue;
        };
        let mut fields = line["saved"].as_object().unwrap().iter();
        let record =
            fields.try_fold(Record::new(), |all, (name, field)| all.with(name, &as_saved(field)));
        let mut loaded = entry.on(Device::cpu());
        loaded.load(&record.unwrap()).unwrap();
        let [loaded, fresh] =
            [&mut loaded, &mut fresh].map(|meter| numbers(&meter.compute().unwrap()));
        assert!(are_close(&loaded, &fresh, 1e-9), "{}: {loaded:?}, not {fresh:?}", entry.type_name);
    }
    assert!(missing.is_empty(), "add the lines\n{missing}");
}
