//! A bisection as text and as JSON.

use std::io::{self, Write};

use firebox_core::internal::text::printable;
use firebox_dump::Report;
use firebox_journal::compare::{Parting, Quantity};
use firebox_journal::setup::command_line;
use serde_json::{Value, json};

use super::finding::{Finding, Verdict};
use crate::wording::{on_ranks, span};

/// What replaying both sides has shown.
pub(super) struct Replays {
    pub(super) tensors: Report,
    /// For each side, in words, whether the replay matched its journal.
    pub(super) checks: [String; 2],
}

pub(super) fn text(
    finding: &Finding,
    replays: Option<&Replays>,
    out: &mut impl Write,
) -> io::Result<()> {
    let Finding { sides: [a, b], comparison, doubts } = finding;
    let mut line = |text: String| writeln!(out, "{}", printable(&text));
    for (name, side) in [("A", a), ("B", b)] {
        line(format!("{name}: {}, with {} iterations", side.given.display(), side.iterations))?;
    }
    match (&comparison.parting, comparison.agreed.map(span)) {
        (Some(Parting { iteration, quantity, ranks, detail, .. }), _) => {
            let when = if comparison.is_parting_first() { "at" } else { "at or before" };
            line(format!(
                "The runs part {when} iteration {iteration}, in {quantity}{}.",
                on_ranks(ranks)
            ))?;
            line(format!("  A and B: {detail}."))?;
            if *quantity == Quantity::Loss && comparison.is_parting_first() {
                line(
                    "  So the step, its random numbers or what the samples hold is another.".into(),
                )?;
            }
        }
        (None, Some(agreed)) if doubts.is_empty() => line(format!("The runs agree in {agreed}."))?,
        (None, Some(agreed)) => line(format!("Cannot tell. What is left of {agreed} agrees."))?,
        (None, None) => line("Cannot tell.".into())?,
    }
    match comparison.tolerance {
        Some(most) => {
            line(format!("Losses and norms were compared within a tolerance of {most}."))?
        }
        None if finding.verdict() == Verdict::Agree => line("They have the same bits.".into())?,
        None => {}
    }
    doubts.iter().try_for_each(|doubt| line(format!("Note: {doubt}.")))?;

    let differences = finding.differences();
    if !differences.is_empty() {
        line(String::new()).and(line("Settings that differ:".into()))?;
    }
    for difference in differences {
        let [a, b] = [difference.a, difference.b].map(|value| value.unwrap_or("not set".into()));
        line(format!("  {}: {a} | {b}", difference.name))?;
    }
    if let Some(Replays { tensors, checks }) = replays {
        writeln!(out, "\nThe replay of A: {}\nThe replay of B: {}\n", checks[0], checks[1])?;
        return match tensors.first_divergence() {
            Some(first) => {
                let rank = first
                    .rank
                    .filter(|_| finding.sides[0].setup.as_ref().is_some_and(|it| it.ranks > 1));
                let (name, rank) = (printable(&first.name), on_ranks(rank.as_slice()));
                writeln!(out, "The first tensor that differs is `{name}`{rank}.\n\n{tensors}")
            }
            None => writeln!(out, "No dumped tensor differs."),
        };
    }
    let commands = commands(finding);
    if !commands.is_empty() {
        writeln!(out, "\nTo see which tensor differs first:")?;
    }
    commands.iter().try_for_each(|command| writeln!(out, "  {}", printable(command)))
}

pub(super) fn json(finding: &Finding, replays: Option<&Replays>) -> Value {
    let Finding { sides, comparison, doubts } = finding;
    let parting = comparison.parting.as_ref();
    let first = replays.and_then(|replays| replays.tensors.first_divergence());
    let runs = sides
        .each_ref()
        .map(|side| json!({ "path": side.given.to_string_lossy(), "iterations": side.iterations }));
    json!({
        "version": 1,
        "verdict": finding.verdict(),
        "iteration": parting.map(|it| it.iteration),
        "is_first": parting.map(|_| comparison.is_parting_first()),
        "what": parting.map(|it| it.quantity),
        "ranks": parting.map(|it| &it.ranks),
        "detail": parting.map(|it| &it.detail),
        "agreed": comparison.agreed,
        "tolerance": comparison.tolerance,
        "runs": runs,
        "differences": finding.differences(),
        "notes": doubts,
        "commands": commands(finding),
        "tensor": first.map(|it| json!({ "name": it.name, "rank": it.rank })),
    })
}

/// The commands that replay both sides and compare their dumps.
fn commands(Finding { sides, comparison, .. }: &Finding) -> Vec<String> {
    let Some(Parting { iteration, .. }) = comparison.parting else { return Vec::new() };
    let here = std::env::current_dir().unwrap_or_default();
    let dumps = ["a", "b"].map(|side| format!("dumps/{iteration}/{side}"));
    let replays = sides.iter().zip(&dumps).map(|(side, dump)| {
        let (run, iteration) = (side.given.to_string_lossy(), iteration.to_string());
        let replay = ["firebox", "replay", &run, "--iteration", &iteration, "--dump", dump, "--"];
        let command = match &side.setup {
            Some(setup) if here == *setup.directory => command_line(&setup.command),
            Some(setup) => {
                format!(
                    "env -C {} {}",
                    command_line([&setup.directory]),
                    command_line(&setup.command)
                )
            }
            None => "COMMAND".into(),
        };
        format!("{} {command}", command_line(replay))
    });
    let exactly = if comparison.tolerance.is_none() { " --diff-threshold 0" } else { "" };
    let [a, b] = &dumps;
    replays
        .chain([format!("firebox compare --baseline-path {a} --target-path {b}{exactly}")])
        .collect()
}
