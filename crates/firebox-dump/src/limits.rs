//! What a file may ask of a reader. Each limit is checked before anything is allocated for it.

use firebox_core::{Context, Result, bail, ensure};

pub(crate) const SAFETENSORS_HEADER_BYTES: u64 = 32 << 20;
/// NumPy's own limit.
pub(crate) const NPY_HEADER_BYTES: usize = 10_000;
pub(crate) const RECORD_FIELDS: usize = 1024;
/// For the text of a pickle. The data of its arrays stays in the file, except in protocol 0.
pub(crate) const PICKLE_BYTES: usize = 64 << 20;
pub(crate) const PICKLE_OPERATIONS: usize = 5_000_000;
pub(crate) const NESTING: usize = 64;
pub(crate) const RULES_BYTES: u64 = 1 << 20;
/// For a tensor that has to be in memory whole. One that streams may have any size.
const LOADED_BYTES: usize = (u32::MAX as usize).saturating_mul(2);

/// For the paths to all the objects and tensors in one file.
const PATH_BYTES: usize = 64 << 20;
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

/// Zeroed bytes, or an error where a plain allocation would end the process.
pub(crate) fn allocate(len: usize) -> Result<Vec<u8>> {
    ensure!(len <= LOADED_BYTES, "{len} bytes would have to be loaded; the limit is 8 GiB");
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).context(|| format!("cannot load {len} bytes"))?;
    bytes.resize(len, 0);
    Ok(bytes)
}

/// What is left for listing a file. A small pickle that shares its containers can have
/// astronomically many paths.
pub(crate) struct Budget(usize);

impl Budget {
    pub(crate) fn new() -> Self {
        Self(PATH_BYTES)
    }

    /// Once this has failed, it always does.
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 = self.0.saturating_sub(bytes);
        if self.0 == 0 {
            bail!("listing the file takes over {} MiB, which is the limit", PATH_BYTES >> 20);
        }
        Ok(())
    }

    pub(crate) fn spend_on_tensor(&mut self, name_bytes: usize) -> Result<()> {
        self.spend(256 + name_bytes)
    }
}

/// The start of a text from a file, short enough for a message.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(120)]
}
