use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use clap::Parser;

/// Pre-trains a small GPT on shards of text, and prints its loss on held-out documents.
#[derive(Debug, Parser)]
pub(crate) struct Options {
    /// A file or a folder of shards, and its weight in the mix of tokens. May be repeated. A record's
    /// text is its field `text`, or a line of a .txt file [default: the manual of firebox].
    #[arg(long, value_name = "PATH[:WEIGHT]", value_parser = weighted_path)]
    pub(crate) data: Vec<(PathBuf, f64)>,
    /// A tokenizer.json. Without it the tokens are bytes.
    #[arg(long, value_name = "FILE")]
    pub(crate) tokenizer: Option<PathBuf>,
    /// How many steps to train.
    #[arg(long, value_name = "N")]
    pub(crate) steps: NonZeroU64,
    /// Saves a checkpoint every N steps. The same command then resumes the run.
    #[arg(long, value_name = "N")]
    pub(crate) checkpoint_every: Option<NonZeroU64>,
    /// The threads of each rank that read and tokenize.
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub(crate) workers: usize,
    /// The seed of all randomness. It does not change which documents are held out.
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
    /// The part of the documents that is never trained on. It is raised if that is none of them.
    #[arg(long, value_name = "FRACTION", default_value_t = 0.05)]
    pub(crate) held_out: f64,
    /// Skips and counts bad records, which otherwise end the run.
    #[arg(long)]
    pub(crate) skip_bad_records: bool,
    /// The folder for the summary, logs and checkpoints.
    #[arg(long, value_name = "DIR")]
    pub(crate) out: PathBuf,
}

/// A path may itself have a colon.
fn weighted_path(word: &str) -> Result<(PathBuf, f64), String> {
    let split = word.rsplit_once(':').filter(|_| !Path::new(word).exists());
    match split.map(|(path, weight)| (path, weight, weight.parse())) {
        Some((path, _, Ok(weight))) => Ok((path.into(), weight)),
        Some((path, weight, Err(_))) if Path::new(path).exists() => {
            Err(format!("the weight `{weight}` is not a number such as 0.7"))
        }
        _ => Ok((word.into(), 1.0)),
    }
}
