use firebox_core::Result;
use serde::{Deserialize, Serialize};

use crate::{Histogram, Hyperparams, Image, Logger, Scalars, Stamp, number};

/// One call to a `log_` method, as a value that can be queued and saved.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Entry {
    Hyperparams(Hyperparams),
    Metrics(Stamp, #[serde(with = "number::map")] Scalars),
    Histogram(Stamp, String, Histogram),
    Text(Stamp, String, String),
    Image(Stamp, String, Image),
}

impl Entry {
    pub(crate) fn deliver(&self, logger: &mut dyn Logger) -> Result<()> {
        match self {
            Self::Hyperparams(hyperparams) => logger.log_hyperparams(hyperparams),
            Self::Metrics(at, metrics) => logger.log_metrics(*at, metrics),
            Self::Histogram(at, key, histogram) => logger.log_histogram(*at, key, histogram),
            Self::Text(at, key, text) => logger.log_text(*at, key, text),
            Self::Image(at, key, image) => logger.log_image(*at, key, image),
        }
    }

    /// Roughly the bytes of memory that this takes.
    pub(crate) fn size(&self) -> usize {
        const TREE_NODE: usize = 384;
        const PER_KEY: usize = 64;
        let held = match self {
            Self::Hyperparams(hyperparams) => hyperparams.iter().count() * TREE_NODE,
            Self::Metrics(_, metrics) => {
                TREE_NODE + metrics.keys().map(|key| key.len() + PER_KEY).sum::<usize>()
            }
            Self::Histogram(_, key, histogram) => key.len() + size_of_val(histogram.counts()),
            Self::Text(_, key, text) => key.len() + text.len(),
            Self::Image(_, key, image) => key.len() + image.pixels().len(),
        };
        size_of::<Self>() + held
    }
}
