//! The bridge to flex.
//!
//! A Burn tensor wraps a `DispatchTensor`, which holds a flex tensor with or without a node of the
//! autodiff graph. [`Values`] is the flex tensor alone, and [`Node`] keeps the graph. A kernel joins the
//! graph as a [`Step`], which casts the gradients and calls the kernel's closure.

use std::fmt;

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops};
use burn::backend::flex::FlexTensor;
use burn::backend::ops::FloatTensorOps;
use burn::backend::{
    Autodiff, AutodiffBackend, BackendTensor, DispatchAutodiffContext as Context, DispatchTensor,
    DispatchTensorKind as Kind, Flex, TensorMetadata,
};
use burn::tensor::{DType, Shape, Tensor, TensorData};
use firebox_cpu::Matrix;

use crate::fallback::{OTHER_BACKEND, Reason, require};
use crate::half::is_half;

const NOT_F32: Reason = "a tensor is not f32";

/// The elements of a tensor, without its history. They share the tensor's memory, unless it is a view
/// with gaps, in another order or in half precision.
#[derive(Clone)]
pub(crate) struct Values(FlexTensor);

impl Values {
    pub(crate) fn of<const D: usize>(tensor: &Tensor<D>) -> Result<Self, Reason> {
        primitive(tensor.clone().without_autodiff().into_dispatch()).map(Self::in_order)
    }

    /// Like [`of`](Self::of), but refuses half floats, for a caller that must keep the tensor's type.
    pub(crate) fn of_f32<const D: usize>(tensor: &Tensor<D>) -> Result<Self, Reason> {
        Self::of(tensor)
            .and_then(|values| require(tensor.dtype() == DType::F32, NOT_F32).map(|()| values))
    }

    /// Like [`of`](Self::of), for [`matrix`](Self::matrix) alone. A transposed view is not copied.
    pub(crate) fn of_matrix(tensor: &Tensor<2>) -> Result<Self, Reason> {
        let tensor = primitive(tensor.clone().without_autodiff().into_dispatch())?;
        Ok(if tensor.transpose(0, 1).is_contiguous() {
            Self(tensor)
        } else {
            Self::in_order(tensor)
        })
    }

    pub(crate) fn new(values: Vec<f32>, shape: Shape) -> Self {
        Self(FlexTensor::from_data(TensorData::new(values, shape)))
    }

    fn in_order(tensor: FlexTensor) -> Self {
        Self(if tensor.is_contiguous() { tensor } else { tensor.to_contiguous() })
    }

    pub(crate) fn floats(&self) -> &[f32] {
        &self.0.storage()[self.0.layout().start_offset()..][..self.0.layout().num_elements()]
    }

    pub(crate) fn matrix(&self) -> Matrix<'_> {
        let [rows, columns] = self.0.layout().shape().dims();
        match self.0.is_contiguous() {
            true => Matrix::new(self.floats(), columns),
            false => Matrix::new(self.floats(), rows).t(),
        }
    }

    /// A tensor without autodiff.
    pub(crate) fn into_tensor<const D: usize>(self) -> Tensor<D> {
        let kind = Kind::Flex(BackendTensor::Float(self.0));
        Tensor::from_dispatch(DispatchTensor { kind, autodiff: Context::Disabled })
    }
}

fn primitive(tensor: DispatchTensor) -> Result<FlexTensor, Reason> {
    let Kind::Flex(tensor) = tensor.kind else { return Err(OTHER_BACKEND) };
    let BackendTensor::Float(tensor) = tensor else { return Err("a tensor is quantized") };
    require(tensor.dtype() == DType::F32 || is_half(tensor.dtype()), NOT_F32)?;
    require(tensor.layout().num_elements() > 0, "a tensor is empty")?;
    Ok(cast(tensor, DType::F32))
}

fn cast(tensor: FlexTensor, dtype: DType) -> FlexTensor {
    Flex::float_cast(tensor, dtype.into())
}

/// A tensor of any rank with its place in the graph. It must have passed [`Values::of`].
#[derive(Clone)]
pub(crate) struct Node(DispatchTensor);

impl Node {
    pub(crate) fn of<const D: usize>(tensor: &Tensor<D>) -> Self {
        Self(tensor.clone().into_dispatch())
    }

    pub(crate) fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn into_autodiff(
        kind: Kind,
    ) -> Option<<Autodiff<Flex> as burn::backend::BackendTypes>::FloatTensorPrimitive> {
        match kind {
            Kind::Flex(BackendTensor::Autodiff(tensor)) => Some(tensor),
            Kind::Flex(BackendTensor::Float(tensor)) => Some(Autodiff::<Flex>::from_inner(tensor)),
            Kind::Autodiff(inner) => Self::into_autodiff(*inner),
            _ => None,
        }
    }
}

/// [`record`](super::record), with gradients that have their shapes. The output is in half precision if
/// an input is, and each gradient has the type of its input.
pub(crate) fn record_values<const D: usize, const N: usize>(
    inputs: [Option<Node>; N],
    output: Values,
    backward: impl FnOnce(Values, [bool; N]) -> [Option<Values>; N] + Send + 'static,
) -> Tensor<D> {
    let dtypes = inputs.each_ref().map(|input| input.as_ref().map_or(DType::F32, |x| x.0.dtype()));
    let output =
        cast(output.0, dtypes.into_iter().find(|&dtype| is_half(dtype)).unwrap_or(DType::F32));
    Tensor::from_dispatch(register(inputs, output, Step { pullback: Box::new(backward), dtypes }))
}

fn register<const N: usize>(
    inputs: [Option<Node>; N],
    output: FlexTensor,
    step: Step<N>,
) -> DispatchTensor {
    let contexts = inputs.iter().flatten().map(|input| input.0.autodiff);
    let autodiff = contexts.fold(Context::Disabled, Context::merge);
    if autodiff == Context::Disabled {
        return DispatchTensor { kind: Kind::Flex(BackendTensor::Float(output)), autodiff };
    }
    // A constant stands in for an absent input.
    let inputs = inputs.map(|input| {
        let tensor = input.and_then(|input| Node::into_autodiff(input.0.kind));
        tensor.unwrap_or_else(|| Autodiff::<Flex>::from_inner(output.clone()))
    });
    let guards = inputs.each_ref().map(|input| input.node());
    // Burn's own checkpointing never repeats a compute-bound operation, so one strategy serves both.
    let output = step.prepare::<NoCheckpointing>(guards).compute_bound().stateless(output);
    let kind = Kind::Autodiff(Box::new(Kind::Flex(BackendTensor::Autodiff(output))));
    DispatchTensor { kind, autodiff }
}

type Pullback<const N: usize> = dyn FnOnce(Values, [bool; N]) -> [Option<Values>; N] + Send;

struct Step<const N: usize> {
    pullback: Box<Pullback<N>>,
    dtypes: [DType; N],
}

impl<const N: usize> Backward<Flex, N> for Step<N> {
    type State = ();

    fn backward(self, ops: Ops<(), N>, all: &mut Gradients, _: &mut Checkpointer) {
        let dy = Values::in_order(cast(all.consume::<Flex>(&ops.node), DType::F32));
        let gradients = (self.pullback)(dy, ops.parents.each_ref().map(Option::is_some));
        for ((parent, gradient), dtype) in ops.parents.into_iter().zip(gradients).zip(self.dtypes) {
            if let Some((parent, gradient)) = parent.zip(gradient) {
                all.register::<Flex>(parent.id, cast(gradient.0, dtype));
            }
        }
    }
}

impl<const N: usize> fmt::Debug for Step<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a kernel of firebox")
    }
}
