//! What a learner exchanges with the other ranks.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Div, Mul};

use firebox_core::internal::chunks::chunks;
use firebox_core::operands::sum_dtype;
use firebox_core::{
    Backend, DType, Element, HostTensor, Model, Record, Result, Tensor, TensorOf, Tensors, Weights,
    bail, ensure,
};
use firebox_dist::{Communicator, Summand};

use crate::accumulator::Accumulator;

/// A bucket closes at this many elements, which bounds the memory of an exchange.
const BUCKET_ELEMENTS: usize = 4 << 20;

/// Gives every rank rank 0's values for the weights that `wanted` picks.
pub fn broadcast<M: Weights>(
    model: &mut M,
    communicator: &Communicator,
    wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let mut weights = model.weights()?;
    weights.retain(|path, _| wanted(path));
    let layout = |(path, tensor): (&String, &TensorOf<M>)| {
        (path.clone(), tensor.dtype(), tensor.shape().to_vec())
    };
    let own = Vec::from_iter(weights.iter().map(layout));
    let first =
        communicator.broadcast("weights", Record::new().with("layout", &own)?.to_bytes()?)?;
    let first: Vec<(String, DType, Vec<usize>)> = Record::from_bytes(&first)?.get("layout")?;
    let mut pairs = first.iter().zip(&own);
    if let Some(((path, dtype, shape), (own_path, own_dtype, own_shape))) =
        pairs.find(|(a, b)| a != b)
    {
        bail!(
            "this rank's model is not that of rank 0: it has `{own_path}`, {own_dtype}{own_shape:?}, \
             in place of `{path}`, {dtype}{shape:?}"
        );
    }
    ensure!(first.len() == own.len(), "this rank's model is not that of rank 0");

    // In parts, since a message is copied several times on its way.
    for chunk in chunks(weights) {
        if communicator.rank() == 0 {
            let message =
                Record::new().with_tensors(model.backend().read_named(chunk)?).to_bytes()?;
            communicator.broadcast("weights", message)?;
        } else {
            let record = Record::from_bytes(&communicator.broadcast("weights", Vec::new())?)?;
            model.replace_weights(model.backend().upload_named(record.tensors())?)?;
        }
    }
    Ok(())
}

/// The mean of all ranks' gradients, each weighted by its samples, in `f32` or wider. There is none
/// if no rank has any weight.
///
/// Every trainable parameter has its place in a bucket, with or without a gradient, and each rank's
/// weight travels in the buckets too. So the ranks need not meet first, and a bucket is one
/// collective.
pub(crate) fn average<M: Model>(
    model: &M,
    communicator: &Communicator,
    own: Accumulator<M::Backend>,
) -> Result<Option<Tensors<TensorOf<M>>>> {
    let (backend, mut gradients) = (model.backend(), own.mean);
    let slots = slots(model, &gradients)?;
    // Ranks that train different parameters must not add them up, even if the sizes fit.
    let mut layout = DefaultHasher::new();
    slots.hash(&mut layout);
    let label = format!("gradients of the parameter set {:x}", layout.finish());

    let mut means = None;
    for slots in buckets(&slots) {
        let held = slots.iter().filter_map(|slot| gradients.remove_entry(&slot.path));
        let gradients = backend.read_named(held.collect())?;
        let bucket = Bucket { slots, gradients, weight: own.weight };
        if let Some(part) = bucket.average(communicator, &label)? {
            means.get_or_insert_with(Tensors::new).append(&mut backend.upload_named(&part)?);
        }
    }
    Ok(means)
}

/// The place of one parameter's gradient.
#[derive(Hash)]
struct Slot {
    path: String,
    /// The type of the sum.
    dtype: DType,
    shape: Vec<usize>,
}

impl Slot {
    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn is_wide(&self) -> bool {
        self.dtype == DType::F64
    }
}

