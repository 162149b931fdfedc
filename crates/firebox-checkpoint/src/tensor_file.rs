//! Safetensors files, written without copying a tensor.

use std::io::{self, Write};

use firebox_core::internal::safetensors::to_theirs;
use firebox_core::{Context, Error, HostTensor, Result, Tensors, bail};
use safetensors::tensor::{Metadata, TensorInfo};

/// The one name that the format keeps for itself.
pub(crate) const RESERVED_NAME: &str = "__metadata__";
/// The longest header that readers accept.
const MAX_HEADER: usize = 100_000_000;
const LENGTH_BYTES: usize = size_of::<u64>();

/// Streams the file. The crate's own writers need a second copy in memory, or do not sync.
pub(crate) fn write(tensors: &Tensors<HostTensor>, out: &mut dyn Write) -> io::Result<()> {
    // With the widest elements first, every tensor is aligned.
    let mut ordered: Vec<_> = tensors.iter().collect();
    ordered.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
    let header = header(&ordered).map_err(io::Error::other)?;
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    ordered.iter().try_for_each(|(_, tensor)| out.write_all(tensor.bytes()))
}

fn header(tensors: &[(&String, &HostTensor)]) -> Result<Vec<u8>> {
    let mut end = 0;
    let mut entries = Vec::new();
    for &(name, tensor) in tensors {
        let dtype = to_theirs(tensor.dtype()).context(|| format!("`{name}`"))?;
        if name == RESERVED_NAME {
            bail!("safetensors allows no tensor called `{name}`");
        }
        let data_offsets = (end, end + tensor.bytes().len());
        entries
            .push((name.clone(), TensorInfo { dtype, shape: tensor.shape().into(), data_offsets }));
        end = data_offsets.1;
    }
    let metadata = Metadata::new(None, entries).map_err(Error::new)?;
    let mut header = serde_json::to_vec(&metadata).map_err(Error::new)?;
    header.resize(header.len().next_multiple_of(LENGTH_BYTES), b' ');
    if header.len() > MAX_HEADER {
        bail!("the names and shapes of the tensors take more than {MAX_HEADER} bytes");
    }
    Ok(header)
}
