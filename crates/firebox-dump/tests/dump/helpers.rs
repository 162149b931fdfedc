use firebox_core::{DType, Host, HostTensor};
use firebox_dump::{
    Difference, Statistics, argmax_coord, assert_close, einops_dim_index, load_object, rel_diff,
    smaller_dtype, split_einops_pattern, unify_shape,
};

use crate::{fixture, floats, mapped, ramp};

#[test]
fn rel_diff_is_zero_for_equal_one_for_orthogonal_and_two_for_negated() {
    let x = ramp(&[10, 10]);
    assert_eq!(rel_diff(&x, &x).unwrap(), 0.0);
    assert_eq!(rel_diff(&floats(&[1.0, 0.0]), &floats(&[0.0, 1.0])).unwrap(), 1.0);
    assert_eq!(rel_diff(&x, &mapped(&x, |v| -v)).unwrap(), 2.0);
    assert!(rel_diff(&x, &ramp(&[100])).is_err());
}

#[test]
fn rel_diff_survives_squares_that_leave_the_range_of_f64() {
    for size in [1e-200, 1e200] {
        let (baseline, target) = (vec![size; 9].into(), vec![2.0 * size; 9].into());
        assert!((rel_diff(&baseline, &target).unwrap() - 0.2).abs() < 1e-12);
    }
}

#[test]
fn argmax_is_the_first_largest_and_nan_is_largest() {
    assert_eq!(argmax_coord(&ramp(&[2, 3, 4])), Some(vec![1, 2, 3]));
    assert_eq!(argmax_coord(&floats(&[9.0, f32::NAN, f32::NAN])), Some(vec![1]));
    assert_eq!(argmax_coord(&HostTensor::scalar(1.0f32)), Some(vec![]));
    assert_eq!(argmax_coord(&ramp(&[0, 2])), None);
}

#[test]
fn unifying_drops_only_leading_ones() {
    assert_eq!(unify_shape(ramp(&[1, 1, 3, 4]), &[3, 4]).shape(), [3, 4]);
    assert_eq!(unify_shape(ramp(&[2, 3, 4]), &[3, 4]).shape(), [2, 3, 4]);
    assert_eq!(unify_shape(ramp(&[3, 4]), &[4, 3]).shape(), [3, 4]);
}

#[test]
fn only_f32_with_bf16_has_a_smaller_type() {
    assert_eq!(smaller_dtype(DType::F32, DType::BF16), Some(DType::BF16));
    assert_eq!(smaller_dtype(DType::BF16, DType::F32), Some(DType::BF16));
    assert_eq!(smaller_dtype(DType::F32, DType::F32), None);
    assert_eq!(smaller_dtype(DType::F32, DType::F16), None);
}

#[test]
fn a_group_is_one_dimension_of_a_pattern() {
    assert_eq!(split_einops_pattern(" a (b c) d"), ["a", "(b c)", "d"]);
    assert_eq!(einops_dim_index("a b c", "b").unwrap(), 1);
    assert_eq!(einops_dim_index("a (b c) d", "d").unwrap(), 2);
    assert!(einops_dim_index("a (b c) d", "b").is_err());
}

#[test]
fn load_object_gives_a_tensor_or_nothing() {
    assert_eq!(load_object(fixture("bare.pt")), Some(ramp(&[2, 3])));
    assert_eq!(load_object(fixture("wrapped.pt")), Some(ramp(&[2, 3])));
    assert_eq!(load_object(fixture("no_tensor.pt")), None);
    assert_eq!(load_object("/nonexistent.pt"), None);
}

#[test]
fn a_shift_is_the_largest_and_the_mean_difference() {
    let x = ramp(&[10, 10]);
    assert_eq!(Difference::between(&x, &x).unwrap().max_abs_diff, 0.0);
    let shifted = Difference::between(&x, &mapped(&x, |v| v + 0.5)).unwrap();
    assert_eq!((shifted.max_abs_diff, shifted.mean_abs_diff), (0.5, 0.5));
}

#[test]
fn statistics_hold_across_blocks() {
    let statistics = Statistics::of(&ramp(&[10_001])).unwrap();
    assert_eq!((statistics.min, statistics.max), (0.0, 10_000.0));
    assert!((statistics.mean - 5000.0).abs() < 1e-9);
    assert!((statistics.std - (10_001.0 * 10_002.0 / 12.0f64).sqrt()).abs() < 1e-9);
    assert_eq!(statistics.percentiles, Some([100.0, 500.0, 9500.0, 9900.0]));
}

#[test]
#[should_panic(expected = "at [1]: baseline 2.0, target 2.5")]
fn a_failed_assertion_says_where() {
    assert_close(&Host::new(), vec![1.0f32, 2.0], vec![1.0f32, 2.5]);
}
