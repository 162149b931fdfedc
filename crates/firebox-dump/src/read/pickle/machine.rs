//! Carries out a pickle's operations on a stack, as Python would, but calls nothing.

use std::collections::HashMap;

use firebox_core::{Context, Error, Result, bail, ensure};

use super::calls::{instance, reduce};
use super::input::{Input, keep};
use super::object::{Id, Object, Pickle};
use crate::extent::{Encoding, Extent};
use crate::limits;

/// The operation codes, named as in Python's `pickletools`.
#[rustfmt::skip]
mod op {
    macro_rules! codes {
        ($($name:ident = $code:literal,)*) => { $(pub(super) const $name: u8 = $code;)* };
    }
    codes! {
        MARK = b'(', STOP = b'.', POP = b'0', POP_MARK = b'1', DUP = b'2', BINBYTES = b'B',
        SHORT_BINBYTES = b'C', FLOAT = b'F', BINFLOAT = b'G', INT = b'I', BININT = b'J',
        BININT1 = b'K', LONG = b'L', BININT2 = b'M', NONE = b'N', PERSID = b'P', BINPERSID = b'Q',
        REDUCE = b'R', STRING = b'S', BINSTRING = b'T', SHORT_BINSTRING = b'U', UNICODE = b'V',
        BINUNICODE = b'X', EMPTY_LIST = b']', APPEND = b'a', BUILD = b'b', GLOBAL = b'c',
        DICT = b'd', APPENDS = b'e', GET = b'g', BINGET = b'h', INST = b'i', LONG_BINGET = b'j',
        LIST = b'l', OBJ = b'o', PUT = b'p', BINPUT = b'q', LONG_BINPUT = b'r', SETITEM = b's',
        TUPLE = b't', SETITEMS = b'u', EMPTY_TUPLE = b')', EMPTY_DICT = b'}', PROTO = 0x80,
        NEWOBJ = 0x81, EXT1 = 0x82, EXT4 = 0x84, TUPLE1 = 0x85, TUPLE3 = 0x87, NEWTRUE = 0x88,
        NEWFALSE = 0x89, LONG1 = 0x8a, LONG4 = 0x8b, SHORT_BINUNICODE = 0x8c, BINUNICODE8 = 0x8d,
        BINBYTES8 = 0x8e, EMPTY_SET = 0x8f, ADDITEMS = 0x90, FROZENSET = 0x91, NEWOBJ_EX = 0x92,
        STACK_GLOBAL = 0x93, MEMOIZE = 0x94, FRAME = 0x95, BYTEARRAY8 = 0x96, NEXT_BUFFER = 0x97,
        READONLY_BUFFER = 0x98,
    }
}

/// Pickles that follow each other, perhaps with other data between them. They share one limit.
pub(crate) struct Stream {
    source: Extent,
    input: Input,
    operations: usize,
}

impl Stream {
    pub(crate) fn open(source: &Extent, start: u64) -> Result<Self> {
        Ok(Self { source: source.clone(), input: Input::open(source, start)?, operations: 0 })
    }

    pub(crate) fn position(&self) -> u64 {
        self.input.position()
    }

    /// A little-endian number of 8 bytes, outside any pickle.
    pub(crate) fn number(&mut self) -> Result<u64> {
        self.input.unsigned(8)
    }

    pub(crate) fn skip(&mut self, bytes: u64) -> Result<()> {
        self.input.skip(bytes).map(drop)
    }

    /// Reads one pickle, and no byte beyond it.
    pub(crate) fn pickle(&mut self) -> Result<Pickle> {
        self.read(Self::run)
    }

    /// Reads to the end. If there are several pickles, the root is a tuple of them.
    pub(crate) fn all_pickles(&mut self) -> Result<Pickle> {
        self.read(|stream, pickle| {
            let mut roots = vec![stream.run(pickle)?];
            while stream.position() < stream.source.len {
                roots.push(stream.run(pickle)?);
            }
            Ok(if let [only] = *roots { only } else { pickle.add(Object::Tuple(roots)) })
        })
    }

    fn read(&mut self, root: fn(&mut Self, &mut Pickle) -> Result<Id>) -> Result<Pickle> {
        let mut pickle = Pickle::new(self.source.clone());
        pickle.root = root(self, &mut pickle).context(|| "cannot read the pickle")?;
        Ok(pickle)
    }

    fn run(&mut self, pickle: &mut Pickle) -> Result<Id> {
        let (stack, marks, memo) = Default::default();
        let mut machine = Machine { input: &mut self.input, pickle, stack, marks, memo };
        while self.operations < limits::PICKLE_OPERATIONS {
            self.operations += 1;
            let code = machine.input.unsigned(1)? as u8;
            if code == op::STOP {
                return machine.top();
            }
            match machine.make(code)? {
                Some(object) => machine.stack.push(machine.pickle.add(object)),
                None => machine.rearrange(code)?,
            }
        }
        bail!("it has more than {} operations, which is the limit", limits::PICKLE_OPERATIONS)
    }
}

