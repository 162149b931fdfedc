//! The bridge of a build without flex. No tensor has values, so no kernel gets any further.

use burn::tensor::{Shape, Tensor};
use firebox_cpu::Matrix;

use crate::fallback::{OTHER_BACKEND, Reason};

#[derive(Clone)]
pub(crate) struct Values;

impl Values {
    pub(crate) fn of<const D: usize>(_: &Tensor<D>) -> Result<Self, Reason> {
        Err(OTHER_BACKEND)
    }

    pub(crate) fn of_f32<const D: usize>(_: &Tensor<D>) -> Result<Self, Reason> {
        Err(OTHER_BACKEND)
    }

    pub(crate) fn of_matrix(_: &Tensor<2>) -> Result<Self, Reason> {
        Err(OTHER_BACKEND)
    }

    pub(crate) fn new(_: Vec<f32>, _: Shape) -> Self {
        unreachable!()
    }

    pub(crate) fn floats(&self) -> &[f32] {
        unreachable!()
    }

    pub(crate) fn matrix(&self) -> Matrix<'_> {
        unreachable!()
    }

    pub(crate) fn into_tensor<const D: usize>(self) -> Tensor<D> {
        unreachable!()
    }
}

#[derive(Clone)]
pub(crate) struct Node;

impl Node {
    pub(crate) fn of<const D: usize>(_: &Tensor<D>) -> Self {
        unreachable!()
    }

    pub(crate) fn shape(&self) -> Shape {
        unreachable!()
    }
}

pub(crate) fn record_values<const D: usize, const N: usize>(
    _: [Option<Node>; N],
    _: Values,
    _: impl FnOnce(Values, [bool; N]) -> [Option<Values>; N] + Send + 'static,
) -> Tensor<D> {
    unreachable!()
}