fn slots<M: Model>(model: &M, gradients: &Tensors<TensorOf<M>>) -> Result<Vec<Slot>> {
    let trainable = model.trainable();
    let has_all = trainable.iter().all(|path| gradients.contains_key(path));
    let weights = if has_all { Tensors::new() } else { model.weights()? };
    let slot = |path: String| match gradients.get(&path).or(weights.get(&path)) {
        Some(like) => {
            Ok(Slot { dtype: sum_dtype(like.dtype()), shape: like.shape().to_vec(), path })
        }
        None => bail!("the model calls `{path}` trainable, but has no such parameter"),
    };
    let mut slots = trainable.into_iter().map(slot).collect::<Result<Vec<_>>>()?;
    slots.sort_by_key(Slot::is_wide);
    Ok(slots)
}

/// There is always one, so that the ranks add up their weights even if no parameter trains.
fn buckets(slots: &[Slot]) -> Vec<&[Slot]> {
    if slots.is_empty() {
        return vec![slots];
    }
    let mut buckets = Vec::new();
    for alike in slots.chunk_by(|a, b| a.is_wide() == b.is_wide()) {
        let (mut start, mut elements) = (0, 0);
        for (index, slot) in alike.iter().enumerate() {
            elements += slot.len();
            if elements >= BUCKET_ELEMENTS || index + 1 == alike.len() {
                buckets.push(&alike[start..=index]);
                (start, elements) = (index + 1, 0);
            }
        }
    }
    buckets
}

/// This rank's gradients for some slots, and the weight of the samples that they are the mean of.
struct Bucket<'a> {
    slots: &'a [Slot],
    gradients: Tensors<HostTensor>,
    weight: f64,
}

impl Bucket<'_> {
    /// `None` if no rank has any weight.
    fn average(
        self,
        communicator: &Communicator,
        label: &str,
    ) -> Result<Option<Tensors<HostTensor>>> {
        if self.slots.iter().any(Slot::is_wide) {
            self.average_as(communicator, label, |number| number)
        } else {
            self.average_as(communicator, label, |number| number as f32)
        }
    }

    /// Sums one flat buffer: the weight, then for each slot whether it is filled, and its values
    /// times the weight.
    fn average_as<F>(
        self,
        communicator: &Communicator,
        label: &str,
        float: fn(f64) -> F,
    ) -> Result<Option<Tensors<HostTensor>>>
    where
        F: Summand + Element + PartialEq + Mul<Output = F> + Div<Output = F>,
    {
        let (zero, one, weight) = (float(0.0), float(1.0), float(self.weight));
        let mut flat = Vec::with_capacity(self.slots.iter().fold(1, |n, slot| n + 1 + slot.len()));
        flat.push(weight);
        for slot in self.slots {
            if let Some(gradient) = self.gradients.get(&slot.path) {
                let gradient = convert(gradient.clone(), F::DTYPE)?;
                flat.push(one);
                flat.extend(gradient.values::<F>()?.iter().map(|&value| value * weight));
            } else {
                flat.resize(flat.len() + 1 + slot.len(), zero);
            }
        }
        drop(self.gradients);
        communicator.all_reduce_sum(label, &mut flat)?;

        let (total, mut rest) = (flat[0], &flat[1..]);
        let mut means = Tensors::new();
        for slot in self.slots {
            let (holders, sums) = (rest[0], &rest[1..=slot.len()]);
            rest = &rest[1 + slot.len()..];
            // A gradient of zero is not the same as none: momentum and decay would act on it.
            if holders != zero {
                let mean = sums.iter().map(|&sum| sum / total).collect();
                means.insert(slot.path.clone(), HostTensor::new(slot.shape.clone(), mean)?);
            }
        }
        Ok((total != zero).then_some(means))
    }
}

fn convert(tensor: HostTensor, dtype: DType) -> Result<HostTensor> {
    if tensor.dtype() == dtype {
        return Ok(tensor);
    }
    HostTensor::from_f64s(dtype, tensor.shape(), &tensor.to_f64s())
}
