use firebox_core::Result;
use serde::{Deserialize, Serialize};

use super::logits::Logits;
use crate::builtin::metric;
use crate::rows::Rows;
use crate::totals::sums::{SampleMean, Sum};
use crate::totals::{Update, fit, merge_fields};

metric! {
    /// The mean entropy, in nats, over the positions of `logits` of shape `[N, C, ...]`.
    Entropy, "entropy",
    input: Logits,
    terms: |distributions| distributions.iter().map(entropy),
    totals: SampleMean,
    value: |entropies| entropies.mean(),
}

metric! {
    /// What a sample tells about its predicted class, in nats: the entropy of the mean distribution
    /// minus the mean entropy, over the positions of `logits` of shape `[N, C, ...]`.
    MutualInformation, "mutual_information",
    input: Logits,
    terms: |distributions| &distributions,
    totals: Information,
    value: |information| information.value(),
}

metric! {
    /// The exponential of [`MutualInformation`], which is the inception score with one split.
    ///
    /// It takes the `logits` `[N, C]` that a classifier of your choice gives for generated samples.
    InceptionScore, "inception_score",
    input: Logits,
    terms: |distributions| &distributions,
    totals: Information,
    value: |information| information.value().map(f64::exp),
}

fn entropy(log_probabilities: &[f64]) -> f64 {
    log_probabilities.iter().fold(0.0, |entropy, log| entropy - log.exp() * log)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Information {
    probabilities: Vec<Sum>,
    entropies: SampleMean,
}

merge_fields!(Information { probabilities, entropies });

impl Update<&Rows> for Information {
    fn update(&mut self, distributions: &Rows) -> Result<()> {
        for logs in distributions.iter() {
            fit(&mut self.probabilities, logs.len())?;
            self.probabilities.iter_mut().zip(logs).for_each(|(sum, log)| sum.add(log.exp()));
            self.entropies.add(entropy(logs));
        }
        Ok(())
    }
}

impl Information {
    fn value(&self) -> Result<f64> {
        let means = self.probabilities.iter().map(|sum| sum.value() / self.entropies.count as f64);
        let logs = Vec::from_iter(means.filter(|&mean| mean > 0.0).map(f64::ln));
        Ok((entropy(&logs) - self.entropies.mean()?).max(0.0))
    }
}
