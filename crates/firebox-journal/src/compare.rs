//! Where two records of a run part.
//!
//! Entries of one CPU backend and as many ranks must have the same bits. Any others are compared within
//! a tolerance, by their losses and norms.

use std::cmp::Ordering;
use std::fmt;

use firebox_core::Result;
use serde::Serialize;

use crate::entry::{Entry, Part, Samples, Summary};
use crate::{Hash, Number};

/// The difference that is allowed between backends, as a share of the larger value.
pub const USUAL_TOLERANCE: f64 = 1e-3;

/// What can differ, in the order in which an iteration computes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Quantity {
    #[serde(rename = "weights")]
    InitialWeights,
    Data,
    Loss,
    Gradients,
    Weights,
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::InitialWeights => "the initial weights",
            Self::Data => "the data",
            Self::Loss => "the loss",
            Self::Gradients => "the gradients",
            Self::Weights => "the weights after the update",
        })
    }
}

/// The first difference between two records.
#[derive(Clone, Debug, PartialEq)]
pub struct Parting {
    pub iteration: u64,
    pub quantity: Quantity,
    /// The ranks on which it shows, if there are several and both sides have as many.
    pub ranks: Vec<usize>,
    /// The two values, in words.
    pub detail: String,
    /// How far apart they are, as a part of the larger.
    pub relative: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Comparison {
    pub parting: Option<Parting>,
    /// The first and the last iteration that agreed.
    pub agreed: Option<(u64, u64)>,
    /// The first iteration after an agreed one that could not be compared, although a later one could.
    pub gap: Option<u64>,
    /// The tolerance, if any entry was compared within one and not by its bits.
    pub tolerance: Option<f64>,
    /// Whether a loss, a gradient or a weight was compared, and not only samples.
    pub has_numbers: bool,
}

impl Comparison {
    /// Compares the iterations that both sides have, up to the first that differs. With a `tolerance`,
    /// no entries need have the same bits.
    pub fn of(
        mut a: impl Iterator<Item = Result<Entry>>,
        mut b: impl Iterator<Item = Result<Entry>>,
        tolerance: Option<f64>,
    ) -> Result<Self> {
        let mut comparison = Self::default();
        let (mut next_a, mut next_b) = (a.next().transpose()?, b.next().transpose()?);
        while let (Some(of_a), Some(of_b), None) = (&next_a, &next_b, &comparison.parting) {
            let order = of_a.key.cmp(&of_b.key);
            if order == Ordering::Equal {
                comparison.add(of_a, of_b, tolerance);
            }
            if order != Ordering::Greater {
                next_a = a.next().transpose()?;
            }
            if order != Ordering::Less {
                next_b = b.next().transpose()?;
            }
        }
        Ok(comparison)
    }

    /// Whether the iteration before the parting is known to agree, so that no earlier one can differ.
    pub fn is_parting_first(&self) -> bool {
        let agreed = self.agreed.map_or(0, |(_, last)| last);
        self.parting.as_ref().is_some_and(|parting| parting.iteration <= agreed.saturating_add(1))
    }

