use burn::tensor::{Bool, DType as BurnDType, Device, FloatDType, Int, Tensor, Transaction};
use firebox_core::internal::digest::Digest;
use firebox_core::operands::{self, CLIP_EPSILON, LONGEST_REPEATABLE_SUM, Lanes, sum_dtype};
use firebox_core::{
    Backend, Context, DType, Distance, Host, HostTensor, Result, Tensor as _, ensure,
};

use crate::BurnTensor;
use crate::host::{burn_dtype, to_data, to_host};
#[cfg(feature = "flex")]
use crate::one_pass;
use crate::tensor::Flat;

/// A Burn device as a firebox [`Backend`].
#[derive(Clone, Debug)]
pub struct Burn {
    device: Device,
    name: &'static str,
}

impl Burn {
    /// The backend of `device`, with or without autodiff.
    pub fn new(device: &Device) -> Self {
        // Burn tells a device's kind only in its debug text.
        let text = format!("{device:?}").to_lowercase();
        let kinds = ["flex", "ndarray", "libtorch", "remote", "wgpu", "cuda", "hip", "cpu"];
        let name = kinds.into_iter().find(|kind| text.contains(kind)).unwrap_or("burn");
        Self { device: device.clone().without_autodiff(), name }
    }

    /// The device, without autodiff.
    pub fn device(&self) -> &Device {
        &self.device
    }

    fn transact(&self, tensors: &[BurnTensor]) -> Result<Vec<HostTensor>> {
        let flats = tensors.iter().filter_map(BurnTensor::flat);
        let transaction = flats.fold(Transaction::default(), |all, flat| match flat {
            Flat::Float(flat) => all.register(flat),
            Flat::Int(flat) => all.register(flat),
            Flat::Bool(flat) => all.register(flat),
        });
        // Without a tensor, Burn cannot tell which device to ask.
        let is_empty = |tensor: &BurnTensor| tensor.shape().contains(&0);
        let read =
            if tensors.iter().all(is_empty) { Ok(vec![]) } else { transaction.try_execute() };
        let mut read = read.context(|| format!("cannot read from {}", self.name))?.into_iter();
        let to_host = |tensor: &BurnTensor| match if is_empty(tensor) { None } else { read.next() }
        {
            Some(data) => to_host(data, tensor.shape()),
            None => HostTensor::from_bytes(tensor.dtype(), tensor.shape(), []),
        };
        tensors.iter().map(to_host).collect()
    }
}

impl Backend for Burn {
    type Tensor = BurnTensor;

    fn name(&self) -> String {
        self.name.into()
    }

    fn seed(&self, seed: u64) {
        self.device.seed(seed);
    }

    fn sync(&self) -> Result<()> {
        self.device.sync().context(|| format!("{} failed", self.name))
    }

    fn upload(&self, tensor: &HostTensor) -> Result<BurnTensor> {
        let (dtype, shape, device) = (burn_dtype(tensor.dtype())?, tensor.shape(), &self.device);
        if tensor.is_empty() {
            return Ok(BurnTensor::empty(tensor.dtype(), shape));
        }
        let data = to_data(tensor, &[tensor.len()])?;
        if dtype.is_bool() {
            return Ok(BurnTensor::shaped(Tensor::<1, Bool>::from_data(data, device), shape));
        }
        ensure!(device.supports_dtype(dtype), "{} has no {} tensors", self.name, tensor.dtype());
        Ok(if dtype.is_float() {
            BurnTensor::shaped(Tensor::<1>::from_data(data, (device, dtype)), shape)
        } else {
            BurnTensor::shaped(Tensor::<1, Int>::from_data(data, (device, dtype)), shape)
        })
    }

    fn read_many(&self, tensors: &[BurnTensor]) -> Result<Vec<HostTensor>> {
        // In main memory a read is a mere copy, which needs no transaction.
        let copies =
            tensors.iter().map(|tensor| match self.is_cpu().then(|| tensor.flat())?? {
                Flat::Float(floats) => Some(to_host(floats.into_data(), tensor.shape())),
                Flat::Int(ints) => Some(to_host(ints.into_data(), tensor.shape())),
                Flat::Bool(_) => None,
            });
        copies.collect::<Option<_>>().unwrap_or_else(|| self.transact(tensors))
    }

    fn is_cpu(&self) -> bool {
        matches!(self.name, "flex" | "ndarray")
    }

    fn memory_in_use(&self) -> Option<u64> {
        self.device.memory_pool_usage().map(|usage| usage.bytes_in_use)
    }

