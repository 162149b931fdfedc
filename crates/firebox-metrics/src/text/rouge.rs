use firebox_core::{Result, Value};
use serde::{Deserialize, Serialize};

use super::words::{clipped_matches, ngram_count, samples, words};
use crate::builtin::{builtin, declare};
use crate::totals::sums::SampleMean;
use crate::totals::{merge_fields, ratio};
use crate::{Input, check};

/// The overlap of runs of `n` words in `(predictions, references)`, as `[precision, recall, F1]`.
///
/// Each is a mean over samples. A sample takes its reference with the best F1, the first on a tie.
/// For the F1 alone, use [`.element(2)`](crate::Metric::element).
#[derive(Clone, Debug)]
pub struct RougeN {
    settings: Settings,
    totals: Overlap,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Settings {
    n: usize,
}

impl RougeN {
    /// ROUGE-1 for an `n` of 1, and so on.
    pub fn new(n: usize) -> Self {
        Self { settings: Settings { n }, totals: Overlap::default() }
    }
}

builtin!(RougeN, "rouge_n", {
    fn validate(&self) -> Result<()> {
        check::count("n", self.settings.n, usize::MAX)
    }

    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        let n = self.settings.n;
        self.totals
            .add(batch, n, |prediction, reference| clipped_matches(prediction, &[reference], n))
    }

    fn compute(&self) -> Result<Value> {
        self.totals.value()
    }
});

declare! {
    /// Like [`RougeN`], for the longest common subsequence of words.
    RougeL(Overlap)
}

builtin!(RougeL, "rouge_l", {
    fn accumulate(&mut self, batch: &Input) -> Result<()> {
        self.totals.add(batch, 1, |prediction, reference| common_length(prediction, &reference))
    }

    fn compute(&self) -> Result<Value> {
        self.totals.value()
    }
});

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Overlap {
    precision: SampleMean,
    recall: SampleMean,
    f1: SampleMean,
}

merge_fields!(Overlap { precision, recall, f1 });

impl Overlap {
    fn add(
        &mut self,
        batch: &Input,
        n: usize,
        matches: impl Fn(&[&str], Vec<&str>) -> usize,
    ) -> Result<()> {
        for (prediction, references) in samples(batch)? {
            let prediction = words(prediction);
            let predicted = ngram_count(prediction.len(), n) as f64;
            let scores = references.iter().map(|reference| {
                let reference = words(reference);
                let wanted = ngram_count(reference.len(), n) as f64;
                let matches = matches(&prediction, reference) as f64;
                [predicted, wanted, (predicted + wanted) / 2.0].map(|count| ratio(matches, count))
            });
            let [precision, recall, f1] =
                scores.fold([0.0; 3], |best, next| if next[2] > best[2] { next } else { best });
            self.precision.add(precision);
            self.recall.add(recall);
            self.f1.add(f1);
        }
        Ok(())
    }

    fn value(&self) -> Result<Value> {
        Ok(vec![self.precision.mean()?, self.recall.mean()?, self.f1.mean()?].into())
    }
}

/// The length of the longest common subsequence.
fn common_length(left: &[&str], right: &[&str]) -> usize {
    let mut row = vec![0; right.len() + 1];
    for word in left {
        let mut diagonal = 0;
        for (index, other) in right.iter().enumerate() {
            let above = row[index + 1];
            row[index + 1] = if word == other { diagonal + 1 } else { above.max(row[index]) };
            diagonal = above;
        }
    }
    row[right.len()]
}
