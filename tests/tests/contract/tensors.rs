//! The contract of `Backend`.

use firebox::{Backend, DType, Distance, Host, HostTensor, Result, Stream, Tensor};

use crate::{Subject, assert_near};

const FLOATS: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::BF16];

/// Few distinct values, so that there are ties. Every type holds them exactly.
fn sample(dtype: DType, shape: &[usize], seed: u64) -> HostTensor {
    let mut stream = Stream::new(seed, "contract", [0; 3]);
    let value = |_| match dtype {
        DType::Bool => stream.below(2) as f64,
        _ if dtype.is_float() => stream.below(7) as f64 / 2.0 - 1.5,
        _ => stream.below(100) as f64,
    };
    let values = Vec::from_iter((0..shape.iter().product::<usize>()).map(value));
    HostTensor::from_f64s(dtype, shape, &values).unwrap()
}

fn labels(shape: &[usize], values: impl IntoIterator<Item = i32>) -> HostTensor {
    HostTensor::new(shape, values.into_iter().take(shape.iter().product()).collect()).unwrap()
}

/// Those of `dtypes` that the backend has. It must refuse the others by name.
fn supported(backend: &impl Backend, dtypes: &[DType]) -> Vec<DType> {
    let has = |&dtype: &DType| {
        let zero = HostTensor::from_bytes(dtype, [1], vec![0; dtype.size()]).unwrap();
        let refusal = backend.upload(&zero).err().map(|error| error.to_string());
        refusal
            .inspect(|error| assert!(error.contains(&format!("no {dtype} ")), "{error}"))
            .is_none()
    };
    dtypes.iter().copied().filter(has).collect()
}

/// Requires that an operation on the backend gives what its host default gives, or the same error.
macro_rules! like_host {
    ($backend:expr, |$on:ident, $($operand:ident),*| $operation:expr) => {{
        let expected = { let $on = Host::new(); $(let $operand = $operand.clone();)* $operation };
        let $on = $backend;
        $(let $operand = $on.upload(&$operand).unwrap();)*
        let what = format!("{} of {:?}", stringify!($operation), ($(&$operand,)*));
        compare($on, $operation, expected, &what)
    }};
}

/// Returns whether there was a result, rather than an error.
#[track_caller]
fn compare<B: Backend>(
    on: &B,
    found: Result<B::Tensor>,
    expected: Result<HostTensor>,
    what: &str,
) -> bool {
    let (found, expected) = match (found, expected) {
        (Ok(found), Ok(expected)) => (found, expected),
        (found, expected) => {
            let text = |error: Option<firebox::Error>| error.map(|error| error.to_string());
            assert_eq!(text(found.err()), text(expected.err()), "{what}");
            return false;
        }
    };
    let read = on.read(&found).unwrap();
    assert_eq!((found.dtype(), found.shape()), (read.dtype(), read.shape()), "{what}");
    let both_integers = !read.dtype().is_float() && !expected.dtype().is_float();
    assert!(both_integers || read.dtype() == expected.dtype(), "{what}: {read:?}");
    let tolerance = match read.dtype() {
        DType::F16 | DType::BF16 => 2e-2,
        DType::F32 => 1e-5,
        _ => 1e-12,
    };
    assert_near(&read, &expected, tolerance, what);
    true
}

pub(crate) fn each_type_and_rank_survives_a_round_trip(subject: &impl Subject) {
    let backend = subject.backend();
    let dtypes = supported(&backend, DType::ALL);
    for needed in [DType::F32, DType::I32, DType::Bool] {
        assert!(dtypes.contains(&needed), "{needed} is missing");
    }
    for dtype in dtypes {
        for rank in 0..=5 {
            let shape = &[3, 1, 2, 5, 2][..rank];
            // Any byte below 64 makes a finite float, and a wide integer that no float could hold.
            let limit = if dtype == DType::Bool { 2 } else { 61 };
            let len = shape.iter().product::<usize>() * dtype.size();
            let bytes = Vec::from_iter((1..=len).map(|index| (index * 7 % limit) as u8));
            let tensor = HostTensor::from_bytes(dtype, shape, bytes).unwrap();
            let uploaded = backend.upload(&tensor).unwrap();
            assert_eq!((uploaded.dtype(), uploaded.shape()), (dtype, shape));
            assert_eq!(backend.read(&uploaded).unwrap(), tensor);
        }
    }
    backend.sync().unwrap();
}

