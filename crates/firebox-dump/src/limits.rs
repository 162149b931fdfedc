//! What a file may ask of a reader. Each limit is checked before anything is allocated for it.

use firebox_core::{Result, ensure};

pub(crate) const SAFETENSORS_HEADER_BYTES: u64 = 32 << 20;
/// NumPy's own limit.
pub(crate) const NPY_HEADER_BYTES: usize = 10_000;
pub(crate) const PICKLE_BYTES: u64 = 64 << 20;
pub(crate) const PICKLE_OPERATIONS: usize = 5_000_000;
pub(crate) const NESTING: usize = 64;
/// For the paths to all the containers and tensors in one pickle.
pub(crate) const PATH_BYTES: usize = 64 << 20;
pub(crate) const RULES_BYTES: u64 = 1 << 20;
/// For a tensor that has to be in memory whole. One that streams may have any size.
pub(crate) const LOADED_BYTES: usize = (u32::MAX as usize).saturating_mul(2);

const DIMENSIONS: usize = 32;
const FREE_GROWTH_BYTES: u64 = 1 << 30;
const GROWTH_FACTOR: u64 = 64;

pub(crate) fn check_dimensions(count: usize) -> Result<()> {
    ensure!(count <= DIMENSIONS, "the tensor has {count} dimensions; the limit is {DIMENSIONS}");
    Ok(())
}

/// Refuses data that inflates, or repeats by a stride of zero, far beyond its size in the file.
pub(crate) fn check_growth(stored: u64, grown: u64) -> Result<()> {
    ensure!(
        grown <= FREE_GROWTH_BYTES.max(stored.saturating_mul(GROWTH_FACTOR)),
        "{stored} stored bytes would grow to {grown}; the limit is 1 GiB, or {GROWTH_FACTOR} times \
         the stored size"
    );
    Ok(())
}

/// The start of a text from a file, short enough for a message.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(120)]
}
