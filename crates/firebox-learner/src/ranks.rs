//! What a learner exchanges with the other ranks.

use std::collections::BTreeSet;

use firebox_core::{
    Backend, Context, DType, HostTensor, Model, Record, Result, Tensor, TensorOf, Tensors, bail,
    ensure,
};
use firebox_dist::Communicator;

use crate::accumulator::Accumulator;

/// A bucket closes at this many elements, which bounds the memory of an exchange.
const BUCKET_ELEMENTS: usize = 4 << 20;

/// Gives every rank rank 0's values for the weights that `wanted` picks.
pub(crate) fn broadcast<M: Model>(
    model: &mut M,
    communicator: &Communicator,
    wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let mut weights = model.weights()?;
    weights.retain(|path, _| wanted(path));
    if communicator.rank() == 0 {
        let record = Record::new().with_tensors(model.backend().read_named(weights)?);
        return communicator.broadcast("weights", record.to_bytes()?).map(drop);
    }
    let record = Record::from_bytes(&communicator.broadcast("weights", Vec::new())?)?;
    ensure!(record.tensors().keys().eq(weights.keys()), "this rank's model is not that of rank 0");
    let weights = model.backend().upload_named(record.tensors())?;
    model.replace_weights(weights).context(|| "this rank's model is not that of rank 0")
}

/// The mean of all ranks' gradients, each weighted by its samples.
pub(crate) fn average<M: Model>(
    model: &M,
    communicator: &Communicator,
    own: Accumulator<M::Backend>,
) -> Result<Tensors<TensorOf<M>>> {
    let (total, paths) = survey(communicator, &own)?;
    let (backend, mut gradients) = (model.backend(), own.mean);
    let absent: Vec<_> = paths.into_iter().filter(|path| !gradients.contains_key(path)).collect();
    if !absent.is_empty() {
        let weights = model.weights()?;
        for path in absent {
            let Some(weight) = weights.get(&path) else {
                bail!("another rank has a gradient for `{path}`, which this rank's model lacks");
            };
            let zeros = vec![0; weight.shape().iter().product::<usize>() * weight.dtype().size()];
            let zeros = HostTensor::from_bytes(weight.dtype(), weight.shape(), zeros)?;
            gradients.insert(path, backend.upload(&zeros)?);
        }
    }

    let (mut means, mut bucket, mut elements) = (Vec::new(), Vec::new(), 0);
    for (index, gradient) in gradients.values().enumerate() {
        elements += gradient.shape().iter().product::<usize>();
        bucket.push(gradient.clone());
        if elements >= BUCKET_ELEMENTS || index + 1 == gradients.len() {
            for mean in sum_bucket(communicator, &backend.read_many(&bucket)?, own.weight / total)?
            {
                means.push(backend.upload(&mean)?);
            }
            (bucket, elements) = (Vec::new(), 0);
        }
    }
    Ok(gradients.into_keys().zip(means).collect())
}

/// The weight of all ranks together, and the paths for which any has a gradient.
fn survey<B: Backend>(
    communicator: &Communicator,
    own: &Accumulator<B>,
) -> Result<(f64, BTreeSet<String>)> {
    let report = Record::new().with("gradients", &(own.weight, Vec::from_iter(own.mean.keys())))?;
    let (mut total, mut all_paths) = (0.0, BTreeSet::new());
    for report in communicator.all_gather("gradient paths", &report.to_bytes()?)? {
        let (weight, paths): (f64, Vec<String>) = Record::from_bytes(&report)?.get("gradients")?;
        total += weight;
        all_paths.extend(paths);
    }
    Ok((total, all_paths))
}

/// Sums `share * tensor` over the ranks, for all tensors in one flat buffer.
fn sum_bucket(
    communicator: &Communicator,
    tensors: &[HostTensor],
    share: f64,
) -> Result<Vec<HostTensor>> {
    const LABEL: &str = "gradients";
    let mut taken = 0;
    let mut next_range = |tensor: &HostTensor| {
        taken += tensor.len();
        taken - tensor.len()..taken
    };
    if tensors.iter().all(|tensor| tensor.dtype() == DType::F32) {
        let mut flat = Vec::with_capacity(tensors.iter().map(HostTensor::len).sum());
        for tensor in tensors {
            flat.extend(tensor.values::<f32>()?.iter().map(|value| value * share as f32));
        }
        communicator.all_reduce_sum(LABEL, &mut flat[..])?;
        tensors.iter().map(|t| HostTensor::new(t.shape(), flat[next_range(t)].to_vec())).collect()
    } else {
        let mut flat =
            Vec::from_iter(tensors.iter().flat_map(HostTensor::to_f64s).map(|v| v * share));
        communicator.all_reduce_sum(LABEL, &mut flat[..])?;
        tensors
            .iter()
            .map(|t| HostTensor::from_f64s(t.dtype(), t.shape(), &flat[next_range(t)]))
            .collect()
    }
}
