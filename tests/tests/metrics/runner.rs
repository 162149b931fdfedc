//! The runner of cases fails what it should.

use firebox_tests::metric_cases::replay_file;
use serde_json::{Value, json};

/// Replays a good case of the mean absolute error in which `field` has been replaced.
fn failure_with(field: &str, value: Value) -> Option<String> {
    let tensor = |data| json!({"dtype": "f32", "shape": [2], "data": data});
    let mut case = json!({
        "name": "mae/small", "metric": "mae", "params": {},
        "batches": [{"pred": tensor([1, 2]), "target": tensor([0, 4])}],
        "expect": {"value": 1.5}, "tol": {"abs": 0.0, "rel": 0.01},
    });
    case[field] = value;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("\n{case}\n")).unwrap();
    match replay_file(file.path()) {
        Ok(mut verdicts) => verdicts.remove(0).failure,
        Err(error) => Some(format!("{error:#}")),
    }
}

#[test]
fn a_case_that_differs_or_makes_no_sense_fails() {
    assert_eq!(failure_with("expect", json!({"value": 1.51})), None);
    let short = json!([{"pred": {"dtype": "f32", "shape": [2], "data": [1]}}]);
    for (field, value, message) in [
        ("expect", json!({"value": 1.52}), "got 1.5, expected 1.52"),
        ("expect", json!({"value": "nan"}), "got 1.5, expected NaN"),
        ("expect", json!({"value": "inf"}), "got 1.5, expected inf"),
        ("expect", json!({"value": [1.5]}), "got 1.5, expected [1.5]"),
        ("expect", json!({"value": 1.5, "after_each": [2]}), "after batch 1"),
        ("expect", json!({"error": "empty"}), "got 1.5, expected the error `empty`"),
        ("expect", json!({}), "line 2: expected a `value` or an `error`"),
        ("batches", json!([]), "mae: no sample was counted"),
        ("batches", short, "a tensor whose data fills its shape"),
        ("metric", json!("huber"), "there is no metric `huber`"),
        ("params", json!({"gamma": 1}), "unknown field `gamma`"),
    ] {
        let failure = failure_with(field, value).unwrap_or_default();
        assert!(failure.contains(message), "{failure:?} lacks {message:?}");
    }
}
