use std::process::Command;

use anyhow::Result;

use crate::cargo::{Build, fresh_dir};
use crate::comparison::Comparison;
use crate::process::Run;

const BASELINE: &str = "ndarray";
const TARGETS: [&str; 2] = ["flex", "wgpu"];

/// Trains the same steps from the same weights on ndarray, flex and wgpu, and compares their dumps.
///
/// wgpu needs a GPU or a software Vulkan driver, such as Debian's `mesa-vulkan-drivers`.
#[derive(clap::Args, Default)]
pub(crate) struct Parity {
    /// The backends to compare with ndarray. The default is both.
    #[arg(value_parser = TARGETS)]
    backends: Vec<String>,
}

impl Parity {
    pub(crate) fn run(self) -> Result<()> {
        let chosen = Vec::from_iter(self.backends.iter().map(String::as_str));
        let is_chosen = |backend: &&str| chosen.is_empty() || chosen.contains(backend);
        let targets = Vec::from_iter(TARGETS.into_iter().filter(is_chosen));
        let build = Build::with(&[&[BASELINE], &targets[..]].concat());
        let (program, dir) = (build.bin("parity")?, fresh_dir("parity")?);
        let train = |backend: &str, name: &str, options: &[&str]| {
            let out = dir.join(name);
            Command::new(&program).arg(backend).arg(&out).args(options).run().map(|()| out)
        };
        let comparison = Comparison {
            firebox: build.bin("firebox")?,
            baseline: train(BASELINE, BASELINE, &[])?,
            flags: ["--diff-threshold", "1e-9"].map(Into::into).into(),
        };
        for backend in targets {
            let closeness = comparison.expect_match(&train(backend, backend, &[])?)?;
            println!("{backend} against {BASELINE}: {closeness}");
        }

        // The check can fail: another learning rate shows in the weights after the first update.
        let control = train(BASELINE, "control", &["--learning-rate", "0.0101"])?;
        let headline = comparison.expect_divergence(&control, "at step 1 on rank 0")?;
        println!("a learning rate that is 1% off is caught. {headline}");
        println!("the dumps and reports are in {}", dir.display());
        Ok(())
    }
}
