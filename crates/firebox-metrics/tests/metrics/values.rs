//! Values at sizes and edges that the recorded cases do not reach, against their definitions.

use firebox_core::{Host, HostTensor, Result, Value};
use firebox_metrics::*;

use crate::{labels, random, value_of};

#[track_caller]
fn check_close(value: Result<Value>, expected: f64) {
    let value = value.unwrap().as_scalar().unwrap();
    assert!((value - expected).abs() <= 1e-9 * expected.abs(), "{value}, not {expected}");
}

fn kind(value: Result<Value>) -> ErrorKind {
    ErrorKind::of(&value.unwrap_err()).unwrap()
}

fn rows(tensor: &HostTensor) -> Vec<Vec<f64>> {
    tensor.to_f64s().chunks(tensor.shape()[1]).map(<[f64]>::to_vec).collect()
}

fn squared_distance(x: &[f64], y: &[f64]) -> f64 {
    x.iter().zip(y).map(|(x, y)| (x - y) * (x - y)).sum()
}

#[test]
fn kendalls_tau_is_that_of_all_pairs() {
    let host = Host::new();
    let [x, y] = [9, 40].map(|levels| labels(&host, &[301], levels).to_f64s());
    let order = |side: &[f64], pair: usize| (side[pair / 301] - side[pair % 301]).clamp(-1.0, 1.0);
    let sum =
        |a: &[f64], b: &[f64]| (0..301 * 301).map(|at| order(a, at) * order(b, at)).sum::<f64>();
    let expected = sum(&x, &y) / (sum(&x, &x) * sum(&y, &y)).sqrt();
    check_close(value_of(Kendall::new(), (x, y)), expected);
    check_close(
        value_of(Kendall::new(), (vec![0.0, -0.0, 1.0], vec![1.0, 2.0, 3.0])),
        2.0 / 6f64.sqrt(),
    );
}

#[test]
fn mmd_takes_each_pair_once_across_tiles() {
    let host = Host::new();
    let x = random(&host, &[75, 11]);
    let y = HostTensor::new([75, 11], x.to_f64s().iter().map(|x| x * x).collect()).unwrap();
    let sum = |a: &HostTensor, b: &HostTensor| -> f64 {
        let (a, b) = (rows(a), rows(b));
        a.iter().flat_map(|a| b.iter().map(|b| (-squared_distance(a, b) / 4.0).exp())).sum()
    };
    let square =
        (sum(&x, &x) + sum(&y, &y) - 150.0) / (75.0 * 74.0) - 2.0 * sum(&x, &y) / (75.0 * 75.0);
    check_close(value_of(Mmd::new(2.0), (x, y)), square.sqrt());
}

#[test]
fn the_silhouette_takes_each_point_once_across_tiles() {
    let host = Host::new();
    let (points, clusters) = (random(&host, &[150, 9]), labels(&host, &[150], 2));
    let all = Vec::from_iter(rows(&points).into_iter().zip(clusters.to_f64s()));
    let score = |(point, own): &(Vec<f64>, f64)| {
        let mean = |is_own: bool| {
            let cluster =
                all.iter().filter(|other| (other.1 == *own) == is_own && other.0 != *point);
            let distances = cluster.map(|other| squared_distance(point, &other.0).sqrt());
            distances.clone().sum::<f64>() / distances.count() as f64
        };
        (mean(false) - mean(true)) / mean(false).max(mean(true))
    };
    let expected = all.iter().map(score).sum::<f64>() / 150.0;
    check_close(value_of(Silhouette::new(), (points, clusters)), expected);
}

/// Features that are three times the others are as far from them as two times these are from 0.
#[test]
fn the_frechet_distance_holds_for_many_features_of_any_rank_and_scale() {
    let host = Host::new();
    for (samples, scale) in [(90, 1.0), (7, 1.0), (90, 1e-100), (41, 1e100)] {
        let x = Vec::from_iter(random(&host, &[samples, 40]).to_f64s().iter().map(|x| x * scale));
        let of_feature = |feature: usize| {
            let values = x[feature..].iter().step_by(40);
            let mean = values.clone().sum::<f64>() / samples as f64;
            mean * mean
                + values.map(|x| (x - mean) * (x - mean)).sum::<f64>() / (samples - 1) as f64
        };
        let times =
            |factor: f64| HostTensor::new([samples, 40], x.iter().map(|x| factor * x).collect());
        let batch = (times(1.0).unwrap(), times(3.0).unwrap());
        check_close(value_of(Fid::new(40), batch), 4.0 * (0..40).map(of_feature).sum::<f64>());
    }
}

#[test]
fn a_constant_target_equals_its_mean_though_its_sum_rounds() {
    let batch = || (vec![1.0, 2.0, 3.0], vec![0.1; 3]);
    assert_eq!(kind(value_of(MedianRelativeAbsoluteError::new(), batch())), ErrorKind::Undefined);
    assert_eq!(
        kind(value_of(GeometricMeanRelativeAbsoluteError::new(), batch())),
        ErrorKind::Undefined
    );
}

#[test]
fn high_norms_do_not_overflow() {
    let row = |values: [f64; 2]| HostTensor::new([1, 2], values.to_vec()).unwrap();
    for p in [1000.0, f64::INFINITY] {
        check_close(
            value_of(MeanPairwiseDistance::new(p), (row([0.0; 2]), row([3.0, 40.0]))),
            40.0,
        );
    }
}

#[test]
fn large_cluster_labels_stay_apart() {
    let points = HostTensor::new([4, 1], vec![0.0, 1.0, 10.0, 11.0]).unwrap();
    let labels = vec![i64::MAX, i64::MAX, i64::MAX - 1, i64::MAX - 1];
    check_close(value_of(CalinskiHarabasz::new(), (points, labels)), 200.0);
}

#[test]
fn a_confusion_matrix_for_each_class_sets_it_against_the_rest() {
    let matrices = |by| {
        let metric = MultilabelConfusionMatrix::new().task(Task::multiclass(3)).normalize(by);
        value_of(metric, (vec![0, 0, 1, 2], vec![0, 1, 1, 1])).unwrap()
    };
    let counts = vec![vec![2.0, 1.0, 0.0, 1.0], vec![1.0, 0.0, 2.0, 1.0], vec![3.0, 1.0, 0.0, 0.0]];
    assert_eq!(matrices(Normalize::None), Value::table(["tn", "fp", "fn", "tp"], counts));
    assert_eq!(matrices(Normalize::Targets).as_rows().unwrap()[2], [0.75, 0.25, 0.0, 0.0]);
    assert_eq!(matrices(Normalize::Predictions).as_rows().unwrap()[0], [1.0, 0.5, 0.0, 0.5]);
}

#[test]
fn each_position_of_a_sample_is_in_its_group_and_padding_in_none() {
    let grid = |values: [i32; 6]| HostTensor::new([3, 2], values.to_vec()).unwrap();
    let batch = || (grid([1, 1, 0, 1, 7, 7]), grid([1, 9, 1, 1, 9, 9]), vec![0, 1, -1]);
    let task = Task::binary().ignore_index(9);
    check_close(value_of(SubgroupAccuracyDifference::new(2).task(task), batch()), 0.5);
    check_close(value_of(DemographicParityDifference::new(2).task(task), batch()), 0.5);
}

#[test]
fn curves_exist_only_for_a_binary_task() {
    let batch = (vec![0.5], vec![1]);
    assert_eq!(
        kind(value_of(RocCurve::new().task(Task::default()), batch)),
        ErrorKind::InvalidParam
    );
}
