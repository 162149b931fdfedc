use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Backend, HostTensor, Result};

/// The backend of [`HostTensor`]s, for loops that need no tensor library.
///
/// Clones share one random generator, which the engine seeds like that of any device.
#[derive(Clone, Debug, Default)]
pub struct Host {
    generator: Arc<AtomicU64>,
}

impl Host {
    /// A backend whose generator starts from seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Draws a number in `[0, 1)` from the generator (SplitMix64).
    pub fn random(&self) -> f64 {
        const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
        let mut bits = self.generator.fetch_add(STEP, Ordering::Relaxed).wrapping_add(STEP);
        bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ bits >> 31) >> 11) as f64 / (1u64 << 53) as f64
    }
}

impl Backend for Host {
    type Tensor = HostTensor;

    fn name(&self) -> String {
        "host".into()
    }

    #[inline]
    fn seed(&self, seed: u64) {
        self.generator.store(seed, Ordering::Relaxed);
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn upload(&self, tensor: &HostTensor) -> Result<HostTensor> {
        tensor.fetched()
    }

    fn read_many(&self, tensors: &[HostTensor]) -> Result<Vec<HostTensor>> {
        Ok(tensors.to_vec())
    }

    fn is_cpu(&self) -> bool {
        true
    }
}
