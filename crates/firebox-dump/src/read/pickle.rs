//! A data-only reader of Python's pickles, protocols 1 to 5.
//!
//! It imports and calls nothing: a call is recorded as data, for the caller to recognise or not.
//! Objects live in one list and refer to each other by position, so shared and cyclic data cost
//! nothing extra, and nothing here recurses.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};
use std::ops::Index;

use firebox_core::{Context, Error, Result, bail, ensure};

use crate::limits;

#[derive(Clone, Copy, Debug)]
pub(super) struct Id(usize);

#[derive(Debug)]
pub(super) enum Object {
    Bool(bool),
    Int(i64),
    Str(String),
    /// A value of which only the Python type is kept.
    Opaque(&'static str),
    Tuple(Vec<Id>),
    List(Vec<Id>),
    /// Keys and values in turn.
    Dict(Vec<Id>),
    Global {
        module: Id,
        name: Id,
    },
    Call {
        callee: Id,
        arguments: Id,
    },
    /// A reference to something outside the pickle.
    Persistent(Id),
}

#[derive(Debug)]
pub(super) struct Pickle {
    objects: Vec<Object>,
    pub root: Id,
}

impl Pickle {
    /// Reads one pickle, and no byte beyond it.
    pub(super) fn read(input: impl BufRead) -> Result<Self> {
        let machine = Machine {
            input: input.take(limits::PICKLE_BYTES),
            pickle: Self { objects: Vec::new(), root: Id(0) },
            stack: Vec::new(),
            marks: Vec::new(),
            memo: HashMap::new(),
        };
        machine.run().context(|| "cannot read the pickle")
    }

    pub(super) fn objects(&self) -> &[Object] {
        &self.objects
    }

    pub(super) fn str(&self, id: Id) -> Option<&str> {
        if let Object::Str(text) = &self[id] { Some(text) } else { None }
    }

    /// The items of a tuple or list.
    pub(super) fn items(&self, id: Id) -> Option<&[Id]> {
        if let Object::Tuple(items) | Object::List(items) = &self[id] { Some(items) } else { None }
    }

    /// The keys and values of a dict.
    pub(super) fn pairs(&self, id: Id) -> Option<&[[Id; 2]]> {
        if let Object::Dict(items) = &self[id] { Some(items.as_chunks().0) } else { None }
    }

    /// The value under a string key of a dict.
    pub(super) fn get(&self, dict: Id, key: &str) -> Option<Id> {
        self.pairs(dict)?.iter().find(|[k, _]| self.str(*k) == Some(key)).map(|[_, value]| *value)
    }

    /// The module and name of a class or function.
    pub(super) fn global(&self, id: Id) -> Option<(&str, &str)> {
        let Object::Global { module, name } = self[id] else { return None };
        self.str(module).zip(self.str(name))
    }

    /// What Python's `str` gives for a string, an integer or a bool.
    pub(super) fn text(&self, id: Id) -> Option<String> {
        match &self[id] {
            Object::Str(text) => Some(text.clone()),
            Object::Int(number) => Some(number.to_string()),
            Object::Bool(flag) => Some(if *flag { "True" } else { "False" }.into()),
            _ => None,
        }
    }

    pub(super) fn type_name(&self, id: Id) -> &str {
        match self[id] {
            Object::Bool(_) => "bool",
            Object::Int(_) => "int",
            Object::Str(_) => "str",
            Object::Opaque(name) => name,
            Object::Tuple(_) => "tuple",
            Object::List(_) => "list",
            Object::Dict(_) => "dict",
            Object::Call { callee, .. } => match self.global(callee) {
                Some((_, "_reconstruct")) => "ndarray",
                Some((_, name)) => limits::excerpt(name),
                None => "object",
            },
            Object::Global { .. } | Object::Persistent(_) => "object",
        }
    }
}

impl Index<Id> for Pickle {
    type Output = Object;

