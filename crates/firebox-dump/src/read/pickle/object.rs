//! The objects of a pickle that has been read.

use std::cell::OnceCell;
use std::num::NonZeroU64;
use std::ops::{Index, IndexMut, Range};
use std::sync::Arc;

use firebox_core::{Error, Result, bail};

use crate::extent::{Encoding, Extent};
use crate::limits;

/// A string of this size is always kept. No class, attribute or type has a longer name.
pub(super) const NAME_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id(u32);

#[derive(Debug)]
pub(crate) enum Object {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Text, or Python 2's `str`, which may as well be bytes.
    Str(Span),
    Bytes(Span, Encoding),
    /// A value of which only the Python type is kept.
    Opaque(&'static str),
    Tuple(Vec<Id>),
    List(Vec<Id>),
    Set(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    Global {
        module: Id,
        name: Id,
    },
    Call(Box<Call>),
    /// A reference to something outside the pickle.
    Persistent(Id),
}

/// An object that Python would make by a call, and then fill.
#[derive(Debug)]
pub(crate) struct Call {
    pub callee: Id,
    /// A tuple, or the one container that is the only argument.
    pub arguments: Id,
    pub keywords: Option<Id>,
    /// Its attributes, or whatever its `__getstate__` gave.
    pub state: Option<Id>,
    /// What it holds as a list would.
    pub items: Vec<Id>,
    /// What it holds as a dict would: keys and values in turn.
    pub pairs: Vec<Id>,
}

/// Where a string is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Span {
    /// In the source. `None` if it is escaped there, and so is kept whole.
    pub(super) start: Option<NonZeroU64>,
    pub(super) len: u64,
    /// Its length in characters, if it is UTF-8.
    pub(super) chars: u64,
    /// Among the kept strings: all of it, or its first bytes if it is long.
    pub(super) kept: Range<u32>,
}

#[derive(Debug)]
pub(crate) struct Pickle {
    pub root: Id,
    objects: Vec<Object>,
    /// The strings, or their first bytes, one after another.
    kept: Arc<Vec<u8>>,
    source: Extent,
    seekable: OnceCell<Result<Extent, String>>,
}

impl Pickle {
    pub(super) fn new(source: Extent) -> Self {
        let (objects, kept, seekable) = Default::default();
        Self { root: Id(0), objects, kept, source, seekable }
    }

    pub(super) fn add(&mut self, object: Object) -> Id {
        self.objects.push(object);
        // The limit on operations keeps this small.
        Id(self.objects.len() as u32 - 1)
    }

    pub(crate) fn objects(&self) -> &[Object] {
        &self.objects
    }

    pub(super) fn kept_mut(&mut self) -> &mut Vec<u8> {
        Arc::make_mut(&mut self.kept)
    }

    fn kept(&self, span: &Span) -> &[u8] {
        &self.kept[span.kept.start as usize..span.kept.end as usize]
    }

    /// A short string.
    pub(crate) fn name(&self, id: Id) -> Option<&str> {
        match &self[id] {
            Object::Str(span) if span.len <= NAME_BYTES as u64 => {
                str::from_utf8(self.kept(span)).ok()
            }
            _ => None,
        }
    }

    /// The start of a string or of bytes, and whether that is all.
    pub(crate) fn head(&self, id: Id, most: usize) -> Option<(Vec<u8>, bool)> {
        let (Object::Str(span) | Object::Bytes(span, _)) = &self[id] else { return None };
        let kept = self.kept(span);
        let kept = &kept[..kept.len().min(most)];
        let bytes = match self[id] {
            Object::Bytes(_, Encoding::Latin1) => kept
                .utf8_chunks()
                .flat_map(|chunk| chunk.valid().chars())
                .map(|c| c as u8)
                .collect(),
            _ => kept.into(),
        };
        Some((bytes, kept.len() as u64 == span.len))
    }

    /// Where the bytes of `id` lie.
    pub(crate) fn extent(&self, id: Id) -> Result<Extent> {
        let (span, encoding) = match &self[id] {
            Object::Str(span) => (span, Encoding::Raw),
            Object::Bytes(span, encoding) => (span, *encoding),
            _ => bail!("its data is not in the pickle"),
        };
        let stored = match span.start {
            None => Extent::of_memory(self.kept.clone()).part(span.kept.start.into(), span.len)?,
            Some(start) => {
                // Inflating a source anew for each of its arrays would take quadratic time.
                let load = || self.source.seekable().map_err(|error| error.to_string());
                let source = self.seekable.get_or_init(load).as_ref();
                source.map_err(|why| Error::new(&**why))?.part(start.get(), span.len)?
            }
        };
        match encoding {
            Encoding::Raw => Ok(stored),
            _ => stored.decoded(encoding, span.chars, None),
        }
    }

