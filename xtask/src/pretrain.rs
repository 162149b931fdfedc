use anyhow::{Result, ensure};

use crate::cargo::DATA_FEATURES;
use crate::job::Words;
use crate::process::Run;

/// Pre-trains a small GPT on shards of text, and prints its loss on held-out documents.
#[derive(clap::Args)]
pub(crate) struct Pretrain {
    #[command(flatten)]
    words: Words,
}

impl Pretrain {
    pub(crate) fn run(self) -> Result<()> {
        let launch = self.words.launch();
        let backend = launch.backend();
        ensure!(!backend.starts_with("burn021"), "this job is written for Burn 0.22 only");
        launch.job("pretrain", DATA_FEATURES)?.env("BURN_DEVICE", backend).hand_over()
    }
}
