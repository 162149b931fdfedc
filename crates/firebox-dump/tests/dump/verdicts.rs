//! Where the default rules differ from SGLang's, and the hints.

use firebox_core::{DType, HostTensor};
use firebox_dump::{Comparator, Hint, Reason, Rules, Side, Status};

use crate::{compared, fixture, floats, judged, mapped, ramp};

const INF: f32 = f32::INFINITY;

/// Whether the pair passes by the default rules, and by SGLang's.
fn passes(baseline: &HostTensor, target: &HostTensor) -> (bool, bool) {
    let passes = |rules| judged(&rules, baseline, target).status == Status::Pass;
    (passes(Rules::default()), passes(Rules::sglang()))
}

fn wave(dtype: DType) -> HostTensor {
    let values: Vec<_> = (0..3000).map(|at| f64::from(at).sin()).collect();
    HostTensor::from_f64s(dtype, [3000], &values).unwrap()
}

#[test]
fn integers_and_bools_must_be_equal() {
    let ids = |last: i64| HostTensor::vector(vec![1 << 60, last]);
    assert_eq!(passes(&ids(1 << 60), &ids((1 << 60) + 1)), (false, true));
    let row = judged(&Rules::default().threshold(0.5), &ids(1 << 60), &ids((1 << 60) + 1));
    assert_eq!((row.reason, row.difference.unwrap().max_abs_diff), (Some(Reason::NotEqual), 1.0));

    let mask = |last| HostTensor::vector([vec![true; 5000], vec![last]].concat());
    assert_eq!(passes(&mask(true), &mask(false)), (false, true));
    assert_eq!(passes(&vec![-7i16].into(), &vec![-7i64].into()), (true, true));
    assert_eq!(passes(&vec![-1i64].into(), &vec![u64::MAX].into()), (false, false));
}

#[test]
fn shared_infinities_pass_and_all_else_that_is_not_finite_fails() {
    assert_eq!(passes(&floats(&[1.0, -INF, INF]), &floats(&[1.0, -INF, INF])), (true, false));
    for (b, t) in [(INF, -INF), (1.0, INF), (f32::NAN, f32::NAN), (f32::NAN, 1.0)] {
        let row = judged(&Rules::default().floor(1e30), &floats(&[1.0, b]), &floats(&[1.0, t]));
        assert_eq!((row.status, row.reason), (Status::Fail, Some(Reason::NonFinite)));
    }
}

#[test]
fn a_mask_does_not_hide_an_error() {
    for mask in [-INF, f32::MIN, -1e9] {
        let row = judged(&Rules::default(), &floats(&[mask, 1.0]), &floats(&[mask, 2.0]));
        assert_eq!((row.status, row.difference.unwrap().rel_diff), (Status::Fail, 0.2));
    }
}

#[test]
fn the_threshold_follows_the_narrower_type() {
    for dtype in [DType::F32, DType::F16, DType::BF16] {
        assert_eq!(passes(&wave(DType::F64), &wave(dtype)), (true, true), "{dtype}");
    }
    let scaled =
        |dtype, factor: f64| passes(&wave(DType::F64), &mapped(&wave(dtype), |v| v * factor));
    assert_eq!(scaled(DType::F64, 1.000_001), (false, true));
    assert_eq!(scaled(DType::F32, 1.000_001), (true, true));
    assert_eq!(scaled(DType::F32, 1.01), (false, true));
    assert_eq!(scaled(DType::F16, 1.01), (false, true));
    assert_eq!(scaled(DType::BF16, 1.01), (true, true));
    assert_eq!(scaled(DType::BF16, 1.04), (false, true));
}

#[test]
fn leading_ones_are_dropped_on_either_side() {
    assert_eq!(passes(&ramp(&[1, 1, 3]), &ramp(&[3])), (true, true));
    assert_eq!(passes(&ramp(&[3]), &ramp(&[1, 3])), (true, false));
    assert_eq!(passes(&ramp(&[3, 1]), &ramp(&[3])), (false, false));
}

