//! The types of the safetensors format.

use safetensors::Dtype;

use crate::{DType, Error, Result};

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
