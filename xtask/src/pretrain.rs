use anyhow::Result;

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
        self.words.launch().job_on_data("pretrain")?.hand_over()
    }
}
