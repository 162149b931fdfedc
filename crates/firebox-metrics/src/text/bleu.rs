use firebox_core::{Result, Value};
use serde::{Deserialize, Serialize};

use super::words::{clipped_matches, ngram_count, samples, words};
use crate::builtin::builtin;
use crate::totals::{fit, merge_fields, ratio, require_samples};
use crate::{Input, check};

const MAX_ORDER: usize = 64;

/// Corpus-level BLEU, from 0 to 1, of `(predictions, references)`.
///
/// The brevity penalty takes each sample's closest reference length, the shorter on a tie. An order
/// with no match gives 0.
///
/// ```
/// use firebox_core::{Host, Value};
/// use firebox_metrics::{Bleu, Meter};
///
/// let mut bleu = Meter::new(Host::new(), Bleu::new().max_order(2))?;
/// bleu.update((vec!["the cat sat"], vec![vec!["a cat sat", "the cat ran"]]))?;
/// assert_eq!(bleu.compute()?, Value::Scalar(1.0));
/// # Ok::<(), firebox_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Bleu {
    settings: Settings,
    totals: Corpus,
}

/// How [`Bleu`] keeps a rare order from making it 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Smoothing {
    /// It does not.
    #[default]
    None,
    /// From order 2 on, the corpus has one more n-gram and one more match.
    AddOne,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    max_order: usize,
    smoothing: Smoothing,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Corpus {
    orders: Vec<Order>,
    reference_words: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Order {
    matches: u64,
    ngrams: u64,
}

merge_fields!(Corpus { orders, reference_words });
merge_fields!(Order { matches, ngrams });

impl Bleu {
    /// BLEU-4 with no smoothing.
    pub fn new() -> Self {
        let settings = Settings { max_order: 4, smoothing: Smoothing::None };
        Self { settings, totals: Corpus::default() }
    }

    /// The length of the longest n-grams, at most 64.
    #[must_use]
    pub fn max_order(mut self, max_order: usize) -> Self {
        self.settings.max_order = max_order;
        self
    }

    /// Sets the smoothing.
    #[must_use]
    pub fn smoothing(mut self, smoothing: Smoothing) -> Self {
        self.settings.smoothing = smoothing;
        self
    }
}

impl Default for Bleu {
    fn default() -> Self {
        Self::new()
    }
}

builtin!(Bleu, "bleu", {
    fn validate(&self) -> Result<()> {
        check::count("max_order", self.settings.max_order, MAX_ORDER)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        for (prediction, references) in samples(batch)? {
            fit(&mut self.totals.orders, self.settings.max_order)?;
            let prediction = words(prediction);
            let references: Vec<_> = references.iter().map(|text| words(text)).collect();
            for (n, order) in (1..).zip(&mut self.totals.orders) {
                order.matches += clipped_matches(&prediction, &references, n) as u64;
                order.ngrams += ngram_count(prediction.len(), n) as u64;
            }
            let lengths = references.iter().map(Vec::len);
            let closest = lengths.min_by_key(|&len| (len.abs_diff(prediction.len()), len));
            self.totals.reference_words += closest.unwrap_or(0) as u64;
        }
        Ok(())
    }

    fn compute(&self) -> Result<Value> {
        let Corpus { orders, reference_words } = &self.totals;
        require_samples(!orders.is_empty())?;
        let log_precision = |(index, order): (usize, &Order)| {
            let extra = u64::from(index > 0 && self.settings.smoothing == Smoothing::AddOne);
            ratio((order.matches + extra) as f64, (order.ngrams + extra) as f64).ln()
        };
        let mean = orders.iter().enumerate().map(log_precision).sum::<f64>() / orders.len() as f64;
        let brevity = (1.0 - ratio(*reference_words as f64, orders[0].ngrams as f64)).min(0.0);
        Ok((mean + brevity).exp().into())
    }
});
