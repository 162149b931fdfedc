use anyhow::Result;

use crate::job::Words;
use crate::process::Run;

/// Fine-tunes a BERT from Hugging Face to classify texts, and exports it. It takes KEY=VALUE.
#[derive(clap::Args)]
pub(crate) struct Finetune {
    #[command(flatten)]
    words: Words,
}

impl Finetune {
    pub(crate) fn run(self) -> Result<()> {
        self.words.launch().job_on_data("finetune")?.hand_over()
    }
}
