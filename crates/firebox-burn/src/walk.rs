//! Visiting and replacing a module's tensors by path.

use std::collections::BTreeSet;

use burn::module::{Flag, Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::kind::Basic;
use burn::tensor::{Bool, DType, Float, Int, Tensor};
use firebox_core::internal::freezing::Switches;
use firebox_core::internal::path::Path;
use firebox_core::{DType as HostDType, Tensors};

use crate::BurnTensor;
use crate::host::host_dtype;

/// What to do with each tensor of a module.
pub(crate) trait Visit {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>);

    /// Takes a buffer of integers or booleans.
    fn other(&mut self, _path: &str, _tensor: impl Into<BurnTensor>) {}

    /// Takes what makes a Dropout or a BatchNorm act as in training.
    fn flag(&mut self, _path: &str, _is_enabled: bool) {}
}

/// What to put in the place of each part of a module.
pub(crate) trait Change {
    fn float<const D: usize>(&mut self, path: &str, param: Param<Tensor<D>>) -> Param<Tensor<D>>;

    /// A new value for a buffer of integers or booleans.
    fn other(&mut self, _path: &str) -> Option<BurnTensor> {
        None
    }

    fn flag(&mut self, _path: &str) -> Option<bool> {
        None
    }
}

pub(crate) fn change<M: Module>(module: M, change: impl Change) -> M {
    module.map(&mut Walk { path: Path::default(), job: change })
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
    pub(crate) dtype: HostDType,
    /// How many come before it in the module.
    position: usize,
}

/// The float tensors of a module.
pub(crate) fn slots(module: &impl Module) -> Tensors<Slot> {
    struct Slots(Tensors<Slot>);
    impl Visit for Slots {
        fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>) {
            let (dtype, position) = (host_dtype(param.dtype()), self.0.len());
            let slot =
                Slot { id: param.id, is_trainable: param.is_require_grad(), dtype, position };
            self.0.insert(path.into(), slot);
        }
    }
    visit(module, Slots(Tensors::new())).0
}

/// `slots` in the order of the module's fields.
pub(crate) fn in_order(slots: &Tensors<Slot>) -> Vec<(&String, &Slot)> {
    let mut ordered = Vec::from_iter(slots);
    ordered.sort_by_key(|(_, slot)| slot.position);
    ordered
}

/// The paths of the float tensors that are parameters, and not running statistics.
pub(crate) fn parameters(module: &impl Module) -> BTreeSet<String> {
    // Burn shows both to a visitor as a `Param`. But only a parameter keeps a new id from a mapper.
    struct NewIds;
    impl Change for NewIds {
        fn float<const D: usize>(
            &mut self,
            _: &str,
            mut param: Param<Tensor<D>>,
        ) -> Param<Tensor<D>> {
            param.id = ParamId::from(param.id.val().wrapping_add(1));
            param
        }
    }
    let (before, mut after) = (slots(module), slots(&change(module.valid(), NewIds)));
    after.retain(|path, slot| before.get(path).is_some_and(|before| before.id != slot.id));
    after.into_keys().collect()
}

/// By path, whether each part of a module trains.
pub(crate) fn switches(module: &impl Module) -> Switches {
    struct Collect(Switches);
    impl Visit for Collect {
        fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<D>>) {
            self.flag(path, param.is_require_grad());
        }

        fn flag(&mut self, path: &str, is_enabled: bool) {
            self.0.insert(path.into(), is_enabled);
        }
    }
    visit(module, Collect(Switches::new())).0
}

/// Freezes or thaws what `switches` names.
pub(crate) fn switch<M: Module>(module: M, switches: Switches) -> M {
    struct Set(Switches);
    impl Change for Set {
        fn float<const D: usize>(
            &mut self,
            path: &str,
            param: Param<Tensor<D>>,
        ) -> Param<Tensor<D>> {
            self.flag(path).into_iter().fold(param, Param::set_require_grad)
        }

        fn flag(&mut self, path: &str) -> Option<bool> {
            self.0.remove(path)
        }
    }
    change(module, Set(switches))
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
    struct Replace(Tensors<BurnTensor>);
    impl Change for Replace {
        fn float<const D: usize>(
            &mut self,
            path: &str,
            param: Param<Tensor<D>>,
        ) -> Param<Tensor<D>> {
            of_kind::<D, Float>(self.other(path)).into_iter().fold(param, with_value)
        }

        fn other(&mut self, path: &str) -> Option<BurnTensor> {
            self.0.remove(path)
        }
    }
    change(module, Replace(tensors))
}

/// `param` with a new value, which has no history. It trains if it did, under the same id.
pub(crate) fn with_value<const D: usize>(
    param: Param<Tensor<D>>,
    new: Tensor<D>,
) -> Param<Tensor<D>> {
    param.map(|old| match old.gradient_checkpointing_strategy() {
        Some(strategy) => (new.autodiff().with_gradient_checkpointing_strategy(strategy))
            .set_require_grad(old.is_require_grad()),
        None => new,
    })
}

/// A tensor without elements needs no replacement.
fn of_kind<const D: usize, K: Basic + 'static>(new: Option<BurnTensor>) -> Option<Tensor<D, K>> {
    new?.into_tensor().ok()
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

    fn visit_flag(&mut self, flag: &Param<Flag>) {
        self.job.flag(self.path.as_str(), flag.is_enabled());
    }
}

impl<C: Change> ModuleMapper for Walk<C> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name);
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        self.job.float(self.path.as_str(), param)
    }

    fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
        self.job.flag(self.path.as_str()).into_iter().fold(flag, Param::with_value)
    }

    fn map_int<const D: usize>(&mut self, param: Param<Tensor<D, Int>>) -> Param<Tensor<D, Int>> {
        let Some(new) = of_kind::<D, Int>(self.job.other(self.path.as_str())) else { return param };
        param.map(|old| if old.is_autodiff() { new.autodiff() } else { new })
    }

    fn map_bool<const D: usize>(
        &mut self,
        param: Param<Tensor<D, Bool>>,
    ) -> Param<Tensor<D, Bool>> {
        let Some(new) = of_kind::<D, Bool>(self.job.other(self.path.as_str())) else {
            return param;
        };
        param.map(|old| if old.is_autodiff() { new.autodiff() } else { new })
    }
}
