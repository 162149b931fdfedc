//! The files that tables and streams read: compressed or not, and Parquet.

mod compression;
#[cfg(feature = "parquet")]
mod parquet;

pub(crate) use compression::{extension, is_compressed, open};

#[cfg(feature = "parquet")]
pub(crate) use self::parquet::parquet_rows;

/// Stands in for the reader in a build without it.
#[cfg(not(feature = "parquet"))]
pub(crate) fn parquet_rows(
    _: &std::path::Path,
    _: impl Fn(&str) -> bool,
) -> firebox_core::Result<std::iter::Empty<firebox_core::Result<serde_json::Value>>> {
    firebox_core::bail!("reading Parquet needs firebox's feature `parquet`")
}
