//! Reads a view in blocks of `f64` that stay in the processor's cache.

use std::sync::LazyLock;

use firebox_core::{DType, Result};

use crate::view::{Cursor, View};

/// The elements in a block: two sides' worth fit in the first-level cache.
const BLOCK: usize = 1024;
/// The blocks in one read from a file.
const BLOCKS_PER_READ: usize = 32;

/// Every `f16`, by its bits. Looking one up is several times faster than converting it.
static HALVES: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..=u16::MAX).map(|bits| half::f16::from_bits(bits).into()).collect());

pub(crate) struct Blocks<'a> {
    cursor: Cursor<'a>,
    dtype: DType,
    unread: usize,
    bytes: Vec<u8>,
    used: usize,
    values: Vec<f64>,
}

pub(crate) struct Block<'a> {
    pub values: &'a mut [f64],
    /// The same elements as they are stored.
    pub bytes: &'a [u8],
}

impl<'a> Blocks<'a> {
    pub(crate) fn new(view: &'a View) -> Result<Self> {
        let (cursor, dtype, unread) = (view.cursor()?, view.dtype, view.byte_len());
        Ok(Self { cursor, dtype, unread, bytes: Vec::new(), used: 0, values: Vec::new() })
    }

    /// The next block. Views of one length are cut into blocks at the same places.
    pub(crate) fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let block_bytes = BLOCK * self.dtype.size();
        if self.used == self.bytes.len() {
            if self.unread == 0 {
                return Ok(None);
            }
            self.bytes.resize(self.unread.min(BLOCKS_PER_READ * block_bytes), 0);
            self.cursor.fill(&mut self.bytes)?;
            self.unread -= self.bytes.len();
            self.used = 0;
        }
        let bytes = &self.bytes[self.used..self.bytes.len().min(self.used + block_bytes)];
        self.used += bytes.len();
        self.values.clear();
        let bits = bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair));
        match self.dtype {
            DType::F16 => {
                let halves = &*HALVES;
                self.values.extend(bits.map(|bits| f64::from(halves[usize::from(bits)])));
            }
            DType::BF16 => {
                self.values
                    .extend(bits.map(|bits| f64::from(f32::from_bits(u32::from(bits) << 16))));
            }
            dtype => dtype.decode(bytes, &mut self.values),
        }
        Ok(Some(Block { values: &mut self.values, bytes }))
    }
}