    /// A key that identifies a string in the file, even if several objects share it.
    pub(crate) fn place(&self, id: Id) -> Option<Range<u32>> {
        let (Object::Str(span) | Object::Bytes(span, _)) = &self[id] else { return None };
        Some(span.kept.clone())
    }

    /// A size, a stride or an offset.
    pub(crate) fn size(&self, id: Id) -> Result<usize> {
        let Object::Int(number) = self[id] else { bail!("a size is not a whole number") };
        number.try_into().or_else(|_| bail!("{number} is not a size, stride or offset"))
    }

    /// A shape, or strides.
    pub(crate) fn sizes(&self, id: Id) -> Result<Vec<usize>> {
        let Some(items) = self.items(id) else { bail!("a shape is not a tuple") };
        limits::check_dimensions(items.len())?;
        items.iter().map(|&item| self.size(item)).collect()
    }

    /// The items of a tuple or list.
    pub(crate) fn items(&self, id: Id) -> Option<&[Id]> {
        if let Object::Tuple(items) | Object::List(items) = &self[id] { Some(items) } else { None }
    }

    /// The keys and values of a dict of any class.
    pub(crate) fn pairs(&self, id: Id) -> Option<&[[Id; 2]]> {
        let is_ordered = |callee| self.global(callee) == Some(("collections", "OrderedDict"));
        match &self[id] {
            Object::Dict(pairs) => Some(pairs.as_chunks().0),
            Object::Call(call) if !call.pairs.is_empty() || is_ordered(call.callee) => {
                Some(call.pairs.as_chunks().0)
            }
            _ => None,
        }
    }

    /// The value under a string key of a dict.
    pub(crate) fn get(&self, dict: Id, key: &str) -> Option<Id> {
        self.pairs(dict)?.iter().find(|[k, _]| self.name(*k) == Some(key)).map(|[_, value]| *value)
    }

    /// The module and name of a class or function.
    pub(crate) fn global(&self, id: Id) -> Option<(&str, &str)> {
        let Object::Global { module, name } = self[id] else { return None };
        self.name(module).zip(self.name(name))
    }

    pub(crate) fn call(&self, id: Id) -> Option<&Call> {
        if let Object::Call(call) = &self[id] { Some(call) } else { None }
    }

    /// What Python's `str` gives for a string, an integer or a bool.
    pub(crate) fn text(&self, id: Id) -> Option<String> {
        match &self[id] {
            Object::Int(number) => Some(number.to_string()),
            Object::Bool(flag) => Some(if *flag { "True" } else { "False" }.into()),
            _ => match self.head(id, usize::MAX)? {
                (bytes, true) => Some(String::from_utf8_lossy(&bytes).into()),
                (_, false) => None,
            },
        }
    }

    pub(crate) fn type_name(&self, id: Id) -> &str {
        match &self[id] {
            Object::None => "NoneType",
            Object::Bool(_) => "bool",
            Object::Int(_) => "int",
            Object::Float(_) => "float",
            Object::Str(_) => "str",
            Object::Bytes(..) => "bytes",
            Object::Opaque(name) => name,
            Object::Tuple(_) => "tuple",
            Object::List(_) => "list",
            Object::Set(_) => "set",
            Object::Dict(_) => "dict",
            Object::Call(_) if self.pairs(id).is_some() => "dict",
            Object::Call(call) if !call.items.is_empty() => "list",
            Object::Call(call) => match self.global(call.callee) {
                Some((_, "_reconstruct" | "_frombuffer")) => "ndarray",
                Some((_, name)) => name,
                None => "object",
            },
            Object::Global { .. } | Object::Persistent(_) => "object",
        }
    }
}

impl Index<Id> for Pickle {
    type Output = Object;

    fn index(&self, id: Id) -> &Object {
        &self.objects[id.0 as usize]
    }
}

impl IndexMut<Id> for Pickle {
    fn index_mut(&mut self, id: Id) -> &mut Object {
        &mut self.objects[id.0 as usize]
    }
}
