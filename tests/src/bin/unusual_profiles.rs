//! Writes the profiles that ExecuTorch's Inspector is likeliest to refuse. `cargo xtask interop`
//! runs it.

use std::path::PathBuf;

use clap::Parser;
use firebox::profile::{self, Program, log_tensor, scope};
use firebox::{DType, Host, HostTensor, Result};
use firebox_core::testing::LineModel;

#[derive(Parser)]
struct Options {
    dir: PathBuf,
}

fn main() -> Result<()> {
    let Options { dir } = Options::parse();
    let (host, roomy) = (Host::new(), profile::Options::new());
    let tensors = unusual_tensors()?;
    for (name, options, runs) in [
        ("all_types", roomy, 2),
        ("no_debug_buffer", roomy.debug_buffer_size(0), 3),
        ("full_debug_buffer", roomy.debug_buffer_size(200), 3),
        ("too_many_events", roomy.max_events(5), 2),
        ("no_runs", roomy, 0),
    ] {
        let program = Program::new(LineModel::new(host.clone(), 2.0, 1.0), options);
        // The runs look alike, but for their values.
        for run in 0..runs {
            program.run_and_log("forward", |line| {
                let _scope = scope("größe");
                log_tensor(&host, "run", run);
                tensors.iter().for_each(|tensor| log_tensor(&host, "tensor", tensor.clone()));
                line.forward(run.into())
            })?;
        }
        let path = dir.join(name);
        program.profiler().write(path.with_extension("etdp"), path.with_extension("bin"))?;
    }
    Ok(())
}

fn unusual_tensors() -> Result<Vec<HostTensor>> {
    let mut tensors = vec![
        vec![f32::NAN, f32::INFINITY, f32::NEG_INFINITY].into(),
        u64::MAX.into(),
        HostTensor::new([0, 3], Vec::<f32>::new())?,
    ];
    for &dtype in DType::ALL {
        let bytes = [vec![1; dtype.size()], vec![0; dtype.size()]].concat();
        tensors.push(HostTensor::from_bytes(dtype, [2, 1], bytes)?);
    }
    Ok(tensors)
}
