use firebox_core::internal::late;
use firebox_core::internal::step_context::OpenGroup;
use firebox_core::operands::sum_dtype;
use firebox_core::{Backend, Model, Record, Result, Role, Tensor, Tensors};

use crate::skipping::are_non_finite;

const IS_SPOILT: &str = "is_spoilt";

/// The weighted mean of the gradients of the batches since the last update.
///
/// It is kept as a mean, not a sum, so a single batch costs nothing and an update from fewer
/// batches needs no correction. From the second batch on it is in `f32` or wider.
#[derive(Debug)]
pub(crate) struct Accumulator<B: Backend> {
    pub(crate) mean: Tensors<B::Tensor>,
    pub(crate) weight: f64,
    pub(crate) batches: u64,
    /// Whether a checkpoint left its gradients out because they were not finite.
    pub(crate) is_spoilt: bool,
    open: Option<OpenGroup>,
}

impl<B: Backend> Default for Accumulator<B> {
    fn default() -> Self {
        Self { mean: Tensors::new(), weight: 0.0, batches: 0, is_spoilt: false, open: None }
    }
}

impl<B: Backend> Accumulator<B> {
    /// Mixes in `gradients`, where a missing path counts as zero.
    pub(crate) fn mix(
        &mut self,
        backend: &B,
        mut gradients: Tensors<B::Tensor>,
        weight: f64,
    ) -> Result<()> {
        if weight == 0.0 {
            return Ok(());
        }
        let total = self.weight + weight;
        if self.weight > 0.0 {
            let (old_share, new_share) = (self.weight / total, weight / total);
            for (path, new) in &mut gradients {
                let wide = widened(backend, new)?;
                *new = match self.mean.get(path) {
                    Some(old) => {
                        backend.axpby(old_share, &widened(backend, old)?, new_share, &wide)?
                    }
                    None => backend.axpby(0.0, &wide, new_share, &wide)?,
                };
            }
            for (path, old) in &self.mean {
                if !gradients.contains_key(path) {
                    let old = widened(backend, old)?;
                    gradients.insert(path.clone(), backend.axpby(old_share, &old, 0.0, &old)?);
                }
            }
        }
        (self.mean, self.weight) = (gradients, total);
        Ok(())
    }

    /// Lets the engine of this thread notice if the run ends before these gradients are applied.
    pub(crate) fn leave_open(&mut self) {
        self.open = Some(OpenGroup::begin());
    }

    /// Puts a NaN back into gradients that were saved as spoilt, so that all ranks skip the update.
    pub(crate) fn respoil(&mut self, model: &impl Model<Backend = B>) -> Result<()> {
        if !std::mem::take(&mut self.is_spoilt) {
            return Ok(());
        }
        let (backend, trainable) = (model.backend(), model.trainable());
        let first = model.weights()?.into_iter().find(|(path, _)| trainable.contains(path));
        let Some((path, weight)) = first else { return Ok(()) };
        self.mix(backend, [(path, backend.axpby(f64::NAN, &weight, 0.0, &weight)?)].into(), 1.0)
    }

    /// There is no mean without any weight.
    pub(crate) fn into_mean(self) -> Option<Tensors<B::Tensor>> {
        (self.weight > 0.0).then_some(self.mean)
    }

    /// A checkpoint must not hold a NaN. So if the learner `skips` gradients that are not finite,
    /// only a flag is saved in their place.
    pub(crate) fn save(&self, backend: &B, skips: bool) -> Result<Record> {
        let is_spoilt =
            self.is_spoilt || skips && are_non_finite(backend, self.mean.values())?.contains(&true);
        let mean = if is_spoilt { Tensors::new() } else { self.mean.clone() };
        let record =
            Record::new().with_role(Role::Gradient).with_tensors(late::read(backend, mean)?);
        let record = if is_spoilt { record.with(IS_SPOILT, &true)? } else { record };
        record.with("weight", &self.weight)?.with("batches", &self.batches)
    }

    /// Rank 0 takes on the gradients of all `records`; the others only count the batches.
    pub(crate) fn load(backend: &B, records: &[&Record], rank: usize) -> Result<Self> {
        let mut loaded = Self::default();
        for record in records {
            loaded.batches = record.get("batches")?;
            loaded.is_spoilt |= record.cbor_values().contains_key(IS_SPOILT);
            if rank == 0 {
                loaded.mix(
                    backend,
                    backend.upload_named(record.tensors())?,
                    record.get("weight")?,
                )?;
            }
        }
        Ok(loaded)
    }
}

/// `x` in the type in which it is added up over steps. Half precision would lose the small terms.
pub(crate) fn widened<B: Backend>(backend: &B, x: &B::Tensor) -> Result<B::Tensor> {
    backend.cast(x, sum_dtype(x.dtype()))
}

#[cfg(test)]
mod tests {
    use firebox_core::{Host, HostTensor};

    use super::*;

    fn gradients(values: &[(&str, f64)]) -> Tensors<HostTensor> {
        values.iter().map(|&(path, value)| (path.into(), value.into())).collect()
    }

    #[test]
    fn a_gradient_that_a_batch_lacks_counts_as_zero() {
        let (host, mut group) = (Host::new(), Accumulator::default());
        group.mix(&host, gradients(&[("both", 4.0), ("early", 4.0)]), 1.0).unwrap();
        group.mix(&host, gradients(&[("both", 8.0), ("late", 8.0)]), 3.0).unwrap();
        assert_eq!(group.mean, gradients(&[("both", 7.0), ("early", 1.0), ("late", 6.0)]));
    }
}
