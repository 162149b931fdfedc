use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use firebox_core::internal::panic::error_of_panic;
use firebox_core::{Error, Result};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::reader::RowIter;
use parquet::record::{Field, Row};
use parquet::schema::types::Type;
use serde_json::Value;

/// Rows decoded at a time. The crate's 1,024 would be much memory if they are long documents.
const ROWS_AT_ONCE: usize = 64;

/// The rows of a Parquet file as JSON objects, with the columns whose names are `wanted`. They end
/// after an error. The caller names the file in an error.
///
/// Dates and times become strings, binary values lists of bytes, and NaN and infinity null.
pub(crate) fn parquet_rows<F: Fn(&str) -> bool>(
    path: &Path,
    wanted: F,
) -> Result<impl Iterator<Item = Result<Value>> + Send + use<F>> {
    let file = File::open(path)?;
    let mut rows = Some(guarded(|| {
        let reader = SerializedFileReader::new(file)?;
        let schema = reader.metadata().file_metadata().schema();
        let columns = schema.get_fields().iter().filter(|column| wanted(column.name()));
        let schema =
            Type::group_type_builder(schema.name()).with_fields(columns.cloned().collect());
        let schema = schema.build()?;
        let rows = RowIter::from_file_into(Box::new(reader)).project(Some(schema))?;
        Ok(rows.with_batch_size(ROWS_AT_ONCE))
    })?);
    Ok(std::iter::from_fn(move || {
        let left = rows.as_mut()?;
        let row = guarded(|| Ok(left.next().transpose()?.map(object)));
        rows.take_if(|_| row.is_err());
        row.transpose()
    }))
}

/// The crate panics on some damaged files, and on types that it does not know.
fn guarded<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(read)).map_err(error_of_panic)?.map_err(Error::new)
}

fn object(row: Row) -> Value {
    row.into_columns().into_iter().map(|(name, field)| (name, value(field))).collect()
}

fn value(field: Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Bool(truth) => truth.into(),
        Field::Byte(number) => number.into(),
        Field::Short(number) => number.into(),
        Field::Int(number) => number.into(),
        Field::Long(number) => number.into(),
        Field::UByte(number) => number.into(),
        Field::UShort(number) => number.into(),
        Field::UInt(number) => number.into(),
        Field::ULong(number) => number.into(),
        Field::Float16(number) => f64::from(number).into(),
        Field::Float(number) => f64::from(number).into(),
        Field::Double(number) => number.into(),
        Field::Decimal(_) => field.to_string().parse::<f64>().ok().into(),
        Field::Str(text) => text.into(),
        Field::Bytes(bytes) => bytes.data().into(),
        Field::Group(row) => object(row),
        Field::ListInternal(list) => list.elements().iter().cloned().map(value).collect(),
        Field::MapInternal(map) => {
            let name = |key: Field| match value(key) {
                Value::String(name) => name,
                other => other.to_string(),
            };
            map.entries().iter().cloned().map(|(key, field)| (name(key), value(field))).collect()
        }
        time => time.to_string().into(),
    }
}