    fn digest(&self, tensors: &[BurnTensor]) -> Result<Digest> {
        #[cfg(feature = "flex")]
        if let Some(digest) = one_pass::digest(tensors.iter().filter_map(BurnTensor::floats)) {
            return Ok(digest);
        }
        let of_copy = |tensor| -> Result<_> {
            let copy = self.read(tensor)?;
            let floats = copy.values::<f32>();
            Ok(floats.map_or_else(
                |_| Digest::of(&copy),
                |floats| firebox_cpu::digest::digest(&[&floats]),
            ))
        };
        Ok(Digest::of_all(tensors.iter().map(of_copy).collect::<Result<Vec<_>>>()?)
            .unwrap_or_default())
    }

    fn cast(&self, x: &BurnTensor, dtype: DType) -> Result<BurnTensor> {
        operands::cast(x, dtype)?;
        if x.dtype() == dtype {
            return Ok(x.clone());
        }
        let theirs = burn_dtype(dtype)?;
        ensure!(self.device.supports_dtype(theirs), "{} has no {dtype} tensors", self.name);
        Ok(match x.floats() {
            Some(xs) => BurnTensor::shaped(xs.cast(FloatDType::from(theirs)), x.shape()),
            None => BurnTensor::empty(dtype, x.shape()),
        })
    }

    fn axpby(&self, a: f64, x: &BurnTensor, b: f64, y: &BurnTensor) -> Result<BurnTensor> {
        operands::alike(x, y)?;
        let Some((xs, ys)) = x.floats().zip(y.floats()) else { return Ok(x.clone()) };
        #[cfg(feature = "flex")]
        if let Some(sum) = one_pass::axpby(a, &xs, b, &ys) {
            return Ok(BurnTensor::shaped(sum, x.shape()));
        }
        Ok(BurnTensor::shaped(xs.mul_scalar(a) + ys.mul_scalar(b), x.shape()))
    }

    fn scale(&self, x: &BurnTensor, factor: &BurnTensor) -> Result<BurnTensor> {
        operands::float(x)?;
        operands::scalar(factor)?;
        let Some((xs, factor)) = x.floats().zip(factor.floats()) else { return Ok(x.clone()) };
        // A small factor would vanish in half precision.
        let xs = widened(xs);
        let factor = factor.cast(FloatDType::from(xs.dtype()));
        #[cfg(feature = "flex")]
        if let Some(product) = one_pass::scale(&xs, &factor) {
            return self.cast(&BurnTensor::shaped(product, x.shape()), x.dtype());
        }
        self.cast(&BurnTensor::shaped(xs * factor, x.shape()), x.dtype())
    }

    fn sum_squares(&self, tensors: &[BurnTensor]) -> Result<BurnTensor> {
        tensors.iter().try_for_each(operands::float)?;
        let is_wide = tensors.iter().any(|tensor| tensor.dtype() == DType::F64);
        let dtype = if is_wide { FloatDType::F64 } else { FloatDType::F32 };
        let zero = || Tensor::zeros([1], (&self.device, dtype.into()));
        let total = |terms: &mut dyn Iterator<Item = Tensor<1>>| {
            BurnTensor::shaped(terms.map(Tensor::sum).reduce(Tensor::add).unwrap_or_else(zero), &[])
        };
        let pieces = || {
            let all = tensors.iter().filter_map(BurnTensor::floats);
            all.flat_map(|xs| xs.cast(dtype).split(LONGEST_REPEATABLE_SUM, 0))
        };
        // Casts would all be held at once.
        #[cfg(feature = "flex")]
        if tensors.iter().all(|x| x.dtype() == if is_wide { DType::F64 } else { DType::F32 })
            && let Some(folded) = one_pass::folded_squares(&Vec::from_iter(pieces()))
        {
            return Ok(total(&mut folded.into_iter()));
        }
        Ok(total(&mut pieces().map(|xs| xs.clone() * xs)))
    }

    fn clip_factor(&self, sum_squares: &BurnTensor, max_norm: f64) -> Result<BurnTensor> {
        operands::scalar(sum_squares)?;
        let Some(sum) = sum_squares.floats() else { return Ok(sum_squares.clone()) };
        let factor = sum.full_like(max_norm) / sum.sqrt().add_scalar(CLIP_EPSILON);
        Ok(BurnTensor::shaped(factor.clamp_max(1.0), &[]))
    }

    fn count_non_finite(&self, x: &BurnTensor) -> Result<BurnTensor> {
        // A finite sum clears a tensor in one pass, where reading that sum costs no wait.
        let is_clear =
            |xs: &Tensor<1>| self.is_cpu() && xs.clone().sum().into_scalar::<f64>().is_finite();
        let count = match x.floats().filter(|xs| !is_clear(xs)) {
            Some(xs) => xs.is_finite().bool_not().int().sum(),
            None => Tensor::zeros([1], &self.device),
        };
        Ok(BurnTensor::shaped(count, &[]))
    }

