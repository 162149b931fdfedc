//! The forward pass of a step that does not mark it.

use std::ops::Range;

use firebox_core::scope::{BACKWARD, FORWARD, OPTIMIZER, STEP};

use super::recorder::Span;

/// In each `step` that has no `forward`, the time that leads up to each `backward`.
///
/// That begins with the step, or with the end of its last update if it makes several. Scopes must
/// nest, so where one of the user's encloses the `backward`, the time is split at its start.
pub(super) fn implied(spans: &[Span]) -> Vec<Range<u64>> {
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
