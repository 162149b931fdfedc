use std::num::NonZeroU64;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use serde::Serialize;

/// Trains a network on the digits or on Fashion-MNIST, and prints its held-out accuracy.
#[derive(Debug, Parser)]
pub struct Options {
    /// Where Burn computes. The feature of the same name must be on.
    #[arg(long, default_value = "flex")]
    pub backend: String,
    /// The data set.
    #[arg(long, value_enum, default_value_t = DataSet::Digits)]
    pub data: DataSet,
    /// The folder that holds the data set's files.
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// The network.
    #[arg(long, value_enum, default_value_t = Network::Cnn)]
    pub model: Network,
    /// How many epochs to train [default: 12 for the digits, 5 for Fashion-MNIST].
    #[arg(long, value_name = "N")]
    pub epochs: Option<NonZeroU64>,
    /// The seed of all randomness.
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The folder for the summary, logs and checkpoints.
    #[arg(long, value_name = "DIR", default_value = "runs/train")]
    pub out: PathBuf,
    /// Saves a checkpoint every N iterations. The same command then resumes the run.
    #[arg(long, value_name = "N")]
    pub checkpoint_every: Option<NonZeroU64>,
    /// Profiles some steps into DIR/profile.etdp.
    #[arg(long)]
    pub profile: bool,
}

#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum DataSet {
    Digits,
    FashionMnist,
}

#[derive(Clone, Copy, Debug, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    Mlp,
    Cnn,
}

impl Options {
    pub fn epochs(&self) -> u64 {
        match (self.epochs, self.data) {
            (Some(epochs), _) => epochs.get(),
            (None, DataSet::Digits) => 12,
            (None, DataSet::FashionMnist) => 5,
        }
    }

    /// Of all ranks together.
    pub fn batch_size(&self) -> usize {
        match self.data {
            DataSet::Digits => 32,
            DataSet::FashionMnist => 64,
        }
    }
}

impl Network {
    /// For images of `side` pixels: the channels into and out of each convolution, which halves
    /// the side, and the numbers of features into and out of the hidden layer.
    pub fn layout(self, side: usize) -> (&'static [[usize; 2]], usize, usize) {
        match self {
            Self::Mlp => (&[], side * side, 256),
            Self::Cnn => (&[[1, 16], [16, 32]], 32 * (side / 4).pow(2), 128),
        }
    }
}
