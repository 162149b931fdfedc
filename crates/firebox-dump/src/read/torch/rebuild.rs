//! Recognises the calls by which PyTorch would rebuild a pickled tensor.

use std::collections::HashMap;
use std::ops::Range;

use firebox_core::{Error, Result, bail, ensure};

use super::legacy;
use super::storage::{Container, Storage, Storages, empty, key_of, malformed};
use crate::limits::excerpt;
use crate::read::pickle::object::{Id, Object, Pickle};
use crate::view::View;

/// What an object of PyTorch's stands for. Any but a plain tensor can have attributes, in `state`.
pub(crate) struct Tensor {
    pub data: Data,
    pub state: Option<Id>,
}

pub(crate) enum Data {
    Own(Result<View>),
    /// That of another object, as for a parameter.
    Of(Id),
    /// A subclass that keeps its data in its attributes, as a `DTensor` does.
    InState,
}

pub(crate) struct Rebuilder<'a> {
    pickle: &'a Pickle,
    storages: Storages<'a>,
    /// The storages that are files of their own within the pickle, by their places.
    embedded: HashMap<Range<u32>, Result<Storage, String>>,
}

impl<'a> Rebuilder<'a> {
    pub(crate) fn new(pickle: &'a Pickle, storages: Storages<'a>) -> Self {
        Self { pickle, storages, embedded: HashMap::new() }
    }

    /// The tensor or storage that `id` stands for, or `None` if it stands for something else.
    pub(crate) fn tensor(&mut self, id: Id) -> Option<Tensor> {
        let pickle = self.pickle;
        let call = match &pickle[id] {
            Object::Call(call) => call,
            &Object::Persistent(reference) => {
                return Some(Tensor { data: Data::Own(self.persistent(reference)?), state: None });
            }
            _ => return None,
        };
        let (mut callee, mut arguments, mut state) = (call.callee, call.arguments, call.state);
        // A subclass, or a tensor with attributes.
        if let Some("_rebuild_from_type" | "_rebuild_from_type_v2") = self.function(callee)
            && let Some(&[inner, _class, inner_arguments, attributes]) = pickle.items(arguments)
        {
            (callee, arguments, state) = (inner, inner_arguments, Some(attributes));
        }
        let data = match (self.function(callee)?, pickle.items(arguments).unwrap_or_default()) {
            ("_rebuild_tensor" | "_rebuild_tensor_v2", dense) => {
                Data::Own(self.dense(dense, false))
            }
            ("_rebuild_tensor_v3", dense) => Data::Own(self.dense(dense, true)),
            ("_rebuild_parameter_with_state", &[inner, _, _, attributes]) => {
                state = Some(attributes);
                Data::Of(inner)
            }
            (
                "_rebuild_parameter"
                | "_rebuild_xla_tensor"
                | "_rebuild_device_tensor_from_numpy"
                | "_rebuild_device_tensor_from_cpu_tensor"
                | "Parameter",
                &[inner, ..],
            ) => Data::Of(inner),
            // Up to PyTorch 0.3, their state is the data, the gradient and some flags.
            ("Parameter" | "Variable", []) => {
                Data::Of(*pickle.items(state?)?.first().inspect(|_| state = None)?)
            }
            ("_rebuild_wrapper_subclass", _) => Data::InState,
            ("_load_from_bytes", _) => Data::Own(self.storage(id).and_then(|all| all.whole())),
            (other, _) => Data::Own(Err(unsupported(other)?)),
        };
        Some(Tensor { data, state })
    }

    /// The name of a function or class of PyTorch's.
    fn function(&self, callee: Id) -> Option<&'a str> {
        let (module, name) = self.pickle.global(callee)?;
        (module == "torch" || module.starts_with("torch.")).then_some(name)
    }

    /// What a reference outside any tensor stands for, unless it is the source of a class.
    fn persistent(&mut self, reference: Id) -> Option<Result<View>> {
        let pickle = self.pickle;
        match (&mut self.storages, pickle.items(reference)) {
            (_, Some(&[tag, ..])) if pickle.name(tag) == Some("module") => None,
            (Storages::Tar(_), Some(_)) => None,
            (Storages::Tar(views), None) => Some(key_of(pickle, reference).and_then(|key| {
                views.get(&key).cloned().ok_or_else(|| Error::new("the file lacks its data"))
            })),
            (storages, _) => Some(storages.find(pickle, reference).and_then(|all| all.whole())),
        }
    }

    fn dense(&mut self, arguments: &[Id], names_dtype: bool) -> Result<View> {
        let pickle = self.pickle;
        let &[storage, offset, shape, strides, ref rest @ ..] = arguments else {
            return Err(malformed());
        };
        let (shape, strides) = (pickle.sizes(shape)?, pickle.sizes(strides)?);
        if matches!(pickle[storage], Object::None) && shape.is_empty() {
            return empty();
        }
        let storage = self.storage(storage)?;
        // After `requires_grad` and the hooks come the type, in version 3 only, and lazy flags.
        let mut extras = rest.iter().skip(2).copied();
        let dtype_name = if names_dtype {
            extras.next().and_then(|dtype| pickle.global(dtype)).ok_or_else(malformed)?.1
        } else {
            storage.class.dtype_name
        };
        let flags = extras.next().and_then(|flags| pickle.pairs(flags)).unwrap_or_default();
        ensure!(flags.is_empty(), "a lazily negated tensor is not supported; call `resolve_neg`");
        storage.tensor(dtype_name, pickle.size(offset)?, shape, &strides)
    }

    fn storage(&mut self, id: Id) -> Result<Storage> {
        let pickle = self.pickle;
        match &pickle[id] {
            &Object::Persistent(reference) => self.storages.find(pickle, reference),
            // Outside `torch.save`, a storage pickles itself as the bytes of a legacy file.
            Object::Call(call)
                if self.function(call.callee) == Some("_load_from_bytes")
                    && let Some(&[bytes]) = pickle.items(call.arguments)
                    && let Some(place) = pickle.place(bytes) =>
            {
                let open = || open_embedded(pickle, bytes).map_err(|error| error.to_string());
                self.embedded.entry(place).or_insert_with(open).clone().map_err(Error::new)
            }
            _ => Err(malformed()),
        }
    }
}

fn open_embedded(outer: &Pickle, bytes: Id) -> Result<Storage> {
    let Container { pickle, mut storages, .. } = legacy::open(&outer.extent(bytes)?)?;
    let Object::Persistent(reference) = pickle[pickle.root] else { bail!("it has no storage") };
    storages.find(&pickle, reference)
}

/// Why a tensor that `function` makes cannot be read, or `None` if that makes no tensor.
fn unsupported(function: &str) -> Option<Error> {
    // The first releases pickled a tensor as its class, called with a list of numbers.
    let is_class = function.strip_suffix("Tensor").or(function.strip_suffix("Storage"));
    let is_class = is_class.is_some_and(|kind| {
        ["Float", "Double", "Half", "Long", "Int", "Short", "Char", "Byte"].contains(&kind)
    });
    let why = match function.strip_prefix("_rebuild_") {
        Some(kind) => format!("a `{}` is not supported; make it dense", excerpt(kind)),
        None if is_class => format!("a `{function}` in this form is not supported"),
        None => return None,
    };
    Some(Error::new(why))
}
