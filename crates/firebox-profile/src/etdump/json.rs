//! A profile as JSON. Elements go straight from the debug buffer to the output.

use std::io::{self, BufWriter, Write};

use firebox_core::internal::json_float::JsonFloat;
use firebox_core::{DType, HostTensor, Result};
use serde::{Serialize, Serializer};

use super::buffer::DebugBuffer;
use super::schema::{self, Root, Value, ValueType};

/// Of the document around the tables. ETDump's own version is `etdump.version`.
const VERSION: u32 = 1;

pub(super) fn write(root: &Root, buffer: Option<&DebugBuffer>, out: impl Write) -> Result<()> {
    let mut debug_values = Vec::new();
    if let Some(buffer) = buffer {
        for (run, event, logged) in root.debug_events() {
            debug_values.push(Entry { run, event, value: inflate(&logged.debug_entry, buffer)? });
        }
    }
    let mut out = BufWriter::new(out);
    serde_json::to_writer(&mut out, &Document { version: VERSION, etdump: root, debug_values })
        .map_err(io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    etdump: &'a Root,
    debug_values: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    run: usize,
    event: usize,
    value: Option<Inflated>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Inflated {
    Int(i64),
    Bool(bool),
    Float(JsonFloat),
    Tensor { dtype: &'static str, shape: Vec<usize>, values: Elements },
    List(Vec<Inflated>),
}

fn inflate(value: &Value, buffer: &DebugBuffer) -> Result<Option<Inflated>> {
    let mut tensors = value.tensors().iter().map(|tensor| inflate_tensor(tensor, buffer));
    let float = |number| Inflated::Float(JsonFloat(number));
    Ok(match value.val {
        ValueType::Null | ValueType::String => None,
        ValueType::Int => value.int_value.as_ref().map(|held| Inflated::Int(held.int_val)),
        ValueType::Bool => value.bool_value.as_ref().map(|held| Inflated::Bool(held.bool_val)),
        ValueType::Float => value.float_value.as_ref().map(|held| float(held.float_val.into())),
        ValueType::Double => value.double_value.as_ref().map(|held| float(held.double_val)),
        ValueType::Tensor => tensors.next().transpose()?,
        ValueType::TensorList => Some(Inflated::List(tensors.collect::<Result<_>>()?)),
    })
}

fn inflate_tensor(tensor: &schema::Tensor, buffer: &DebugBuffer) -> Result<Inflated> {
    let values = buffer.tensor(tensor)?;
    let (dtype, shape) = (tensor.type_name()?, values.shape().to_vec());
    Ok(Inflated::Tensor { dtype, shape, values: Elements(values) })
}

struct Elements(HostTensor);

impl Serialize for Elements {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (dtype, bytes) = (self.0.dtype(), self.0.bytes());
        let words = bytes.as_chunks().0.iter().copied();
        let numbers = bytes.chunks(1024 * dtype.size()).flat_map(|chunk| {
            let mut numbers = Vec::new();
            dtype.decode(chunk, &mut numbers);
            numbers
        });
        match dtype {
            DType::Bool => out.collect_seq(bytes.iter().map(|&byte| byte != 0)),
            DType::I64 => out.collect_seq(words.map(i64::from_le_bytes)),
            DType::U64 => out.collect_seq(words.map(u64::from_le_bytes)),
            _ if dtype.is_float() => out.collect_seq(numbers.map(JsonFloat)),
            _ => out.collect_seq(numbers.map(|number| number as i64)),
        }
    }
}
