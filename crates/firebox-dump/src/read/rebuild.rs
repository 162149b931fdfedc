//! Recognises the calls by which PyTorch would rebuild a pickled tensor.

use firebox_core::{DType, Error, Result, bail, ensure};

use super::Extent;
use super::pickle::{Id, Object, Pickle};
use crate::limits::{self, excerpt};
use crate::view::{Layout, View};

/// Finds the bytes of a storage by its key.
pub(super) type Storages<'a> = &'a mut dyn FnMut(&str) -> Result<Extent>;

pub(super) struct Rebuilder<'a> {
    pub pickle: &'a Pickle,
    pub storages: Storages<'a>,
    pub big_endian: bool,
}

impl Rebuilder<'_> {
    /// The tensor that `id` stands for, or `None` if it stands for something else.
    pub(super) fn tensor(&mut self, id: Id) -> Option<Result<View>> {
        let pickle = self.pickle;
        let Object::Call { mut callee, mut arguments } = pickle[id] else { return None };
        for _ in 0..limits::NESTING {
            let (module, function) = pickle.global(callee)?;
            let function =
                function.strip_prefix("_rebuild_").filter(|_| module.starts_with("torch"));
            (callee, arguments) = match (function?, pickle.items(arguments)?) {
                ("parameter" | "parameter_with_state", &[inner, ..]) => match pickle[inner] {
                    Object::Call { callee, arguments } => (callee, arguments),
                    _ => break,
                },
                // A subclass, or a tensor with attributes.
                ("from_type" | "from_type_v2", &[callee, _, arguments, ..]) => (callee, arguments),
                ("tensor" | "tensor_v2", dense) => return Some(self.dense(dense, false)),
                ("tensor_v3", dense) => return Some(self.dense(dense, true)),
                (other, _) => {
                    let kind = excerpt(other);
                    return Some(Err(Error::new(format!(
                        "a `{kind}` is not supported; make it dense"
                    ))));
                }
            };
        }
        Some(Err(malformed()))
    }

    fn dense(&mut self, arguments: &[Id], names_dtype: bool) -> Result<View> {
        let pickle = self.pickle;
        let &[storage, offset, shape, strides, ref rest @ ..] = arguments else {
            return Err(malformed());
        };
        let Object::Persistent(storage) = pickle[storage] else { return Err(malformed()) };
        let storage = Storage::parse(pickle, storage)?;
        // After `requires_grad` and the hooks come the type, in version 3 only, and lazy flags.
        let mut extras = rest.iter().skip(2).copied();
        let dtype_name = if names_dtype {
            extras.next().and_then(|dtype| pickle.global(dtype)).ok_or_else(malformed)?.1
        } else {
            storage.dtype_name
        };
        let Some(&dtype) = DType::ALL.iter().find(|&&dtype| torch_name(dtype) == dtype_name) else {
            bail!("the type {} is not supported", excerpt(dtype_name));
        };
        let flags = extras.next().and_then(|flags| pickle.pairs(flags)).unwrap_or_default();
        ensure!(flags.is_empty(), "a lazily negated tensor is not supported; call `resolve_neg`");
        let layout = Layout {
            dtype,
            shape: sizes(pickle, shape)?,
            strides: Some(sizes(pickle, strides)?),
            offset: (size(pickle, offset)? as u64).saturating_mul(dtype.size() as u64),
            big_endian: self.big_endian,
        };
        View::in_file((self.storages)(storage.key)?, layout)
    }
}

/// A reference to the data of one or more tensors.
pub(super) struct Storage<'a> {
    pub key: &'a str,
    pub bytes: u64,
    dtype_name: &'static str,
}

impl<'a> Storage<'a> {
    pub(super) fn parse(pickle: &'a Pickle, id: Id) -> Result<Self> {
        let Some(&[_tag, class, key, _device, count, ref view @ ..]) = pickle.items(id) else {
            return Err(malformed());
        };
        let is_view = view.first().is_some_and(|&view| pickle.items(view).is_some());
        ensure!(!is_view, "the storage views of PyTorch 0.3 and older are not supported");
        let (dtype_name, item) = match pickle.global(class).ok_or_else(malformed)?.1 {
            "BoolStorage" => ("bool", 1),
            "ByteStorage" | "UntypedStorage" => ("uint8", 1),
            "CharStorage" => ("int8", 1),
            "ShortStorage" => ("int16", 2),
            "IntStorage" => ("int32", 4),
            "LongStorage" => ("int64", 8),
            "HalfStorage" => ("float16", 2),
            "BFloat16Storage" => ("bfloat16", 2),
            "FloatStorage" => ("float32", 4),
            "DoubleStorage" => ("float64", 8),
            // These are never read, but their sizes locate what follows them in a legacy file.
            "ComplexFloatStorage" => ("complex64", 8),
            "ComplexDoubleStorage" => ("complex128", 16),
            "QInt8Storage" | "QUInt8Storage" => ("qint8", 1),
            "QInt32Storage" => ("qint32", 4),
            other => bail!("a `{}` is not supported", excerpt(other)),
        };
        let key = pickle.str(key).filter(|key| excerpt(key) == *key).ok_or_else(malformed)?;
        Ok(Self { key, bytes: (size(pickle, count)? as u64).saturating_mul(item), dtype_name })
    }
}

/// What PyTorch calls a type.
pub(crate) fn torch_name(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "bool",
        DType::U8 => "uint8",
        DType::U16 => "uint16",
        DType::U32 => "uint32",
        DType::U64 => "uint64",
        DType::I8 => "int8",
        DType::I16 => "int16",
        DType::I32 => "int32",
        DType::I64 => "int64",
        DType::F8E4M3 => "float8_e4m3fn",
        DType::F8E5M2 => "float8_e5m2",
        DType::F16 => "float16",
        DType::BF16 => "bfloat16",
        DType::F32 => "float32",
        DType::F64 => "float64",
        _ => "unknown",
    }
}

fn size(pickle: &Pickle, id: Id) -> Result<usize> {
    let Object::Int(number) = pickle[id] else { return Err(malformed()) };
    number.try_into().map_err(|_| Error::new(format!("{number} is not a size, stride or offset")))
}

fn sizes(pickle: &Pickle, id: Id) -> Result<Vec<usize>> {
    let items = pickle.items(id).ok_or_else(malformed)?;
    limits::check_dimensions(items.len())?;
    items.iter().map(|&item| size(pickle, item)).collect()
}

fn malformed() -> Error {
    Error::new("the tensor's description is malformed")
}
