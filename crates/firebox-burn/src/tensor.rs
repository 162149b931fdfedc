use std::any::Any;
use std::fmt;
use std::sync::Arc;

use burn::tensor::kind::Basic;
use burn::tensor::{Bool, DType as BurnDType, Float, Int, Tensor};
use firebox_core::{DType, Error, Result};

use crate::host::host_dtype;

/// A Burn tensor of any rank and kind, without its gradient history. Make one with `into()`.
#[derive(Clone)]
pub struct BurnTensor {
    dtype: DType,
    shape: Vec<usize>,
    /// The tensor at the rank that it came with, since flattening a transposed one would copy it.
    /// It is `None` for an empty tensor, which not every backend can hold.
    ranked: Option<Arc<dyn Ranked>>,
}

/// A tensor's elements in a row.
pub(crate) enum Flat {
    Float(Tensor<1>),
    Int(Tensor<1, Int>),
    Bool(Tensor<1, Bool>),
}

trait Ranked: Any + Send + Sync {
    fn flat(&self) -> Flat;
}

macro_rules! ranked {
    ($($kind:ident),+) => {$(
        impl<const D: usize> Ranked for Tensor<D, $kind> {
            fn flat(&self) -> Flat {
                Flat::$kind(self.clone().reshape([self.shape().num_elements()]))
            }
        }
    )+};
}

ranked!(Float, Int, Bool);

impl BurnTensor {
    /// The Burn tensor of rank `D` and kind `K`. A scalar has the shape `[1]`.
    ///
    /// Fails for another rank or kind, or if there are no elements.
    pub fn to_tensor<const D: usize, K: Basic + 'static>(&self) -> Result<Tensor<D, K>> {
        self.clone().into_tensor()
    }

    /// Hands the tensor over, so that Burn may reuse its memory.
    pub(crate) fn into_tensor<const D: usize, K: Basic + 'static>(self) -> Result<Tensor<D, K>> {
        let Self { dtype, shape, ranked } = self;
        let misfit =
            || Error::new(format!("{dtype}{shape:?} is no {:?} tensor of rank {D}", K::KIND));
        let dims = <[usize; D]>::try_from(if shape.is_empty() { &[1] } else { &shape[..] });
        let (dims, ranked) = dims.ok().zip(ranked).ok_or_else(misfit)?;
        let held: &dyn Any = &*ranked;
        if let Some(tensor) = held.downcast_ref::<Tensor<D, K>>().filter(|t| t.dims() == dims) {
            return Ok(tensor.clone());
        }
        let flat: Box<dyn Any> = match ranked.flat() {
            Flat::Float(flat) => Box::new(flat),
            Flat::Int(flat) => Box::new(flat),
            Flat::Bool(flat) => Box::new(flat),
        };
        Ok(flat.downcast::<Tensor<1, K>>().map_err(|_| misfit())?.reshape(dims))
    }

    pub(crate) fn empty(dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.into(), ranked: None }
    }

    /// The same elements under another shape, which must have as many.
    pub(crate) fn shaped(tensor: impl Into<Self>, shape: &[usize]) -> Self {
        Self { shape: shape.into(), ..tensor.into() }
    }

    pub(crate) fn make_contiguous(&mut self) {
        if let Some(floats) = self.floats() {
            *self = Self::shaped(floats, &self.shape);
        }
    }

    pub(crate) fn flat(&self) -> Option<Flat> {
        self.ranked.as_ref().map(|ranked| ranked.flat())
    }

    /// The elements, if there are any and they are floats.
    pub(crate) fn floats(&self) -> Option<Tensor<1>> {
        let Flat::Float(floats) = self.flat()? else { return None };
        Some(floats)
    }

    /// The elements, if there are any and they are integers.
    pub(crate) fn ints(&self) -> Option<Tensor<1, Int>> {
        let Flat::Int(ints) = self.flat()? else { return None };
        Some(ints)
    }

    fn new<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Self
    where
        Tensor<D, K>: Ranked,
    {
        let (dtype, shape) = (host_dtype(tensor.dtype()), tensor.dims().to_vec());
        let ranked = (!shape.contains(&0)).then(|| Arc::new(tensor) as _);
        Self { dtype, shape, ranked }
    }
}

impl<const D: usize> From<Tensor<D>> for BurnTensor {
    fn from(tensor: Tensor<D>) -> Self {
        let tensor = tensor.without_autodiff();
        let is_quantized = matches!(tensor.dtype(), BurnDType::QFloat(_));
        Self::new(if is_quantized { tensor.dequantize() } else { tensor })
    }
}

impl<const D: usize> From<Tensor<D, Int>> for BurnTensor {
    fn from(tensor: Tensor<D, Int>) -> Self {
        Self::new(tensor.without_autodiff())
    }
}

impl<const D: usize> From<Tensor<D, Bool>> for BurnTensor {
    fn from(tensor: Tensor<D, Bool>) -> Self {
        Self::new(tensor.without_autodiff())
    }
}

impl firebox_core::Tensor for BurnTensor {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }
}

impl fmt::Debug for BurnTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "BurnTensor({}{:?})", self.dtype, self.shape)
    }
}
