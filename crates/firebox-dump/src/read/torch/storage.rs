//! The storages that hold the data of PyTorch's tensors, and where each container keeps them.

use std::collections::HashMap;

use firebox_core::{DType, Error, HostTensor, Result, bail};

use crate::extent::Extent;
use crate::limits::excerpt;
use crate::read::archive::Archive;
use crate::read::pickle::object::{Id, Pickle};
use crate::view::{Layout, View, in_bytes};

/// A saved object, with the data that it refers to.
pub(crate) struct Container {
    pub pickle: Pickle,
    pub storages: Storages<'static>,
    /// How many bytes follow it in its file.
    pub unread: u64,
}

/// Where the references of a pickle lead.
pub(crate) enum Storages<'a> {
    /// A plain pickle has no storages.
    None,
    Zip {
        archive: &'a mut Archive,
        folder: Vec<u8>,
        big_endian: bool,
    },
    /// The start and the size of each in the file, by its key.
    Legacy {
        file: Extent,
        places: HashMap<String, (u64, u64)>,
    },
    /// The tar container describes whole tensors outside the pickle.
    Tar(HashMap<String, View>),
}

impl Storages<'_> {
    /// The storage that a persistent `id` stands for.
    pub(super) fn find(&mut self, pickle: &Pickle, id: Id) -> Result<Storage> {
        let Reference { key, class, count, view } = Reference::parse(pickle, id)?;
        let (data, big_endian) = match self {
            Self::Zip { archive, folder, big_endian } => {
                (archive.member(&[folder, key.as_bytes()].concat())?, *big_endian)
            }
            Self::Legacy { file, places } => match places.get(&key) {
                Some(&(start, bytes)) => (file.part(start, bytes)?, false),
                None => bail!("the file lacks storage `{key}`"),
            },
            Self::None | Self::Tar(_) => bail!("its data is not in this file"),
        };
        let storage = Storage { data, class, count, big_endian };
        view.map_or(Ok(storage.clone()), |(offset, count)| storage.part(offset, count))
    }
}

/// How a pickle names a storage: `("storage", class, key, device, count[, view])`.
pub(super) struct Reference {
    pub key: String,
    pub class: Class,
    pub count: usize,
    /// The offset and the count of the part that is meant, up to PyTorch 0.4.
    view: Option<(usize, usize)>,
}

impl Reference {
    pub(super) fn parse(pickle: &Pickle, id: Id) -> Result<Self> {
        let Some(&[_tag, class, key, _device, count, ref view @ ..]) = pickle.items(id) else {
            bail!("it refers to something outside the file");
        };
        let view = match view.first().and_then(|&view| pickle.items(view)) {
            Some(&[_key, offset, count]) => Some((pickle.size(offset)?, pickle.size(count)?)),
            Some(_) => return Err(malformed()),
            None => None,
        };
        let (key, class) = (key_of(pickle, key)?, Class::parse(pickle, class)?);
        Ok(Self { key, class, count: pickle.size(count)?, view })
    }
}

/// A storage's key, which is a number or its digits.
pub(super) fn key_of(pickle: &Pickle, id: Id) -> Result<String> {
    match pickle.name(id) {
        Some(digits) => Ok(digits.into()),
        None => pickle.size(id).map(|number| number.to_string()).map_err(|_| malformed()),
    }
}

/// The type of a storage's elements.
#[derive(Clone, Copy)]
pub(super) struct Class {
    pub dtype_name: &'static str,
    item: u64,
}

impl Class {
    pub(super) fn parse(pickle: &Pickle, id: Id) -> Result<Self> {
        let (dtype_name, item) = match pickle.global(id).ok_or_else(malformed)?.1 {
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
            "QInt8Storage" | "QUInt8Storage" | "QUInt4x2Storage" | "QUInt2x4Storage" => {
                ("qint8", 1)
            }
            "QInt32Storage" => ("qint32", 4),
            other => bail!("a `{}` is not supported", excerpt(other)),
        };
        Ok(Self { dtype_name, item })
    }

    pub(super) fn bytes(self, count: usize) -> u64 {
        self.item.saturating_mul(count as u64)
    }
}

#[derive(Clone)]
pub(super) struct Storage {
    pub data: Extent,
    pub class: Class,
    pub count: usize,
    pub big_endian: bool,
}

impl Storage {
    pub(super) fn part(&self, offset: usize, count: usize) -> Result<Self> {
        let data = self.data.part(self.class.bytes(offset), self.class.bytes(count))?;
        Ok(Self { data, count, ..*self })
    }

    /// All of it, as a vector.
    pub(super) fn whole(&self) -> Result<View> {
        self.tensor(self.class.dtype_name, 0, vec![self.count], &[1])
    }

    /// A tensor in it. The offset and the strides count elements.
    pub(super) fn tensor(
        &self,
        dtype_name: &str,
        offset: usize,
        shape: Vec<usize>,
        strides: &[usize],
    ) -> Result<View> {
        let Some(&dtype) = DType::ALL.iter().find(|&&dtype| torch_name(dtype) == dtype_name) else {
            bail!("the type {} is not supported", excerpt(dtype_name));
        };
        let layout = Layout {
            dtype,
            shape,
            strides: Some(in_bytes(strides, dtype.size())),
            offset: (offset as u64).saturating_mul(dtype.size() as u64),
            big_endian: self.big_endian,
        };
        View::in_file(self.data.clone(), layout)
    }
}

/// What an empty tensor is to PyTorch 0.3 and older, which had no scalars and gave it no storage.
pub(super) fn empty() -> Result<View> {
    Ok(HostTensor::from_bytes(DType::F32, [0], [])?.into())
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

pub(super) fn malformed() -> Error {
    Error::new("the tensor's description is malformed")
}
