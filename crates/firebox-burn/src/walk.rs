//! Visiting and replacing a module's tensors by path.

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::kind::Basic;
use burn::tensor::{Bool, DType, Float, Int, Tensor};
use firebox_core::Tensors;
use firebox_core::internal::path::Path;

use crate::BurnTensor;

/// What to do with each tensor of a module.
pub(crate) trait Visit {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>);

    /// Takes a buffer of integers or booleans.
    fn other(&mut self, _path: &str, _tensor: impl Into<BurnTensor>) {}
}

/// Shows `visit` each tensor but the quantized ones, which training cannot change.
pub(crate) fn visit<V: Visit>(module: &impl Module, visit: V) -> V {
    let mut walk = Walk { path: Path::default(), job: visit };
    module.visit(&mut walk);
    walk.job
}

/// A float tensor of a module.
pub(crate) struct Slot {
    pub(crate) id: ParamId,
    pub(crate) is_trainable: bool,
}

/// The float tensors of a module.
pub(crate) fn slots(module: &impl Module) -> Tensors<Slot> {
    struct Slots(Tensors<Slot>);
    impl Visit for Slots {
        fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>) {
            let slot = Slot { id: param.id, is_trainable: param.is_require_grad() };
            self.0.insert(path.into(), slot);
        }
    }
    visit(module, Slots(Tensors::new())).0
}

/// All tensors of a module.
pub(crate) fn tensors(module: &impl Module) -> Tensors<BurnTensor> {
    struct Collect(Tensors<BurnTensor>);
    impl Visit for Collect {
        fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>) {
            self.other(path, param.val());
        }

        fn other(&mut self, path: &str, tensor: impl Into<BurnTensor>) {
            self.0.insert(path.into(), tensor.into());
        }
    }
    visit(module, Collect(Tensors::new())).0
}

/// Puts `tensors` in the place of the module's own, which must have their shapes and types.
pub(crate) fn replace<M: Module>(module: M, tensors: Tensors<BurnTensor>) -> M {
    module.map(&mut Walk { path: Path::default(), job: tensors })
}

struct Walk<J> {
    path: Path,
    job: J,
}

impl<V: Visit> ModuleVisitor for Walk<V> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name);
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if !matches!(param.dtype(), DType::QFloat(_)) {
            self.job.float(self.path.as_str(), param);
        }
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
        self.job.other(self.path.as_str(), param.val());
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
        self.job.other(self.path.as_str(), param.val());
    }
}

impl Walk<Tensors<BurnTensor>> {
    /// The replacement for the tensor at this path. One without elements needs none.
    fn take<const D: usize, K: Basic + 'static>(&mut self) -> Option<Tensor<D, K>> {
        self.job.remove(self.path.as_str())?.into_tensor().ok()
    }
}

impl ModuleMapper for Walk<Tensors<BurnTensor>> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name);
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let Some(new) = self.take::<D, Float>() else { return param };
        // `map` keeps the id, which the optimizer's state hangs on.
        param.map(|old| match old.gradient_checkpointing_strategy() {
            Some(strategy) => (new.autodiff().with_gradient_checkpointing_strategy(strategy))
                .set_require_grad(old.is_require_grad()),
            None => new,
        })
    }

    fn map_int<const D: usize>(&mut self, param: Param<Tensor<D, Int>>) -> Param<Tensor<D, Int>> {
        let Some(new) = self.take::<D, Int>() else { return param };
        param.map(|old| if old.is_autodiff() { new.autodiff() } else { new })
    }

    fn map_bool<const D: usize>(
        &mut self,
        param: Param<Tensor<D, Bool>>,
    ) -> Param<Tensor<D, Bool>> {
        let Some(new) = self.take::<D, Bool>() else { return param };
        param.map(|old| if old.is_autodiff() { new.autodiff() } else { new })
    }
}
