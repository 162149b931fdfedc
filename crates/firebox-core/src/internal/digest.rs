//! A few bytes that stand for many tensors, so that two runs can be compared without them.

use crate::HostTensor;

/// Stored journals depend on how each backend computes this.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    /// A hash of the bits. It compares only with one from the same backend, and a GPU gives none.
    pub hash: Option<u64>,
    /// The sum of the squares of the elements.
    pub squares: f64,
}

impl Digest {
    pub fn of(tensor: &HostTensor) -> Self {
        let (words, rest) = tensor.bytes().as_chunks();
        let words = words.iter().map(|&word| u64::from_le_bytes(word));
        let hash = words.chain(rest.iter().map(|&byte| byte.into())).fold(0, mix);
        Self { hash: Some(hash), squares: tensor.to_f64s().iter().map(|x| x * x).sum() }
    }

    /// Combines `digests` into one, whose hash depends on their order.
    pub fn of_all(digests: impl IntoIterator<Item = Self>) -> Option<Self> {
        digests.into_iter().reduce(|all, next| Self {
            hash: all.hash.zip(next.hash).map(|(hash, word)| mix(hash, word)),
            squares: all.squares + next.squares,
        })
    }
}

/// Adds `word` to `hash`. Changing just one of the two always changes the result.
#[inline]
pub fn mix(hash: u64, word: u64) -> u64 {
    let product = (hash.rotate_left(23) ^ word).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ product >> 29
}
