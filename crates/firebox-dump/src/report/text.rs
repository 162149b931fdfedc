//! The report in words. The page shows the same lines and cells.

use std::fmt;

use firebox_core::internal::text::printable;

use super::{Comparison, Hint, Operand, Reason, Report, Status, Unpaired, Verdict};
use crate::Statistics;

pub(super) const COLUMNS: [&str; 8] =
    ["status", "step", "rank", "name", "rel_diff", "max_abs_diff", "mean_abs_diff", "note"];
/// One long name does not push every row apart.
const WIDEST_COLUMN: usize = 60;

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.warning().iter().try_for_each(|warning| writeln!(f, "{warning}"))?;
        writeln!(f, "{}", printable(&self.headline()))?;
        write_table(f, "  ", self.facts().into_iter().map(|(key, fact)| [key.into(), fact]))?;
        if !self.tensors.is_empty() {
            writeln!(f)?;
            let rows = self.tensors.iter().map(Comparison::cells);
            write_table(f, "", [COLUMNS.map(String::from)].into_iter().chain(rows))?;
        }
        for (heading, lines) in self.appendices() {
            writeln!(f, "\n{heading}:")?;
            lines.iter().try_for_each(|line| writeln!(f, "  {}", printable(line)))?;
        }
        write!(f, "\n{}", self.tally())?;
        // The headline has scrolled away by now.
        match self.first_divergence() {
            Some(first) => write!(f, "; the first to fail is {}", printable(&first.title())),
            None => Ok(()),
        }
    }
}

impl Report {
    /// The line before the verdict, if most tensors of a side found no partner.
    pub(super) fn warning(&self) -> Option<String> {
        let paired = self.tensors.iter().filter(|tensor| tensor.baseline.is_some()).count();
        let (baseline, target) = (self.only_in_baseline().count(), self.tensors.len() - paired);
        (baseline.max(target) > paired && self.are_empty == [false; 2]).then(|| {
            format!(
                "Most tensors found no partner: {baseline} of {} in the baseline, {target} of {} in \
                 the target",
                baseline + paired,
                target + paired
            )
        })
    }

    pub(super) fn headline(&self) -> String {
        let left_out = self.count(Status::Skip) + self.only_in_baseline().count();
        let is_whole = left_out + self.not_read.len() == 0;
        match (self.first_divergence(), self.verdict()) {
            (Some(first), _) => format!("First divergence: {}", first.title()),
            (None, Verdict::Match) if is_whole => "The runs match".into(),
            (None, Verdict::Match) => "The runs match in what could be compared".into(),
            (None, Verdict::Mismatch) => "No tensor differs, but some could not be compared".into(),
            (None, Verdict::NothingCompared) => "Nothing could be compared".into(),
        }
    }

    /// What there is to say under the headline.
    pub(super) fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = Vec::new();
        if let Some(at) = self.tensors.iter().position(|tensor| tensor.status == Status::Fail) {
            facts = self.tensors[at].facts();
            let before = self.tensors[..at].iter().rfind(|tensor| tensor.status == Status::Pass);
            facts.extend(before.map(|before| ("last match", before.title())));
            if !self.knows_order && self.tensors.len() > 1 {
                facts.push((
                    "order",
                    "as stored or by name: neither side records the order of execution".into(),
                ));
            }
        } else if self.verdict() == Verdict::NothingCompared {
            facts.push(("why", self.why_nothing().into()));
        }
        let [baseline, target] = &self.titles;
        facts.push(("compared", format!("baseline {baseline} with target {target}")));
        facts
    }

    fn why_nothing(&self) -> &'static str {
        let has_pair = self.tensors.iter().any(|tensor| tensor.baseline.is_some());
        match self.are_empty {
            [_, true] => "the target has no tensors in a known format",
            [true, _] => "the baseline has no tensors in a known format",
            _ if self.tensors.is_empty() => "the target has none within the steps and the filter",
            _ if has_pair => "no pair has a readable tensor on both sides",
            _ => "no tensor has a partner with the same name, step, rank and tags",
        }
    }

    /// The lists that follow the table, if they have entries.
    pub(super) fn appendices(&self) -> impl Iterator<Item = (&'static str, Vec<String>)> {
        let unpaired = self.only_in_baseline().map(Unpaired::line).collect();
        [
            ("Only in the baseline", unpaired),
            ("Not read", self.not_read.clone()),
            ("Rules that match no name", self.unused_rules.clone()),
        ]
        .into_iter()
        .filter(|(_, lines)| !lines.is_empty())
    }

    pub(super) fn tally(&self) -> String {
        let [passed, failed, skipped] =
            [Status::Pass, Status::Fail, Status::Skip].map(|s| self.count(s));
        let tally = format!("{passed} passed, {failed} failed, {skipped} skipped");
        match self.only_in_baseline().count() {
            0 => tally,
            unpaired => format!("{tally}, {unpaired} only in the baseline"),
        }
    }
}

