//! Lists a module's tensors with the type of layer that owns each, and whether it is a buffer.

use std::collections::BTreeSet;

use burn021::module::{Module, ModuleVisitor, Param};
use burn021::tensor::backend::Backend;
use burn021::tensor::{Bool, Int, Tensor};
use firebox_core::Tensors;
use firebox_core::internal::part::{Part, PartList};

use crate::walk;

pub(crate) fn of<B: Backend>(module: &impl Module<B>) -> Tensors<Part> {
    let mut lister = Lister { list: PartList::default(), parameters: walk::parameters(module) };
    module.visit(&mut lister);
    lister.list.parts
}

struct Lister {
    list: PartList,
    parameters: BTreeSet<String>,
}

impl<B: Backend> ModuleVisitor<B> for Lister {
    fn enter_module(&mut self, name: &str, owner: &str) {
        self.list.enter(name, owner);
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.list.exit();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
        self.list.add(param.id.val(), |path| self.parameters.contains(path));
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<B, D, Int>>) {
        self.list.add(param.id.val(), |_| false);
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<B, D, Bool>>) {
        self.list.add(param.id.val(), |_| false);
    }
}
