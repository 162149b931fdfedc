//! Lists a module's tensors with the type of layer that owns each, and whether it is a buffer.

use std::collections::BTreeSet;

use burn::module::{Flag, Module, ModuleVisitor, Param};
use burn::tensor::{Bool, Int, Tensor};
use firebox_core::Tensors;
use firebox_core::internal::part::{FACTORS, Part, PartList, is_factor};
use firebox_core::internal::path::Path;
use firebox_core::internal::probe::Outline;

use crate::walk::{self, Change};

pub(crate) fn of(module: &impl Module) -> Tensors<Part> {
    let mut lister = Lister { list: PartList::default(), parameters: walk::parameters(module) };
    module.visit(&mut lister);
    let mut parts = lister.list.parts;
    let adapted = Vec::from_iter(parts.keys().filter_map(|path| path.strip_suffix(FACTORS[0])));
    for (path, scale) in adapter_scales(module, &adapted) {
        parts.entry(path).or_default().adapter_scale = Some(scale);
    }
    parts
}

/// What a replay needs to find the path of a layer that is called.
pub(crate) fn outline(module: &impl Module) -> Outline {
    struct Addresses(Path, Vec<(String, u64, usize)>);
    impl ModuleVisitor for Addresses {
        fn enter_module(&mut self, name: &str, _: &str) {
            self.0.push(name);
        }

        fn exit_module(&mut self, _: &str, _: &str) {
            self.0.pop();
        }

        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.1.push((self.0.as_str().into(), param.id.val(), std::ptr::from_ref(param).addr()));
        }

        fn visit_flag(&mut self, flag: &Param<Flag>) {
            self.1.push((self.0.as_str().into(), flag.id.val(), std::ptr::from_ref(flag).addr()));
        }
    }
    let mut addresses = Addresses(Path::default(), Vec::new());
    module.visit(&mut addresses);
    Outline { parameters: addresses.1, debug_text: format!("{module:#?}") }
}

/// A visitor is not shown an adapter's scale. But with a weight of 0 and factors of 1, merging gives it.
fn adapter_scales(module: &impl Module, adapted: &[&str]) -> Tensors<f64> {
    struct Shrink;
    impl Change for Shrink {
        fn float<const D: usize>(
            &mut self,
            path: &str,
            param: Param<Tensor<D>>,
        ) -> Param<Tensor<D>> {
            param.map(|old| Tensor::full([1; D], u8::from(is_factor(path)), &old.device()))
        }
    }
    if adapted.is_empty() {
        return Tensors::new();
    }
    let merged = walk::tensors(&walk::change(module.valid(), Shrink).materialize());
    let scale = |path: &&str| Some((path.to_string(), merged.get(*path)?.floats()?.into_scalar()));
    adapted.iter().filter_map(scale).collect()
}

struct Lister {
    list: PartList,
    parameters: BTreeSet<String>,
}

impl ModuleVisitor for Lister {
    fn enter_module(&mut self, name: &str, owner: &str) {
        self.list.enter(name, owner);
    }

    fn exit_module(&mut self, _: &str, _: &str) {
        self.list.exit();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.list.add(param.id.val(), |path| self.parameters.contains(path));
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
        self.list.add(param.id.val(), |_| false);
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
        self.list.add(param.id.val(), |_| false);
    }
}