impl Comparison {
    pub(super) fn title(&self) -> String {
        self.tagged_name() + &place(self.step, self.rank)
    }

    pub(super) fn tagged_name(&self) -> String {
        // SGLang puts this on nearly everything.
        let tags = self.tags.iter().map(|(key, value)| format!("{key}={value}"));
        let tags: Vec<_> = tags.filter(|tag| tag != "recompute_status=disabled").collect();
        let mut name = self.name.clone();
        if self.duplicate_index > 0 {
            name += &format!(" #{}", self.duplicate_index);
        }
        if tags.is_empty() { name } else { format!("{name} [{}]", tags.join(", ")) }
    }

    pub(super) fn cells(&self) -> [String; 8] {
        let [step, rank] = [self.step, self.rank].map(|n| n.map_or("-".into(), |n| n.to_string()));
        let [rel, max, mean] = match &self.difference {
            Some(d) => [d.rel_diff, d.max_abs_diff, d.mean_abs_diff].map(gap),
            None => ["-"; 3].map(String::from),
        };
        let note: Vec<_> =
            self.cause().into_iter().chain(self.hint.as_ref().map(ToString::to_string)).collect();
        [self.status.to_string(), step, rank, self.tagged_name(), rel, max, mean, note.join("; ")]
    }

    fn cause(&self) -> Option<String> {
        let reason = self.reason?;
        Some(match (&self.error, &self.baseline) {
            (Some(error), _) => format!("{reason}: {error}"),
            (None, Some(baseline)) if self.difference.is_none() => {
                format!("{reason}: {} against {}", baseline.kind(), self.target.kind())
            }
            _ => reason.to_string(),
        })
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let mut facts = Vec::from_iter(self.cause().map(|cause| ("why", cause)));
        if let Some(d) = &self.difference {
            let threshold = gap(self.threshold.unwrap_or_default());
            facts.push(("rel_diff", format!("{}, threshold {threshold}", gap(d.rel_diff))));
            let [baseline, target] = [d.baseline_at_max, d.target_at_max].map(exact);
            let (largest, at) = (gap(d.max_abs_diff), d.argmax.as_deref().unwrap_or_default());
            facts.push((
                "max_abs_diff",
                format!("{largest} at {at:?}: baseline {baseline}, target {target}"),
            ));
            facts.push(("mean_abs_diff", gap(d.mean_abs_diff)));
        }
        if let Some(d) = &self.as_smaller_dtype {
            let (rel, max) = (gap(d.rel_diff), gap(d.max_abs_diff));
            facts.push(("both as bf16", format!("rel_diff {rel}, max_abs_diff {max}")));
        }
        facts.extend(self.hint.as_ref().map(|hint| ("hint", hint.to_string())));
        for (side, operand) in
            [("baseline", self.baseline.as_ref()), ("target", Some(&self.target))]
        {
            let Some(operand) = operand else { continue };
            let name = if operand.name == self.name {
                String::new()
            } else {
                format!(" `{}`", operand.name)
            };
            let file = operand.file.as_ref().map_or(String::new(), |file| format!(" in {file}"));
            facts.push((side, format!("{}{name}{file}", operand.kind())));
            facts.extend(operand.statistics.as_ref().map(|statistics| ("", summarise(statistics))));
        }
        facts
    }
}