    fn max(&self, x: &BurnTensor, axis: usize) -> Result<BurnTensor> {
        let lanes = operands::lanes(x, axis)?;
        Ok(match in_lanes(x, &lanes) {
            Some(xs) => BurnTensor::shaped(xs.max_dim(1), &lanes.reduced),
            None => BurnTensor::empty(x.dtype(), &lanes.reduced),
        })
    }

    fn argmax(&self, x: &BurnTensor, axis: usize) -> Result<BurnTensor> {
        let lanes = operands::lanes(x, axis)?;
        Ok(match in_lanes(x, &lanes) {
            Some(xs) => BurnTensor::shaped(in_range(xs.argmax(1), lanes.len), &lanes.reduced),
            None => BurnTensor::empty(DType::I64, &lanes.reduced),
        })
    }

    fn label_ranks(
        &self,
        scores: &BurnTensor,
        labels: &BurnTensor,
        axis: usize,
    ) -> Result<BurnTensor> {
        let lanes = operands::labelled_lanes(scores, labels, axis)?;
        let Some((scores, labels)) = in_lanes(scores, &lanes).zip(as_indices(labels, &lanes))
        else {
            return Ok(BurnTensor::empty(DType::I64, &lanes.reduced));
        };
        let all = scores.dims();
        let classes = Tensor::arange(0..lanes.len as i64, &self.device).reshape([1, lanes.len, 1]);
        let is_earlier = classes.expand(all).lower(labels.clone().expand(all));
        let own = scores.clone().gather(1, labels).expand(all);
        let wins_tie = scores.clone().equal(own.clone()).bool_and(is_earlier);
        let ranks = scores.greater(own).bool_or(wins_tie).int().sum_dim(1);
        Ok(BurnTensor::shaped(ranks, &lanes.reduced))
    }

    fn log_likelihoods(
        &self,
        logits: &BurnTensor,
        labels: &BurnTensor,
        axis: usize,
    ) -> Result<BurnTensor> {
        let (lanes, dtype) = (operands::labelled_lanes(logits, labels, axis)?, logits.dtype());
        // Vulkan has no `exp` or `log` in f64, and wgpu returns noise for them.
        if dtype == DType::F64 && self.name.contains("wgpu") {
            let (logits, labels) = (self.read(logits)?, self.read(labels)?);
            return self.upload(&Host::new().log_likelihoods(&logits, &labels, axis)?);
        }
        let Some((logits, labels)) = in_lanes(logits, &lanes).zip(as_indices(labels, &lanes))
        else {
            return Ok(BurnTensor::empty(sum_dtype(dtype), &lanes.reduced));
        };
        let logits = widened(logits);
        let shifted = logits.clone() - logits.max_dim(1);
        let likelihoods = shifted.clone().gather(1, labels) - shifted.exp().sum_dim(1).log();
        Ok(BurnTensor::shaped(likelihoods, &lanes.reduced))
    }

    fn row_distances(
        &self,
        x: &BurnTensor,
        y: &BurnTensor,
        distance: Distance,
    ) -> Result<BurnTensor> {
        let (rows, width) = operands::rows(x, y)?;
        let Some((xs, ys)) = x.floats().zip(y.floats()) else {
            let zeros = HostTensor::from_f64s(sum_dtype(x.dtype()), [rows], &vec![0.0; rows])?;
            return self.upload(&zeros);
        };
        let gaps = (widened(xs) - widened(ys)).reshape([rows, width]);
        let terms = match distance {
            Distance::Absolute => gaps.abs(),
            Distance::Squared => gaps.clone() * gaps,
        };
        Ok(BurnTensor::shaped(terms.sum_dim(1), &[rows]))
    }
}

fn in_lanes(x: &BurnTensor, lanes: &Lanes) -> Option<Tensor<3>> {
    Some(x.floats()?.reshape([lanes.outer, lanes.len, lanes.inner]))
}

/// Labels in range, in the device's own integer type, as `gather` takes them.
fn as_indices(labels: &BurnTensor, lanes: &Lanes) -> Option<Tensor<3, Int>> {
    let labels = labels.ints()?;
    let dtype = labels.device().settings().int_dtype;
    let labels = labels.cast(dtype).clamp(0, lanes.len as i64 - 1);
    Some(labels.reshape([lanes.outer, 1, lanes.inner]))
}

/// For a lane that is all negative infinity, a GPU's `argmax` is out of range. This makes it 0.
fn in_range(indices: Tensor<3, Int>, len: usize) -> Tensor<3, Int> {
    indices.clone().mask_fill(indices.greater_equal_elem(len as i64), 0).clamp_min(0)
}

/// Sums in half precision would overflow.
fn widened<const D: usize>(x: Tensor<D>) -> Tensor<D> {
    if x.dtype() == BurnDType::F64 { x } else { x.cast(FloatDType::F32) }
}
