//! A shuffle that takes no memory. Saved runs depend on every formula in this file.
//!
//! A Feistel cipher permutes the numbers of an even count of bits, the fewest that hold every index.
//! A result that is too large is enciphered again until it is an index. That ends, because the walk
//! along a cycle comes back to where it began, and it takes under four steps on average.

const ROUNDS: usize = 8;
/// With fewer bits in a half, some orders of a few items would be far likelier than others.
const MIN_HALF_BITS: u32 = 3;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// The numbers below a length, in a random order that can be read at any place.
#[derive(Clone, Debug)]
pub(crate) struct Permutation {
    len: u64,
    half_bits: u32,
    round_keys: [u64; ROUNDS],
}

impl Permutation {
    /// Any two keys give unrelated orders, neighbouring ones too.
    pub(crate) fn new(len: u64, key: u64) -> Self {
        let bits = u64::BITS - len.saturating_sub(1).leading_zeros();
        let mut state = mix(key) ^ len;
        let round_keys = std::array::from_fn(|_| {
            state = mix(state);
            state
        });
        Self { len, half_bits: bits.div_ceil(2).max(MIN_HALF_BITS), round_keys }
    }

    /// The number at `index`. An index past the length is its own number.
    pub(crate) fn get(&self, index: u64) -> u64 {
        if index >= self.len {
            return index;
        }
        let mut number = self.encipher(index);
        while number >= self.len {
            number = self.encipher(number);
        }
        number
    }

    fn encipher(&self, number: u64) -> u64 {
        let mask = (1 << self.half_bits) - 1;
        let (mut left, mut right) = (number >> self.half_bits, number & mask);
        for key in self.round_keys {
            (left, right) = (right, left ^ (mix(right ^ key) & mask));
        }
        left << self.half_bits | right
    }
}

/// One round of SplitMix64.
fn mix(word: u64) -> u64 {
    let mut bits = word.wrapping_add(GOLDEN_RATIO);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    fn order(len: u64, key: u64) -> Vec<u64> {
        let permutation = Permutation::new(len, key);
        (0..len).map(|index| permutation.get(index)).collect()
    }

    #[test]
    fn every_number_comes_once() {
        for len in (0..70).chain([255, 256, 257, 1024, 1025]) {
            let mut order = order(len, len + 5);
            order.sort_unstable();
            assert_eq!(order, Vec::from_iter(0..len));
        }
    }

    #[test]
    fn the_longest_orders_can_be_read_anywhere() {
        for len in [1 << 40, (1 << 62) + 1, u64::MAX] {
            let permutation = Permutation::new(len, 1);
            let numbers = BTreeSet::from_iter((len - 100..len).map(|index| permutation.get(index)));
            assert!(numbers.len() == 100 && numbers.iter().all(|&number| number < len));
        }
    }

    #[test]
    fn all_orders_of_a_few_items_are_equally_likely() {
        let mut counts = BTreeMap::new();
        for key in 0..12_000 {
            *counts.entry(order(4, key)).or_insert(0) += 1;
        }
        // Each is expected 500 times, give or take 22.
        assert!(counts.len() == 24 && counts.values().all(|count| (410..590).contains(count)));
    }

    #[test]
    fn neighbours_are_parted() {
        let order = order(10_000, 0);
        let distance: u64 = order.windows(2).map(|pair| pair[0].abs_diff(pair[1])).sum();
        // Two random numbers are a third of the length apart.
        assert!((3250..3420).contains(&(distance / 9_999)));
    }
}
