//! `firebox profile`.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use firebox_core::{Context, Result, ensure};
use firebox_profile::EtDump;

use crate::output::complain;

/// Shows where the time of a profile went. Reads the ETDump files of firebox and of ExecuTorch.
#[derive(Debug, clap::Args)]
pub(crate) struct Profile {
    /// The events, or a folder that has them as profile.etdp.
    file: PathBuf,
    /// The logged tensors [default: FILE's stem with .bin, debug.bin or debug_output.bin, beside FILE].
    #[arg(long, value_name = "F")]
    debug_buffer: Option<PathBuf>,
    /// Prints all events and logged values as JSON, in place of the table.
    #[arg(long)]
    json: bool,
    /// Also writes a Chrome trace, which Perfetto opens.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

impl Profile {
    pub(crate) fn run(mut self, out: &mut impl Write) -> Result<ExitCode> {
        if self.file.is_dir() {
            self.file.push("profile.etdp");
        }
        let dump = EtDump::open(&self.file, self.debug_buffer.as_deref())?;
        if let Some(trace) = &self.trace {
            self.write_trace(&dump, trace)
                .context(|| format!("cannot write {}", trace.display()))?;
        }
        if self.json {
            // Without a buffer, asking for the tensors fails exactly if there are some.
            if dump.debug_buffer_path().is_none()
                && let Err(missing) = dump.tensors()
            {
                complain(format_args!("warning: `debug_values` is empty: {missing}"));
            }
            dump.write_json(out)?;
        } else {
            writeln!(out, "{}", dump.summary())?;
        }
        Ok(ExitCode::SUCCESS)
    }

    fn write_trace(&self, dump: &EtDump, trace: &Path) -> Result<()> {
        if let Ok(target) = trace.canonicalize() {
            let inputs =
                [Some(self.file.as_path()), dump.debug_buffer_path()].into_iter().flatten();
            let is_input = inputs.flat_map(Path::canonicalize).any(|input| input == target);
            ensure!(!is_input, "the trace would replace a file of the profile");
        }
        dump.write_trace(File::create(trace)?)
    }
}
