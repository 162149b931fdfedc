//! Randomness as a function of position. Saved runs depend on every formula in this file.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

/// Random numbers that depend only on a seed, a purpose and a position.
///
/// It gives the same numbers in every release of firebox. For other distributions, seed a generator
/// of the `rand` crate with its [`bits`](Self::bits).
///
/// ```
/// use firebox_engine::Stream;
///
/// let roll = |iteration| Stream::new(7, "dice", [iteration, 0, 0]).below(6);
/// assert_eq!(roll(3), roll(3));
/// ```
#[derive(Clone, Debug)]
pub struct Stream(ChaCha8Rng);

impl Stream {
    /// The stream for `purpose` at `position`, which is any three counters.
    pub fn new(seed: u64, purpose: &str, position: [u64; 3]) -> Self {
        let [first, second, third] = position;
        let mut key = [0; 32];
        for (bytes, word) in key.as_chunks_mut().0.iter_mut().zip([seed, first, second, third]) {
            *bytes = word.to_le_bytes();
        }
        let mut generator = ChaCha8Rng::from_seed(key);
        generator.set_stream(purpose.bytes().fold(0, |hash, byte| absorb(hash, byte.into())));
        Self(generator)
    }

    /// 64 random bits.
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// A number in `[0, 1)`.
    pub fn uniform(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A number from the standard normal distribution.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * (1.0 - self.uniform()).ln()).sqrt();
        radius * (std::f64::consts::TAU * self.uniform()).cos()
    }

    /// An index below `len`, or 0 if that is 0. The bias is under `len / 2^64`.
    pub fn below(&mut self, len: usize) -> usize {
        ((u128::from(self.bits()) * len as u128) >> 64) as usize
    }

    /// Puts `items` in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// What the backend's generator is seeded for.
#[derive(Clone, Copy)]
pub(crate) enum Draws {
    Run = 0,
    EpochStart = 1,
    Fetch = 2,
    Step = 3,
    EpochEnd = 4,
}

/// The seeds for the backend's generator in one epoch. Two are needed for each iteration, so they
/// come from a cheap hash and not from ChaCha. All rounds but the iteration's are computed ahead.
#[derive(Debug, Default)]
pub(crate) struct DeviceSeeds([u64; 5]);

impl DeviceSeeds {
    pub(crate) fn new(seed: u64, rank: usize, epoch: u64) -> Self {
        let hash = |draws| [seed, draws as u64, rank as u64, epoch].into_iter().fold(0, absorb);
        Self(std::array::from_fn(hash))
    }

    #[inline]
    pub(crate) fn get(&self, draws: Draws, iteration: u64) -> u64 {
        absorb(self.0[draws as usize], iteration)
    }
}

/// One round of SplitMix64 over `hash` and `word`.
#[inline]
fn absorb(hash: u64, word: u64) -> u64 {
    let mut bits = (hash ^ word).wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_input_changes_the_stream() {
        let streams = [
            Stream::new(0, "a", [0, 0, 0]),
            Stream::new(1, "a", [0, 0, 0]),
            Stream::new(0, "b", [0, 0, 0]),
            Stream::new(0, "a", [1, 0, 0]),
            Stream::new(0, "a", [0, 1, 0]),
            Stream::new(0, "a", [0, 0, 1]),
        ];
        assert_eq!(BTreeSet::from(streams.map(|mut stream| stream.bits())).len(), 6);
    }

    #[test]
    fn normal_numbers_have_mean_zero_and_variance_one() {
        let mut stream = Stream::new(0, "normal", [0; 3]);
        let draws: Vec<f64> = (0..20_000).map(|_| stream.normal()).collect();
        let moment = |power| draws.iter().map(|x| x.powi(power)).sum::<f64>() / 20_000.0;
        assert!(moment(1).abs() < 0.03 && (moment(2) - 1.0).abs() < 0.04);
    }

    /// A checkpoint resumes exactly only while these hold.
    #[test]
    fn the_numbers_never_change() {
        let mut order = [0, 1, 2, 3, 4, 5, 6, 7];
        Stream::new(42, "shuffle", [1, 2, 3]).shuffle(&mut order);
        assert_eq!(order, [0, 1, 6, 7, 3, 4, 5, 2]);
        assert_eq!(DeviceSeeds::new(42, 0, 1).get(Draws::Step, 1), 0x3b17_42c2_ac02_c972);
    }
}
