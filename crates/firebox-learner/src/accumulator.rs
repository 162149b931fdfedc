use firebox_core::{Backend, Record, Result, Tensors};

/// The weighted mean of the gradients of a group of batches.
///
/// It is kept as a mean, not a sum, so a group of one costs nothing and a group that is cut short
/// needs no correction.
#[derive(Debug)]
pub(crate) struct Accumulator<B: Backend> {
    pub(crate) mean: Tensors<B::Tensor>,
    pub(crate) weight: f64,
    pub(crate) batches: u64,
}

impl<B: Backend> Default for Accumulator<B> {
    fn default() -> Self {
        Self { mean: Tensors::new(), weight: 0.0, batches: 0 }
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
                *new = match self.mean.get(path) {
                    Some(old) => backend.axpby(old_share, old, new_share, new)?,
                    None => backend.axpby(0.0, new, new_share, new)?,
                };
            }
            for (path, old) in &self.mean {
                if !gradients.contains_key(path) {
                    gradients.insert(path.clone(), backend.axpby(old_share, old, 0.0, old)?);
                }
            }
        }
        (self.mean, self.weight) = (gradients, total);
        Ok(())
    }

    pub(crate) fn save(&self, backend: &B) -> Result<Record> {
        let record = Record::new().with_tensors(backend.read_named(self.mean.clone())?);
        record.with("weight", &self.weight)?.with("batches", &self.batches)
    }

    /// Rank 0 takes on the gradients of all `records`; the others only learn how far the group is.
    pub(crate) fn load(backend: &B, records: &[&Record], rank: usize) -> Result<Self> {
        let mut loaded = Self::default();
        for record in records {
            loaded.batches = record.get("batches")?;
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
