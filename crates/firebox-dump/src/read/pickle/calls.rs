//! Records a call so that an object looks the same whichever protocol and Python pickled it.

use super::object::{Call, Id, Object, Pickle, Span};
use crate::extent::Encoding;

/// What `callee(*arguments)` makes.
pub(super) fn reduce(pickle: &mut Pickle, callee: Id, arguments: Id) -> Object {
    let is_container = |id| {
        matches!(pickle[id], Object::Tuple(_) | Object::List(_) | Object::Set(_) | Object::Dict(_))
    };
    let called = pickle.global(callee).unwrap_or_default();
    let call = match (called, pickle.items(arguments).unwrap_or_default()) {
        // Before protocol 3 there was no operation for bytes.
        (("_codecs", "encode"), &[text, codec])
        | (("__builtin__" | "builtins", "bytearray"), &[text, codec])
            if let Object::Str(span) = &pickle[text]
                && matches!(pickle.name(codec), Some("latin1" | "latin-1")) =>
        {
            return Object::Bytes(span.clone(), Encoding::Latin1);
        }
        (("__builtin__" | "builtins", "bytes"), []) => {
            return Object::Bytes(Span::default(), Encoding::Raw);
        }
        // Before protocol 2 there was none for making an instance.
        (("copy_reg" | "copyreg", "_reconstructor"), &[class, _base, content]) => {
            instance(class, content)
        }
        // Python 2 gives it a list of pairs.
        (("collections", "OrderedDict"), &[list]) if let Object::List(_) = pickle[list] => {
            return ordered_dict(pickle, callee, list);
        }
        // Python 2 gives it the items, where Python 3 appends them.
        (("collections", "deque"), &[items, _longest]) => instance(callee, items),
        (_, &[only]) if is_container(only) => instance(callee, only),
        _ => instance(callee, arguments),
    };
    Object::Call(call)
}

pub(super) fn instance(callee: Id, arguments: Id) -> Box<Call> {
    let (keywords, state, items, pairs) = Default::default();
    Box::new(Call { callee, arguments, keywords, state, items, pairs })
}

fn ordered_dict(pickle: &mut Pickle, class: Id, list: Id) -> Object {
    // The list was made for this call. Emptying it keeps a repeated call from costing as much again.
    let Object::List(items) = std::mem::replace(&mut pickle[list], Object::List(Vec::new())) else {
        return Object::Call(instance(class, list));
    };
    let mut call = instance(class, list);
    for item in items {
        match pickle.items(item) {
            Some(pair @ [_, _]) => call.pairs.extend(pair),
            _ => call.items.push(item),
        }
    }
    Object::Call(call)
}
