//! The arg-max of scores in main memory, which is nearly all the cost of a classification metric.

use firebox_core::{Backend, DType, Host, HostTensor, Result, operands};

/// The index of the highest score along `axis`, the lowest on a tie, and how many scores are NaN or
/// infinite.
pub(crate) fn checked(scores: &HostTensor, axis: usize) -> Result<(HostTensor, HostTensor)> {
    let lanes = operands::lanes(scores, axis)?;
    if scores.dtype() != DType::F32 || scores.is_empty() {
        let host = Host::new();
        return Ok((host.argmax(scores, axis)?, host.count_non_finite(scores)?));
    }
    let values = scores.values::<f32>()?;
    let mut classes = vec![0; lanes.outer * lanes.inner];
    let is_finite = match lanes.inner {
        1 => of_rows(&values, lanes.len, &mut classes),
        inner => of_planes(&values, lanes.len, inner, &mut classes),
    };
    let non_finite = if is_finite { 0 } else { values.iter().filter(|x| !x.is_finite()).count() };
    Ok((HostTensor::new(lanes.reduced, classes)?, HostTensor::scalar(non_finite as u64)))
}

/// For `[N, C, ...]`: compares whole planes, so that memory is read in order. Returns whether
/// every score is finite.
fn of_planes(values: &[f32], planes: usize, area: usize, classes: &mut [u32]) -> bool {
    let mut tops = vec![0.0; area];
    for (sample, classes) in values.chunks(planes * area).zip(classes.chunks_mut(area)) {
        tops.fill(f32::NEG_INFINITY);
        for (class, plane) in (0..).zip(sample.chunks(area)) {
            for ((&score, top), best) in plane.iter().zip(&mut tops).zip(&mut *classes) {
                (*top, *best) = if score > *top { (score, class) } else { (*top, *best) };
            }
        }
    }
    all_finite(values)
}

/// For `[..., C]`. Returns `true` only if every score is finite.
fn of_rows(values: &[f32], width: usize, classes: &mut [u32]) -> bool {
    #[cfg(target_arch = "x86_64")]
    if width >= avx2::LANES && is_x86_feature_detected!("avx2") {
        #[allow(unsafe_code, reason = "the compiler does not vectorise an arg-max by itself")]
        // SAFETY: the processor was just found to have AVX2.
        return unsafe { avx2::of_rows(values, width, classes) };
    }
    for (row, class) in values.chunks(width).zip(classes) {
        let top = row.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        *class = row.iter().position(|&score| score == top).unwrap_or(0) as u32;
    }
    all_finite(values)
}

/// Has no early exit, so that it compiles to vector instructions.
fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::hint::select_unpredictable;

    pub(super) const LANES: usize = 8;

    /// Goes over each row twice, with no branch on the scores: for the highest, then for its place.
    /// The last block overlaps the one before it, so there is no remainder.
    #[target_feature(enable = "avx2")]
    pub(super) fn of_rows(values: &[f32], width: usize, classes: &mut [u32]) -> bool {
        let load =
            |&[a, b, c, d, e, f, g, h]: &[f32; LANES]| _mm256_setr_ps(a, b, c, d, e, f, g, h);
        // A sum is finite only if all its terms are, and adding is the cheapest test.
        let mut total = _mm256_setzero_ps();
        for (row, class) in values.chunks_exact(width).zip(classes) {
            let (blocks, _) = row.as_chunks();
            let Some(last) = row.last_chunk().map(load) else { return false };
            let (mut top, mut sum) = (last, last);
            for block in blocks.iter().map(load) {
                (top, sum) = (_mm256_max_ps(top, block), _mm256_add_ps(sum, block));
            }
            total = _mm256_add_ps(total, sum);
            // Swapping halves, pairs and neighbours brings the highest score to every lane.
            top = _mm256_max_ps(top, _mm256_permute2f128_ps::<1>(top, top));
            top = _mm256_max_ps(top, _mm256_permute_ps::<0b01_00_11_10>(top));
            top = _mm256_max_ps(top, _mm256_permute_ps::<0b10_11_00_01>(top));

            let matches = |block| _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_EQ_OQ>(block, top));
            let mut first = (width - LANES, matches(last));
            for (index, block) in blocks.iter().enumerate().rev() {
                let lanes = matches(load(block));
                first = select_unpredictable(lanes != 0, (index * LANES, lanes), first);
            }
            *class = first.0 as u32 + first.1.trailing_zeros();
        }
        let zero_or_nan = _mm256_sub_ps(total, total);
        _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(zero_or_nan, zero_or_nan)) == 0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn scores() -> impl Strategy<Value = HostTensor> {
        let score = prop_oneof![
            400 => (-30i8..30).prop_map(f32::from),
            20 => proptest::sample::select(vec![-0.0, f32::MAX, f32::MIN]),
            1 => proptest::sample::select(vec![f32::NAN, f32::INFINITY, f32::NEG_INFINITY]),
        ];
        (1..4usize, 1..70usize, 1..3usize).prop_flat_map(move |(rows, classes, area)| {
            proptest::collection::vec(score.clone(), rows * classes * area)
                .prop_map(move |scores| HostTensor::new([rows, classes, area], scores).unwrap())
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn the_fast_path_agrees_with_the_reference(scores in scores()) {
            let (classes, non_finite) = checked(&scores, 1).unwrap();
            let host = Host::new();
            prop_assert_eq!(non_finite.to_f64s(), host.count_non_finite(&scores).unwrap().to_f64s());
            if non_finite.to_f64s() == [0.0] {
                prop_assert_eq!(classes.to_f64s(), host.argmax(&scores, 1).unwrap().to_f64s());
            }
        }
    }
}
