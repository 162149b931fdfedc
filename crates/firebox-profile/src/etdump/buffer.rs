//! Tensors in the debug buffer.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firebox_core::{Context, DType, Error, HostTensor, Result, bail, ensure};

use super::schema::{Root, Tensor, UNSET};

/// ExecuTorch's code for a type, PyTorch's name for it, and the type of what is stored.
struct ScalarType(i8, &'static str, DType);

/// The first entry with a given `DType` is the one that is written.
const SCALAR_TYPES: [ScalarType; 23] = [
    ScalarType(0, "uint8", DType::U8),
    ScalarType(1, "int8", DType::I8),
    ScalarType(2, "int16", DType::I16),
    ScalarType(3, "int32", DType::I32),
    ScalarType(4, "int64", DType::I64),
    ScalarType(5, "float16", DType::F16),
    ScalarType(6, "float32", DType::F32),
    ScalarType(7, "float64", DType::F64),
    ScalarType(11, "bool", DType::Bool),
    ScalarType(15, "bfloat16", DType::BF16),
    ScalarType(23, "float8_e5m2", DType::F8E5M2),
    ScalarType(24, "float8_e4m3fn", DType::F8E4M3),
    ScalarType(27, "uint16", DType::U16),
    ScalarType(28, "uint32", DType::U32),
    ScalarType(29, "uint64", DType::U64),
    // The rest are read as their raw integers.
    ScalarType(12, "qint8", DType::I8),
    ScalarType(13, "quint8", DType::U8),
    ScalarType(14, "qint32", DType::I32),
    ScalarType(16, "quint4x2", DType::U8),
    ScalarType(17, "quint2x4", DType::U8),
    ScalarType(22, "uint16", DType::U16),
    ScalarType(25, "float8_e5m2fnuz", DType::U8),
    ScalarType(26, "float8_e4m3fnuz", DType::U8),
];

const ALIGNMENT: usize = 64;

impl Tensor {
    fn scalar_type(&self) -> Result<&'static ScalarType> {
        let known = SCALAR_TYPES.iter().find(|known| known.0 == self.scalar_type);
        known.ok_or_else(|| Error::new(format!("{} is no type of tensor", self.scalar_type)))
    }

    pub(crate) fn type_name(&self) -> Result<&'static str> {
        Ok(self.scalar_type()?.1)
    }

    fn shape(&self) -> Result<Vec<usize>> {
        let size =
            |&size| usize::try_from(size).context(|| format!("a tensor has the size {size}"));
        self.sizes.iter().map(size).collect()
    }

    /// Where the elements lie in the debug buffer. Like the Inspector, this ignores the strides.
    pub(crate) fn extent(&self) -> Result<Range<usize>> {
        let (shape, element) = (self.shape()?, self.scalar_type()?.2.size());
        if shape.contains(&0) {
            return Ok(0..0);
        }
        let extent = || {
            let start = usize::try_from(self.offset).ok()?;
            Some(start..start.checked_add(byte_len(&shape, element)?)?)
        };
        let Some(extent) = extent() else {
            bail!("no buffer holds a tensor of shape {shape:?} at byte {}", self.offset);
        };
        Ok(extent)
    }
}

fn byte_len(shape: &[usize], element: usize) -> Option<usize> {
    shape.iter().try_fold(element, |bytes, &size| bytes.checked_mul(size))
}

/// The bytes of a debug buffer, which the tensors that are read from it share.
#[derive(Clone, Default)]
pub(crate) struct DebugBuffer(Arc<Vec<u8>>);

struct Slice(DebugBuffer, Range<usize>);

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        &self.0.bytes()[self.1.clone()]
    }
}

impl DebugBuffer {
    /// Reads no further than the last tensor of `root`: ExecuTorch also writes its unused capacity.
    pub(crate) fn read(file: impl Read, root: &Root) -> Result<Self> {
        let tensors = root.debug_events().flat_map(|(.., event)| event.debug_entry.tensors());
        let needed = tensors.flat_map(Tensor::extent).map(|extent| extent.end).max().unwrap_or(0);
        let mut bytes = Vec::new();
        file.take(needed as u64).read_to_end(&mut bytes)?;
        let held = bytes.len();
        ensure!(held == needed, "it has {held} bytes, but the logged tensors reach to {needed}");
        Ok(Self(Arc::new(bytes)))
    }

    pub(crate) fn open(path: &Path, root: &Root) -> Result<Self> {
        let read = || Self::read(File::open(path)?, root);
        read().context(|| format!("cannot read the debug buffer {}", path.display()))
    }

    /// The file beside `etdump` that has its stem, or else a name that is usual with ExecuTorch.
    pub(crate) fn beside(etdump: &Path) -> Option<PathBuf> {
        let usual = ["debug.bin", "debug_output.bin"].map(|name| etdump.with_file_name(name));
        let mut paths = [etdump.with_extension("bin")].into_iter().chain(usual);
        paths.find(|path| path != etdump && path.is_file())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn tensor(&self, tensor: &Tensor) -> Result<HostTensor> {
        let extent = tensor.extent()?;
        ensure!(extent.end <= self.0.len(), "a tensor lies past the end of the debug buffer");
        HostTensor::from_bytes(
            tensor.scalar_type()?.2,
            tensor.shape()?,
            Slice(self.clone(), extent),
        )
    }

    /// Whether such a tensor can be added without the buffer's growing past `capacity`.
    pub(crate) fn has_room(&self, dtype: DType, shape: &[usize], capacity: usize) -> bool {
        let start = self.0.len().next_multiple_of(ALIGNMENT);
        let len = byte_len(shape, stored_type(dtype).size());
        shape.contains(&0) || len.is_some_and(|len| start.saturating_add(len) <= capacity)
    }

    /// Adds a tensor, in a type that the Inspector knows.
    pub(crate) fn push(&mut self, tensor: &HostTensor) -> Result<Tensor> {
        let tensor = widen(tensor)?;
        let Some(scalar_type) = SCALAR_TYPES.iter().find(|known| known.2 == tensor.dtype()) else {
            bail!("ETDump has no type for {} tensors", tensor.dtype());
        };
        let mut offset = UNSET.into();
        if !tensor.is_empty() {
            let bytes = Arc::make_mut(&mut self.0);
            bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
            offset = bytes.len() as i64;
            bytes.extend_from_slice(tensor.bytes());
        }
        let sizes: Vec<i64> = tensor.shape().iter().map(|&size| size as i64).collect();
        let stride = |axis| sizes[axis + 1..].iter().map(|&size| size.max(1)).product();
        let strides = (0..sizes.len()).map(stride).collect();
        Ok(Tensor { scalar_type: scalar_type.0, sizes, strides, offset })
    }
}

/// The Inspector raises on these types, so they are stored as wider ones.
fn stored_type(dtype: DType) -> DType {
    match dtype {
        DType::BF16 | DType::F8E4M3 | DType::F8E5M2 => DType::F32,
        DType::U32 | DType::U64 => DType::I64,
        known => known,
    }
}

fn widen(tensor: &HostTensor) -> Result<HostTensor> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    if dtype == stored_type(dtype) {
        return Ok(tensor.clone());
    }
    if dtype != DType::U64 {
        return HostTensor::from_f64s(stored_type(dtype), shape, &tensor.to_f64s());
    }
    match tensor.values::<u64>()?.iter().map(|&value| i64::try_from(value)).collect() {
        Ok(exact) => HostTensor::new::<i64>(shape, exact),
        Err(_) => HostTensor::new(shape, tensor.to_f64s()),
    }
}
