//! Points out the gradients that should be zero, and that fail because they are rounding noise.
//!
//! Noise is what is left when large terms cancel. The terms are not in the dump, so the other
//! gradients of the same step stand in for their size.

use std::collections::HashMap;

use firebox_core::DType;

use crate::report::{Comparison, Hint, Status};

/// The least `rel_diff` of noise. Two runs' noise is unrelated, while a true gradient with a small
/// error stays close.
const UNLIKE: f64 = 1e-2;
/// The size that is assumed of the other gradients where none was dumped.
const USUAL_GRADIENT: f64 = 0.1;

pub(super) fn point_out(rows: &mut [Comparison]) {
    // The two largest of each step and rank, so that the largest is compared with the second.
    let mut largest: HashMap<_, [f64; 2]> = HashMap::new();
    for row in &*rows {
        if let Some(size) = gradient_size(row) {
            let [first, second] = largest.entry((row.step, row.rank)).or_default();
            (*first, *second) = (first.max(size), second.max(first.min(size)));
        }
    }
    for row in rows.iter_mut().filter(|row| row.status == Status::Fail) {
        if let Some(size) = gradient_size(row) {
            let [first, second] = largest[&(row.step, row.rank)];
            let others = if size < first { first } else { second };
            let scale = if others > 0.0 { others } else { USUAL_GRADIENT };
            row.hint = floor(row, scale).map(Hint::RoundingNoise).or(row.hint.take());
        }
    }
}

/// A gradient's root mean square on the side where it is smaller, as the other may have exploded.
fn gradient_size(row: &Comparison) -> Option<f64> {
    let mut names = [Some(&row.name), row.target.file.as_ref()].into_iter().flatten();
    let is_gradient = names.any(|name| name.to_ascii_lowercase().contains("grad"));
    let [baseline, target] = row.magnitudes.filter(|_| is_gradient)?;
    Some(baseline.min(target)).filter(|size| size.is_finite())
}

/// A floor that lets `row` pass, if it is noise beside gradients of the size `scale`.
fn floor(row: &Comparison, scale: f64) -> Option<f64> {
    let types = [row.baseline.as_ref()?.dtype?, row.target.dtype?];
    let bound = scale * noise_of(types[0])?.max(noise_of(types[1])?);
    let (difference, shape) = (row.difference.as_ref()?, row.target.shape.as_ref()?);
    // An earlier hint stands, unless the tensor is too short for it to mean anything: noise of the
    // form `[x, -x]`, as in the bias of two classes, always differs by a constant factor.
    let is_explained = row.hint.is_some() && shape.iter().product::<usize>() > 2;
    let is_noise = row.magnitudes?.iter().all(|&size| size <= bound)
        && difference.max_abs_diff <= 100.0 * bound
        && difference.rel_diff >= UNLIKE;
    // The next power of ten that leaves some room. It is parsed, as `powf` may be off in its last bit.
    let power = (3.0 * difference.max_abs_diff).log10().ceil();
    format!("1e{power}").parse().ok().filter(|_| is_noise && !is_explained)
}

/// The largest rounding error of a sum, relative to the size of its terms.
fn noise_of(dtype: DType) -> Option<f64> {
    match dtype {
        DType::F64 => Some(1e-12),
        DType::F32 => Some(5e-5),
        DType::F16 => Some(2e-3),
        DType::BF16 => Some(1e-2),
        _ => None,
    }
}
