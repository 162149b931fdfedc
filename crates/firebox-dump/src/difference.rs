//! How far two tensors are apart, in one pass over both.
//!
//! Both are streamed in blocks of `f64`. A block of ordinary numbers is summed in vector lanes, and
//! one with a NaN, an infinity or a mask element by element. Only if the squares leave the range of
//! `f64` is there a second pass, with scaled values.

use firebox_core::{Context, DType, HostTensor, Result, ensure};

use crate::blocks::Blocks;
use crate::shape::{beats, unravel};
use crate::view::View;

/// Independent partial sums, which the compiler keeps in vector registers.
const LANES: usize = 4;
/// Attention masks stand in for minus infinity with this or less.
const MASK: f64 = -1e9;
/// 2^600, which brings the squares of any `f64` that over- or underflow back into range.
const RESCALE: f64 = f64::from_bits((1023 + 600) << 52);

/// How far a target `t` is from its baseline `b`. All sums are taken in `f64`.
///
/// ```
/// use firebox_core::HostTensor;
/// use firebox_dump::Difference;
///
/// let baseline = HostTensor::new([2, 2], vec![1.0f32; 4])?;
/// let target = HostTensor::new([2, 2], vec![1.0f32, 1.0, 1.5, 1.0])?;
/// let difference = Difference::between(&baseline, &target)?;
/// assert_eq!((difference.max_abs_diff, difference.mean_abs_diff), (0.5, 0.125));
/// assert_eq!(difference.argmax, Some(vec![1, 0]));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    /// `Σ(t - b)² / Σ(t² + b²)`: 0 if equal, 1 if orthogonal, 2 if negated. An error of a fraction
    /// `e` in every element gives about `e² / 2`.
    pub rel_diff: f64,
    /// The largest `|t - b|`.
    pub max_abs_diff: f64,
    /// The mean of `|t - b|`.
    pub mean_abs_diff: f64,
    /// Where in the target the first largest `|t - b|` is, NaN being largest. `None` if empty.
    pub argmax: Option<Vec<usize>>,
    /// The baseline's value there.
    pub baseline_at_max: f64,
    /// The target's value there.
    pub target_at_max: f64,
}

impl Difference {
    /// Measures two tensors of any types. A NaN or an infinity in either makes `rel_diff` NaN.
    ///
    /// # Errors
    ///
    /// Fails if the shapes differ.
    pub fn between(baseline: &HostTensor, target: &HostTensor) -> Result<Self> {
        let (expected, found) = (baseline.shape(), target.shape());
        ensure!(expected == found, "the shapes {expected:?} and {found:?} differ");
        let sums = Sums::measure(&baseline.clone().into(), &target.clone().into(), Masks::Count)?;
        Ok(sums.difference(found))
    }
}

/// The [`Difference::rel_diff`] of two tensors of one shape.
pub fn rel_diff(baseline: &HostTensor, target: &HostTensor) -> Result<f64> {
    Ok(Difference::between(baseline, target)?.rel_diff)
}

/// What becomes of an infinity, or a stand-in for one, that both sides have in the same place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Masks {
    /// It enters the sums like any number.
    Count,
    /// It is left out, so that it neither fails the tensor nor drowns the other elements.
    Skip,
}

#[derive(Clone, Copy, Debug, Default)]
struct Peak {
    gap: f64,
    index: usize,
    baseline: f64,
    target: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sums {
    pub baseline_energy: f64,
    pub target_energy: f64,
    squared_gap: f64,
    gap: f64,
    peak: Option<Peak>,
    count: usize,
}

impl Sums {
    /// Streams two views of one length.
    pub(crate) fn measure(baseline: &View, target: &View, masks: Masks) -> Result<Self> {
        let sums = Self::measure_scaled(baseline, target, masks, 1.0)?;
        let energy = sums.baseline_energy + sums.target_energy;
        let scale = match sums.peak {
            Some(Peak { gap, .. }) if gap == 0.0 || !gap.is_finite() => return Ok(sums),
            Some(_) if energy > 1e300 => RESCALE.recip(),
            Some(_) if energy < 1e-270 => RESCALE,
            _ => return Ok(sums),
        };
        Ok(Self {
            gap: sums.gap,
            peak: sums.peak,
            ..Self::measure_scaled(baseline, target, masks, scale)?
        })
    }

    fn measure_scaled(baseline: &View, target: &View, masks: Masks, scale: f64) -> Result<Self> {
        let types = [baseline.dtype, target.dtype];
        let wide_integers = types.iter().all(|dtype| !dtype.is_float())
            && types.iter().any(|dtype| dtype.size() == 8);
        let mut baseline = Blocks::new(baseline).context(|| "the baseline")?;
        let mut target = Blocks::new(target).context(|| "the target")?;
        let mut sums = Self::default();
        while let Some(b) = baseline.next_block().context(|| "the baseline")?
            && let Some(t) = target.next_block().context(|| "the target")?
        {
            if wide_integers {
                // An `f64` cannot tell all 64-bit integers apart.
                let exact = |dtype, bytes: &[u8], values: &[f64], at: usize| match dtype {
                    DType::I64 => i64::from_le_bytes(bytes.as_chunks().0[at]).into(),
                    DType::U64 => u64::from_le_bytes(bytes.as_chunks().0[at]).into(),
                    _ => i128::from(values[at] as i64),
                };
                for at in 0..b.values.len() {
                    let x = exact(types[0], b.bytes, b.values, at);
                    let gap = exact(types[1], t.bytes, t.values, at).abs_diff(x);
                    sums.add_one(b.values[at], t.values[at], gap as f64);
                }
                continue;
            }
            if scale != 1.0 {
                b.values.iter_mut().chain(&mut *t.values).for_each(|value| *value *= scale);
            }
            sums.add_block(b.values, t.values, masks);
        }
        Ok(sums)
    }

