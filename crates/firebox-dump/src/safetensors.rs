//! Safetensors files, which are also what the dumper writes.

use std::collections::HashMap;

use firebox_core::internal::safetensors::{self, Entry, Header};
use firebox_core::{Context, HostTensor, Result, bail, ensure};
use serde::Deserialize;

use crate::entry::{Found, Order, natural_order};
use crate::extent::Extent;
use crate::label::Label;
use crate::limits;
use crate::view::{Layout, View};

/// The key of the only tensor in a dump. Its name is in the metadata, where any text is allowed.
const DUMP_KEY: &str = "value";

/// The bytes of a dump file.
pub(crate) fn encode(label: &Label, tensor: &HostTensor) -> Result<Vec<u8>> {
    let (mut bytes, tensors) = (Vec::new(), [(DUMP_KEY.into(), tensor.clone())].into());
    safetensors::write(&mut bytes, &tensors, label.to_metadata(), |_, _| {})
        .context(|| "cannot encode the tensor")?;
    // What could not be read back is not written.
    check_header_size((bytes.len() - tensor.bytes().len()) as u64)?;
    Ok(bytes)
}

/// The size of the header, if `head` is the start of a safetensors file.
pub(crate) fn header_size(head: &[u8]) -> Option<u64> {
    let (size, [b'{', ..]) = head.split_first_chunk()? else { return None };
    // A real size ends in two zero bytes, which a text with `{` in this place would not have.
    Some(u64::from_le_bytes(*size)).filter(|size| size >> 48 == 0)
}

pub(crate) fn read(file: &Extent, header_size: u64) -> Result<Found> {
    check_header_size(header_size)?;
    let header = file.part(8, header_size)?.head(header_size as usize)?;
    let header = parse_header(&header)?;
    let data = file.part(8 + header_size, file.len - 8 - header_size)?;

    if let Some(label) = Label::from_metadata(&header.metadata)? {
        let Some(info) = header.tensors.get(DUMP_KEY) else {
            bail!("the dump holds no `{DUMP_KEY}`")
        };
        return Ok(Found::One(Some(label), locate(&data, info).into()));
    }
    let tensors = header.tensors.into_iter();
    let mut tensors: Vec<_> =
        tensors.map(|(key, info)| (key, locate(&data, &info).into())).collect();
    tensors.sort_by(|(a, _), (b, _)| natural_order(a, b));
    Ok(Found::Many(tensors, Order::Name))
}

/// A dump of a later format may not parse, as when it has a new type. Its error then asks for a newer
/// firebox, and does not call the file damaged.
fn parse_header(header: &[u8]) -> Result<Header> {
    #[derive(Deserialize)]
    struct OnlyMetadata {
        #[serde(rename = "__metadata__")]
        metadata: HashMap<String, String>,
    }
    Header::parse(header).or_else(|error| {
        if let Ok(OnlyMetadata { metadata }) = serde_json::from_slice(header) {
            Label::from_metadata(&metadata)?;
        }
        Err(error)
    })
}

fn check_header_size(size: u64) -> Result<()> {
    let most = limits::SAFETENSORS_HEADER_BYTES;
    ensure!(size <= most, "the header has {size} bytes; the limit is {} MiB", most >> 20);
    Ok(())
}

fn locate(data: &Extent, info: &Entry) -> Result<View> {
    let dtype = info.dtype()?;
    let (shape, offset) = (info.shape.clone(), info.bytes.start);
    View::in_file(data.clone(), Layout { dtype, shape, strides: None, offset, big_endian: false })
}
