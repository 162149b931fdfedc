use std::collections::HashMap;
use std::ops::Range;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::{Context, DType, Error, HostTensor, Result, Tensors, ensure};

/// The one name that the format keeps for itself.
pub const RESERVED_NAME: &str = "__metadata__";
/// The longest header that readers accept.
pub(super) const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The size of the number that a file begins with.
pub(super) const LENGTH_BYTES: u64 = 8;

const DTYPES: [(DType, Dtype); 15] = [
    (DType::Bool, Dtype::BOOL),
    (DType::U8, Dtype::U8),
    (DType::U16, Dtype::U16),
    (DType::U32, Dtype::U32),
    (DType::U64, Dtype::U64),
    (DType::I8, Dtype::I8),
    (DType::I16, Dtype::I16),
    (DType::I32, Dtype::I32),
    (DType::I64, Dtype::I64),
    (DType::F8E4M3, Dtype::F8_E4M3),
    (DType::F8E5M2, Dtype::F8_E5M2),
    (DType::F16, Dtype::F16),
    (DType::BF16, Dtype::BF16),
    (DType::F32, Dtype::F32),
    (DType::F64, Dtype::F64),
];

/// What a file says of itself.
#[derive(Debug)]
pub struct Header {
    pub metadata: HashMap<String, String>,
    pub tensors: Tensors<Entry>,
    /// The size of all tensors, which lie one after the other.
    pub data_bytes: u64,
}

/// One tensor of a file.
#[derive(Clone, Debug)]
pub struct Entry {
    dtype: Dtype,
    pub shape: Vec<usize>,
    /// Counted from the end of the header. It fits the type and the shape.
    pub bytes: Range<u64>,
}

impl Header {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let parsed: Metadata = serde_json::from_slice(json).context(|| "the header is damaged")?;
        let entry = |(name, info): (String, &TensorInfo)| {
            let bytes = info.data_offsets.0 as u64..info.data_offsets.1 as u64;
            (name, Entry { dtype: info.dtype, shape: info.shape.clone(), bytes })
        };
        Ok(Self {
            metadata: parsed.metadata().clone().unwrap_or_default(),
            tensors: parsed.tensors().into_iter().map(entry).collect(),
            data_bytes: parsed.data_len() as u64,
        })
    }
}

impl Entry {
    /// Fails for a type that firebox does not have.
    pub fn dtype(&self) -> Result<DType> {
        let found = DTYPES.into_iter().find(|&(_, theirs)| theirs == self.dtype);
        let unknown = || Error::new(format!("the type {} is not supported", self.dtype));
        found.map(|(ours, _)| ours).ok_or_else(unknown)
    }
}

/// The header of a file with `tensors` in this order.
pub(super) fn header_of(
    tensors: &[(&String, &HostTensor)],
    metadata: HashMap<String, String>,
) -> Result<Vec<u8>> {
    let (mut entries, mut end) = (Vec::new(), 0);
    for &(name, tensor) in tensors {
        ensure!(name != RESERVED_NAME, "safetensors allows no tensor called `{name}`");
        let (dtype, shape) = (tensor.dtype(), tensor.shape().into());
        let data_offsets = (end, end + tensor.len() * dtype.size());
        let found = DTYPES.into_iter().find(|&(ours, _)| ours == dtype);
        let unknown = || Error::new(format!("`{name}`: safetensors has no type for {dtype}"));
        let (_, dtype) = found.ok_or_else(unknown)?;
        entries.push((name.clone(), TensorInfo { dtype, shape, data_offsets }));
        end = data_offsets.1;
    }
    let metadata = Metadata::new((!metadata.is_empty()).then_some(metadata), entries);
    let mut header = serde_json::to_vec(&metadata.map_err(Error::new)?).map_err(Error::new)?;
    header.resize(header.len().next_multiple_of(LENGTH_BYTES as usize), b' ');
    ensure!(
        header.len() as u64 <= MAX_HEADER_BYTES,
        "the names and shapes of the tensors take more than {MAX_HEADER_BYTES} bytes"
    );
    Ok(header)
}
