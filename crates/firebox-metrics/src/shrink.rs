//! Reductions of a batch `(predictions, targets)`, each done where it is cheapest: on the device,
//! unless the data is in main memory anyway.

use firebox_core::{Backend, DType, Distance, Host, HostTensor, Result, Tensor};

use crate::error::require;
use crate::{Input, argmax, check};

type Batch<B> = Input<<B as Backend>::Tensor>;

/// The predictions, if reading them costs nothing.
fn at_hand<B: Backend>(backend: &B, batch: &Batch<B>) -> Result<Option<HostTensor>> {
    (backend.is_cpu() || !batch.is_on_device(0)).then(|| batch.read(backend, 0)).transpose()
}

/// How a reduction reports scores that are NaN or infinite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaws {
    /// By their number.
    Counted,
    /// By a NaN for each position that has one, since some positions may be ignored. It costs a
    /// device more work. An empty tensor means that there is none.
    Located,
}

impl Flaws {
    /// `labels` may be any integers, one for each position.
    fn of<B: Backend>(
        self,
        backend: &B,
        scores: &B::Tensor,
        labels: &B::Tensor,
        axis: usize,
    ) -> Result<B::Tensor> {
        if self == Self::Counted {
            return backend.count_non_finite(scores);
        }
        // `x - x` is 0 or NaN, and the log-softmax is the one reduction that must keep a NaN.
        backend.log_likelihoods(&backend.axpby(1.0, scores, -1.0, scores)?, labels, axis)
    }
}

/// `[the class with the highest score, the flaws]`
pub(crate) fn top_classes<B: Backend>(
    backend: &B,
    batch: &Batch<B>,
    axis: usize,
    flaws: Flaws,
) -> Result<Batch<B>> {
    let Some(scores) = at_hand(backend, batch)? else {
        let scores = batch.on_device(backend, 0)?;
        let classes = backend.argmax(&scores, axis)?;
        let flaws = flaws.of(backend, &scores, &classes, axis)?;
        return Ok(from_device([classes, flaws]));
    };
    let (classes, non_finite) = argmax::checked(&scores, axis)?;
    let flaws = match flaws {
        Flaws::Counted => return Ok(from_host([classes]).with_count(non_finite)),
        Flaws::Located if non_finite == 0 => Vec::<f32>::new().into(),
        Flaws::Located => flaws.of(&Host::new(), &scores, &classes, axis)?,
    };
    Ok(from_host([classes, flaws]))
}

/// `[the highest score, minus the lowest score]`
pub(crate) fn extremes<B: Backend>(backend: &B, batch: &Batch<B>, axis: usize) -> Result<Batch<B>> {
    fn on<B: Backend>(backend: &B, scores: &B::Tensor, axis: usize) -> Result<[B::Tensor; 2]> {
        let negated = backend.axpby(-1.0, scores, 0.0, scores)?;
        Ok([backend.max(scores, axis)?, backend.max(&negated, axis)?])
    }
    Ok(match at_hand(backend, batch)? {
        Some(scores) => from_host(on(&Host::new(), &scores, axis)?),
        None => from_device(on(backend, &batch.on_device(backend, 0)?, axis)?),
    })
}

/// `[how many classes beat the target, the flaws]`
pub(crate) fn target_ranks<B: Backend>(
    backend: &B,
    batch: &Batch<B>,
    axis: usize,
    flaws: Flaws,
) -> Result<Batch<B>> {
    let Some(scores) = at_hand(backend, batch)? else {
        let (scores, targets) = (batch.on_device(backend, 0)?, device_labels(backend, batch)?);
        let ranks = backend.label_ranks(&scores, &targets, axis)?;
        return Ok(from_device([ranks, flaws.of(backend, &scores, &targets, axis)?]));
    };
    let (host, targets) = (Host::new(), host_labels(backend, batch)?);
    let ranks = host.label_ranks(&scores, &targets, axis)?;
    if flaws == Flaws::Located && host.count_non_finite(&scores)?.to_scalar()? == 0.0 {
        return Ok(from_host([ranks, Vec::<f32>::new().into()]));
    }
    Ok(from_host([ranks, flaws.of(&host, &scores, &targets, axis)?]))
}

