use std::borrow::Cow;
use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants are the names of the types")]
pub enum DType {
    /// One byte; anything but 0 is true.
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    /// PyTorch's `float8_e4m3fn`, which has no infinities.
    F8E4M3,
    /// PyTorch's `float8_e5m2`.
    F8E5M2,
    F16,
    BF16,
    F32,
    F64,
}

impl DType {
    /// Every type.
    pub const ALL: &[Self] = &[
        Self::Bool,
        Self::U8,
        Self::U16,
        Self::U32,
        Self::U64,
        Self::I8,
        Self::I16,
        Self::I32,
        Self::I64,
        Self::F8E4M3,
        Self::F8E5M2,
        Self::F16,
        Self::BF16,
        Self::F32,
        Self::F64,
    ];

    /// The bytes that one element takes.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 | Self::F8E4M3 | Self::F8E5M2 => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F8E4M3 | Self::F8E5M2 | Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Appends the elements in `bytes` to `out`. Integers beyond 2^53 are rounded.
    pub fn decode(self, bytes: &[u8], out: &mut Vec<f64>) {
        fn each<const N: usize>(bytes: &[u8], out: &mut Vec<f64>, read: impl Fn([u8; N]) -> f64) {
            out.extend(bytes.as_chunks().0.iter().copied().map(read));
        }
        match self {
            Self::Bool => each(bytes, out, |[b]| f64::from(b != 0)),
            Self::U8 => each(bytes, out, |[b]| b.into()),
            Self::U16 => each(bytes, out, |b| u16::from_le_bytes(b).into()),
            Self::U32 => each(bytes, out, |b| u32::from_le_bytes(b).into()),
            Self::U64 => each(bytes, out, |b| u64::from_le_bytes(b) as f64),
            Self::I8 => each(bytes, out, |b| i8::from_le_bytes(b).into()),
            Self::I16 => each(bytes, out, |b| i16::from_le_bytes(b).into()),
            Self::I32 => each(bytes, out, |b| i32::from_le_bytes(b).into()),
            Self::I64 => each(bytes, out, |b| i64::from_le_bytes(b) as f64),
            Self::F8E4M3 => each(bytes, out, |[b]| decode_e4m3(b)),
            // An e5m2 is the high byte of an f16.
            Self::F8E5M2 => each(bytes, out, |[b]| f16::from_le_bytes([0, b]).into()),
            Self::F16 => each(bytes, out, |b| f16::from_le_bytes(b).into()),
            Self::BF16 => each(bytes, out, |b| bf16::from_le_bytes(b).into()),
            Self::F32 => each(bytes, out, |b| f32::from_le_bytes(b).into()),
            Self::F64 => each(bytes, out, f64::from_le_bytes),
        }
    }

    /// The bytes of `values` in this type, or `None` for the 8-bit floats, which are only read.
    pub(crate) fn encode(self, values: &[f64]) -> Option<Vec<u8>> {
        fn each<const N: usize>(values: &[f64], write: impl Fn(f64) -> [u8; N]) -> Vec<u8> {
            values.iter().copied().flat_map(write).collect()
        }
        Some(match self {
            Self::Bool => each(values, |v| [u8::from(v != 0.0)]),
            Self::U8 => each(values, |v| [v as u8]),
            Self::U16 => each(values, |v| (v as u16).to_le_bytes()),
            Self::U32 => each(values, |v| (v as u32).to_le_bytes()),
            Self::U64 => each(values, |v| (v as u64).to_le_bytes()),
            Self::I8 => each(values, |v| (v as i8).to_le_bytes()),
            Self::I16 => each(values, |v| (v as i16).to_le_bytes()),
            Self::I32 => each(values, |v| (v as i32).to_le_bytes()),
            Self::I64 => each(values, |v| (v as i64).to_le_bytes()),
            Self::F8E4M3 | Self::F8E5M2 => return None,
            Self::F16 => each(values, |v| f16::from_f64(v).to_le_bytes()),
            Self::BF16 => each(values, |v| bf16::from_f64(v).to_le_bytes()),
            Self::F32 => each(values, |v| (v as f32).to_le_bytes()),
            Self::F64 => each(values, f64::to_le_bytes),
        })
    }
}

fn decode_e4m3(bits: u8) -> f64 {
    let (exponent, mantissa) = (i32::from(bits >> 3 & 0xf), f64::from(bits & 7));
    let magnitude = match exponent {
        _ if bits & 0x7f == 0x7f => f64::NAN,
        0 => mantissa / 512.0,
        _ => (8.0 + mantissa) * f64::from(1 << exponent) / 1024.0,
    };
    if bits >> 7 == 1 { -magnitude } else { magnitude }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// A Rust type that a [`HostTensor`](crate::HostTensor) can be made of and viewed as.
pub trait Element: sealed::Bytes {
    /// The matching tensor type.
    const DTYPE: DType;
}

pub(crate) mod sealed {
    use super::Cow;

    pub trait Bytes: Copy + Send + Sync + 'static {
        fn to_bytes(values: &[Self]) -> &[u8];
        fn from_bytes(bytes: &[u8]) -> Cow<'_, [Self]>;
    }
}

macro_rules! numeric_elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Bytes for $type {
            fn to_bytes(values: &[Self]) -> &[u8] {
                bytemuck::cast_slice(values)
            }

            fn from_bytes(bytes: &[u8]) -> Cow<'_, [Self]> {
                match bytemuck::try_cast_slice(bytes) {
                    Ok(aligned) => Cow::Borrowed(aligned),
                    Err(_) => Cow::Owned(bytemuck::pod_collect_to_vec(bytes)),
                }
            }
        }
    )*};
}

numeric_elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, f32 => F32, f64 => F64);
numeric_elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Bytes for bool {
    fn to_bytes(values: &[Self]) -> &[u8] {
        bytemuck::cast_slice(values)
    }

    fn from_bytes(bytes: &[u8]) -> Cow<'_, [Self]> {
        bytes.iter().map(|&byte| byte != 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(dtype: DType, bytes: &[u8]) -> Vec<f64> {
        let mut out = Vec::new();
        dtype.decode(bytes, &mut out);
        out
    }

    #[test]
    fn eight_bit_floats_decode_to_their_known_extremes() {
        assert_eq!(
            decoded(DType::F8E4M3, &[0x01, 0x38, 0x7e, 0xc0]),
            [1.0 / 512.0, 1.0, 448.0, -2.0]
        );
        assert!(decoded(DType::F8E4M3, &[0xff])[0].is_nan());
        assert_eq!(decoded(DType::F8E5M2, &[0x3c, 0x7b, 0xfc]), [1.0, 57344.0, f64::NEG_INFINITY]);
    }

    #[test]
    fn every_writable_type_reads_back_what_it_wrote() {
        for &dtype in DType::ALL {
            if let Some(bytes) = dtype.encode(&[0.0, 1.0]) {
                assert_eq!(bytes.len(), 2 * dtype.size());
                assert_eq!(decoded(dtype, &bytes), [0.0, 1.0], "{dtype}");
            }
        }
    }
}