    fn add_block(&mut self, baseline: &[f64], target: &[f64], masks: Masks) {
        let (baseline_lanes, baseline_rest) = baseline.as_chunks();
        let (target_lanes, target_rest) = target.as_chunks();
        let [sums @ .., largest] = lane_sums(baseline_lanes, target_lanes);
        let [baseline_energy, target_energy, squared_gap, gap]: [f64; 4] =
            sums.map(|lanes| lanes.iter().sum());
        let largest = largest.into_iter().fold(0.0, f64::max);
        // False for NaN too, so anything unusual is looked at element by element.
        let is_plain = baseline_energy + target_energy < MASK * MASK;
        if !is_plain {
            return self.add_each(baseline, target, masks);
        }
        if self.peak.is_none_or(|peak| largest > peak.gap)
            && let Some(at) =
                baseline.iter().zip(target).position(|(b, t)| (t - b).abs() == largest)
        {
            let (index, baseline, target) = (self.count + at, baseline[at], target[at]);
            self.peak = Some(Peak { gap: largest, index, baseline, target });
        }
        self.baseline_energy += baseline_energy;
        self.target_energy += target_energy;
        self.squared_gap += squared_gap;
        self.gap += gap;
        self.count += baseline_lanes.len() * LANES;
        self.add_each(baseline_rest, target_rest, masks);
    }

    fn add_each(&mut self, baseline: &[f64], target: &[f64], masks: Masks) {
        for (&b, &t) in baseline.iter().zip(target) {
            if masks == Masks::Skip && b == t && (b <= MASK || b.is_infinite()) {
                self.peak.get_or_insert(Peak {
                    gap: 0.0,
                    index: self.count,
                    baseline: b,
                    target: t,
                });
                self.count += 1;
            } else {
                self.add_one(b, t, (t - b).abs());
            }
        }
    }

    fn add_one(&mut self, baseline: f64, target: f64, gap: f64) {
        if self.peak.is_none_or(|peak| beats(gap, peak.gap)) {
            self.peak = Some(Peak { gap, index: self.count, baseline, target });
        }
        self.baseline_energy += baseline * baseline;
        self.target_energy += target * target;
        self.squared_gap += gap * gap;
        self.gap += gap;
        self.count += 1;
    }

    pub(crate) fn rel_diff(&self) -> f64 {
        match self.peak.unwrap_or_default().gap {
            0.0 => 0.0,
            _ => self.squared_gap / (self.baseline_energy + self.target_energy),
        }
    }

    /// The root mean square of the baseline and of the target.
    pub(crate) fn magnitudes(&self) -> [f64; 2] {
        let energies = [self.baseline_energy, self.target_energy];
        energies.map(|energy| (energy / self.count.max(1) as f64).sqrt())
    }

    /// The factor that takes the baseline closest to the target, and the `rel_diff` that is left.
    pub(crate) fn best_factor(&self) -> (f64, f64) {
        let product = (self.baseline_energy + self.target_energy - self.squared_gap) / 2.0;
        let factor = product / self.baseline_energy;
        let explained = factor * product;
        (factor, (self.target_energy - explained) / (self.target_energy + explained))
    }

    pub(crate) fn difference(&self, shape: &[usize]) -> Difference {
        let peak = self.peak.unwrap_or_default();
        Difference {
            rel_diff: self.rel_diff(),
            max_abs_diff: peak.gap,
            mean_abs_diff: self.gap / self.count.max(1) as f64,
            argmax: self.peak.map(|peak| unravel(peak.index, shape)),
            baseline_at_max: peak.baseline,
            target_at_max: peak.target,
        }
    }
}

/// `Σb²`, `Σt²`, `Σ(t - b)²`, `Σ|t - b|` and `max |t - b|`. Most of the time is spent here.
// If the compiler sees the lanes being added up, it packs different sums into one register.
#[inline(never)]
fn lane_sums(baseline: &[[f64; LANES]], target: &[[f64; LANES]]) -> [[f64; LANES]; 5] {
    let [mut b2, mut t2, mut gap2, mut gaps, mut largest] = [[0.0; LANES]; 5];
    for (b, t) in baseline.iter().zip(target) {
        for lane in 0..LANES {
            let gap = (t[lane] - b[lane]).abs();
            b2[lane] += b[lane] * b[lane];
            t2[lane] += t[lane] * t[lane];
            gap2[lane] += gap * gap;
            gaps[lane] += gap;
            // Unlike `f64::max`, this is a single instruction.
            largest[lane] = if largest[lane] > gap { largest[lane] } else { gap };
        }
    }
    [b2, t2, gap2, gaps, largest]
}
