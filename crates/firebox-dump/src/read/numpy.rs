//! NumPy's `.npy` files and `.npz` archives.

use firebox_core::{Context, DType, Result, bail, ensure};
use npyz::{Endianness, NpyHeader, TypeChar};

use super::extent::Archive;
use super::{Extent, Found, Order};
use crate::limits;
use crate::view::{Layout, View, row_major_strides};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

/// Reads the members of `archive` whose `names` end in `.npy`.
pub(super) fn read_archive(mut archive: Archive<'_>, names: &[String]) -> Found {
    let arrays = names.iter().filter_map(|member| {
        let name = member.strip_suffix(".npy")?;
        Some((name.into(), archive.member(member).and_then(read_array).into()))
    });
    let arrays: Vec<_> = arrays.collect();
    if arrays.is_empty() { Found::Nothing } else { Found::Many(arrays, Order::Stored) }
}

pub(super) fn read_array(extent: Extent) -> Result<View> {
    let (len, text_start) = match *extent.head(12)?.get(MAGIC.len()..).unwrap_or_default() {
        [1, _, a, b, ..] => (u32::from_le_bytes([a, b, 0, 0]) as usize, 10),
        [_, _, a, b, c, d] => (u32::from_le_bytes([a, b, c, d]) as usize, 12),
        _ => bail!("the header is cut short"),
    };
    let most = limits::NPY_HEADER_BYTES;
    ensure!(len <= most, "the header has {len} bytes; the limit is {most}");
    let head = extent.head(text_start + len)?;
    ensure!(head.len() == text_start + len, "the header is cut short");
    screen(&String::from_utf8_lossy(&head[text_start..]))?;
    let header = NpyHeader::from_reader(&*head).context(|| "the header is damaged")?;

    let npyz::DType::Plain(plain) = header.dtype() else { bail!("records are not supported") };
    let dtype = match (plain.type_char(), plain.size_field()) {
        (TypeChar::Bool, 1) => DType::Bool,
        (TypeChar::Uint, 1) => DType::U8,
        (TypeChar::Uint, 2) => DType::U16,
        (TypeChar::Uint, 4) => DType::U32,
        (TypeChar::Uint, 8) => DType::U64,
        (TypeChar::Int, 1) => DType::I8,
        (TypeChar::Int, 2) => DType::I16,
        (TypeChar::Int, 4) => DType::I32,
        (TypeChar::Int, 8) => DType::I64,
        (TypeChar::Float, 2) => DType::F16,
        (TypeChar::Float, 4) => DType::F32,
        (TypeChar::Float, 8) => DType::F64,
        _ => bail!("the type `{plain}` is not supported"),
    };
    let shape: Vec<_> = header.shape().iter().map(|&size| size as usize).collect();
    let strides = (header.order() == npyz::Order::Fortran).then(|| {
        let reversed: Vec<_> = shape.iter().rev().copied().collect();
        row_major_strides(&reversed).into_iter().rev().collect()
    });
    let big_endian = plain.endianness() == Endianness::Big;
    View::in_file(extent, Layout { dtype, shape, strides, offset: head.len() as u64, big_endian })
}

/// Keeps from `npyz` what it does not guard against: its parser takes exponential time on nested
/// brackets, and it multiplies the dimensions unchecked.
fn screen(header: &str) -> Result<()> {
    ensure!(
        header.matches(['{', '(', '[', '\\']).eq(["{", "("]),
        "the header does not describe a plain array; records are not supported"
    );
    let shape = header.split(['(', ')']).nth(1).unwrap_or_default();
    let mut sizes = shape.split(',').map(str::trim).filter(|size| !size.is_empty());
    let count =
        sizes.try_fold(1usize, |all, size| all.checked_mul(size.parse::<usize>().ok()?.max(1)));
    ensure!(count.is_some(), "the shape ({}) is malformed or too large", limits::excerpt(shape));
    Ok(())
}