    fn add(&mut self, a: &Entry, b: &Entry, tolerance: Option<f64>) {
        let (iteration, is_alike) = (a.key.iteration, a.ranks.len() == b.ranks.len());
        let mut summaries = a.ranks.iter().chain(&b.ranks).flat_map(|p| [p.gradients, p.weights]);
        let has_hashes = summaries.all(|summary| summary.is_none_or(|it| it.hash.is_some()));
        let can_be_exact = is_alike && a.backend == b.backend && has_hashes;
        let tolerance = tolerance.or((!can_be_exact).then_some(USUAL_TOLERANCE));
        self.tolerance = self.tolerance.or(tolerance);
        self.has_numbers |= a.ranks.iter().any(|part| !part.losses.is_empty());

        let wholes = (!is_alike).then(|| [whole(&a.ranks), whole(&b.ranks)]);
        let pairs = match &wholes {
            Some([a, b]) => vec![(a, b)],
            None => a.ranks.iter().zip(&b.ranks).collect(),
        };
        self.parting = QUANTITIES.into_iter().find_map(|quantity| {
            let each = pairs.iter().map(|(a, b)| difference(quantity, a, b, tolerance));
            let (ranks, found): (Vec<_>, Vec<_>) =
                each.enumerate().filter_map(|(rank, found)| Some((rank, found?))).unzip();
            let (detail, relative) = found.into_iter().next()?;
            let ranks = if pairs.len() > 1 { ranks } else { Vec::new() };
            Some(Parting { iteration, quantity, ranks, detail, relative })
        });
        let expected = self.agreed.map_or(iteration, |(_, last)| last.saturating_add(1));
        self.gap = self.gap.or((expected < iteration).then_some(expected));
        if self.parting.is_none() {
            self.agreed = Some((self.agreed.map_or(iteration, |(first, _)| first), iteration));
        }
    }
}

const QUANTITIES: [Quantity; 5] = [
    Quantity::InitialWeights,
    Quantity::Data,
    Quantity::Loss,
    Quantity::Gradients,
    Quantity::Weights,
];

/// The two values in words, and their relative difference.
type Found = Option<(String, f64)>;

fn difference(quantity: Quantity, a: &Part, b: &Part, tolerance: Option<f64>) -> Found {
    let of_summaries = |a: Option<Summary>, b| summaries(a.zip(b)?, tolerance);
    match quantity {
        Quantity::InitialWeights => of_summaries(a.initial_weights, b.initial_weights),
        Quantity::Data => {
            a.samples.as_ref().zip(b.samples.as_ref()).and_then(samples).or_else(|| {
                let (detail, relative) = of_summaries(a.inputs, b.inputs)?;
                Some((format!("the same samples, but other inputs or targets: {detail}"), relative))
            })
        }
        Quantity::Loss if a.losses.len() != b.losses.len() => {
            Some((format!("{} and {} losses", a.losses.len(), b.losses.len()), f64::INFINITY))
        }
        Quantity::Loss => a.losses.iter().zip(&b.losses).find_map(|(&a, &b)| {
            let relative = a.relative_difference(b);
            tolerance.map_or(a != b, |most| relative > most).then(|| (apart(a, b), relative))
        }),
        Quantity::Gradients => of_summaries(a.gradients, b.gradients),
        Quantity::Weights if a.weights.is_some() != b.weights.is_some() => {
            Some(("only one side has made an update".into(), f64::INFINITY))
        }
        Quantity::Weights => of_summaries(a.weights, b.weights),
    }
}

fn summaries((a, b): (Summary, Summary), tolerance: Option<f64>) -> Found {
    let relative = a.norm.relative_difference(b.norm);
    // The bits of a NaN mean nothing.
    let has_other_bits = a.hash != b.hash && !(a.norm.0.is_nan() && b.norm.0.is_nan());
    tolerance.map_or(has_other_bits, |most| relative > most).then(|| match a.norm == b.norm {
        true => (format!("other bits, with the same norm of {}", a.norm), relative),
        false => (format!("the norms are {}", apart(a.norm, b.norm)), relative),
    })
}

fn samples((a, b): (&Samples, &Samples)) -> Found {
    let first_other = a.indices.iter().zip(&b.indices).find(|(a, b)| a != b);
    let detail = match first_other {
        _ if a.count != b.count => format!("batches of {} and {} samples", a.count, b.count),
        Some((a, b)) => format!("other samples, such as {a} in the place of {b}"),
        None if a.hash != b.hash => "other samples".into(),
        None => return None,
    };
    Some((detail, f64::INFINITY))
}

/// Both, with enough digits to tell them apart.
fn apart(a: Number, b: Number) -> String {
    let digits = (6..17).find(|&digits| format!("{a:.digits$}") != format!("{b:.digits$}"));
    format!("{a:.0$} and {b:.0$}", digits.unwrap_or(17))
}

/// Merges the parts of all ranks, to compare runs on different numbers of ranks. Inputs and
/// gradients are left out, because they depend on how the batch was shared.
fn whole(parts: &[Part]) -> Part {
    let first = parts.first().cloned().unwrap_or_default();
    let samples = parts.iter().map(|part| part.samples.clone()).reduce(|all, next| {
        let (all, next) = all.zip(next)?;
        let hash = Hash(all.hash.0.wrapping_add(next.hash.0));
        Some(Samples { count: all.count.saturating_add(next.count), hash, indices: Vec::new() })
    });
    let weight: f64 = parts.iter().map(|part| part.batch_weight.0).sum();
    let mean = |index: usize| {
        let terms = parts.iter().filter_map(|p| Some(p.losses.get(index)?.0 * p.batch_weight.0));
        Number(terms.sum::<f64>() / weight)
    };
    let losses = parts.iter().map(|part| part.losses.len()).max().unwrap_or(0);
    let losses = (0..losses).map(mean).collect();
    Part { samples: samples.flatten(), inputs: None, losses, gradients: None, ..first }
}