impl Operand {
    fn kind(&self) -> String {
        match (self.dtype, &self.shape) {
            (Some(dtype), Some(shape)) => format!("{dtype}{shape:?}"),
            _ => self.python_type.clone().unwrap_or_default(),
        }
    }
}

impl Unpaired {
    fn line(&self) -> String {
        let line = self.name.clone() + &place(self.step, self.rank);
        match (&self.error, &self.file) {
            (Some(error), Some(file)) => format!("{line} cannot be read: {file}: {error}"),
            _ => line,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "pass",
            Self::Fail => "FAIL",
            Self::Skip => "skip",
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::ShapeMismatch => "the shapes differ",
            Self::NonFinite => "NaN, or an infinity on one side",
            Self::NotEqual => "the values must be equal",
            Self::RuleFailed => "a rule does not fit",
            Self::NoBaseline => "only in the target",
            Self::AmbiguousBaseline => "several baselines fit",
            Self::NotATensor => "not a tensor",
            Self::LoadFailed => "cannot be read",
        })
    }
}

impl fmt::Display for Hint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transposed(pattern) => {
                write!(f, "the target is the baseline transposed: rearrange = \"{pattern}\"")
            }
            Self::RoundingNoise(floor) => write!(
                f,
                "this gradient looks like rounding noise on both sides; if it should be zero, give \
                 it `floor = {floor:e}` in a rules file"
            ),
            Self::Factor(factor) => {
                write!(
                    f,
                    "the target is the baseline times a constant factor of {}",
                    value(*factor)
                )
            }
        }
    }
}

fn place(step: Option<u64>, rank: Option<u64>) -> String {
    let step = step.map_or(String::new(), |step| format!(" at step {step}"));
    step + &rank.map_or(String::new(), |rank| format!(" on rank {rank}"))
}

fn summarise(statistics: &Statistics) -> String {
    let Statistics { mean, std, min, max, nan_count, inf_count, percentiles } = *statistics;
    let moments = [("mean", mean), ("std", std), ("min", min), ("max", max)];
    let mut parts = Vec::from(moments.map(|(name, number)| format!("{name} {}", value(number))));
    let percentiles = Statistics::PERCENTS.iter().zip(percentiles.into_iter().flatten());
    parts.extend(percentiles.map(|(percent, number)| format!("p{percent} {}", value(number))));
    if nan_count + inf_count > 0 {
        parts.push(format!("{nan_count} NaN, {inf_count} infinite"));
    }
    parts.join(", ")
}

pub(super) fn gap(number: f64) -> String {
    if number == 0.0 { "0".into() } else { format!("{number:.2e}") }
}

/// Five significant digits.
fn value(number: f64) -> String {
    format!("{:?}", format!("{number:.4e}").parse().unwrap_or(number))
}

/// The fewest digits that tell a number from its neighbours.
fn exact(number: f64) -> String {
    let narrow = number as f32;
    if f64::from(narrow) == number { format!("{narrow:?}") } else { format!("{number:?}") }
}

/// Goes through `rows` twice, to find the widths without keeping the cells.
fn write_table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    indent: &str,
    rows: impl Iterator<Item = [String; N]> + Clone,
) -> fmt::Result {
    let mut widths = [0; N];
    for row in rows.clone() {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = printable(&cell).chars().count().clamp(*width, WIDEST_COLUMN);
        }
    }
    for row in rows {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| format!("{:width$}  ", printable(cell)));
        writeln!(f, "{indent}{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
