use firebox_core::{Host, Persist, Record, Value};
use firebox_metrics::*;
use serde_json::json;

fn meter<M: Metric>(metric: M) -> Meter<Host, M> {
    Meter::new(Host::new(), metric).unwrap()
}

#[test]
fn totals_of_another_metric_or_setting_or_format_are_refused() {
    let saved = meter(Psnr::new(255.0)).save().unwrap();
    let error = meter(Psnr::new(1.0)).load(&saved).unwrap_err();
    assert_eq!(
        error.to_string(),
        "psnr: the other totals are for Peak { data_range: 255.0 }, not Peak { data_range: 1.0 }"
    );
    let error = meter(Mae::new()).load(&saved).unwrap_err();
    assert_eq!(error.to_string(), r#"mae: the other totals are for "psnr", not "mae""#);
    let error = meter(Psnr::new(255.0)).load(&saved.with("format", &2).unwrap()).unwrap_err();
    assert!(error.to_string().contains("format 2"), "{error}");

    let error = meter(HitRate::at(1)).merge(&meter(HitRate::at(2))).unwrap_err();
    assert_eq!(ErrorKind::of(&error), Some(ErrorKind::InvalidParam));
}

#[test]
fn a_ragged_saved_table_is_refused() {
    let mut matrix = meter(ConfusionMatrix::new());
    let ragged = matrix.save().unwrap().with("totals", &[vec![1, 2], vec![3]]).unwrap();
    assert!(matrix.load(&ragged).unwrap_err().to_string().contains("not square"));
}

#[test]
fn a_saved_covariance_that_does_not_fit_its_mean_is_refused() {
    let mut fid = meter(Fid::new(2));
    let side = json!({"centre": {"count": 2, "mean": [0.0, 0.0]}, "products": [1.0]});
    let totals = json!({"generated": side, "real": side});
    let error = fid.load(&fid.save().unwrap().with("totals", &totals).unwrap()).unwrap_err();
    assert!(error.to_string().contains("does not fit the mean"), "{error}");
}

fn saved_after(metric: impl Metric, values: &[f64]) -> Record {
    let mut meter = meter(metric);
    values.iter().for_each(|&value| meter.update(value).unwrap());
    meter.save().unwrap()
}

#[test]
fn the_totals_of_former_ranks_go_to_rank_zero_alone() {
    let records = [&[1.0, 2.0][..], &[], &[9.0]].map(|values| saved_after(Mean::new(), values));
    let mut mean = meter(Mean::new());
    mean.load_from_ranks(&records.each_ref(), 0).unwrap();
    assert_eq!(mean.compute().unwrap(), Value::Scalar(4.0));
    mean.load_from_ranks(&records.each_ref(), 1).unwrap();
    assert_eq!(ErrorKind::of(&mean.compute().unwrap_err()), Some(ErrorKind::Empty));
}

#[test]
fn merged_running_averages_weigh_the_same() {
    let parts = [&[1.0][..], &[], &[2.0, 2.0], &[9.0]];
    let records = parts.map(|values| saved_after(RunningAverage::new(), values));
    let mut average = meter(RunningAverage::new());
    average.load_from_ranks(&records.each_ref(), 0).unwrap();
    assert_eq!(format!("{:.12}", average.compute().unwrap()), "4.000000000000");
}
