use std::fmt::Debug;

use crate::internal::digest::Digest;
use crate::{
    Context, DType, Distance, Error, HostTensor, Result, Tensor, Tensors, operands, reference,
};

/// A device, with the few operations that a training loop needs. It is not a tensor library.
///
/// Only the first five methods are required. The others default to reading their operands and
/// computing on the host; an adapter overrides them so that the data stays on the device, and
/// checks their operands with [`operands`](crate::operands).
///
/// Integer results have whatever integer type the backend prefers.
pub trait Backend: Clone + Debug + Send + Sync + 'static {
    /// A tensor on this device, with no gradient history.
    type Tensor: Tensor;

    /// A short name for people, such as `flex`.
    fn name(&self) -> String;

    /// Restarts the device's random generator.
    fn seed(&self, seed: u64);

    /// Waits until all queued work is done.
    fn sync(&self) -> Result<()>;

    /// Copies a tensor to the device. Fails if the device has no such type.
    fn upload(&self, tensor: &HostTensor) -> Result<Self::Tensor>;

    /// Copies tensors from the device in one round trip.
    fn read_many(&self, tensors: &[Self::Tensor]) -> Result<Vec<HostTensor>>;

    /// Copies one tensor from the device.
    fn read(&self, tensor: &Self::Tensor) -> Result<HostTensor> {
        let read = self.read_many(std::slice::from_ref(tensor))?.pop();
        read.ok_or_else(|| Error::new("the backend returned nothing for a read"))
    }

    /// Copies tensors from the device in one round trip, keeping their paths.
    fn read_named(&self, tensors: Tensors<Self::Tensor>) -> Result<Tensors<HostTensor>> {
        let (paths, tensors): (Vec<_>, Vec<_>) = tensors.into_iter().unzip();
        Ok(paths.into_iter().zip(self.read_many(&tensors)?).collect())
    }

    /// Copies tensors to the device, keeping their paths.
    fn upload_named(&self, tensors: &Tensors<HostTensor>) -> Result<Tensors<Self::Tensor>> {
        let upload = |(path, tensor): (&String, &HostTensor)| {
            let uploaded = tensor.fetched().and_then(|tensor| self.upload(&tensor));
            Ok((path.clone(), uploaded.context(|| format!("`{path}`"))?))
        };
        tensors.iter().map(upload).collect()
    }

    /// Whether tensors live in main memory, so that a read never waits for a queue.
    fn is_cpu(&self) -> bool {
        false
    }

    /// The bytes in use on a device with memory of its own, if the device reports them.
    #[doc(hidden)]
    fn memory_in_use(&self) -> Option<u64> {
        None
    }

    /// One digest of all `tensors`, for a journal. It is called only if [`is_cpu`](Self::is_cpu).
    #[doc(hidden)]
    fn digest(&self, tensors: &[Self::Tensor]) -> Result<Digest> {
        let each = tensors.iter().map(|tensor| Ok(Digest::of(&self.read(tensor)?)));
        Ok(Digest::of_all(each.collect::<Result<Vec<_>>>()?).unwrap_or_default())
    }

    /// The float tensor `x`, rounded to another float type.
    fn cast(&self, x: &Self::Tensor, dtype: DType) -> Result<Self::Tensor> {
        operands::cast(x, dtype)?;
        if x.dtype() == dtype {
            return Ok(x.clone());
        }
        self.upload(&HostTensor::from_f64s(dtype, x.shape(), &self.read(x)?.to_f64s())?)
    }

    /// `a * x + b * y`, for float tensors of one shape and type.
    fn axpby(&self, a: f64, x: &Self::Tensor, b: f64, y: &Self::Tensor) -> Result<Self::Tensor> {
        self.upload(&reference::axpby(a, &self.read(x)?, b, &self.read(y)?)?)
    }

    /// The float tensor `x` times the only element of `factor`, in the type of `x`.
    fn scale(&self, x: &Self::Tensor, factor: &Self::Tensor) -> Result<Self::Tensor> {
        self.upload(&reference::scale(&self.read(x)?, &self.read(factor)?)?)
    }

    /// The sum of the squares of all elements of float tensors: a scalar, in `f32` or wider.
    fn sum_squares(&self, tensors: &[Self::Tensor]) -> Result<Self::Tensor> {
        self.upload(&reference::sum_squares(&self.read_many(tensors)?)?)
    }

    /// The scalar `min(1, max_norm / (sqrt(sum_squares) + 1e-6))`, which clips to a norm.
    fn clip_factor(&self, sum_squares: &Self::Tensor, max_norm: f64) -> Result<Self::Tensor> {
        self.upload(&reference::clip_factor(&self.read(sum_squares)?, max_norm)?)
    }

    /// How many elements are NaN or infinite: an integer scalar.
    fn count_non_finite(&self, x: &Self::Tensor) -> Result<Self::Tensor> {
        self.upload(&reference::count_non_finite(&self.read(x)?))
    }

    /// The largest float along `axis`, which is removed. A NaN gives an unspecified result, and a
    /// GPU may give the lowest finite float for negative infinity.
    fn max(&self, x: &Self::Tensor, axis: usize) -> Result<Self::Tensor> {
        self.upload(&reference::max(&self.read(x)?, axis)?)
    }

    /// The index of the largest float along `axis`, which is removed. The lowest index wins a tie.
    /// A NaN gives an unspecified result.
    fn argmax(&self, x: &Self::Tensor, axis: usize) -> Result<Self::Tensor> {
        self.upload(&reference::argmax(&self.read(x)?, axis)?)
    }

    /// For each integer label, how many classes along `axis` of `scores` beat it: those with a
    /// higher score, or an equal score and a lower index.
    ///
    /// `labels` has the shape of `scores` without `axis`. A label out of range is clamped.
    fn label_ranks(
        &self,
        scores: &Self::Tensor,
        labels: &Self::Tensor,
        axis: usize,
    ) -> Result<Self::Tensor> {
        self.upload(&reference::label_ranks(&self.read(scores)?, &self.read(labels)?, axis)?)
    }

    /// For each integer label, its log-softmax along `axis` of `logits`, in `f32` or wider.
    ///
    /// `labels` has the shape of `logits` without `axis`. A label out of range is clamped. The
    /// result is NaN where the logits hold a NaN, a positive infinity or nothing finite.
    fn log_likelihoods(
        &self,
        logits: &Self::Tensor,
        labels: &Self::Tensor,
        axis: usize,
    ) -> Result<Self::Tensor> {
        self.upload(&reference::log_likelihoods(&self.read(logits)?, &self.read(labels)?, axis)?)
    }

    /// For float tensors of one type and shape `[N, ...]`, the `N` sums of their differences, in
    /// `f32` or wider.
    fn row_distances(
        &self,
        x: &Self::Tensor,
        y: &Self::Tensor,
        distance: Distance,
    ) -> Result<Self::Tensor> {
        self.upload(&reference::row_distances(&self.read(x)?, &self.read(y)?, distance)?)
    }
}