pub(crate) fn one_read_keeps_the_order_of_mixed_kinds(subject: &impl Subject) {
    let backend = subject.backend();
    let tensors = [
        sample(DType::I32, &[4], 1),
        sample(DType::F32, &[0, 3], 2),
        sample(DType::Bool, &[2, 2], 3),
        sample(DType::F32, &[3], 4),
        sample(DType::I32, &[], 5),
    ];
    let uploaded = tensors.each_ref().map(|tensor| backend.upload(tensor).unwrap());
    assert_eq!(backend.read_many(&uploaded).unwrap(), tensors);
    assert_eq!(backend.read_many(&[]).unwrap(), []);
}

pub(crate) fn arithmetic_matches_the_host(subject: &impl Subject) {
    let backend = &subject.backend();
    for dtype in supported(backend, &FLOATS) {
        let (x, y) = (sample(dtype, &[3, 2, 4], 1), sample(dtype, &[3, 2, 4], 2));
        let (factor, sum) = (HostTensor::scalar(0.3f32), HostTensor::scalar(25f32));
        // Its square is too much for half precision.
        let large = HostTensor::from_f64s(dtype, [2], &[512.0, -384.0]).unwrap();
        assert!(like_host!(backend, |on, x, y| on.axpby(0.75, &x, -0.3, &y)));
        assert!(like_host!(backend, |on, x, factor| on.scale(&x, &factor)));
        assert!(like_host!(backend, |on, x, large| on.sum_squares(&[x, large])));
        for max_norm in [2.0, 7.0] {
            assert!(like_host!(backend, |on, sum| on.clip_factor(&sum, max_norm)));
        }
        for distance in [Distance::Absolute, Distance::Squared] {
            assert!(like_host!(backend, |on, x, y| on.row_distances(&x, &y, distance)));
        }
    }
}

pub(crate) fn non_finite_values_are_counted(subject: &impl Subject) {
    let broken = vec![1.0, f32::NAN, f32::INFINITY, f32::MAX, f32::NEG_INFINITY].into();
    for x in [broken, sample(DType::F32, &[5], 1), sample(DType::I32, &[5], 1)] {
        assert!(like_host!(&subject.backend(), |on, x| on.count_non_finite(&x)));
    }
}

pub(crate) fn reductions_along_an_axis_match_the_host(subject: &impl Subject) {
    let backend = &subject.backend();
    let shapes: [(&[usize], usize); 5] =
        [(&[6, 5], 1), (&[7], 0), (&[2, 4, 3, 2], 1), (&[3, 2, 300], 2), (&[4, 1], 1)];
    for dtype in supported(backend, &FLOATS) {
        // A GPU compiles kernels for each type and shape.
        for (shape, axis) in &shapes[..if dtype == DType::F32 { shapes.len() } else { 1 }] {
            let (x, axis) = (sample(dtype, shape, 3), *axis);
            let reduced = [&shape[..axis], &shape[axis + 1..]].concat();
            let y = labels(&reduced, [3, 0, -100, 1, 9999, 2].into_iter().cycle());
            assert!(like_host!(backend, |on, x| on.max(&x, axis)));
            assert!(like_host!(backend, |on, x| on.argmax(&x, axis)));
            assert!(like_host!(backend, |on, x, y| on.label_ranks(&x, &y, axis)));
            assert!(like_host!(backend, |on, x, y| on.log_likelihoods(&x, &y, axis)));
        }
    }
}

pub(crate) fn masked_and_broken_logits_match_the_host(subject: &impl Subject) {
    let (backend, masked) = (&subject.backend(), f32::NEG_INFINITY);
    let rows = [[0.0, masked, 1.0], [masked, 900.0, 901.0], [masked; 3], [f32::INFINITY, 0.0, 1.0]];
    let x = HostTensor::new([4, 3], rows.concat()).unwrap();
    let y = labels(&[4], [1, 1, 2, 2]);
    // Along the other axis, no lane is wholly masked.
    assert!(like_host!(backend, |on, x| on.max(&x, 0)));
    assert!(like_host!(backend, |on, x| on.argmax(&x, 1)));
    assert!(like_host!(backend, |on, x, y| on.label_ranks(&x, &y, 1)));
    assert!(like_host!(backend, |on, x, y| on.log_likelihoods(&x, &y, 1)));
    let x = HostTensor::new([4, 3], [[0.0, f32::NAN, 1.0]; 4].concat()).unwrap();
    assert!(like_host!(backend, |on, x, y| on.log_likelihoods(&x, &y, 1)));
}

