mod etdump;
mod finetune;
mod loggers;
mod pytorch;
mod runs;

use anyhow::Result;
use clap::ValueEnum;

/// Checks firebox against other projects' own tools, which it installs. Needs Python and micromamba.
#[derive(clap::Args, Default)]
pub(crate) struct Interop {
    /// The checks to run. The default is all of them.
    checks: Vec<Check>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub(crate) enum Check {
    /// TensorBoard, W&B and an MLflow server read a logged run back.
    Loggers,
    /// `firebox runs` reads what PyTorch and Lightning have logged, Chromium shows the report, and the
    /// dashboard follows a run in tmux.
    Runs,
    /// The comparator finds a planted mistake in the Burn port of a PyTorch model.
    Pytorch,
    /// ExecuTorch's Inspector reads a profile of the main job.
    Etdump,
    /// A real BERT is fine-tuned as PyTorch does it, and transformers and PEFT open the exports.
    /// It downloads the model, and needs Debian's `fortunes`.
    Finetune,
}

impl Check {
    /// As it is typed.
    pub(crate) fn name(self) -> String {
        self.to_possible_value().unwrap_or_default().get_name().into()
    }
}

impl Interop {
    pub(crate) fn run(self) -> Result<()> {
        let checks = if self.checks.is_empty() { Check::value_variants() } else { &self.checks };
        checks.iter().try_for_each(|check| match check {
            Check::Loggers => loggers::run(),
            Check::Runs => runs::run(),
            Check::Pytorch => pytorch::run(),
            Check::Etdump => etdump::run(),
            Check::Finetune => finetune::run(),
        })
    }
}
