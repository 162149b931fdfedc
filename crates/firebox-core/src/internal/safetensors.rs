//! The types of the safetensors format, and a reader that copies no tensor.

use std::ops::Range;
use std::sync::Arc;

use safetensors::tensor::TensorInfo;
use safetensors::{Dtype, SafeTensors};

use crate::{Context, DType, Error, HostTensor, Result, Tensors};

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

pub fn to_theirs(dtype: DType) -> Result<Dtype> {
    let found = DTYPES.into_iter().find_map(|(ours, theirs)| (ours == dtype).then_some(theirs));
    found.ok_or_else(|| Error::new(format!("safetensors has no type for {dtype}")))
}

pub fn to_ours(dtype: Dtype) -> Result<DType> {
    let found = DTYPES.into_iter().find_map(|(ours, theirs)| (theirs == dtype).then_some(ours));
    found.ok_or_else(|| Error::new(format!("the type {dtype} is not supported")))
}

pub fn parse(file: Vec<u8>) -> Result<Tensors<HostTensor>> {
    let (header_length, metadata) = SafeTensors::read_metadata(&file).map_err(Error::new)?;
    let (file, data) = (Arc::new(file), size_of::<u64>() + header_length);
    let view = |(name, info): (String, &TensorInfo)| {
        let dtype = to_ours(info.dtype).context(|| format!("`{name}`"))?;
        let (start, end) = info.data_offsets;
        let bytes = Slice { file: file.clone(), range: data + start..data + end };
        let tensor = HostTensor::from_bytes(dtype, info.shape.clone(), bytes);
        let tensor = tensor.context(|| format!("`{name}`"))?;
        Ok((name, tensor))
    };
    metadata.tensors().into_iter().map(view).collect()
}

struct Slice {
    file: Arc<Vec<u8>>,
    /// `read_metadata` has checked that the file holds it.
    range: Range<usize>,
}

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        &self.file[self.range.clone()]
    }
}
