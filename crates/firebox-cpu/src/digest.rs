//! The hash and the sum of squares of many floats, in one pass. Stored journals depend on the hash.

use firebox_core::internal::digest::{Digest, mix};

use crate::machine::simd::vectorized;
use crate::machine::threads::{self, GRAIN};

/// Four vectors, so that the multiplications need not wait for each other.
const LANES: usize = 64;
const CHUNK: usize = 2 * GRAIN;
/// Fewer chunks than this take less time than waking another thread.
const CHUNKS_TO_SHARE: usize = 16;

/// The digest of all `pieces`, in this order.
pub fn digest(pieces: &[&[f32]]) -> Digest {
    let chunks = Vec::from_iter(pieces.iter().flat_map(|piece| piece.chunks(CHUNK)));
    let each = match chunks.iter().map(|chunk| chunk.len()).sum::<usize>() / CHUNK {
        ..CHUNKS_TO_SHARE => chunks.into_iter().map(of_chunk).collect(),
        _ => threads::map(chunks.into_iter(), of_chunk),
    };
    Digest::of_all(each).unwrap_or_default()
}

fn of_chunk(values: &[f32]) -> Digest {
    let (rows, rest) = values.as_chunks::<LANES>();
    let (hashes, sums) = vectorized!(|simd| {
        let (mut hashes, mut sums) = ([0u32; LANES], [0.0f32; LANES]);
        for row in rows {
            for (hash, x) in hashes.iter_mut().zip(row) {
                *hash = (*hash ^ x.to_bits()).wrapping_mul(0x9e37_79b1).rotate_left(15);
            }
            for (sum, x) in sums.iter_mut().zip(row) {
                *sum += x * x;
            }
        }
        (hashes, sums)
    });
    let words = hashes.into_iter().chain(rest.iter().map(|x| x.to_bits()));
    let hash = words.map(u64::from).fold(values.len() as u64, mix);
    let wide_squares = |values: &[f32]| values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>();
    let squares = sums.into_iter().map(f64::from).sum::<f64>() + wide_squares(rest);
    // The squares of large finite values overflow in `f32`, and must not read as an infinity.
    let squares = if squares.is_infinite() { wide_squares(values) } else { squares };
    Digest { hash: Some(hash), squares }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(len: usize) -> Vec<f32> {
        (0..len).map(|index| (index % 1000) as f32 / 500.0 - 1.0).collect()
    }

    #[test]
    fn one_other_bit_or_another_order_changes_the_hash() {
        let original = values(CHUNKS_TO_SHARE * CHUNK + 70);
        let hash = |values: &[f32]| digest(&[values]).hash;
        for index in [0, 63, 64, CHUNK, original.len() - 1] {
            for bit in [0, 31] {
                let mut changed = original.clone();
                changed[index] = f32::from_bits(changed[index].to_bits() ^ 1 << bit);
                assert_ne!(hash(&changed), hash(&original), "bit {bit} of {index}");
            }
            let mut swapped = original.clone();
            swapped.swap(index, 128);
            assert_ne!(hash(&swapped), hash(&original), "{index} in the place of 128");
        }
    }

    #[test]
    fn the_squares_are_finite_if_the_values_are() {
        let (small, large) = (values(1000), [1e30; 100]);
        let exact: f64 = small.iter().map(|&x| f64::from(x).powi(2)).sum();
        assert!((digest(&[&small]).squares / exact - 1.0).abs() < 1e-6);
        assert!((digest(&[&small, &large]).squares / 1e62 - 1.0).abs() < 1e-6);
        assert!(digest(&[&small, &[f32::NAN; 100]]).squares.is_nan());
    }
}