#[test]
fn a_constant_factor_is_pointed_out() {
    let hint = |change: fn(f64) -> f64| {
        judged(&Rules::default(), &wave(DType::F32), &mapped(&wave(DType::F32), change)).hint
    };
    assert!(matches!(hint(|v| v * -0.125), Some(Hint::Factor(f)) if (f + 0.125).abs() < 1e-9));
    assert!(matches!(hint(|v| v * 1.01), Some(Hint::Factor(f)) if (f - 1.01).abs() < 1e-6));
    assert_eq!(hint(|v| v + 0.1), None);
    assert_eq!(hint(|_| 0.0), None);
    let ids = |last: i64| HostTensor::vector(vec![1 << 40, last]);
    assert_eq!(judged(&Rules::default(), &ids(7), &ids(8)).hint, None);
}

#[test]
fn a_transpose_is_pointed_out_only_if_it_would_help() {
    let hint = |baseline: &[usize], target: &[usize], values: &[f32]| {
        judged(&Rules::default(), &ramp(baseline), &floats(values).reshape(target).unwrap()).hint
    };
    let swap = Some(Hint::Transposed("a b -> b a".into()));
    assert_eq!(hint(&[2, 3], &[3, 2], &[0.0, 3.0, 1.0, 4.0, 2.0, 5.0]), swap);
    assert_eq!(hint(&[2, 2], &[2, 2], &[0.0, 2.0, 1.0, 3.0]), swap);
    assert_eq!(hint(&[2, 3], &[3, 2], &[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]), None);
    assert_eq!(
        hint(&[1, 3, 2, 1], &[1, 2, 1, 3], &[0.0, 2.0, 4.0, 1.0, 3.0, 5.0]),
        Some(Hint::Transposed("a b c d -> a c d b".into()))
    );
}

#[test]
fn a_gradient_of_rounding_noise_gets_a_floor_that_works() {
    let [baseline, target] =
        ["baseline", "target"].map(|s| fixture(&format!("objects/noise_{s}.npz")));
    let report = compared(&Comparator::new(), &baseline, &target);
    let first = &serde_json::to_value(&report).unwrap()["first_divergence"];
    assert_eq!((&first["name"], &first["hint"]["kind"]), (&"grad__0.bias".into(), &"noise".into()));
    let floor = first["hint"]["floor"].as_f64().unwrap();
    assert!(floor <= 1e-5 && report.to_string().contains(&format!("`floor = {floor:e}`")));
    compared(&Comparator::new().rules(Rules::default().floor(floor)), baseline, target)
        .assert_match();
}

#[test]
fn only_a_gradient_that_is_small_and_unlike_on_both_sides_is_called_noise() {
    let is_noise = |name: &str, other: f32, baseline: [f32; 3], target: [f32; 3]| {
        let side = |values: [f32; 3]| {
            Side::from_tensors("run", [("grad__w", floats(&[other])), (name, floats(&values))])
        };
        let report = Comparator::new().compare(&side(baseline), &side(target)).unwrap();
        assert_eq!(report.count(Status::Fail), 1);
        report.to_string().contains("floor")
    };
    let (noise, more) = ([1e-9, -2e-9, 0.0], [3e-9, 1e-9, -1e-9]);
    let times = |values: [f32; 3], factor: f32| values.map(|value| value * factor);
    assert!(is_noise("bias.grad", 1.0, noise, more));
    assert!(is_noise("grad__b", 0.0, noise, [0.0; 3]));
    assert!(is_noise("grad__b", 1e4, times(noise, 1e5), times(more, 1e5)));
    assert!(!is_noise("grad__b", 1.0, times(noise, 1e6), times(more, 1e6)));
    assert!(!is_noise("grad__b", 1e-8, noise, more));
    assert!(!is_noise("grad__b", 1.0, noise, [0.1, 0.3, 0.2]));
    assert!(!is_noise("grad__b", 1.0, noise, times(noise, 4.0)));
    assert!(!is_noise("second_moment", 1.0, noise, more));
}

#[test]
fn malformed_options_are_errors() {
    for comparator in [
        Comparator::new().filter("("),
        Comparator::new().steps(3..3),
        Comparator::new().rules(Rules::default().threshold(f64::NAN)),
        Comparator::new().rules(Rules::default().floor(-1.0)),
    ] {
        assert!(comparator.compare_tensors(ramp(&[1]), ramp(&[1])).is_err());
    }
}
