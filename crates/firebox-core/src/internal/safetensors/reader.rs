use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::header::{Header, LENGTH_BYTES, MAX_HEADER_BYTES};
use crate::internal::late;
use crate::{Context, HostTensor, Result, Tensors, ensure};

/// A file whose tensors are read when they are fetched.
#[derive(Debug, Default)]
pub struct TensorFile {
    pub metadata: HashMap<String, String>,
    /// They keep the file open, so a run that deletes it meanwhile does no harm.
    pub tensors: Tensors<HostTensor>,
}

impl TensorFile {
    /// Reads the header.
    pub fn open(mut file: impl Read + Seek + Send + 'static) -> Result<Self> {
        let size = file.seek(SeekFrom::End(0))?;
        let source = Arc::new(Source(Mutex::new(file)));
        ensure!(size >= LENGTH_BYTES, "it is too short to have a header");
        let length = source.read(0..LENGTH_BYTES)?;
        let length = length.first_chunk().copied().map_or(0, u64::from_le_bytes);
        ensure!(
            length <= MAX_HEADER_BYTES.min(size - LENGTH_BYTES),
            "it has {size} bytes, and claims a header of {length}"
        );
        let start = LENGTH_BYTES + length;
        let header = Header::parse(&source.read(LENGTH_BYTES..start)?)?;
        let (listed, held) = (header.data_bytes, size - start);
        ensure!(listed == held, "its header lists {listed} bytes of tensors, but it has {held}");

        let mut tensors = Tensors::new();
        for (name, entry) in header.tensors {
            let dtype = entry.dtype().context(|| format!("`{name}`"))?;
            let (source, shape) = (source.clone(), entry.shape.clone());
            let read = move || {
                let bytes = source.read(start + entry.bytes.start..start + entry.bytes.end)?;
                HostTensor::from_bytes(dtype, entry.shape.clone(), bytes)
            };
            tensors.insert(name, late::tensor(dtype, &shape, read));
        }
        Ok(Self { metadata: header.metadata, tensors })
    }
}

struct Source<F>(Mutex<F>);

impl<F: Read + Seek> Source<F> {
    fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(range.start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}
