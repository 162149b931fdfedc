//! Short hashes that tell data from other data. Checkpoints hold them, so no formula may change.

use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Default)]
pub(crate) struct Fingerprint(Sha256);

impl Fingerprint {
    pub(crate) fn of(numbers: impl IntoIterator<Item = u64>) -> String {
        let mut fingerprint = Self::default();
        numbers.into_iter().for_each(|number| fingerprint.0.update(number.to_le_bytes()));
        fingerprint.finish()
    }

    pub(crate) fn of_indices(indices: &[usize]) -> String {
        Self::of(indices.iter().map(|&index| index as u64))
    }

    /// Adds a value of some `kind`, so that it cannot be mistaken for two or for another kind.
    pub(crate) fn add(&mut self, kind: u8, value: &[u8]) {
        self.0.update([kind]);
        self.0.update((value.len() as u64).to_le_bytes());
        self.0.update(value);
    }

    pub(crate) fn finish(self) -> String {
        self.0.finalize()[..6].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
