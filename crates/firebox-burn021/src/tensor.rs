use std::any::Any;
use std::fmt;
use std::sync::Arc;

use burn021::tensor::backend::{AutodiffBackend, Backend};
use burn021::tensor::{BasicOps, Bool, DType as BurnDType, Float, Int, Tensor};
use firebox_core::{DType, Error, Result};

use crate::host::host_dtype;

/// A Burn tensor of any rank and kind, without its gradient history. Make one with `into()`.
///
/// In training, `B` is the inner backend: write `logits.inner().into()`.
#[derive(Clone)]
pub struct BurnTensor<B: Backend> {
    dtype: DType,
    shape: Vec<usize>,
    /// The tensor at the rank that it came with, since flattening a transposed one would copy it.
    /// It is `None` for an empty tensor, which not every backend can hold.
    ranked: Option<Arc<dyn Ranked<B>>>,
}

/// A tensor's elements in a row.
pub(crate) enum Flat<B: Backend> {
    Float(Tensor<B, 1>),
    Int(Tensor<B, 1, Int>),
    Bool(Tensor<B, 1, Bool>),
}

trait Ranked<B: Backend>: Any + Send + Sync {
    fn flat(&self) -> Flat<B>;
}

macro_rules! ranked {
    ($($kind:ident),+) => {$(
        impl<B: Backend, const D: usize> Ranked<B> for Tensor<B, D, $kind> {
            fn flat(&self) -> Flat<B> {
                Flat::$kind(self.clone().reshape([self.shape().num_elements()]))
            }
        }
    )+};
}

ranked!(Float, Int, Bool);

impl<B: Backend> BurnTensor<B> {
    /// The Burn tensor of rank `D` and kind `K`. A scalar has the shape `[1]`.
    ///
    /// Fails for another rank or kind, or if there are no elements.
    pub fn to_tensor<const D: usize, K: BasicOps<B> + 'static>(&self) -> Result<Tensor<B, D, K>> {
        self.clone().into_tensor()
    }

    /// Hands the tensor over, so that Burn may reuse its memory.
    pub(crate) fn into_tensor<const D: usize, K: BasicOps<B> + 'static>(
        self,
    ) -> Result<Tensor<B, D, K>> {
        let Self { dtype, shape, ranked } = self;
        let misfit =
            || Error::new(format!("{dtype}{shape:?} is no {} tensor of rank {D}", K::name()));
        let dims = <[usize; D]>::try_from(if shape.is_empty() { &[1] } else { &shape[..] });
        let (dims, ranked) = dims.ok().zip(ranked).ok_or_else(misfit)?;
        let held: &dyn Any = &*ranked;
        if let Some(tensor) = held.downcast_ref::<Tensor<B, D, K>>().filter(|t| t.dims() == dims) {
            return Ok(tensor.clone());
        }
        let flat: Box<dyn Any> = match ranked.flat() {
            Flat::Float(flat) => Box::new(flat),
            Flat::Int(flat) => Box::new(flat),
            Flat::Bool(flat) => Box::new(flat),
        };
        Ok(flat.downcast::<Tensor<B, 1, K>>().map_err(|_| misfit())?.reshape(dims))
    }

    pub(crate) fn empty(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.into(), ranked: None }
    }

    /// The same elements under another shape, which must have as many.
    pub(crate) fn shaped(tensor: impl Into<Self>, shape: &[usize]) -> Self {
        Self { shape: shape.into(), ..tensor.into() }
    }

    pub(crate) fn flat(&self) -> Option<Flat<B>> {
        self.ranked.as_ref().map(|ranked| ranked.flat())
    }

    /// The elements, if there are any and they are floats.
    pub(crate) fn floats(&self) -> Option<Tensor<B, 1>> {
        let Flat::Float(floats) = self.flat()? else { return None };
        Some(floats)
    }

    /// The elements, if there are any and they are integers.
    pub(crate) fn ints(&self) -> Option<Tensor<B, 1, Int>> {
        let Flat::Int(ints) = self.flat()? else { return None };
        Some(ints)
    }

    fn new<const D: usize, K: BasicOps<B>>(tensor: Tensor<B, D, K>) -> Self
    where
        Tensor<B, D, K>: Ranked<B>,
    {
        let (dtype, shape) = (host_dtype(tensor.dtype()), tensor.dims().to_vec());
        let ranked = (!shape.contains(&0)).then(|| Arc::new(tensor) as _);
        Self { dtype, shape, ranked }
    }
}

impl<B: AutodiffBackend> BurnTensor<B> {
    /// The tensor of the inner backend on the autodiff backend.
    pub(crate) fn from_inner(inner: &BurnTensor<B::InnerBackend>) -> Self {
        match inner.flat() {
            Some(Flat::Float(flat)) => Self::shaped(Tensor::<B, 1>::from_inner(flat), &inner.shape),
            Some(Flat::Int(flat)) => {
                Self::shaped(Tensor::<B, 1, Int>::from_inner(flat), &inner.shape)
            }
            Some(Flat::Bool(flat)) => {
                Self::shaped(Tensor::<B, 1, Bool>::from_inner(flat), &inner.shape)
            }
            None => Self::empty(inner.dtype, &inner.shape),
        }
    }
}

impl<B: Backend, const D: usize> From<Tensor<B, D>> for BurnTensor<B> {
    fn from(tensor: Tensor<B, D>) -> Self {
        let is_quantized = matches!(tensor.dtype(), BurnDType::QFloat(_));
        Self::new(if is_quantized {
            tensor.dequantize()
        } else {
            tensor.set_require_grad(false).detach()
        })
    }
}

impl<B: Backend, const D: usize> From<Tensor<B, D, Int>> for BurnTensor<B> {
    fn from(tensor: Tensor<B, D, Int>) -> Self {
        Self::new(tensor)
    }
}

impl<B: Backend, const D: usize> From<Tensor<B, D, Bool>> for BurnTensor<B> {
    fn from(tensor: Tensor<B, D, Bool>) -> Self {
        Self::new(tensor)
    }
}

impl<B: Backend> firebox_core::Tensor for BurnTensor<B> {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }
}

impl<B: Backend> fmt::Debug for BurnTensor<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BurnTensor({}{:?})", self.dtype, self.shape)
    }
}
