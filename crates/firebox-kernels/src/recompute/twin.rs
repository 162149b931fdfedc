//! A copy of a module that trains as the module does, but has running statistics of its own.
//!
//! A clone would share them. `valid()` does not, but it stops all training, so each tensor and flag is
//! then put back, in the order in which a visitor saw them.

use std::any::Any;
use std::collections::VecDeque;

use burn::module::{Flag, Module, ModuleMapper, ModuleVisitor, Param};
use burn::tensor::{Gradients, Tensor};

use crate::bridge::{Node, Values};
use crate::fallback::Reason;

/// Takes the gradient of one leaf out of a backward pass, if there was one.
type TakeGradient = Box<dyn FnOnce(Option<&mut Gradients>) -> Option<Values> + Send>;

pub(super) struct Twin<M> {
    pub(super) module: M,
    /// The tensors of the module itself that take gradients.
    pub(super) originals: Vec<Node>,
    /// What stands for each of them in the twin.
    pub(super) leaves: Vec<TakeGradient>,
}

impl<M: Module> Twin<M> {
    pub(super) fn with_new_leaves(module: &M) -> Result<Self, Reason> {
        let mut parts = Parts { has_new_leaves: true, ..Parts::default() };
        module.visit(&mut parts);
        parts.refusal.map_or(Ok(()), Err)?;
        let module = module.valid().map(&mut parts);
        Ok(Self { module, originals: parts.originals, leaves: parts.leaves })
    }
}

/// A twin whose gradients are the module's.
pub(super) fn sharing_leaves<M: Module>(module: &M) -> M {
    let mut parts = Parts::default();
    module.visit(&mut parts);
    module.valid().map(&mut parts)
}

/// The same values at the start of a new graph.
pub(super) fn leaf<const D: usize>(tensor: Tensor<D>, takes_gradient: bool) -> Tensor<D> {
    if tensor.is_autodiff() { tensor.detach().set_require_grad(takes_gradient) } else { tensor }
}

fn gradient<const D: usize>(leaf: &Tensor<D>, all: Option<&mut Gradients>) -> Option<Values> {
    Values::of_f32(&leaf.grad_remove(all.filter(|_| leaf.is_tracked())?)?).ok()
}

/// Burn needs a gradient for each tensor that is the result of an operation.
pub(super) fn gradient_or_zeros<const D: usize>(
    leaf: &Tensor<D>,
    all: Option<&mut Gradients>,
) -> Values {
    gradient(leaf, all)
        .unwrap_or_else(|| Values::new(vec![0.0; leaf.shape().num_elements()], leaf.shape()))
}

#[derive(Default)]
struct Parts {
    has_new_leaves: bool,
    tensors: VecDeque<Box<dyn Any>>,
    flags: VecDeque<bool>,
    originals: Vec<Node>,
    leaves: Vec<TakeGradient>,
    refusal: Option<Reason>,
}

impl ModuleVisitor for Parts {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let mut tensor = param.val();
        if self.has_new_leaves && tensor.is_tracked() {
            if let Err(reason) = Values::of_f32(&tensor) {
                self.refusal = Some(reason);
                return;
            }
            self.originals.push(Node::of(&tensor));
            let was_leaf = tensor.is_require_grad();
            tensor = leaf(tensor, true);
            let leaf = tensor.clone();
            self.leaves.push(Box::new(move |all| match was_leaf {
                true => gradient(&leaf, all),
                false => Some(gradient_or_zeros(&leaf, all)),
            }));
        }
        self.tensors.push_back(Box::new(tensor));
    }

    fn visit_flag(&mut self, flag: &Param<Flag>) {
        self.flags.push_back(flag.is_enabled());
    }
}

impl ModuleMapper for Parts {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let tensor = self.tensors.pop_front().and_then(|tensor| tensor.downcast().ok());
        tensor.into_iter().fold(param, |param, tensor| param.map(|_| *tensor))
    }

    fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
        self.flags.pop_front().into_iter().fold(flag, Param::with_value)
    }
}