    fn index(&self, id: Id) -> &Object {
        &self.objects[id.0]
    }
}

/// The operation codes, named as in Python's `pickletools`.
#[rustfmt::skip]
mod op {
    macro_rules! codes {
        ($($name:ident = $code:literal,)*) => { $(pub(super) const $name: u8 = $code;)* };
    }
    codes! {
        MARK = b'(', STOP = b'.', POP = b'0', POP_MARK = b'1', DUP = b'2', BINBYTES = b'B',
        SHORT_BINBYTES = b'C', BINFLOAT = b'G', INT = b'I', BININT = b'J', BININT1 = b'K',
        LONG = b'L', BININT2 = b'M', NONE = b'N', BINPERSID = b'Q', REDUCE = b'R',
        BINSTRING = b'T', SHORT_BINSTRING = b'U', BINUNICODE = b'X', EMPTY_LIST = b']',
        APPEND = b'a', BUILD = b'b', GLOBAL = b'c', APPENDS = b'e', BINGET = b'h',
        LONG_BINGET = b'j', BINPUT = b'q', LONG_BINPUT = b'r', SETITEM = b's', TUPLE = b't',
        SETITEMS = b'u', EMPTY_TUPLE = b')', EMPTY_DICT = b'}', PROTO = 0x80, NEWOBJ = 0x81,
        TUPLE1 = 0x85, TUPLE3 = 0x87, NEWTRUE = 0x88, NEWFALSE = 0x89, LONG1 = 0x8a, LONG4 = 0x8b,
        SHORT_BINUNICODE = 0x8c, BINUNICODE8 = 0x8d, BINBYTES8 = 0x8e, EMPTY_SET = 0x8f,
        ADDITEMS = 0x90, FROZENSET = 0x91, NEWOBJ_EX = 0x92, STACK_GLOBAL = 0x93, MEMOIZE = 0x94,
        FRAME = 0x95, BYTEARRAY8 = 0x96,
    }
}

struct Machine<R> {
    input: io::Take<R>,
    pickle: Pickle,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl<R: BufRead> Machine<R> {
    fn run(mut self) -> Result<Pickle> {
        for _ in 0..limits::PICKLE_OPERATIONS {
            let code = self.unsigned(1)? as u8;
            if code == op::STOP {
                return Ok(Pickle { root: self.top()?, ..self.pickle });
            }
            if let Some(object) = self.make(code)? {
                let id = self.add(object);
                self.stack.push(id);
            } else {
                self.rearrange(code)?;
            }
        }
        bail!("it has more than {} operations, which is the limit", limits::PICKLE_OPERATIONS)
    }

    /// Carries out `code` if it makes a new object.
    fn make(&mut self, code: u8) -> Result<Option<Object>> {
        Ok(Some(match code {
            op::NONE => Object::Opaque("NoneType"),
            op::NEWTRUE | op::NEWFALSE => Object::Bool(code == op::NEWTRUE),
            op::BININT => Object::Int((self.unsigned(4)? as i32).into()),
            op::BININT1 => Object::Int(self.unsigned(1)? as i64),
            op::BININT2 => Object::Int(self.unsigned(2)? as i64),
            op::LONG1 => self.long(1)?,
            op::LONG4 => self.long(4)?,
            op::INT | op::LONG => match self.line()?.trim_end_matches('L') {
                digits @ ("00" | "01") => Object::Bool(digits == "01"),
                digits => digits.parse().map_or(Object::Opaque("int"), Object::Int),
            },
            op::BINFLOAT => self.unsigned(8).map(|_| Object::Opaque("float"))?,
            op::SHORT_BINUNICODE | op::SHORT_BINSTRING => self.string(1)?,
            op::BINUNICODE | op::BINSTRING => self.string(4)?,
            op::BINUNICODE8 => self.string(8)?,
            op::SHORT_BINBYTES => self.counted(1).map(|_| Object::Opaque("bytes"))?,
            op::BINBYTES => self.counted(4).map(|_| Object::Opaque("bytes"))?,
            op::BINBYTES8 | op::BYTEARRAY8 => self.counted(8).map(|_| Object::Opaque("bytes"))?,
            op::EMPTY_TUPLE => Object::Tuple(Vec::new()),
            op::TUPLE => Object::Tuple(self.pop_to_mark()?),
            op::TUPLE1..=op::TUPLE3 => {
                Object::Tuple(self.pop_many((code - op::TUPLE1 + 1).into())?)
            }
            op::EMPTY_LIST => Object::List(Vec::new()),
            op::EMPTY_DICT => Object::Dict(Vec::new()),
            op::EMPTY_SET => Object::Opaque("set"),
            op::FROZENSET => self.pop_to_mark().map(|_| Object::Opaque("frozenset"))?,
            op::GLOBAL => {
                let (module, name) = (Object::Str(self.line()?), Object::Str(self.line()?));
                Object::Global { module: self.add(module), name: self.add(name) }
            }
            op::STACK_GLOBAL => {
                let (name, module) = (self.pop()?, self.pop()?);
                Object::Global { module, name }
            }
            op::REDUCE | op::NEWOBJ | op::NEWOBJ_EX => {
                let parts = self.pop_many(if code == op::NEWOBJ_EX { 3 } else { 2 })?;
                match self.pickle.global(parts[0]) {
                    Some(("collections", "OrderedDict")) => Object::Dict(Vec::new()),
                    _ => Object::Call { callee: parts[0], arguments: parts[1] },
                }
            }
            op::BINPERSID => Object::Persistent(self.pop()?),
            _ => return Ok(None),
        }))
    }

    /// Carries out a `code` that only moves objects about.
    fn rearrange(&mut self, code: u8) -> Result<()> {
        match code {
            op::PROTO => {
                let protocol = self.unsigned(1)?;
                ensure!(protocol <= 5, "protocol {protocol} is not supported");
            }
            op::FRAME => drop(self.unsigned(8)?),
            op::MARK => self.marks.push(self.stack.len()),
            op::POP | op::BUILD => drop(self.pop()?),
            op::POP_MARK | op::ADDITEMS => drop(self.pop_to_mark()?),
            op::DUP => self.stack.push(self.top()?),
            op::BINPUT | op::LONG_BINPUT => {
                let slot = self.unsigned(if code == op::BINPUT { 1 } else { 4 })?;
                self.memo.insert(slot, self.top()?);
            }
            op::MEMOIZE => drop(self.memo.insert(self.memo.len() as u64, self.top()?)),
            op::BINGET | op::LONG_BINGET => {
                let slot = self.unsigned(if code == op::BINGET { 1 } else { 4 })?;
                let Some(&id) = self.memo.get(&slot) else { bail!("memo {slot} was never set") };
                self.stack.push(id);
            }
            op::APPEND | op::APPENDS | op::SETITEM | op::SETITEMS => self.extend(code)?,
            _ => bail!("operation {code:#04x} is not supported"),
        }
        Ok(())
    }

    fn extend(&mut self, code: u8) -> Result<()> {
        let new = match code {
            op::APPEND => self.pop_many(1)?,
            op::SETITEM => self.pop_many(2)?,
            _ => self.pop_to_mark()?,
        };
        let are_pairs = matches!(code, op::SETITEM | op::SETITEMS);
        ensure!(!are_pairs || new.len() % 2 == 0, "a key has no value");
        let Id(container) = self.top()?;
        match (&mut self.pickle.objects[container], are_pairs) {
            (Object::List(items), false) | (Object::Dict(items), true) => items.extend(new),
            // An instance of a subclass, such as a `defaultdict`: only its items matter.
            (call @ Object::Call { .. }, false) => *call = Object::List(new),
            (call @ Object::Call { .. }, true) => *call = Object::Dict(new),
            _ => bail!("items are added to something that is not a container"),
        }
        Ok(())
    }

    fn add(&mut self, object: Object) -> Id {
        self.pickle.objects.push(object);
        Id(self.pickle.objects.len() - 1)
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(|| Error::new("its stack is empty"))
    }

    fn pop(&mut self) -> Result<Id> {
        Ok(self.pop_many(1)?[0])
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>> {
        ensure!(count <= self.stack.len(), "its stack is empty");
        Ok(self.stack.split_off(self.stack.len() - count))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>> {
        match self.marks.pop() {
            Some(mark) if mark <= self.stack.len() => Ok(self.stack.split_off(mark)),
            _ => bail!("a mark is missing"),
        }
    }

    /// A little-endian number of `width` bytes.
    fn unsigned(&mut self, width: usize) -> Result<u64> {
        self.check_room(width as u64)?;
        let mut bytes = [0; 8];
        self.input.read_exact(&mut bytes[..width])?;
        Ok(u64::from_le_bytes(bytes))
    }

    /// Bytes that follow their count, which takes `width` bytes.
    fn counted(&mut self, width: usize) -> Result<Vec<u8>> {
        let len = self.unsigned(width)?;
        self.check_room(len)?;
        // Grows as data arrives, so a false count allocates nothing.
        let mut bytes = Vec::new();
        self.input.by_ref().take(len).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 == len, "it is cut short");
        Ok(bytes)
    }

    fn check_room(&self, len: u64) -> Result<()> {
        let limit = limits::PICKLE_BYTES >> 20;
        ensure!(len <= self.input.limit(), "it is larger than the limit of {limit} MiB");
        Ok(())
    }

    fn string(&mut self, width: usize) -> Result<Object> {
        Ok(Object::Str(String::from_utf8_lossy(&self.counted(width)?).into()))
    }

    fn long(&mut self, width: usize) -> Result<Object> {
        let bytes = self.counted(width)?;
        let mut extended = [if bytes.last() >= Some(&0x80) { 0xff } else { 0 }; 8];
        let Some(low) = extended.get_mut(..bytes.len()) else { return Ok(Object::Opaque("int")) };
        low.copy_from_slice(&bytes);
        Ok(Object::Int(i64::from_le_bytes(extended)))
    }

    fn line(&mut self) -> Result<String> {
        let mut line = String::new();
        self.input.read_line(&mut line)?;
        ensure!(line.pop() == Some('\n'), "it is cut short");
        Ok(line)
    }
}