/// `[the log-softmax of the target]`. Even a CPU backend computes it, since logits are too large to
/// copy.
pub(crate) fn log_likelihoods<B: Backend>(
    backend: &B,
    batch: &Batch<B>,
    axis: usize,
) -> Result<Batch<B>> {
    if batch.is_on_device(0) {
        let (logits, targets) = (batch.on_device(backend, 0)?, device_labels(backend, batch)?);
        return Ok(from_device([backend.log_likelihoods(&logits, &targets, axis)?]));
    }
    let (logits, targets) = (batch.read(backend, 0)?, host_labels(backend, batch)?);
    Ok(from_host([Host::new().log_likelihoods(&logits, &targets, axis)?]))
}

/// `[the length of a row, the distance of each row]`; or `[the length of a row, predictions,
/// targets]` where the device would gain nothing or cannot subtract the two.
pub(crate) fn row_distances<B: Backend>(
    backend: &B,
    batch: Batch<B>,
    distance: Distance,
) -> Result<Batch<B>> {
    let width: usize = check::same_shape(&batch)?.iter().skip(1).product();
    let dtype = batch.dtype(0)?;
    let is_remote = !backend.is_cpu() && batch.is_on_device(0) && batch.is_on_device(1);
    if !(is_remote && width > 1 && dtype.is_float() && dtype == batch.dtype(1)?) {
        return Ok(Input::default().with_count(width).with(batch));
    }
    let (predictions, targets) = (batch.on_device(backend, 0)?, batch.on_device(backend, 1)?);
    let distances = backend.row_distances(&predictions, &targets, distance)?;
    Ok(Input::default().with_count(width).with_device(distances))
}

/// Takes the result of [`row_distances`] and finishes it, if the device did not. Returns
/// the length of a row and the distance of each.
pub(crate) fn finish_row_distances(batch: &Input, distance: Distance) -> Result<(usize, Vec<f64>)> {
    let width = batch.count(0)?;
    if batch.part_count() == 2 {
        let sums = batch.tensor(1)?.to_f64s();
        let bad = sums.iter().position(|sum| !sum.is_finite()).unwrap_or(sums.len());
        require!(
            bad == sums.len(),
            NonFinite,
            "sample {bad} holds a NaN or an infinity, or its error overflows the device's floats"
        );
        return Ok((width, sums));
    }
    let (mut errors, targets) = check::finite_pair(&batch.slice(1..3))?;
    for (error, target) in errors.iter_mut().zip(targets) {
        *error = match distance {
            Distance::Absolute => (*error - target).abs(),
            Distance::Squared => (*error - target) * (*error - target),
        };
    }
    Ok((width, errors.chunks(width.max(1)).map(|row| row.iter().sum()).collect()))
}

fn from_host<T: Tensor>(tensors: impl IntoIterator<Item = HostTensor>) -> Input<T> {
    tensors.into_iter().fold(Input::default(), Input::with_host)
}

fn from_device<T: Tensor>(tensors: impl IntoIterator<Item = T>) -> Input<T> {
    tensors.into_iter().fold(Input::default(), Input::with_device)
}

/// The targets as `i32`, which every device has. They are checked later, from the originals.
fn host_labels<B: Backend>(backend: &B, batch: &Batch<B>) -> Result<HostTensor> {
    let targets = batch.read(backend, 1)?;
    HostTensor::from_f64s(DType::I32, targets.shape(), &targets.to_f64s())
}

fn device_labels<B: Backend>(backend: &B, batch: &Batch<B>) -> Result<B::Tensor> {
    let dtype = batch.dtype(1)?;
    if batch.is_on_device(1) && !dtype.is_float() && dtype != DType::Bool {
        return batch.on_device(backend, 1);
    }
    backend.upload(&host_labels(backend, batch)?)
}
