//! Dropout whose mask is a hash of the element's index, so that the backward pass need not keep it.

use crate::machine::output::in_tasks;
use crate::machine::simd::{Simd, vectorized};
use crate::machine::threads::GRAIN;
use crate::machine::vector::{Lanes, Vector};

/// One draw of a mask.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    seed: u64,
    /// An element is dropped if its hash is less.
    threshold: u32,
    scale: f32,
}

impl Dropout {
    /// A mask that drops each element with `probability`, and scales up the others.
    pub fn new(probability: f64, seed: u64) -> Self {
        let threshold = (probability * 2.0_f64.powi(32)) as u32;
        Self { seed, threshold, scale: (1.0 / (1.0 - probability)) as f32 }
    }

    /// `x` times the mask, which is both the forward and the backward pass.
    pub fn apply(self, x: &[f32]) -> Vec<f32> {
        in_tasks(x.len(), GRAIN, |start, y| {
            let (x, mask) = (&x[start..][..y.len()], self.fork(start));
            vectorized!(|simd| y.write(
                #[inline(always)]
                |at| simd.load(&x[at]) * mask.factors(simd, at.start)
            ))
        })
    }

    /// An independent mask for each `index`, by SplitMix64.
    #[inline(always)]
    pub(crate) fn fork(self, index: usize) -> Self {
        let seed = (index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(self.seed);
        let seed = (seed ^ (seed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let seed = (seed ^ (seed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self { seed: seed ^ (seed >> 31), ..self }
    }

    /// The mask for 16 elements from `first` on. The hash is MurmurHash3's finaliser, with half of the
    /// seed mixed in before each round.
    #[inline(always)]
    pub(crate) fn factors<S: Simd>(self, simd: S, first: usize) -> Vector<S> {
        let mut hash = simd.count_from((first as u32).wrapping_add(self.seed as u32));
        for (shift, factor, key) in
            [(16, 0x85eb_ca6b, (self.seed >> 32) as u32), (13, 0xc2b2_ae35, 0)]
        {
            let high = simd.wrapping_dyn_shr_u32s(hash, simd.splat_u32s(shift));
            hash = simd.mul_u32s(simd.xor_u32s(hash, high), simd.splat_u32s(factor));
            hash = simd.xor_u32s(hash, simd.splat_u32s(key));
        }
        (!simd.below(hash, self.threshold)).keep(simd.splat(self.scale))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEN: usize = 1 << 18;

    fn dropped(seed: u64) -> Vec<bool> {
        Dropout::new(0.25, seed).apply(&vec![1.0; LEN]).into_iter().map(|y| y == 0.0).collect()
    }

    /// Within five standard deviations.
    fn assert_share(events: impl Iterator<Item = bool>, expected: f64) {
        let events = Vec::from_iter(events);
        let share = events.iter().filter(|&&event| event).count() as f64 / events.len() as f64;
        let deviation = (expected * (1.0 - expected) / events.len() as f64).sqrt();
        assert!((share - expected).abs() < 5.0 * deviation, "{share} is not {expected}");
    }

    #[test]
    fn elements_are_dropped_independently_of_their_neighbours_and_of_the_last_seed() {
        let (first, second) = (dropped(0), dropped(1));
        assert_share(first.iter().copied(), 0.25);
        assert_share(first.iter().zip(&second).map(|(a, b)| a & b), 0.0625);
        for distance in [1, 2, 3, 16, 128, 384, 4096, GRAIN] {
            assert_share(first.iter().zip(&first[distance..]).map(|(a, b)| a & b), 0.0625);
        }
    }
}
