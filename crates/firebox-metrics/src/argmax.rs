//! The arg-max of scores in main memory, which is nearly all the cost of a classification metric.

use firebox_core::{Backend, DType, Host, HostTensor, Result, operands};

/// The index of the highest score along `axis`, the lowest on a tie, and how many scores are NaN or
/// infinite.
pub(crate) fn checked(scores: &HostTensor, axis: usize) -> Result<(HostTensor, usize)> {
    let lanes = operands::lanes(scores, axis)?;
    if scores.dtype() != DType::F32 || scores.is_empty() {
        let host = Host::new();
        return Ok((
            host.argmax(scores, axis)?,
            host.count_non_finite(scores)?.to_scalar()? as usize,
        ));
    }
    let values = scores.values::<f32>()?;
    let mut classes = vec![0; lanes.outer * lanes.inner];
    let is_finite = match lanes.inner {
        1 => of_rows(&values, lanes.len, &mut classes),
        inner => of_planes(&values, lanes.len, inner, &mut classes),
    };
    let non_finite = if is_finite { 0 } else { values.iter().filter(|x| !x.is_finite()).count() };
    Ok((HostTensor::new(lanes.reduced, classes)?, non_finite))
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

    pub(super) const LANES: usize = 8;

    /// Each lane keeps its highest score and where that first came, with no branch on the scores.
    /// The last block overlaps the one before it, so there is no remainder.
    #[target_feature(enable = "avx2")]
    pub(super) fn of_rows(values: &[f32], width: usize, classes: &mut [u32]) -> bool {
        let load =
            |&[a, b, c, d, e, f, g, h]: &[f32; LANES]| _mm256_setr_ps(a, b, c, d, e, f, g, h);
        let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
        let last_places = _mm256_add_epi32(lanes, _mm256_set1_epi32((width - LANES) as i32));
        // A sum is finite only if all its terms are, and adding is the cheapest test.
        let mut total = _mm256_setzero_ps();
        for (row, class) in values.chunks_exact(width).zip(classes) {
            let (Some(first), Some(last)) = (row.first_chunk(), row.last_chunk()) else {
                return false;
            };
            let (mut tops, mut best, mut sum) = (load(first), lanes, load(first));
            let mut visit = |block, places| {
                let is_higher = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_GT_OQ>(block, tops));
                best = _mm256_blendv_epi8(best, places, is_higher);
                (tops, sum) = (_mm256_max_ps(tops, block), _mm256_add_ps(sum, block));
            };
            let mut places = lanes;
            for block in row[LANES..].as_chunks().0 {
                places = _mm256_add_epi32(places, _mm256_set1_epi32(LANES as i32));
                visit(load(block), places);
            }
            visit(load(last), last_places);
            total = _mm256_add_ps(total, sum);
            *class = first_of_highest(tops, best);
        }
        let zero_or_nan = _mm256_sub_ps(total, total);
        _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(zero_or_nan, zero_or_nan)) == 0
    }

    /// The lowest of the `places` whose lanes have the highest score.
    #[target_feature(enable = "avx2")]
    fn first_of_highest(scores: __m256, places: __m256i) -> u32 {
        // Swapping halves, pairs and neighbours brings an extreme to every lane.
        const PAIRS: i32 = 0b01_00_11_10;
        const NEIGHBOURS: i32 = 0b10_11_00_01;
        let top = _mm256_max_ps(scores, _mm256_permute2f128_ps::<1>(scores, scores));
        let top = _mm256_max_ps(top, _mm256_permute_ps::<PAIRS>(top));
        let top = _mm256_max_ps(top, _mm256_permute_ps::<NEIGHBOURS>(top));
        // A lane with a lower score gets the highest place of all.
        let is_lower = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_LT_OQ>(scores, top));
        let first = _mm256_or_si256(places, is_lower);
        let first = _mm256_min_epu32(first, _mm256_permute2x128_si256::<1>(first, first));
        let first = _mm256_min_epu32(first, _mm256_shuffle_epi32::<PAIRS>(first));
        let first = _mm256_min_epu32(first, _mm256_shuffle_epi32::<NEIGHBOURS>(first));
        _mm256_cvtsi256_si32(first) as u32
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
            prop_assert_eq!(host.count_non_finite(&scores).unwrap().to_f64s(), [non_finite as f64]);
            if non_finite == 0 {
                prop_assert_eq!(classes.to_f64s(), host.argmax(&scores, 1).unwrap().to_f64s());
            }
        }
    }
}