pub(crate) fn empty_tensors_match_the_host(subject: &impl Subject) {
    let backend = &subject.backend();
    let (x, y, thin) =
        (sample(DType::F32, &[0, 3], 1), labels(&[0], []), sample(DType::F32, &[2, 0], 1));
    assert!(like_host!(backend, |on, x| on.axpby(1.0, &x, 2.0, &x)));
    assert!(like_host!(backend, |on, x| on.sum_squares(&[x])));
    assert!(like_host!(backend, |on, x| on.count_non_finite(&x)));
    assert!(like_host!(backend, |on, x| on.max(&x, 1)));
    assert!(like_host!(backend, |on, x| on.argmax(&x, 1)));
    assert!(like_host!(backend, |on, x, y| on.label_ranks(&x, &y, 1)));
    assert!(like_host!(backend, |on, x, y| on.log_likelihoods(&x, &y, 1)));
    assert!(like_host!(backend, |on, thin| on.row_distances(&thin, &thin, Distance::Squared)));
}

pub(crate) fn wrong_operands_are_errors(subject: &impl Subject) {
    let backend = &subject.backend();
    let (x, other) = (sample(DType::F32, &[2, 3], 1), sample(DType::F32, &[3, 2], 1));
    let y = labels(&[3], [0, 1, 2]);
    assert!(!like_host!(backend, |on, x, other| on.axpby(1.0, &x, 1.0, &other)));
    assert!(!like_host!(backend, |on, x| on.scale(&x, &x)));
    assert!(!like_host!(backend, |on, y| on.sum_squares(&[y])));
    assert!(!like_host!(backend, |on, x| on.clip_factor(&x, 1.0)));
    assert!(!like_host!(backend, |on, x| on.max(&x, 2)));
    assert!(!like_host!(backend, |on, y| on.argmax(&y, 0)));
    assert!(!like_host!(backend, |on, x, y| on.label_ranks(&x, &y, 1)));
    assert!(!like_host!(backend, |on, x| on.log_likelihoods(&x, &x, 1)));
    assert!(!like_host!(backend, |on, x, other| on.row_distances(&x, &other, Distance::Absolute)));
}

pub(crate) fn casts_match_the_host(subject: &impl Subject) {
    let backend = subject.backend();
    let floats = supported(&backend, &FLOATS);
    for (&from, &to) in floats.iter().flat_map(|from| floats.iter().map(move |to| (from, to))) {
        for shape in [&[2, 3][..], &[0]] {
            let x = sample(from, shape, 1);
            assert!(like_host!(&backend, |on, x| on.cast(&x, to)));
            assert!(!like_host!(&backend, |on, x| on.cast(&x, DType::I32)));
        }
    }
}

pub(crate) fn a_small_factor_scales_half_precision(subject: &impl Subject) {
    let backend = subject.backend();
    for dtype in supported(&backend, &FLOATS) {
        let x = backend.upload(&HostTensor::from_f64s(dtype, [1], &[32768.0]).unwrap()).unwrap();
        let factor = backend.upload(&2f32.powi(-28).into()).unwrap();
        let scaled = backend.read(&backend.scale(&x, &factor).unwrap()).unwrap();
        assert_eq!((scaled.dtype(), scaled.to_f64s()), (dtype, vec![2f64.powi(-13)]));
    }
}

/// From this length on, flex adds in an order that changes from call to call.
#[cfg(any(feature = "burn", feature = "burn021"))]
pub(crate) fn a_long_sum_is_taken_in_parts_that_repeat(subject: &impl Subject) {
    const TOO_LONG: usize = 4 << 20;
    let backend = subject.backend();
    if !subject.is_exact() {
        return;
    }
    let values = Vec::from_iter((0..TOO_LONG + 100_000).map(|index| (index % 1009) as f32 / 7.0));
    let sum = |parts: &[&[f32]]| {
        let parts =
            Vec::from_iter(parts.iter().map(|part| backend.upload(&part.to_vec().into()).unwrap()));
        backend.read(&backend.sum_squares(&parts).unwrap()).unwrap()
    };
    let (first, rest) = values.split_at(TOO_LONG - 1);
    assert_eq!(sum(&[&values]), sum(&[first, rest]));
}
