//! A profile. The input is its FlatBuffer, and the debug buffer stays as it was written.

use std::fs;
use std::io::sink;
use std::path::Path;

use firebox_core::{Host, Result};
use firebox_profile::{EtDump, Options, Profiler, log_tensor, scope};

use crate::Seeds;

const BUFFER: &str = "run.bin";

pub(crate) fn prepare(folder: &Path) -> Result<Seeds> {
    let (host, path) = (Host::new(), folder.join("run.etdp"));
    let profiler = Profiler::new(&host, Options::new().debug_buffer_size(1 << 12));
    for batch in [vec![1.0f32, 2.0], vec![3.0]] {
        profiler.run("step", || {
            let _scopes = (scope("forward"), scope("layer"));
            log_tensor(&host, "batch", batch);
        })?;
    }
    profiler.write(&path, folder.join(BUFFER))?;
    Ok(vec![fs::read(path)?])
}

pub(crate) fn read(folder: &Path, input: &[u8]) -> Result<()> {
    drop(EtDump::from_bytes(input, None)?.summary().to_string());
    let dump = EtDump::from_bytes(input, Some(&fs::read(folder.join(BUFFER))?))?;
    dump.write_trace(sink()).and(dump.write_json(sink())).and(dump.tensors().map(drop))
}
