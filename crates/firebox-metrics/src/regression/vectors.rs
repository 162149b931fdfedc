//! Metrics that compare each sample's vector with that of its target.

use std::iter::zip;

use firebox_core::Result;
use serde::{Deserialize, Serialize};

use crate::builtin::{Settings, metric};
use crate::error::require;
use crate::linalg::dot;
use crate::readers::RowPairs;
use crate::totals::ratio;
use crate::totals::sums::SampleMean;

metric! {
    /// The mean cosine between the rows of `(predictions, targets)`, both `[N, D]`. A row of zeros
    /// scores 0.
    CosineSimilarity, "cosine_similarity",
    input: RowPairs,
    terms: |[x, y]| zip(x.iter(), y.iter()).map(|(x, y)| cosine(x, y)),
    totals: SampleMean,
    value: |cosines| Ok(cosines.mean()?.clamp(-1.0, 1.0)),
}

fn cosine(x: &[f64], y: &[f64]) -> f64 {
    ratio(dot(x, y), dot(x, x).sqrt() * dot(y, y).sqrt())
}

metric! {
    /// The mean distance between the rows of `(predictions, targets)`, both `[N, D]`.
    MeanPairwiseDistance, "mean_pairwise_distance",
    settings: Norm,
    input: RowPairs,
    terms: |[x, y], norm| zip(x.iter(), y.iter()).map(|(x, y)| norm.distance(x, y)),
    totals: SampleMean,
    value: |distances| distances.mean(),
}

impl MeanPairwiseDistance {
    /// In the `p`-norm: 2 is the Euclidean distance, and infinity the largest difference.
    pub fn new(p: f64) -> Self {
        Self::with(Norm { p })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Norm {
    p: f64,
}

impl Settings for Norm {
    fn validate(&self) -> Result<()> {
        require!(self.p > 0.0, InvalidParam, "`p` must be a positive number, not {:?}", self.p);
        Ok(())
    }
}

impl Norm {
    fn distance(&self, x: &[f64], y: &[f64]) -> f64 {
        let gaps = zip(x, y).map(|(x, y)| (x - y).abs());
        // Relative to the largest gap, no power overflows.
        let largest = gaps.clone().fold(0.0, f64::max);
        let powers: f64 = gaps.map(|gap| ratio(gap, largest).powf(self.p)).sum();
        largest * powers.powf(self.p.recip())
    }
}
