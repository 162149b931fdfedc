//! Whether a replay has done what the journal records.

use std::fmt;
use std::path::Path;

use firebox_core::Result;
use firebox_core::internal::text::printable;
use firebox_journal::compare::{Comparison, Parting};
use firebox_journal::entry::join;
use firebox_journal::file::Reader;
use firebox_journal::replay::Report;

use crate::wording::{on_ranks, span};

/// The largest relative difference that another order of additions can explain.
const ROUNDING: f64 = 1e-4;

pub(crate) struct Check {
    comparison: Comparison,
    /// The first and the last iteration that were replayed.
    replayed: (u64, u64),
    /// Why the journal may lack some of those.
    shortcoming: Option<String>,
}

impl Check {
    pub(crate) fn of(run: &Path, reports: &[Report], iteration: u64) -> Self {
        let first = reports.first().and_then(|report| report.checkpoint).unwrap_or(0) + 1;
        let backend = reports.first().map_or("", |report| &report.backend);
        let mut entries = join(backend, reports.iter().map(|it| it.parts.clone()).collect());
        entries.retain(|entry| entry.key.iteration <= iteration);
        let compare = || -> Result<_> {
            let Some(mut journal) = Reader::open(run)? else {
                return Ok((Comparison::default(), Some("the run has no journal".into())));
            };
            let comparison = Comparison::of(&mut journal, entries.into_iter().map(Ok), None)?;
            Ok((comparison, journal.damage()))
        };
        let (comparison, shortcoming) =
            compare().unwrap_or_else(|error| (Comparison::default(), Some(error.to_string())));
        Self { comparison, replayed: (first, iteration), shortcoming }
    }

    pub(crate) fn has_left_the_record(&self) -> bool {
        self.comparison.parting.is_some()
    }

    /// Whether the taps on the layers may have caused the difference. They can make Burn add the
    /// gradients of three or more branches in another order.
    pub(crate) fn may_differ_by_taps(&self) -> bool {
        let parting =
            self.comparison.parting.as_ref().filter(|_| self.comparison.tolerance.is_none());
        parting.is_some_and(|it| it.iteration == self.replayed.1 && it.relative < ROUNDING)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Comparison { parting, agreed, gap, tolerance, has_numbers } = &self.comparison;
        let how = match tolerance {
            Some(most) => format!(
                "agree with the journal within {most} (only one CPU backend on as many ranks repeats \
                 to the bit)"
            ),
            None if *has_numbers => "match the journal to the bit".into(),
            None => "took the samples in the journal, which has no more without a learner".into(),
        };
        let why =
            printable(self.shortcoming.as_deref().unwrap_or("the journal is cut, or lacks them"));
        match (parting, *agreed) {
            (Some(Parting { iteration, quantity, ranks, detail, .. }), _) => {
                let ranks = on_ranks(ranks);
                write!(f, "Not exact: the replay left the record at iteration {iteration}, in ")?;
                write!(f, "{quantity}{ranks}.\n  Recorded and replayed: {detail}.")
            }
            (None, Some(agreed)) if agreed == self.replayed && gap.is_none() => {
                let verdict = if tolerance.is_none() && *has_numbers { "Exact" } else { "Close" };
                write!(f, "{verdict}: all replayed iterations {how}.")
            }
            (None, Some(agreed)) => {
                let (agreed, replayed) = (span(agreed), span(self.replayed));
                write!(f, "Checked in part: the entries of {agreed} {how}.\n  ")?;
                write!(f, "Some of {replayed} could not be checked: {why}.")
            }
            (None, None) => write!(f, "Not checked: {}: {why}.", span(self.replayed)),
        }
    }
}
