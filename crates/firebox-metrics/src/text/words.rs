//! Reads a batch of texts, and counts their words and n-grams.

use std::collections::HashMap;

use firebox_core::{Result, Tensor};

use crate::Input;
use crate::error::require;

/// Each prediction with its references, of which there is at least one.
pub(super) fn samples<T: Tensor>(
    batch: &Input<T>,
) -> Result<impl Iterator<Item = (&String, &[String])>> {
    batch.require_pair()?;
    let (predictions, references) = (batch.texts(0)?, batch.references(1)?);
    let (count, targets) = (predictions.len(), references.len());
    require!(count == targets, ShapeMismatch, "{count} predictions do not fit {targets} targets");
    let bare = references.iter().position(|group| group.is_empty()).unwrap_or(count);
    require!(bare == count, ShapeMismatch, "sample {bare} has no reference");
    Ok(predictions.iter().zip(references))
}

pub(super) fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

/// How many runs of `n` words there are among `len`.
pub(super) fn ngram_count(len: usize, n: usize) -> usize {
    (len + 1).saturating_sub(n)
}

/// How many runs of `n` predicted words are matched, each at most as often as one reference has it.
pub(super) fn clipped_matches(prediction: &[&str], references: &[Vec<&str>], n: usize) -> usize {
    fn counts<'a>(words: &'a [&'a str], n: usize) -> HashMap<&'a [&'a str], usize> {
        let mut counts = HashMap::new();
        words.windows(n.max(1)).for_each(|ngram| *counts.entry(ngram).or_default() += 1);
        counts
    }
    let references: Vec<_> = references.iter().map(|words| counts(words, n)).collect();
    let allowed = |ngram| references.iter().filter_map(|counts| counts.get(ngram).copied()).max();
    counts(prediction, n)
        .into_iter()
        .map(|(ngram, count)| count.min(allowed(ngram).unwrap_or(0)))
        .sum()
}
