//! The parts of a pickled object, under the keys by which its user would reach them.
//!
//! Items go by position, and entries and attributes by key. What is only a means of pickling adds
//! nothing to a path: the dict of attributes, the tuple of arguments, a module's `_parameters`.

use firebox_core::HostTensor;

use super::numpy::pickled::Pickled;
use super::pickle::object::{Id, Object, Pickle};
use crate::entry::Content;
use crate::limits::Budget;

/// Where a `torch.nn.Module` keeps what its state dict names directly.
const MODULE_TABLES: &[&str] = &["_parameters", "_buffers", "_modules"];
/// How many values may be spelled in one key, such as a tuple.
const KEY_VALUES: usize = 32;
const SCALAR_BYTES: usize = 1024;

/// The way from an object to one of its parts.
#[derive(Clone, Copy)]
pub(super) enum Step {
    /// The part goes by the path of the whole.
    None,
    Name(&'static str),
    Item(usize),
    /// The value under this key, which is at this position.
    Entry(Id, usize),
    /// The key at this position.
    Key(usize),
}

pub(super) type Parts = Vec<(Step, Id)>;

pub(super) fn of(pickle: &Pickle, id: Id) -> Parts {
    let mut parts = Vec::new();
    match &pickle[id] {
        Object::Tuple(items) | Object::List(items) | Object::Set(items) => {
            parts.extend(numbered(items));
        }
        Object::Dict(pairs) => parts.extend(entries(pairs.as_chunks().0)),
        Object::Call(call) => {
            parts.extend(numbered(&call.items).chain(entries(call.pairs.as_chunks().0)));
            let given = [Some(call.arguments), call.keywords].into_iter().flatten();
            parts.extend(given.map(|id| (Step::None, id)));
            parts.extend(call.state.into_iter().flat_map(|state| of_state(pickle, state)));
            // A bound method holds its object.
            parts.extend(pickle.call(call.callee).map(|_| (Step::Name("__self__"), call.callee)));
        }
        _ => {}
    }
    parts
}

/// The attributes of an instance, or whatever else it gave as its state.
pub(super) fn of_state(pickle: &Pickle, state: Id) -> Parts {
    let is_dict = |id| matches!(pickle[id], Object::Dict(_));
    match &pickle[state] {
        // With `__slots__`, it is the dict of attributes or `None`, and that of the slots.
        Object::Tuple(both)
            if let [attributes, slots] = **both
                && (is_dict(attributes) || matches!(pickle[attributes], Object::None))
                && is_dict(slots) =>
        {
            vec![(Step::None, attributes), (Step::None, slots)]
        }
        Object::Dict(attributes) => {
            let is_table = |key| pickle.name(key).is_some_and(|key| MODULE_TABLES.contains(&key));
            let direct = |(step, value)| match step {
                Step::Entry(key, _) if is_table(key) => (Step::None, value),
                _ => (step, value),
            };
            entries(attributes.as_chunks().0).map(direct).collect()
        }
        _ => vec![(Step::None, state)],
    }
}

pub(super) fn numbered(items: &[Id]) -> impl Iterator<Item = (Step, Id)> {
    items.iter().enumerate().map(|(position, &item)| (Step::Item(position), item))
}

fn entries(pairs: &[[Id; 2]]) -> impl Iterator<Item = (Step, Id)> {
    let both = |(at, &[key, value]): (usize, &[Id; 2])| {
        [(Step::Entry(key, at), value), (Step::Key(at), key)]
    };
    pairs.iter().enumerate().flat_map(both)
}

impl Step {
    /// What it adds to a path. A key that has no spelling, such as a tensor, goes by its position.
    pub(super) fn spell(self, pickle: &Pickle, budget: &mut Budget) -> String {
        match self {
            Self::None => String::new(),
            Self::Name(name) => name.into(),
            Self::Item(position) => position.to_string(),
            Self::Entry(key, position) => {
                let mut values = KEY_VALUES;
                spell(pickle, key, &mut values, budget).unwrap_or_else(|| position.to_string())
            }
            Self::Key(position) => format!("{position}.key"),
        }
    }
}

/// A key much as Python would print it. `None` if it consists of more than `values` values.
fn spell(pickle: &Pickle, key: Id, values: &mut usize, budget: &mut Budget) -> Option<String> {
    *values = values.checked_sub(1)?;
    budget.spend(4).ok()?;
    if let Some(scalar) = Pickled::recognise(pickle, key) {
        return spell_scalar(pickle, &scalar, budget);
    }
    match &pickle[key] {
        Object::None => Some("None".into()),
        Object::Float(number) => Some(format!("{number:?}")),
        Object::Global { .. } => pickle.global(key).map(|(_, name)| name.into()),
        Object::Tuple(items) | Object::List(items) | Object::Set(items) => {
            let spelled = items.iter().map(|&item| spell(pickle, item, values, budget));
            let mut spelled = spelled.collect::<Option<Vec<_>>>()?;
            if !matches!(pickle[key], Object::Tuple(_)) {
                // Only a frozen set can be meant, whose order changes from run to run.
                spelled.sort();
            }
            Some(format!("({})", spelled.join(", ")))
        }
        Object::Dict(attributes) => {
            let spelled = attributes.iter().map(|&part| spell(pickle, part, values, budget));
            let spelled = spelled.collect::<Option<Vec<_>>>()?;
            let pairs = spelled.as_chunks::<2>().0.iter().map(|pair| pair.join("="));
            Some(format!("({})", Vec::from_iter(pairs).join(", ")))
        }
        // A member of an enum, a device, a named tuple or a frozen dataclass.
        Object::Call(call) => {
            // Tensors and arrays are made by private functions.
            let (_, class) =
                pickle.global(call.callee).filter(|(_, name)| !name.starts_with('_'))?;
            let content = spell(pickle, call.state.unwrap_or(call.arguments), values, budget)?;
            Some(if class == "frozenset" { content } else { format!("{class}{content}") })
        }
        _ => pickle.text(key).filter(|text| budget.spend(text.len()).is_ok()),
    }
}

/// One of NumPy's numbers or strings, as the Python value that it equals.
fn spell_scalar(pickle: &Pickle, scalar: &Pickled<'_>, budget: &mut Budget) -> Option<String> {
    budget.spend_on_tensor(0).ok()?;
    let array = scalar.array(pickle, budget).ok().filter(|_| scalar.is_scalar())?;
    match array.element.kind()? {
        'S' => String::from_utf8(pickle.head(scalar.data, SCALAR_BYTES)?.0).ok(),
        'U' => {
            let (bytes, _) = pickle.head(scalar.data, SCALAR_BYTES)?;
            let codes = bytes.as_chunks().0.iter().map(|&code| u32::from_le_bytes(code));
            codes.map(char::from_u32).collect()
        }
        kind => {
            let (_, content) = array.views(&pickle.extent(scalar.data).ok()?, 0).pop()?;
            let Content::Tensor(view) = content else { return None };
            let number = *view.load().as_ref().map(HostTensor::to_f64s).ok()?.first()?;
            Some(if kind == 'f' { format!("{number:?}") } else { number.to_string() })
        }
    }
}
