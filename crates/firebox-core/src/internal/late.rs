//! Tensors and records whose content comes later: from a device, a file or another rank.
//!
//! To users they are a [`HostTensor`] and a [`Record`] like any other, which keep their content
//! once it has been looked at. Code that moves a whole model calls [`fetch`] instead, which does not.

use std::sync::{Arc, Mutex, PoisonError};

use crate::late::Late;
use crate::tensor::Storage;
use crate::{Backend, Context, DType, HostTensor, Record, Result, Tensor, Tensors, operands};

/// A tensor that `make` provides each time that it is fetched.
pub fn tensor(
    dtype: DType,
    shape: &[usize],
    make: impl Fn() -> Result<HostTensor> + Send + Sync + 'static,
) -> HostTensor {
    let layout = Layout { dtype, shape: shape.into() };
    let bytes = Late::new(move || {
        let made = make()?;
        operands::same_layout(&layout, &made)?;
        made.fetch_bytes()
    });
    HostTensor::over(dtype, shape.into(), Storage::Late(bytes))
}

/// A record that `make` fills when it is first looked into. `make` gives only the entries, so
/// set the role and [`shared`](Record::shared) on the result.
pub fn record(make: impl Fn() -> Result<Record> + Send + Sync + 'static) -> Record {
    Record::late(make)
}

/// The tensor with its bytes in memory, for as long as the result lives.
pub fn fetch(tensor: &HostTensor) -> Result<HostTensor> {
    tensor.fetched()
}

/// [Fetches](fetch) each tensor.
pub fn fetch_all(tensors: Tensors<HostTensor>) -> Result<Tensors<HostTensor>> {
    let fetch = |(name, tensor): (String, HostTensor)| {
        let fetched = tensor.fetched().context(|| format!("cannot read `{name}`"))?;
        Ok((name, fetched))
    };
    tensors.into_iter().map(fetch).collect()
}

/// Ends the use of a tensor whose source is about to close. If others still hold it, it keeps its
/// bytes. Fails if they cannot be read now, or could not at an earlier use.
pub fn settle(tensor: HostTensor) -> Result<()> {
    let Storage::Late(late) = tensor.storage() else { return Ok(()) };
    if Arc::strong_count(late) > 1 {
        tensor.bytes();
    }
    late.check()
}

/// The tensors of a device, for a checkpoint. In main memory they are shared now and copied one by
/// one later. A GPU is read at once, since its queue belongs to the training thread.
pub fn read<B: Backend>(backend: &B, tensors: Tensors<B::Tensor>) -> Result<Tensors<HostTensor>> {
    if !backend.is_cpu() {
        return backend.read_named(tensors);
    }
    let later = |(path, on_device): (String, B::Tensor)| {
        let (dtype, shape) = (on_device.dtype(), on_device.shape().to_vec());
        let (backend, on_device) = (backend.clone(), Mutex::new(on_device));
        let read = move || backend.read(&on_device.lock().unwrap_or_else(PoisonError::into_inner));
        (path, tensor(dtype, &shape, read))
    };
    Ok(tensors.into_iter().map(later).collect())
}

#[derive(Clone, Debug)]
struct Layout {
    dtype: DType,
    shape: Vec<usize>,
}

impl Tensor for Layout {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::Error;

    fn counted() -> (HostTensor, Arc<AtomicUsize>) {
        let reads = Arc::new(AtomicUsize::new(0));
        let count = reads.clone();
        let read = move || Ok(vec![count.fetch_add(1, Relaxed) as f32].into());
        (tensor(DType::F32, &[1], read), reads)
    }

    #[test]
    fn fetching_keeps_nothing_and_looking_keeps_all() {
        let (late, reads) = counted();
        let fetched = || fetch(&late).unwrap().to_f64s()[0];
        assert_eq!([fetched(), fetched(), late.to_f64s()[0], fetched()], [0.0, 1.0, 2.0, 2.0]);
        assert_eq!(Arc::strong_count(&reads), 1, "the source is let go");
    }

    #[test]
    fn settling_reads_only_what_someone_holds() {
        let [(unused, unused_reads), (held, held_reads)] = [counted(), counted()];
        settle(unused).and(settle(held.clone())).unwrap();
        assert_eq!([unused_reads.load(Relaxed), held_reads.load(Relaxed)], [0, 1]);
    }

    #[test]
    fn a_failure_that_a_look_cannot_return_is_not_lost() {
        let short = tensor(DType::F32, &[2], || Ok(vec![1.0f32].into()));
        assert_eq!(short.bytes().len(), 8);
        for used in [fetch(&short).map(drop), settle(short)] {
            assert_eq!(used.unwrap_err().to_string(), "expected f32[2], found f32[1]");
        }
    }

    #[test]
    fn a_record_that_cannot_be_made_never_passes_for_an_empty_one() {
        let broken = record(|| Err(Error::new("too large"))).with("n", &1).unwrap();
        let tree = Record::new().with_child("later", broken.clone());
        let uses = [
            broken.get::<u8>("n").map(drop),
            broken.tensor("w").map(drop),
            tree.child("later").map(drop),
            tree.to_bytes().map(drop),
        ];
        assert!(uses.into_iter().all(|used| used.unwrap_err().to_string() == "too large"));
    }
}
