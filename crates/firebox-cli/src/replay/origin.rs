//! The text about the first bad value of an iteration.

use std::io::{self, Write};

use firebox_core::internal::text::printable;
use firebox_journal::origin::{Origin, Pass};
use firebox_journal::replay::Report;

/// Writes nothing, and returns false, if every value was in order.
pub(super) fn write(reports: &[Report], iteration: u64, out: &mut impl Write) -> io::Result<bool> {
    let origins = reports.iter().enumerate();
    let origins = origins.filter_map(|(rank, it)| Some((rank, Origin::find(&it.observations)?)));
    // One rank's bad gradient reaches the others in the update, which comes later.
    let Some((rank, origin)) = origins.min_by_key(|(_, it)| (it.pass, it.position)) else {
        return Ok(false);
    };
    let Origin { pass, bad, cause, inputs, .. } = &origin;
    let pass = match pass {
        Pass::Before => "before the step",
        Pass::Forward => "in the forward pass",
        Pass::Backward => "in the backward pass",
        Pass::Update => "in the update",
    };
    let on_rank = if reports.len() > 1 { format!(" on rank {rank}") } else { String::new() };
    writeln!(out, "\nThe first bad value of iteration {iteration} is {pass}{on_rank}.")?;
    writeln!(out, "  where:   {}: {bad}", printable(&bad.subject()))?;
    let verdict = match inputs.iter().all(|input| input.is_finite()) {
        _ if inputs.is_empty() => "",
        true => ", whose inputs were finite",
        false => ", whose inputs were not finite",
    };
    writeln!(out, "  made by: {}{verdict}", printable(cause))?;
    for input in inputs {
        writeln!(out, "  input:   {}: {input}", printable(&input.subject()))?;
    }
    if let Some(samples) = &reports[rank].samples {
        let places =
            Vec::from_iter(bad.bad_samples.iter().filter_map(|&at| samples.get(at).cloned()));
        match places.len() {
            0 => {}
            count if count == samples.len() && count > 1 => {
                writeln!(out, "  samples: all {count}")?
            }
            _ => writeln!(out, "  samples: {}", printable(&places.join("; ")))?,
        }
    }
    Ok(true)
}
