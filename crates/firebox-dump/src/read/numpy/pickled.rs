//! Recognises the calls and the state from which NumPy would rebuild a pickled array.

use firebox_core::{Error, Result, ensure};

use super::array::{Array, Element};
use crate::limits::{self, Budget};
use crate::read::pickle::object::{Id, Object, Pickle};

/// The parts of a pickled array or scalar. Only the class of its `dtype` has been checked.
pub(crate) struct Pickled<'a> {
    dtype: Id,
    /// A scalar has none.
    shape: Option<Id>,
    is_fortran: bool,
    /// For an array in neither C nor Fortran order: where each of its axes is in `shape`.
    axes: Option<Id>,
    /// Bytes, or a list if it has objects.
    pub data: Id,
    /// What a subclass has added.
    pub rest: &'a [Id],
}

impl<'a> Pickled<'a> {
    /// An array is known by the form of its state, not its class: subclasses, masked arrays and
    /// JAX each hand that state to a function of their own.
    pub(crate) fn recognise(pickle: &'a Pickle, id: Id) -> Option<Self> {
        let is_true = |id| matches!(pickle[id], Object::Bool(true) | Object::Int(1));
        let (shape, is_fortran, axes, rest) = (None, false, None, &[][..]);
        let found = match &pickle[id] {
            Object::Tuple(state) => match **state {
                [version, shape, dtype, order, data, ref rest @ ..]
                    if matches!(pickle[version], Object::Int(1))
                        && pickle.items(shape).is_some() =>
                {
                    Self { dtype, shape: Some(shape), is_fortran: is_true(order), axes, data, rest }
                }
                _ => return None,
            },
            Object::Call(call) => {
                let (module, function) = pickle.global(call.callee)?;
                match (function, pickle.items(call.arguments)?) {
                    _ if !module.starts_with("numpy") => return None,
                    ("scalar", &[dtype, data]) => {
                        Self { dtype, shape, is_fortran, axes, data, rest }
                    }
                    // Protocol 5.
                    ("_frombuffer", &[data, dtype, shape, order, ref axes @ ..]) => Self {
                        dtype,
                        shape: Some(shape),
                        is_fortran: pickle.name(order) == Some("F"),
                        axes: axes.first().copied().filter(|&axes| pickle.items(axes).is_some()),
                        data,
                        rest,
                    },
                    _ => return None,
                }
            }
            _ => return None,
        };
        let (module, _) = pickle.global(pickle.call(found.dtype)?.callee)?;
        module.starts_with("numpy").then_some(found)
    }

    pub(crate) fn is_scalar(&self) -> bool {
        self.shape.is_none()
    }

    pub(crate) fn array(&self, pickle: &Pickle, budget: &mut Budget) -> Result<Array> {
        let element = element(pickle, self.dtype, 0, budget)?;
        let stored = self.shape.map_or(Ok(Vec::new()), |shape| pickle.sizes(shape))?;
        let array = Array::new(element, stored, self.is_fortran);
        match self.axes {
            Some(axes) => array.transposed(&pickle.sizes(axes)?),
            None => Ok(array),
        }
    }
}

/// Reads `dtype(code, ...)` with the state `(version, order, subarray, names, fields, size, ...)`.
fn element(pickle: &Pickle, dtype: Id, depth: usize, budget: &mut Budget) -> Result<Element> {
    ensure!(depth < limits::NESTING, "the array's type is nested too deep");
    budget.spend(16)?;
    let items = |id| pickle.items(id).unwrap_or_default();
    let call = pickle.call(dtype).ok_or_else(unknown)?;
    let code = items(call.arguments).first().and_then(|&code| pickle.name(code));
    let (Some(code), Some(&[_, order, subarray, names, fields, size, ..])) =
        (code, call.state.map(items))
    else {
        return Err(unknown());
    };
    if let &[base, shape] = items(subarray) {
        return element(pickle, base, depth + 1, budget)?.repeated(&pickle.sizes(shape)?);
    }
    let Some(names) = pickle.items(names) else {
        return Ok(Element::plain(&[pickle.name(order).unwrap_or_default(), code].concat()));
    };
    let mut record = Element::default();
    for &name in names {
        let name = pickle.name(name).ok_or_else(unknown)?;
        budget.spend(pickle.pairs(fields).map_or(0, <[_]>::len))?;
        let Some(&[member, offset, ..]) = pickle.get(fields, name).map(items) else {
            return Err(unknown());
        };
        record.add(name, pickle.size(offset)?, element(pickle, member, depth + 1, budget)?)?;
    }
    record.size = pickle.size(size)?;
    Ok(record)
}

fn unknown() -> Error {
    Error::new("the array's type is not supported")
}
