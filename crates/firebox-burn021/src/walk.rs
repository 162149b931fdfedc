//! Visiting and replacing a module's tensors by path.

use std::collections::BTreeSet;

use burn021::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn021::tensor::backend::Backend;
use burn021::tensor::{BasicOps, Bool, DType, Float, Int, Tensor};
use firebox_core::internal::freezing::Switches;
use firebox_core::internal::path::Path;
use firebox_core::{DType as HostDType, Tensors};

use crate::BurnTensor;
use crate::host::host_dtype;

/// What to do with each tensor of a module.
pub(crate) trait Visit<B: Backend> {
    fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<B, D>>);

    /// Takes a buffer of integers or booleans.
    fn other(&mut self, _path: &str, _tensor: impl Into<BurnTensor<B>>) {}
}

/// Shows `visit` each tensor but the quantized ones, which training cannot change.
pub(crate) fn visit<B: Backend, V: Visit<B>>(module: &impl Module<B>, visit: V) -> V {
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
    pub(crate) position: usize,
}

/// The float tensors of a module. This forces lazy parameters.
pub(crate) fn slots<B: Backend>(module: &impl Module<B>) -> Tensors<Slot> {
    struct Slots(Tensors<Slot>);
    impl<B: Backend> Visit<B> for Slots {
        fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<B, D>>) {
            let (dtype, position) = (host_dtype(param.dtype()), self.0.len());
            let slot =
                Slot { id: param.id, is_trainable: param.is_require_grad(), dtype, position };
            self.0.insert(path.into(), slot);
        }
    }
    visit(module, Slots(Tensors::new())).0
}

/// The paths of the float tensors that are parameters, and not running statistics.
pub(crate) fn parameters<B: Backend>(module: &impl Module<B>) -> BTreeSet<String> {
    // Burn shows both to a visitor as a `Param`. But only a parameter keeps a new id from a mapper.
    let before = slots(module);
    let new_id =
        |(path, slot): (&String, &Slot)| (path.clone(), slot.id.val().wrapping_add(1).into());
    let after = slots(&rename(module.clone(), before.iter().map(new_id).collect()));
    let has_taken =
        |(path, slot): &(String, Slot)| before.get(path).is_some_and(|old| old.id != slot.id);
    after.into_iter().filter(has_taken).map(|(path, _)| path).collect()
}

/// By path, whether each part of a module trains.
pub(crate) fn switches<B: Backend>(module: &impl Module<B>) -> Switches {
    slots(module).into_iter().map(|(path, slot)| (path, slot.is_trainable)).collect()
}

/// Freezes or thaws what `switches` names.
pub(crate) fn switch<B: Backend, M: Module<B>>(module: M, switches: Switches) -> M {
    module.map(&mut Walk { path: Path::default(), job: Replace { switches, ..Replace::default() } })
}

/// All tensors of a module.
pub(crate) fn tensors<B: Backend>(module: &impl Module<B>) -> Tensors<BurnTensor<B>> {
    struct Collect<B: Backend>(Tensors<BurnTensor<B>>);
    impl<B: Backend> Visit<B> for Collect<B> {
        fn float<const D: usize>(&mut self, path: &str, param: &Param<Tensor<B, D>>) {
            self.other(path, param.val());
        }

        fn other(&mut self, path: &str, tensor: impl Into<BurnTensor<B>>) {
            self.0.insert(path.into(), tensor.into());
        }
    }
    visit(module, Collect(Tensors::new())).0
}

/// Puts `tensors` in the place of the module's own, which must have their shapes.
pub(crate) fn replace<B: Backend, M: Module<B>>(module: M, tensors: Tensors<BurnTensor<B>>) -> M {
    let job = Replace { tensors, ..Replace::default() };
    module.map(&mut Walk { path: Path::default(), job })
}

/// Gives the module's float tensors these ids.
pub(crate) fn rename<B: Backend, M: Module<B>>(module: M, ids: Tensors<ParamId>) -> M {
    let job = Replace { ids, ..Replace::default() };
    module.map(&mut Walk { path: Path::default(), job })
}

#[derive(Default)]
struct Replace<B: Backend> {
    tensors: Tensors<BurnTensor<B>>,
    ids: Tensors<ParamId>,
    switches: Switches,
}

struct Walk<J> {
    path: Path,
    job: J,
}

impl<B: Backend, V: Visit<B>> ModuleVisitor<B> for Walk<V> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name);
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        if !matches!(param.dtype(), DType::QFloat(_)) {
            self.job.float(self.path.as_str(), param);
        }
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<B, D, Int>>) {
        self.job.other(self.path.as_str(), param.val());
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<B, D, Bool>>) {
        self.job.other(self.path.as_str(), param.val());
    }
}

impl<B: Backend> Walk<Replace<B>> {
    /// The replacement for the tensor at this path. One without elements needs none.
    fn take<const D: usize, K: BasicOps<B> + 'static>(&mut self) -> Option<Tensor<B, D, K>> {
        self.job.tensors.remove(self.path.as_str())?.into_tensor().ok()
    }
}

impl<B: Backend> ModuleMapper<B> for Walk<Replace<B>> {
    fn enter_module(&mut self, name: &str, _: &str) {
        self.path.push(name);
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.path.pop();
    }

    fn map_float<const D: usize>(&mut self, mut param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        param.id = self.job.ids.remove(self.path.as_str()).unwrap_or(param.id);
        if let Some(trains) = self.job.switches.remove(self.path.as_str()) {
            param = param.set_require_grad(trains);
        }
        let Some(new) = self.take::<D, Float>() else { return param };
        // `map` keeps the id, which the optimizer's state hangs on. Only a leaf can train.
        param.map(|old| new.detach().set_require_grad(old.is_require_grad()))
    }

    fn map_int<const D: usize>(
        &mut self,
        param: Param<Tensor<B, D, Int>>,
    ) -> Param<Tensor<B, D, Int>> {
        let Some(new) = self.take::<D, Int>() else { return param };
        param.map(|_| new)
    }

    fn map_bool<const D: usize>(
        &mut self,
        param: Param<Tensor<B, D, Bool>>,
    ) -> Param<Tensor<B, D, Bool>> {
        let Some(new) = self.take::<D, Bool>() else { return param };
        param.map(|_| new)
    }
}
