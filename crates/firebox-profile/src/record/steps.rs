//! Scopes that are derived when a run ends: forward passes that no step marked, and the names of
//! the parts of an inner loop.

use std::ops::Range;

use firebox_core::internal::scope::{BACKWARD, DATA, FORWARD, OPTIMIZER, STEP};

/// A scope of the run. Spans are kept in the order of their starts.
pub(super) struct Span {
    pub(super) name: String,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) parent: Option<usize>,
}

/// In each `step` that has no `forward`, the time that leads up to each `backward`.
///
/// That begins with the step, or with the end of its last update if it makes several. Scopes must
/// nest, so where one of the user's encloses the `backward`, the time is split at its start.
pub(super) fn implied_forward_passes(spans: &[Span]) -> Vec<Range<u64>> {
    let (forward, backward) = (within_step(spans, FORWARD), within_step(spans, BACKWARD));
    // For each span in which a forward pass is implied, when the next one begins.
    let mut since: Vec<Option<u64>> = Vec::with_capacity(spans.len());
    let mut passes = Vec::new();
    for (index, span) in spans.iter().enumerate() {
        let name = span.name.as_str();
        let outer = span.parent.and_then(|parent| since[parent].as_mut());
        let is_implied = match (name, outer) {
            (STEP, _) => !forward[index],
            (_, None) => false,
            (_, Some(since)) => {
                if backward[index] {
                    passes.push(*since..span.start);
                }
                if backward[index] || name == OPTIMIZER {
                    *since = span.end;
                }
                name != BACKWARD
            }
        };
        since.push(is_implied.then_some(span.start));
    }
    passes.retain(|pass| !pass.is_empty());
    passes
}

/// For each span, whether it is or encloses one called `name`, leaving inner steps aside.
fn within_step(spans: &[Span], name: &str) -> Vec<bool> {
    let mut found: Vec<_> = spans.iter().map(|span| span.name == name).collect();
    for (index, span) in spans.iter().enumerate().rev() {
        if let Some(parent) = span.parent.filter(|_| span.name != STEP) {
            found[parent] |= found[index];
        }
    }
    found
}

/// Renames the parts of a loop inside another after the scope that runs it, as in `validate/step`,
/// so that they do not count as those of the training.
pub(super) fn rename_inner_loops(spans: &mut [Span]) {
    let mut depths = Vec::with_capacity(spans.len());
    for span in &*spans {
        depths.push(span.parent.map_or(0, |parent| depths[parent] + 1));
    }
    let is_turn = |span: &Span| [DATA, STEP].contains(&span.name.as_str());
    let turns = spans.iter().zip(&depths).filter(|(span, _)| is_turn(span));
    let outermost: Option<usize> = turns.map(|(_, &depth)| depth).min();

    // For each span in an inner loop, the span that runs that loop.
    let mut runners: Vec<Option<usize>> = Vec::with_capacity(spans.len());
    for (span, &depth) in spans.iter().zip(&depths) {
        let is_inner_turn = is_turn(span) && Some(depth) > outermost;
        let inherited = || span.parent.and_then(|parent| runners[parent]);
        runners.push(if is_inner_turn { span.parent } else { inherited() });
    }
    // From the inside out, so that a name gets only one prefix.
    for (index, runner) in runners.into_iter().enumerate().rev() {
        let name = spans[index].name.as_str();
        if let Some(runner) = runner
            && [DATA, STEP, FORWARD, BACKWARD, OPTIMIZER].contains(&name)
        {
            spans[index].name = format!("{}/{name}", spans[runner].name);
        }
    }
}