struct Machine<'a> {
    input: &'a mut Input,
    pickle: &'a mut Pickle,
    stack: Vec<Id>,
    marks: Vec<usize>,
    memo: HashMap<u64, Id>,
}

impl Machine<'_> {
    /// Carries out `code` if it makes a new object.
    fn make(&mut self, code: u8) -> Result<Option<Object>> {
        let integer = |number: Option<i64>| number.map_or(Object::Opaque("int"), Object::Int);
        let bytes = |span| Object::Bytes(span, Encoding::Raw);
        let (input, kept) = (&mut *self.input, self.pickle.kept_mut());
        Ok(Some(match code {
            op::NONE => Object::None,
            op::NEWTRUE | op::NEWFALSE => Object::Bool(code == op::NEWTRUE),
            op::BININT => Object::Int((input.unsigned(4)? as i32).into()),
            op::BININT1 => Object::Int(input.unsigned(1)? as i64),
            op::BININT2 => Object::Int(input.unsigned(2)? as i64),
            op::LONG1 => integer(input.long(1)?),
            op::LONG4 => integer(input.long(4)?),
            op::LONG => integer(input.number()?),
            op::INT => match &*String::from_utf8_lossy(&input.line()?) {
                digits @ ("00" | "01") => Object::Bool(digits == "01"),
                digits => integer(digits.parse().ok()),
            },
            op::FLOAT => input.number()?.map_or(Object::Opaque("float"), Object::Float),
            op::BINFLOAT => Object::Float(f64::from_bits(input.unsigned(8)?.swap_bytes())),
            op::STRING => Object::Str(input.quoted(kept)?),
            op::UNICODE => Object::Str(input.escaped(kept)?),
            op::SHORT_BINUNICODE | op::SHORT_BINSTRING => Object::Str(input.counted(1, kept)?),
            op::BINUNICODE | op::BINSTRING => Object::Str(input.counted(4, kept)?),
            op::BINUNICODE8 => Object::Str(input.counted(8, kept)?),
            op::SHORT_BINBYTES => bytes(input.counted(1, kept)?),
            op::BINBYTES => bytes(input.counted(4, kept)?),
            op::BINBYTES8 | op::BYTEARRAY8 => bytes(input.counted(8, kept)?),
            op::NEXT_BUFFER => Object::Opaque("PickleBuffer"),
            op::EXT1..=op::EXT4 => {
                input.unsigned(1 << (code - op::EXT1)).map(|_| Object::Opaque("type"))?
            }
            op::EMPTY_TUPLE => Object::Tuple(Vec::new()),
            op::TUPLE => Object::Tuple(self.pop_to_mark()?),
            op::TUPLE1..=op::TUPLE3 => {
                Object::Tuple(self.pop_many((code - op::TUPLE1 + 1).into())?)
            }
            op::EMPTY_LIST => Object::List(Vec::new()),
            op::LIST => Object::List(self.pop_to_mark()?),
            op::EMPTY_DICT => Object::Dict(Vec::new()),
            op::DICT => Object::Dict(in_pairs(self.pop_to_mark()?)?),
            op::EMPTY_SET => Object::Set(Vec::new()),
            op::FROZENSET => Object::Set(self.pop_to_mark()?),
            op::GLOBAL => self.global()?,
            op::STACK_GLOBAL => {
                let (name, module) = (self.pop()?, self.pop()?);
                Object::Global { module, name }
            }
            op::REDUCE => {
                let (arguments, callee) = (self.pop()?, self.pop()?);
                reduce(self.pickle, callee, arguments)
            }
            op::NEWOBJ | op::NEWOBJ_EX => {
                let parts = self.pop_many(if code == op::NEWOBJ_EX { 3 } else { 2 })?;
                let mut call = instance(parts[0], parts[1]);
                call.keywords = parts.get(2).copied();
                Object::Call(call)
            }
            // The classes of Python 2 that do not derive from `object`.
            op::INST => {
                let (class, arguments) = (self.global()?, Object::Tuple(self.pop_to_mark()?));
                Object::Call(instance(self.pickle.add(class), self.pickle.add(arguments)))
            }
            op::OBJ => {
                let parts = self.pop_to_mark()?;
                let (&class, arguments) = parts.split_first().ok_or_else(empty_stack)?;
                Object::Call(instance(class, self.pickle.add(Object::Tuple(arguments.into()))))
            }
            op::PERSID => Object::Persistent(self.line()?),
            op::BINPERSID => Object::Persistent(self.pop()?),
            _ => return Ok(None),
        }))
    }

    /// Carries out a `code` that only moves objects about.
    fn rearrange(&mut self, code: u8) -> Result<()> {
        match code {
            op::PROTO => {
                let protocol = self.input.unsigned(1)?;
                ensure!(protocol <= 5, "protocol {protocol} is not supported");
            }
            op::FRAME => drop(self.input.unsigned(8)?),
            op::READONLY_BUFFER => {}
            op::MARK => self.marks.push(self.stack.len()),
            op::POP if self.marks.last() == Some(&self.stack.len()) => drop(self.marks.pop()),
            op::POP => self.discard()?,
            op::POP_MARK => drop(self.pop_to_mark()?),
            op::DUP => self.stack.push(self.top()?),
            op::PUT | op::BINPUT | op::LONG_BINPUT => {
                let slot = self.slot(code)?;
                self.memo.insert(slot, self.top()?);
            }
            op::MEMOIZE => drop(self.memo.insert(self.memo.len() as u64, self.top()?)),
            op::GET | op::BINGET | op::LONG_BINGET => {
                let slot = self.slot(code)?;
                let Some(&id) = self.memo.get(&slot) else { bail!("memo {slot} was never set") };
                self.stack.push(id);
            }
            op::BUILD => {
                let state = self.pop()?;
                self.build(state)?;
            }
            op::APPEND | op::APPENDS | op::ADDITEMS | op::SETITEM | op::SETITEMS => {
                self.extend(code)?;
            }
            _ => bail!("operation {code:#04x} is not supported"),
        }
        Ok(())
    }

    fn build(&mut self, state: Id) -> Result<()> {
        let top = self.top()?;
        let Object::Call(call) = &mut self.pickle[top] else {
            bail!("a state is given to something that is not an instance");
        };
        // An object in a cycle can be given its state twice.
        call.state = Some(state);
        Ok(())
    }

    /// Pops an object. A custom state setter is pickled as the call `setter(object, state)` and a
    /// `POP` of its result, so that pattern counts as `BUILD`.
    fn discard(&mut self) -> Result<()> {
        let discarded = self.pop()?;
        let instance = self.stack.last().copied().filter(|&top| self.pickle.call(top).is_some());
        match self.pickle.call(discarded).and_then(|call| self.pickle.items(call.arguments)) {
            Some(&[object, state]) if instance == Some(object) => self.build(state),
            _ => Ok(()),
        }
    }

    fn extend(&mut self, code: u8) -> Result<()> {
        let new = match code {
            op::APPEND => self.pop_many(1)?,
            op::SETITEM => self.pop_many(2)?,
            op::SETITEMS => in_pairs(self.pop_to_mark()?)?,
            _ => self.pop_to_mark()?,
        };
        let container = self.top()?;
        match (&mut self.pickle[container], matches!(code, op::SETITEM | op::SETITEMS)) {
            (Object::List(items) | Object::Set(items), false) | (Object::Dict(items), true) => {
                items.extend(new);
            }
            (Object::Call(call), false) => call.items.extend(new),
            (Object::Call(call), true) => call.pairs.extend(new),
            _ => bail!("items are added to something that is not a container"),
        }
        Ok(())
    }

    fn slot(&mut self, code: u8) -> Result<u64> {
        match code {
            op::PUT | op::GET => {
                self.input.number()?.ok_or_else(|| Error::new("a memo is malformed"))
            }
            op::BINPUT | op::BINGET => self.input.unsigned(1),
            _ => self.input.unsigned(4),
        }
    }

    fn global(&mut self) -> Result<Object> {
        Ok(Object::Global { module: self.line()?, name: self.line()? })
    }

    fn line(&mut self) -> Result<Id> {
        let span = keep(&self.input.line()?, self.pickle.kept_mut())?;
        Ok(self.pickle.add(Object::Str(span)))
    }

    fn top(&self) -> Result<Id> {
        self.stack.last().copied().ok_or_else(empty_stack)
    }

    fn pop(&mut self) -> Result<Id> {
        self.stack.pop().ok_or_else(empty_stack)
    }

    fn pop_many(&mut self, count: usize) -> Result<Vec<Id>> {
        let rest = self.stack.len().checked_sub(count).ok_or_else(empty_stack)?;
        Ok(self.stack.drain(rest..).collect())
    }

    fn pop_to_mark(&mut self) -> Result<Vec<Id>> {
        match self.marks.pop() {
            Some(mark) if mark <= self.stack.len() => Ok(self.stack.drain(mark..).collect()),
            _ => bail!("a mark is missing"),
        }
    }
}

fn in_pairs(keys_and_values: Vec<Id>) -> Result<Vec<Id>> {
    ensure!(keys_and_values.len().is_multiple_of(2), "a key has no value");
    Ok(keys_and_values)
}

fn empty_stack() -> Error {
    Error::new("its stack is empty")
}
