//! Metrics of the order in which scores put the items of each query.

use firebox_core::{Result, Tensor};
use serde::{Deserialize, Serialize};

use crate::builtin::{self, metric};
use crate::error::require;
use crate::readers::{Reader, RowPairs};
use crate::rows::Rows;
use crate::totals::ratio;
use crate::totals::sums::SampleMean;
use crate::{Input, check};

/// Scores and relevances, both `[queries, items]`.
struct Queries;

impl Reader for Queries {
    type Read = [Rows; 2];

    fn check<T: Tensor>(batch: &Input<T>) -> Result<()> {
        check::dimensions(batch, ["queries", "items"]).map(drop)
    }

    fn read(batch: &Input) -> Result<[Rows; 2]> {
        RowPairs::read(batch)
    }
}

/// What an item of some relevance is worth to [`Ndcg`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Gain {
    /// Its relevance.
    #[default]
    Linear,
    /// `2^relevance - 1`.
    Exponential,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Settings {
    k: Option<usize>,
    gain: Gain,
}

impl builtin::Settings for Settings {
    fn validate(&self) -> Result<()> {
        self.k.map_or(Ok(()), |k| check::count("k", k, usize::MAX))
    }
}

/// A score and the gain of the item that got it.
type Item = (f64, f64);

impl Settings {
    /// Scores each query, given its items from the highest score down and the cut-off.
    fn each_query(&self, queries: [Rows; 2], score: fn(&[Item], usize) -> f64) -> Result<Vec<f64>> {
        let [scores, relevances] = queries;
        let (width, mut items) = (scores.width(), Vec::new());
        for (&score, &relevance) in scores.values().iter().zip(relevances.values()) {
            let gain = if self.gain == Gain::Linear { relevance } else { relevance.exp2() - 1.0 };
            require!(relevance >= 0.0, LabelOutOfRange, "the relevance {relevance} is negative");
            let has_room = (gain * width as f64).is_finite();
            require!(has_room, LabelOutOfRange, "the gain of the relevance {relevance} overflows");
            // Adding zero makes -0 the same as 0 for the sort.
            items.push((score + 0.0, gain));
        }
        let of_query = |items: &mut [Item]| {
            items.sort_by(|a, b| b.0.total_cmp(&a.0));
            score(items, self.k.unwrap_or(width).min(width))
        };
        Ok(items.chunks_mut(width.max(1)).map(of_query).collect())
    }
}

macro_rules! ranking {
    ($(#[$docs:meta])* $type:ident, $name:literal, $score:expr) => {
        metric! {
            $(#[$docs])*
            ///
            /// It takes `(scores, relevances)`, both `[queries, items]`, and is the mean over queries.
            /// A query with no relevant item counts as 0.
            #[derive(Default)]
            $type, $name,
            settings: Settings,
            input: Queries,
            terms: |queries, settings| settings.each_query(queries, $score)?,
            totals: SampleMean,
            value: |scores| scores.mean(),
        }

        impl $type {
            /// The metric over the top `k` items of each query, or all if there are fewer.
            pub fn at(k: usize) -> Self {
                Self::with(Settings { k: Some(k), ..Settings::default() })
            }

            /// The metric over all items of each query.
            pub fn new() -> Self {
                Self::default()
            }
        }
    };
}

ranking! {
    /// The normalised discounted cumulative gain. Items with tied scores share their mean gain.
    Ndcg, "ndcg", ndcg
}

impl Ndcg {
    /// What an item is worth. The default is [`Gain::Linear`].
    #[must_use]
    pub fn gain(mut self, gain: Gain) -> Self {
        self.settings.gain = gain;
        self
    }
}

fn ndcg(items: &[Item], k: usize) -> f64 {
    fn discounted(gains: impl Iterator<Item = f64>, k: usize) -> f64 {
        gains.take(k).enumerate().map(|(rank, gain)| gain / (rank as f64 + 2.0).log2()).sum()
    }
    let shared = items.chunk_by(|a, b| a.0 == b.0).flat_map(|tied| {
        let mean = tied.iter().map(|item| item.1).sum::<f64>() / tied.len() as f64;
        std::iter::repeat_n(mean, tied.len())
    });
    let mut ideal: Vec<_> = items.iter().map(|item| item.1).collect();
    ideal.sort_unstable_by(|a, b| b.total_cmp(a));
    ratio(discounted(shared, k), discounted(ideal.into_iter(), k))
}

ranking! {
    /// The reciprocal rank of the first item with a relevance above 0. The lowest index wins a tie.
    Mrr, "mrr", |items, k| first_hit(items, k).map_or(0.0, |rank| 1.0 / (rank + 1) as f64)
}

ranking! {
    /// Whether a top item has a relevance above 0. The lowest index wins a tie.
    HitRate, "hit_rate", |items, k| first_hit(items, k).is_some().into()
}

fn first_hit(items: &[Item], k: usize) -> Option<usize> {
    items[..k].iter().position(|item| item.1 > 0.0)
}
