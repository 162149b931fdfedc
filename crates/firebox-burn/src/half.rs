//! Mixed precision: a copy of the module in half precision, on which the steps compute.
//!
//! The copy has leaves of its own, so its gradients are taken by path. It is made when a step first
//! asks for it, and dropped whenever the weights change. Burn's BatchNorm needs its running statistics
//! in the type of its input, so the copy has its own, which are carried back to the module.

use std::sync::OnceLock;

use burn::module::{Module, Param};
use burn::tensor::{Float, FloatDType, Tensor};
use firebox_core::Tensors;

use crate::BurnTensor;
use crate::walk::{self, Change};

#[derive(Debug)]
pub(crate) struct HalfCopy<M> {
    dtype: FloatDType,
    copy: OnceLock<Narrowed<M>>,
}

#[derive(Debug)]
struct Narrowed<M> {
    module: M,
    statistics: Vec<String>,
}

impl<M: Module> HalfCopy<M> {
    pub(crate) fn new(dtype: FloatDType) -> Self {
        Self { dtype, copy: OnceLock::new() }
    }

    pub(crate) fn of(&self, module: &M) -> &M {
        let make = || {
            let (parameters, slots) = (walk::parameters(module), walk::slots(module));
            let statistics = slots.into_keys().filter(|path| !parameters.contains(path)).collect();
            // A clone would share the running statistics.
            let apart = walk::switch(module.valid().train(), walk::switches(module));
            Narrowed { module: walk::change(apart, Narrow(self.dtype)), statistics }
        };
        &self.copy.get_or_init(make).module
    }

    /// Gives `module` the running statistics that the copy has changed.
    pub(crate) fn carry_back(&self, module: &M) {
        let Some(copy) = self.copy.get().filter(|copy| !copy.statistics.is_empty()) else { return };
        let mut tensors = walk::tensors(&copy.module.valid());
        tensors.retain(|path, _| copy.statistics.contains(path));
        // A clone shares them with the module.
        walk::change(module.clone(), TakeChanges(tensors));
    }

    pub(crate) fn forget(&mut self) {
        self.copy.take();
    }
}

struct Narrow(FloatDType);

impl Change for Narrow {
    fn float<const D: usize>(&mut self, _: &str, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        if !param.dtype().is_float() {
            return param;
        }
        let narrow = param.val().without_autodiff().cast(self.0);
        walk::with_value(param, narrow)
    }
}

/// Takes over the elements that the copy has changed. The others, as in a frozen layer, keep their
/// full precision.
struct TakeChanges(Tensors<BurnTensor>);

impl Change for TakeChanges {
    fn float<const D: usize>(&mut self, path: &str, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let Some(Ok(new)) = self.0.remove(path).map(BurnTensor::into_tensor::<D, Float>) else {
            return param;
        };
        let old = param.val().without_autodiff();
        let is_changed = old.clone().cast(FloatDType::from(new.dtype())).not_equal(new.clone());
        let new = new.cast(FloatDType::from(old.dtype()));
        walk::with_value(param, old.mask_where(is_changed, new))
    }
}
