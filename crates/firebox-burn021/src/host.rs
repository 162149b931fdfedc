//! Burn's `TensorData` as a `HostTensor`, and back.

use burn021::tensor::{BoolStore, DType as BurnDType, TensorData};
use firebox_core::{DType, HostTensor, Result, bail};

/// The type in which a tensor of `dtype` is read.
pub(crate) fn host_dtype(dtype: BurnDType) -> DType {
    match dtype {
        BurnDType::F64 => DType::F64,
        BurnDType::F32 | BurnDType::Flex32 | BurnDType::QFloat(_) => DType::F32,
        BurnDType::F16 => DType::F16,
        BurnDType::BF16 => DType::BF16,
        BurnDType::I64 => DType::I64,
        BurnDType::I32 => DType::I32,
        BurnDType::I16 => DType::I16,
        BurnDType::I8 => DType::I8,
        BurnDType::U64 => DType::U64,
        BurnDType::U32 => DType::U32,
        BurnDType::U16 => DType::U16,
        BurnDType::U8 => DType::U8,
        BurnDType::Bool(_) => DType::Bool,
    }
}

pub(crate) fn burn_dtype(dtype: DType) -> Result<BurnDType> {
    use BurnDType::{BF16, Bool, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    let all = [F32, F64, F16, BF16, I64, I32, I16, I8, U64, U32, U16, U8, Bool(BoolStore::Native)];
    match all.into_iter().find(|&candidate| host_dtype(candidate) == dtype) {
        Some(dtype) => Ok(dtype),
        None => bail!("Burn has no {dtype} tensors"),
    }
}

struct Shared(TensorData);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

pub(crate) fn to_host(data: TensorData, shape: &[usize]) -> Result<HostTensor> {
    match data.dtype {
        // A GPU keeps each boolean in a wider integer.
        BurnDType::Bool(_) => HostTensor::new(shape, data.iter::<bool>().collect()),
        dtype => HostTensor::from_bytes(host_dtype(dtype), shape, Shared(data)),
    }
}

pub(crate) fn to_data(tensor: &HostTensor, shape: &[usize]) -> Result<TensorData> {
    if tensor.dtype() == DType::Bool {
        return Ok(TensorData::new(tensor.values::<bool>()?.into_owned(), shape.to_vec()));
    }
    let bytes = burn021::tensor::Bytes::from_bytes_vec(tensor.bytes().to_vec());
    Ok(TensorData::from_bytes(bytes, shape.to_vec(), burn_dtype(tensor.dtype())?))
}
