use std::collections::HashMap;
use std::io::Write;

use super::header::header_of;
use crate::{Context, HostTensor, Result, Tensors};

/// Writes a file. `inspect` sees each tensor while it is in memory.
pub fn write(
    out: &mut dyn Write,
    tensors: &Tensors<HostTensor>,
    metadata: HashMap<String, String>,
    mut inspect: impl FnMut(&str, &HostTensor),
) -> Result<()> {
    // With the widest elements first, every tensor is aligned.
    let mut ordered = Vec::from_iter(tensors);
    ordered.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype().size()));
    let header = header_of(&ordered, metadata)?;
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    for (name, tensor) in ordered {
        let tensor = tensor.fetched().context(|| format!("`{name}`"))?;
        inspect(name, &tensor);
        out.write_all(tensor.bytes())?;
    }
    Ok(())
}
